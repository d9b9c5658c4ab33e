"""What a drawing of a Value shows, and how it is saved."""

import os
import shutil
import subprocess
import sys
import unicodedata

import graphviz
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import tinygrad_edu as tg
from tests.viz import pictures
from tinygrad_edu import Value, nn, optim
from tinygrad_edu.nn import functional as F
from tinygrad_edu.viz.render import render
from tinygrad_edu.viz.style import NEGATIVE, POSITIVE, printable


def product():
    a, b = Value(2.0, label="a"), Value(-3.0, label="b")
    return a, b, a * b + 1


def test_scalars_show_label_value_gradient_and_local_derivatives():
    *_, loss = product()
    loss.backward()
    drawing = tg.draw(loss)
    assert pictures.boxes(drawing) == {
        "a": ["value", "2", "grad", "−3"],
        "b": ["value", "−3", "grad", "2"],
        "1": [],
        "v1 = a·b": ["value", "−6", "grad", "1"],
        "L = v1 + 1": ["value", "−5", "grad", "1"],
    }
    assert pictures.arrows(drawing) == [
        ("1", "L = v1 + 1", ""),
        ("a", "v1 = a·b", "−3"),
        ("b", "v1 = a·b", "2"),
        ("v1 = a·b", "L = v1 + 1", "1"),
    ]
    assert isinstance(drawing.graph, graphviz.Digraph) and drawing.notes == []


def test_an_input_used_twice_by_one_op_has_two_arrows():
    x = Value(3.0, label="x")
    assert [caption for *_, caption in pictures.arrows(tg.draw(x * x))] == ["3", "3"]


def test_no_gradient_yet_differs_from_zero_and_drawing_sets_none():
    x = Value(-1.0, label="x")
    loss = x.relu()
    tg.draw(loss).stepper()
    assert pictures.boxes(tg.draw(loss))["x"][-1] == "not yet"
    loss.backward()
    assert pictures.boxes(tg.draw(loss))["x"][-1] == "0"


def test_colour_gives_the_sign_and_size_of_a_gradient():
    slopes = {"up": 50, "slightly up": 0.1, "down": -50, "broken": np.nan}
    loss = sum(Value(1.0, label=name) * slope for name, slope in slopes.items())
    loss.backward()
    up, slightly, down, broken = (pictures.gradient_fill(tg.draw(loss), name) for name in slopes)
    assert up[0] > up[2] and slightly[0] > slightly[2] and down[0] < down[2]
    assert sum(slightly) > sum(up) > sum(broken)


def test_tensors_modules_and_parameter_names():
    model = nn.MLP(2, [3, 1], activation="tanh")
    model[0].weight.data = [[-1, 0], [0, 0], [0, 2]]
    drawing = tg.draw(F.mse_loss(model(np.ones((5, 2))), np.ones(5)))
    assert pictures.boxes(drawing)["0.weight"] == [
        "shape (3, 2)",
        "value",
        "−1",
        "0",
        "0",
        "0",
        "0",
        "2",
        "grad",
        "not yet",
    ]
    assert pictures.frames(drawing) == ["0: Linear", "1: Tanh", "2: Linear"]
    assert "1 − tanh(v1)²" in [caption for *_, caption in pictures.arrows(drawing)]


def test_a_small_tensor_shows_its_gradient_and_a_large_one_a_heat_map():
    b, w = Value([1.0, 2.0, 3.0, 4.0], label="b"), Value(np.repeat([[-1.0], [1.0]], 20, axis=1), label="W")
    loss = (b * b).sum() + w.sum()
    loss.backward()
    drawing = tg.draw(loss)
    assert pictures.boxes(drawing)["b"][1:] == ["value", "1", "2", "3", "4", "grad", "2", "4", "6", "8"]
    assert pictures.boxes(drawing)["W"][1:] == ["value", "−1 … 1", "grad", "all 1"]
    fills = [patch.get("fill") for patch in pictures.box(drawing, "W").iter(f"{pictures.SVG}polygon")]
    assert [fill for fill in fills if fill in (NEGATIVE, POSITIVE)] == [NEGATIVE] * 14 + [POSITIVE] * 42


@pytest.mark.parametrize(
    ("make", "title"),
    [
        (lambda x: x * x, "x·x"),
        (lambda x: x / x, "x/x"),
        (lambda x: x * 1, "x·1"),
        (lambda x: x - x, "x − x"),
        (lambda x: 0 + x, "0 + x"),
        (lambda x: x**1, "x¹"),
        (lambda x: x * -1000.4, "x·(−1000.4)"),
        (lambda x: tg.where(x > 0, x, 0), "(x if c1 else 0)"),
    ],
)
def test_a_box_is_titled_with_the_op_that_ran(make, title):
    assert f"L = {title}" in pictures.boxes(tg.draw(make(Value(2.0, label="x"))))


def test_numbers_that_cancel_keep_their_digits():
    a = Value(np.pi, label="a")
    boxes = pictures.boxes(tg.draw(a * 1000.4 - a * 1000.1))
    left, right, result = (
        float(boxes[title][1]) for title in ("v1 = a·1000.4", "v2 = a·1000.1", "L = v1 − v2")
    )
    assert left - right == pytest.approx(result, rel=2e-3)


def test_values_that_share_a_label_are_told_apart_and_operands_stay_in_order():
    assert set(pictures.boxes(tg.draw(Value(1, label="w") / Value(2, label="w")))) == {
        "w",
        "w#2",
        "L = w/w#2",
    }
    quotient = Value(1, label="אב") / Value(2, label="عدد")
    assert "L = \u200eאב\u200e/\u200eعدد\u200e" in pictures.boxes(tg.draw(quotient))
    assert printable("a\u202eb") == "a\\u202eb"  # an override would turn round all that follows


def test_a_tensor_output_and_several_outputs_are_differentiated_as_their_sum():
    x = Value([[1.0, 2.0]], label="x")
    h = x @ Value(np.eye(2), label="W")
    drawing = tg.draw((h, h.sum()))
    assert {"out1 = x @ W", "out2 = sum(out1)"} <= set(pictures.boxes(drawing))
    assert "∂L/∂x = [[2, 2]]" in pictures.data_of(drawing.stepper().page)["views"][0]["frames"][-1]["lines"]
    for text in (tg.draw(h).source, str(pictures.data_of(tg.draw(h).stepper().page))):
        assert "∂L/∂out" in text and "@ ∂out" not in text and "(∂out/∂out)" not in text
    assert set(pictures.boxes(tg.draw([x, Value(1.0, label="y")]))) == {"x", "y"}


def test_each_kind_of_node_has_its_own_outline():
    x, c = Value([1.0], label="x"), Value([2.0], label="c", requires_grad=False)
    drawing = tg.draw(nn.Linear(1, 1, dtype=float)(x * c).sum())
    looks = set()
    for title in ("x", "c", "weight", "v1 = x·c", "L = sum(v2)"):
        outline = next(e for e in pictures.box(drawing, title).iter() if e.get("stroke"))
        looks.add((outline.tag, *map(outline.get, ("stroke", "stroke-width", "stroke-dasharray"))))
    assert len(looks) == 5


def test_values_are_those_of_the_forward_pass_after_a_step():
    a, b, loss = product()
    loss.backward()
    before = tg.draw(loss).source
    optim.SGD([a, b], lr=1).step()
    assert tg.draw(loss).source == before


@pytest.mark.parametrize(
    "make",
    [
        lambda: Value(1.0),
        lambda: Value([1.0, 2.0]) > 1,
        lambda: Value(np.zeros((0, 3))).sum(),
        lambda: Value([np.nan, np.inf, -1.0, 0.0]).log(),
        lambda: Value(np.float16(6e4)) * 1,
        lambda: Value(np.ones((2, 2)))[[0, 0], 1],
        lambda: tg.Op("opaque", np.cbrt, lambda grad, out, x: grad / 3 / float(out) ** 2)(Value(8.0)),
    ],
)
def test_odd_graphs_draw_and_step(make, tmp_path, capfd):
    value = make()
    if value.requires_grad:
        value.backward(np.ones(value.shape))
    assert "<svg" in tg.draw(value).save(tmp_path / "x.html").read_text("utf-8")
    assert capfd.readouterr().err == ""


AWKWARD = [
    "a->b",
    "{c}",
    "d:e",
    "<b>",
    "a|b",
    'say "x"',
    "end\\",
    "损失",
    "\\N\\G\\n",
    "&amp;",
    "]",
    "a  b",
    "<!--",
]
AWKWARD += ["</script>", "{{svg}}", "two\nlines", "\x00", "&#65;", "'", "-->", "\\\\"]
PIECES = st.sampled_from(AWKWARD) | st.text(max_size=4)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@example(" ".join(AWKWARD))
@example(" ")
@given(st.lists(PIECES, min_size=1, max_size=4).map("".join).filter(bool))
def test_any_label_is_shown_as_typed(label):
    class Holder(nn.Module):
        def forward(self, x):
            return self.parts[label](x) + 1

    holder = Holder()
    holder.parts = {label: nn.Tanh()}
    drawing = tg.draw(holder(Value(0.5, label=label)))
    lines = [line.replace("\xa0", " ").strip(" ") for line in printable(label).split("\n")]
    assert [
        line.replace("\u200e", "").strip(" ") for line in pictures.words(pictures.nodes(drawing)["n0"])[:-4]
    ] == [line.replace("\u200e", "").strip(" ") for line in lines]

    page = drawing.stepper().page
    assert page.count("</script>") == 2
    assert printable(label) in pictures.data_of(page)["views"][0]["frames"][1]["title"]


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext")
@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@example("".join(label for label in AWKWARD if label.isascii() and label.isprintable()).replace(" ", ""))
@given(st.text(st.characters(min_codepoint=33, max_codepoint=126), min_size=1))
def test_labels_are_shown_as_typed_in_pdf_whose_painter_also_makes_the_png(label):
    pdf = render(tg.draw(Value(0.5, label=label).exp()).source, "pdf")
    text = subprocess.run(["pdftotext", "-raw", "-", "-"], input=pdf, capture_output=True, check=True).stdout
    assert label in unicodedata.normalize("NFKC", text.decode()).split()  # NFKC parts ligatures


def test_only_characters_that_cannot_be_shown_are_respelled():
    assert printable("a\x00\t\ud800 é\n损\\") == "a\\x00\\t\\ud800 é\n损\\"


PROGRAM = """
import sys, tinygrad_edu as tg
tg.seed(0)
model = tg.nn.MLP(2, [4, 1])
loss = sum(model([[i, 1.0]]).sum() for i in range(20))
loss.backward()
for format in "svg", "png", "pdf", "dot", "html":
    tg.draw(loss).save(f"{sys.argv[1]}/x.{format}")
"""


def test_every_format_without_a_dot_program_silently_and_repeatably(tmp_path):
    for seed in "12":
        (tmp_path / seed).mkdir()
        environment = {**os.environ, "PATH": "", "PYTHONHASHSEED": seed}
        command = [sys.executable, "-W", "error", "-c", PROGRAM, tmp_path / seed]
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    starts = {"svg": b"<?xml", "png": b"\x89PNG", "pdf": b"%PDF", "dot": b"digraph", "html": b"<!doctype"}
    for format, start in starts.items():
        assert (tmp_path / "1" / f"x.{format}").read_bytes().startswith(start)
    assert (tmp_path / "1" / "x.dot").read_bytes() == (tmp_path / "2" / "x.dot").read_bytes()


def test_changes_to_the_graph_are_saved(tmp_path):
    drawing = tg.draw(product()[-1])
    drawing.graph.node("note", "Figure 1")
    for name in ("x.SVG", "x.html"):
        assert "Figure 1" in drawing.save(str(tmp_path / name)).read_text("utf-8")


def test_bad_paths_and_arguments_say_what_to_do(tmp_path):
    loss = product()[-1]
    for name in ("x.jpg", "x"):
        with pytest.raises(ValueError, match=r"one of \.svg, \.png"):
            tg.draw(loss).save(tmp_path / name)
    with pytest.raises(FileNotFoundError, match=r"no folder .*missing"):
        tg.draw(loss).save(tmp_path / "missing" / "x.svg")
    assert not list(tmp_path.iterdir())
    with pytest.raises(TypeError, match=r"not float"):
        tg.draw([loss, loss.item()])
    with pytest.raises(TypeError, match=r"\.save\(path\)"):
        tg.draw(loss, "x.svg")
    with pytest.raises(ValueError, match="from 5 to"):
        tg.draw(loss, max_nodes=10**6)
    with pytest.raises(ValueError, match='"LR" or "TB"'):
        tg.draw(loss, direction="up")
