"""The pages as a class uses them: on a phone, on a projector, by keyboard alone, and inside JupyterLab."""

import json
import os
import subprocess
import sys
import time
from functools import cache
from importlib.resources import files
from pathlib import Path

import nbformat
import numpy as np
import pytest

import tinygrad_edu as tg
from tests.viz import graphs
from tests.viz.conftest import PATIENCE, PHONE, PROJECTOR, lacking, program
from tests.viz.graphs import tensor
from tests.viz.test_movie import X, Y, filmed
from tests.viz.test_page_contents import numbers_in
from tinygrad_edu import Value, nn
from tinygrad_edu.nn import functional as F

try:
    from playwright.sync_api import expect
except ImportError:
    lacking("Playwright and JupyterLab: run `make browsers`")

SCREENS = pytest.mark.parametrize("screen", [PHONE, PROJECTOR], ids=["phone", "projector"])
WIDTH = "document.querySelector('.node').getBoundingClientRect().width"
# Plays every step, and lists what a reader could not see or read. It compares the boxes to find what changed.
PLAY_THROUGH = """async (least) => {
  const faults = [], all = (selector) => [...document.querySelectorAll(selector)];
  const looks = () =>
    new Map(all(".node").map((node) => [node, node.matches(".pending") + node.textContent]));
  const within = (a, b) =>
    a.width && a.left >= b.left && a.right <= b.right && a.top >= b.top && a.bottom <= b.bottom;
  const rectangle = (element) => element.getBoundingClientRect();
  for (let step = 0, before = looks(), height = 0; step <= Number(slider.max); step++, next.click()) {
    // The page answers a change of the view's size in the next frame.
    if (height !== (height = view.clientHeight)) await new Promise(requestAnimationFrame);
    const now = looks(), changed = [...now.keys()].filter((node) => now.get(node) !== before.get(node));
    before = now;
    for (const node of [...changed, ...all(".node.current")]) {
      const box = rectangle(node.querySelector(".outline"));
      if (!within(box, rectangle(view))) faults.push(`${step}: ${node.ariaLabel} is out of view`);
    }
    for (const line of all("#words h1, #lines p")) {
      const screen = {left: 0, top: rectangle(words).top, right: innerWidth, bottom: innerHeight};
      if (!within(rectangle(line), screen)) faults.push(`${step}: ${line.textContent} is cut off`);
    }
    const texts = all("nav *, #words *, #lenses *, #view text").filter((text) => rectangle(text).width);
    const sizes = texts.map((text) => {
      return parseFloat(getComputedStyle(text).fontSize) * (text.getScreenCTM?.().a ?? 1);
    });
    if (Math.min(...sizes) < least) faults.push(`${step}: text of ${Math.min(...sizes)} px`);
  }
  return document.body.className === "done" ? faults : ["it did not reach the end"];
}"""


@cache
def drawn(make):
    return tg.draw(make()).stepper().page


def box(page, title):
    return page.locator(f'.node[aria-label^="{title}"]').first


def visible_words(page, title):
    """The text in the box with this title, after the title."""
    return box(page, title).evaluate(
        "node => [...node.querySelectorAll('text')].filter(t => getComputedStyle(t).visibility == 'visible')"
        ".map(t => t.textContent.trim()).filter(Boolean).slice(1)"
    )


def place_of(page):
    return page.evaluate("document.querySelector('.node').getBoundingClientRect().toJSON()")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def tab_to(page, target):
    for _ in range(40):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail("Tab does not lead there")


def test_the_script_is_well_typed():
    result = subprocess.run(
        [program("tsc"), "-p", str(files("tinygrad_edu.viz") / "page")], capture_output=True
    )
    assert result.returncode == 0, result.stdout.decode()


@SCREENS
def test_at_every_step_what_changes_is_in_view_and_can_be_read(visit, screen):
    least = 14 if screen is PROJECTOR else 9
    for make in (
        graphs.scalars,
        graphs.small_tensors,
        graphs.convolutional,
        graphs.neurons,
        graphs.recurrent,
    ):
        page = visit(drawn(make), screen)
        assert page.evaluate(PLAY_THROUGH, least) == [], make.__name__
    page.evaluate("location.hash = 'in1/0'")
    expect(page.locator("#trail")).to_be_visible()
    assert page.evaluate(PLAY_THROUGH, least) == []


def test_forward_then_backward_and_a_node_used_twice_waits(visit):
    page = visit(drawn(graphs.diamond))
    assert visible_words(page, "h") == ["value", "grad", "not yet"]
    press(page, "ArrowRight")
    assert visible_words(page, "h") == ["value", "4", "grad", "not yet"]
    press(page, *["ArrowRight"] * 6)
    assert visible_words(page, "h") == ["value", "4", "grad", "3 + …", "waiting: 1 of 2"]
    press(page, "PageDown")
    assert (
        visible_words(page, "h")[3:] == [f"{3 + np.cos(4):.4g}"] and visible_words(page, "x")[-1] == "not yet"
    )
    expect(page.locator("#lines")).to_contain_text("3 − 0.6536 = 2.346")
    press(page, "End")
    assert visible_words(page, "x")[-1] == f"{(3 + np.cos(4)) * 4:.4g}"
    for button, count in [("back", 9), ("first", 0), ("next", 1), ("slider", 5)]:
        page.click(f"#{button}")
        expect(page.locator("#count")).to_have_text(f"{count} / 10")
    press(page, "ArrowRight")  # the slider has the focus, and must not move a second time
    expect(page.locator("#count")).to_have_text("6 / 10")


def test_the_keyboard_alone_pans_zooms_presses_buttons_and_plays(visit):
    page = visit(drawn(graphs.diamond))
    start = place_of(page)
    press(page, "Shift+ArrowRight", "ArrowUp")
    assert [place_of(page)[axis] - start[axis] for axis in "xy"] == pytest.approx([-60, 60], abs=1)
    press(page, "+", "+", "-")
    assert place_of(page)["width"] == pytest.approx(1.3 * start["width"], rel=0.02)
    tab_to(page, page.locator("#next"))
    press(page, "Space", "Enter")
    expect(page.locator("#count")).to_have_text("2 / 10")
    expect(page.locator("#play")).to_have_text("Play")
    tab_to(page, page.locator("#slider"))
    press(page, "Space")
    page.wait_for_function("slider.value > 3")


def test_the_address_and_the_step_follow_each_other(visit):
    page = visit(drawn(graphs.diamond), place="#7")
    expect(page.locator("#count")).to_have_text("7 / 10")
    page.evaluate("location.hash = '3'")
    expect(page.locator("#count")).to_have_text("3 / 10")
    press(page, "ArrowRight")
    assert page.evaluate("location.hash") == "#4"
    page.reload()
    expect(page.locator("#count")).to_have_text("4 / 10")
    page.evaluate("location.hash = 'in99/nonsense'")
    expect(page.locator("#count")).to_have_text("0 / 10")


@pytest.mark.parametrize("make", [graphs.diamond, lambda: nn.MLP(2, [3, 1])], ids=["graph", "model"])
def test_the_mouse_pans_and_zooms(visit, make):
    page = visit(drawn(make))
    start = place_of(page)
    page.mouse.move(x := start["x"] + 20, y := start["y"] + 20)
    page.mouse.down()
    page.mouse.move(x + 80, y + 30, steps=3)
    page.mouse.up()
    assert [place_of(page)[axis] - start[axis] for axis in "xy"] == pytest.approx([80, 30], abs=2)
    expect(page.locator("#inspector")).to_be_hidden()  # a drag from a box does not select it
    page.mouse.wheel(0, 300)
    page.wait_for_function(f"{WIDTH} < {0.9 * start['width']}")
    page.click("#fit")
    assert place_of(page) == pytest.approx(start, abs=1)


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)  # a test cannot put fingers on Firefox
def test_two_fingers_zoom_about_their_midpoint_and_a_tap_selects(visit):
    page = visit(drawn(graphs.diamond), PHONE, "#1")
    start, screen = place_of(page), page.context.new_cdp_session(page)
    for kind, reach in [("touchStart", 40), ("touchMove", 60), ("touchMove", 80), ("touchEnd", 0)]:
        fingers = [{"x": 195 + side * reach, "y": 300, "id": side + 1} for side in (-1, 1) if reach]
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    page.wait_for_function(f"{WIDTH} > {1.95 * start['width']}")
    now = place_of(page)
    assert [now["x"], now["y"]] == pytest.approx([2 * start["x"] - 195, 2 * start["y"] - 300], abs=3)
    page.tap("#next")
    box(page, "v1").tap()
    expect(page.locator("#element")).to_have_text("v1 = −0.756802,  ∂L/∂v1 = 1")


def test_an_element_of_a_gradient_shows_its_sum_and_marks_what_took_part(visit):
    x, w = tensor("X", 3, 2), tensor("W", 2, 2)
    z = x @ w
    z.label = "z"
    (loss := z.sin().sum()).backward()
    page = visit(drawn(lambda: loss))
    tab_to(page, box(page, "W"))
    press(page, "Enter")
    tab_to(page, page.get_by_role("grid", name="∂L/∂W"))
    press(page, "ArrowDown")
    assert numbers_in(page.inner_text("#element")) == pytest.approx(
        [1, 0, w.data[1, 0], 1, 0, w.grad[1, 0]], 1e-5
    )
    *terms, total = page.locator(".terms tr").all_inner_texts()
    for n, term in enumerate(terms):
        assert term.startswith(f"∂L/∂z[{n}, 0] · X[{n}, 1]")
        assert numbers_in(term)[4:] == pytest.approx([a := z.grad[n, 0], b := x.data[n, 1], a * b], 1e-3)
    assert len(terms) == 3 and numbers_in(total) == pytest.approx([w.grad[1, 0]], 1e-3)
    assert page.eval_on_selector_all("#sums .marked", "cells => cells.map(c => +c.dataset.at)") == [
        0,
        2,
        4,
        1,
        3,
        5,
    ]
    press(page, "Escape")
    expect(page.locator("#inspector")).to_be_hidden()
    expect(box(page, "W")).to_be_focused()


@pytest.mark.parametrize(
    ("make", "name", "index"),
    [(graphs.digits, "0.weight", (127, 400)), (graphs.convolutional, "v1", (1, 0, 7, 2))],
)
def test_any_element_of_a_large_tensor_can_be_reached_by_its_position(visit, make, name, index):
    grad = next(step.grad for step in tg.backward_steps(make()) if step.name == name)
    page = visit(drawn(make))
    box(page, name).press("Enter")
    for axis, i in enumerate(index):
        page.get_by_label(f"Position on axis {axis}").fill(str(i))
    for shown in ("#element", ".terms .total"):
        assert numbers_in(page.inner_text(shown))[-1] == pytest.approx(grad[index], 1e-3)


def test_a_fold_opens_at_any_turn_that_the_page_holds_and_says_what_it_does_not(visit):
    page = visit(drawn(graphs.recurrent), place="#4")
    box(page, "tanh ×100").click()
    expect(page.locator("#limit")).to_contain_text("of this fold's 100")
    page.select_option("#turn", label="turn 100 of 100")
    page.click("#last")
    page.reload()
    expect(page.locator("#turn option:checked")).to_have_text("turn 100 of 100")
    expect(page.locator("#lines")).to_contain_text("∂L/∂read.bias")
    page.click("#whole")
    expect(page.locator("#inspector")).to_contain_text("Shape (100, 4)")
    press(page, "Escape", "Escape")
    expect(page.locator("#trail")).to_be_hidden()
    expect(box(page, "tanh ×100")).to_be_visible()


def test_labels_stay_text_and_hebrew_operands_stay_in_order(visit):
    label = "</script><!--<i>\"a\" & 'b'</i>\\"
    page = visit(
        drawn(lambda: (Value(1.0, label="אב") / Value(2.0, label="גד")) * Value([1.0, 2.0], label=label)),
        place="#1",
    )
    lefts = page.evaluate("""() => ["א", "ג"].map((letter) => {
        const text = document.getElementById("title").firstChild, range = new Range();
        range.setStart(text, text.data.indexOf(letter));
        range.setEnd(text, text.data.indexOf(letter) + 1);
        return range.getBoundingClientRect().left;
    })""")
    assert lefts[0] < lefts[1]
    box(page, "</script>").press("Enter")
    expect(page.locator("#inspector h2")).to_have_text(label)
    assert page.locator("i").count() == 0


@SCREENS
def test_a_movie_of_two_runs_follows_its_slider_and_gives_a_neurons_formula(visit, screen, tmp_path):
    model = nn.MLP(2, [3, 1], activation="tanh")
    movie = filmed(model, X, Y, F.binary_cross_entropy_with_logits, name="<b>flower")
    both = movie.beside(filmed(nn.MLP(1, [2, 1]), X[:, :1], X[:, 1], epochs=2))
    page = visit(both.save(tmp_path / "both.html").read_text("utf-8"), screen)
    first, picture = page.locator("article").first, page.locator(".output image").first
    expect(first.locator("h1")).to_have_text("<b>flower")
    first.get_by_role("button", name="h2").press("Space")
    formula = first.locator(".formula").inner_text()
    assert formula.startswith("h2 = tanh(")
    assert numbers_in(formula.replace("− ", "−")) == pytest.approx(
        [*model[0].weight.data[1], model[0].bias.data[1]], 6e-3
    )
    assert numbers_in(first.locator("tr").nth(2).inner_text())[-1] == pytest.approx(
        model[:2](X).data.std(), 6e-3
    )
    last = picture.get_attribute("href")
    press(page, "Home", "ArrowRight")
    expect(page.locator("#count")).to_have_text("epoch 1")
    assert picture.get_attribute("href") != last and page.evaluate("location.hash") == "#1"
    assert numbers_in(first.locator(".losses").inner_text()) == pytest.approx(
        [1, movie.data()["losses"]["loss"][1]], 6e-3
    )
    assert page.evaluate("runs.scrollWidth <= innerWidth && document.body.scrollWidth <= innerWidth")


CELLS = """\
import pathlib, time, tinygrad_edu as tg
tg.draw(tg.Value(2.0, label="x").exp()).stepper(300)
---
x, y = tg.datasets.flower(40)
model = tg.nn.MLP(2, [3, 1])
movie = tg.viz.Movie(model, x, y)

def on_epoch(epoch, history):
    movie(epoch, history)
    while not pathlib.Path("seen").exists():
        time.sleep(0.05)

sgd = tg.optim.SGD(model.parameters(), lr=0.1)
tg.fit(model, x, y, loss=tg.nn.MSELoss(), optimizer=sgd, epochs=3, on_epoch=on_epoch, progress=False);"""


@pytest.fixture
def lab(tmp_path):
    """The address of a notebook in a JupyterLab of its own, on loopback."""
    cells = [nbformat.v4.new_code_cell(source) for source in CELLS.split("\n---\n")]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), tmp_path / "class.ipynb")
    folders = {f"JUPYTER_{kind}_DIR": str(tmp_path / kind) for kind in ("CONFIG", "DATA", "RUNTIME")}
    environment = (
        os.environ
        | folders
        | {"IPYTHONDIR": str(tmp_path / "ipython"), "PYTHONPATH": str(Path(tg.__file__).parents[1])}
    )
    flags = "--no-browser --allow-root --ip=127.0.0.1 --port=0 --expose-app-in-browser --LabApp.news_url="
    flags += (
        " --LabApp.extension_manager=readonly --LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"
    )
    with subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *flags.split()], cwd=tmp_path, env=environment
    ) as server:
        try:
            deadline = time.monotonic() + PATIENCE / 1000
            while not list(tmp_path.glob("RUNTIME/jpserver-*-open.html")):  # written after the .json
                assert server.poll() is None and time.monotonic() < deadline
                time.sleep(0.1)
            about = json.loads(next(tmp_path.glob("RUNTIME/jpserver-*.json")).read_text())
            yield f"{about['url']}lab/tree/class.ipynb?token={about['token']}"
        finally:
            server.terminate()


def test_inside_a_live_jupyterlab(visit, lab, tmp_path):
    page = visit(lab, {"viewport": {"width": 1280, "height": 1800}})
    page.wait_for_function(
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus === 'idle'"
    )
    page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
    stepper = page.frame_locator('iframe[title^="Backpropagation"]')
    stepper.locator("#next").click()
    press(page, "ArrowRight")
    expect(stepper.locator("#count")).to_have_text("2 / 4")
    live = page.locator(".jp-OutputArea img")
    expect(live).to_be_visible()  # while fit is still in its first epoch
    (tmp_path / "seen").touch()
    movie = page.frame_locator('iframe[title^="A model"]')
    expect(movie.locator("#count")).to_have_text("epoch 3")
    movie.locator("#back").click()
    expect(movie.locator("#count")).to_have_text("epoch 2")
    expect(live).to_have_count(0)
