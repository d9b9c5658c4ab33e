"""Every number and formula in a stepper page is the engine's."""

import base64
import re
from xml.etree import ElementTree

import numpy as np
import pytest

import tinygrad_edu as tg
from tests.viz import graphs, pictures
from tests.viz.graphs import tensor
from tinygrad_edu import Value
from tinygrad_edu.nn import functional as F
from tinygrad_edu.viz import contents, views

NUMBER = r"−?\d+\.?\d*(?:e[−+]?\d+)?"


def numbers_in(text):
    return np.array([float(x.replace("−", "-")) for x in re.findall(rf"(?<![\w.]){NUMBER}", text)])


class Page:
    """A page beside the Values that it speaks of, which have their gradients from `backward()`."""

    def __init__(self, loss, **options):
        self.data = pictures.data_of(tg.draw(loss, **options).stepper().page)
        self.values = {step.name: step.node for step in tg.backward_steps(loss)}
        self.entries = {self.data["tensors"][entry["value"]]["name"]: entry for entry in self.data["entries"]}
        loss.backward()

    def array(self, number):
        packed = self.data["tensors"][number]
        return np.frombuffer(base64.b64decode(packed["data"]), packed["type"]).reshape(packed["shape"])

    def terms(self, use, shape, at):
        if not use["steps"]:
            return use["terms"][at]
        dj, dk = np.dot(np.unravel_index(at, shape), use["steps"])
        return [(j + dj, k + dk) for j, k in use["terms"][0]]

    def total(self, use, shape, at):
        upstream = self.array(use["upstream"]).ravel()
        slope = float if use["factor"] is None else self.array(use["factor"]).ravel().__getitem__
        return sum(upstream[j] * slope(k) for j, k in self.terms(use, shape, at))

    def check_sums(self, name, most=200):
        value, entry = self.values[name], self.entries[name]
        np.testing.assert_array_equal(self.array(entry["value"]), value.data)
        np.testing.assert_array_equal(self.array(entry["grad"]), value.grad)
        for at in np.random.default_rng(0).permutation(value.size)[:most] if entry["uses"] else ():
            total = sum(self.total(use, value.shape, at) for use in entry["uses"])
            if not entry["unlisted"]:
                assert total == pytest.approx(np.ravel(value.grad)[at], rel=1e-4, abs=1e-7), (name, at)

    def evaluate(self, formula):
        """What a formula stands for, read as a person would read it."""
        known = {name: self.array(entry["value"]) for name, entry in self.entries.items()}
        known |= {f"d_{name}": np.array(x.grad) for name, x in self.values.items()}
        python = re.sub(r"∂L/∂(\w+)", r"d_\1", formula.replace("ᵀ", ".T").replace("²", "**2"))
        python = re.sub(r"\[([^\[\]]* [<>] [^\[\]]*)\]", r"(\1)", python)
        for written, typed in {"·": "*", "−": "-", "σ": "sigmoid"}.items():
            python = python.replace(written, typed)
        return eval(python, {**FUNCTIONS, **known})


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


FUNCTIONS = {
    **{name: getattr(np, name) for name in ("tanh", "exp", "sin", "cos")},
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "relu": lambda x: np.maximum(x, 0),
    "softmax": softmax,
    "sum": lambda x, axis=None: np.sum(x, axis, keepdims=axis is not None),
    "mean": lambda x, axis=None: np.mean(x, axis, keepdims=axis is not None),
    "broadcast": lambda x: x,
    "onehot": lambda y: np.eye(3)[y.astype(int)],
    "cross_entropy": lambda z, y: -np.log(softmax(z)[range(3), y.astype(int)]).mean(),
}
ELEMENTWISE = [
    np.add, np.subtract, np.multiply, lambda a, b: a / b.exp(), lambda a, b: a * a,
    lambda a, b: a.tanh() * 1.5,
    lambda a, b: a.sigmoid(), lambda a, b: (a - 0.25).relu(), lambda a, b: a.sin() ** 2, lambda a, b: -a + 1,
]  # fmt: skip
ON_MATRICES = [
    np.matmul, lambda a, b: a @ b.T, lambda a, b: a.softmax(), lambda a, b: a + b.sum(0, keepdims=True),
    lambda a, b: a * b.mean(1, keepdims=True), lambda a, b: a * b.mean(),
]  # fmt: skip


def random_loss(seed):
    rng = np.random.default_rng(seed)
    shape = (3, 3) if seed % 2 else ()
    nodes = [Value(rng.uniform(-1, 1, shape), label=label) for label in ("a", None, "b")]
    ops = ELEMENTWISE + ON_MATRICES * 2 * len(shape)
    for _ in range(rng.integers(2, 8)):
        nodes.append(ops[rng.integers(len(ops))](nodes[-1], nodes[rng.integers(len(nodes))]))
    return F.cross_entropy(2 * nodes[-1], rng.integers(3, size=3)) if shape else nodes[-1]


def assert_written(text, expected):
    np.testing.assert_allclose(numbers_in(text), np.ravel(expected), rtol=6e-3, atol=1e-12, err_msg=text)


@pytest.mark.parametrize("seed", range(40))
def test_every_number_and_formula_of_a_random_graph(seed):
    page = Page(random_loss(seed))
    (view,) = page.data["views"]
    for name in page.values:
        page.check_sums(name)

    boxes = [g for g in ElementTree.fromstring(view["svg"]).iter() if g.get("class") == "node"]
    drawn = {words[0].split(" = ")[0]: words for words in map(pictures.words, boxes)}
    for name, value in page.values.items():
        words = drawn[name]
        assert_written(" ".join(words[words.index("value") : words.index("grad")]), value.data)
        assert_written(" ".join(words[words.index("grad") :]), value.grad)

    received = dict.fromkeys(page.values, 0) | {"L": 1}
    for frame in view["frames"][1:]:
        if frame["phase"] == "forward":
            name, formula = frame["title"].split(" = ", 1)
            np.testing.assert_allclose(page.evaluate(formula), page.values[name].data, atol=1e-12)
            assert_written(frame["lines"][0].split(" = ")[-1], page.values[name].data)
        elif frame["phase"] == "done":
            for line in frame["lines"]:
                assert_written(line.split(" = ")[1], page.evaluate(line.split(" = ")[0]))
        elif frame["edges"]:
            upstream, amount = frame["lines"][0].removeprefix("upstream: ").split(" = ")
            assert_written(amount, page.evaluate(upstream))
            for line in frame["lines"][1:]:
                name, part = part_in(page, line, page.evaluate(upstream))
                received[name] = received[name] + part
    for name, value in page.values.items():
        np.testing.assert_allclose(received[name], value.grad, atol=1e-12)


def part_in(page, line, upstream):
    """Who receives what, by the line's formula. The numbers that it gives must agree."""
    said, _, standing = re.sub(r" \(as the \w+ operand\)", "", line).partition(". ")
    if local := re.fullmatch(
        r"∂\w+/∂(\w+) = (.*?)(?: = \S+)?, so \w+ receives (.*?)(, summed over its copies)?", said
    ):
        name, part, amount = local[1], upstream * page.evaluate(local[2]), local[3].split(" = ")[-1]
    else:
        name, formula, amount = re.fullmatch(r"(\w+) receives (.*) = (.*)", said).groups()
        part = page.evaluate(formula)
    shape = page.values[name].shape
    part = np.broadcast_to(part, np.broadcast_shapes(np.shape(part), shape))
    part = part.sum(tuple(i for i, n in enumerate(shape) if n == 1), keepdims=True) if shape else part.sum()
    assert_written(amount, part)
    if standing.startswith("All"):
        for side in standing.split(" = ")[1:]:
            np.testing.assert_allclose(page.evaluate(side.rstrip(".")), page.values[name].grad, 3e-3, 1e-12)
    return name, part


OPS = {
    "product": lambda x: x @ tensor("y", 6, 2),
    "batched product": lambda x: tensor("y", 2, 5, 4) @ x,
    "square of a matrix": lambda x: x @ x.T,
    "broadcast": lambda x: x * tensor("y", 3, 1, 6) + x,
    "sum": lambda x: x.sum(1),
    "max": lambda x: x.max(0),
    "slice": lambda x: x[1:, ::2],
    "repeated index": lambda x: x[[0, 0, 3]],
    "mask": lambda x: tg.where(x > 0, x, 0),
    "softmax": lambda x: x.softmax(0),
    "concatenate": lambda x: tg.concatenate([x, tensor("y", 1, 6), x]),
    "convolution": lambda x: F.conv2d(x.reshape(1, 4, 6), tensor("y", 2, 1, 2, 3), tensor("b", 2)),
    "strided convolution": lambda x: F.conv2d(x.reshape(2, 1, 3, 4), tensor("y", 2, 1, 2, 2), None, 2, 1, 2),
    "grouped convolution": lambda x: F.conv1d(x, tensor("y", 2, 2, 3), groups=2),
    "transposed convolution": lambda x: F.conv_transpose2d(x.reshape(2, 3, 4), tensor("y", 2, 1, 2, 2)),
    "pooling": lambda x: F.max_pool2d(x.reshape(1, 4, 6), 2) + F.avg_pool2d(x.reshape(1, 4, 6), 2),
    "log loss": lambda x: F.binary_cross_entropy(x.sigmoid(), np.eye(4, 6)),
    "an op of arrays only": tg.Op(
        "mine", np.sin, lambda grad, out, x: np.asarray(grad) * np.cos(np.asarray(x))
    ),
}


@pytest.mark.parametrize("name", OPS)
def test_each_element_of_a_gradient_is_the_sum_that_is_shown(name):
    page = Page(OPS[name](tensor("x", 4, 6)).sin().sum())
    assert page.entries["x"]["uses"]
    for value in page.values:
        page.check_sums(value)


def test_the_terms_name_the_elements_that_took_part():
    page = Page(F.conv2d(tensor("x", 1, 3, 3), tensor("W", 1, 1, 2, 2)).sin().sum())
    (by_x,), (by_weight,) = page.entries["x"]["uses"], page.entries["W"]["uses"]
    assert by_weight["factor"] == page.entries["x"]["value"] and by_x["factor"] == page.entries["W"]["value"]
    assert page.terms(by_weight, (1, 1, 2, 2), 1) == [(0, 1), (1, 2), (2, 4), (3, 5)]
    assert page.terms(by_x, (1, 3, 3), 1) == [[0, 1], [1, 0]]


def test_the_pixels_of_a_constant_image_are_named_too():
    image = Value(tensor("x", 2, 1, 5, 5).data, label="x", requires_grad=False)
    page = Page(F.conv2d(image, Value(np.ones((2, 1, 3, 3), "f4"), label="W"), padding=1).sin().sum())
    assert page.entries["W"]["uses"][0]["factor"] == page.entries["x"]["value"]
    page.check_sums("W")


def test_a_784_128_10_network_is_whole_in_a_small_page():
    loss = graphs.digits()
    assert len(tg.draw(loss).stepper().page.encode()) < 5_000_000
    page = Page(loss)
    for name in page.values:
        page.check_sums(name, most=5)
    assert len(tg.draw(graphs.digits(rows=5000)).stepper().page.encode()) < 5_000_000


def test_tensors_share_the_room_and_small_ones_stay_whole(monkeypatch):
    monkeypatch.setattr(contents, "MOST_BYTES", 4000)
    tensors = Page((tensor("x", 100, 30) @ tensor("w", 30)).sum()).data["tensors"]
    kept = {x["name"]: len(base64.b64decode(x["data"])) for x in tensors}
    assert sum(kept.values()) <= 4000 and kept["w"] == 240 and 0 < kept["x"] < 24_000


def test_terms_that_cancel_add_up_as_written():
    a = Value(1.0, label="a")
    frames = Page(a * 1000.4 - a * 1000.1).data["views"][0]["frames"]
    assert frames[3]["lines"] == ["value: 1000.4 − 1000.1 = 0.3"]
    assert frames[-2]["lines"][-1].endswith("∂L/∂a = −1000.1 + 1000.4 = 0.3.")


def test_a_rolled_loop_tells_of_the_gradient_through_time_and_opens_into_turns():
    states, w = [Value(0.5)], Value(0.5, label="w")
    for _ in range(100):
        states.append((w * states[-1]).sin())
    page = Page(states[-1] ** 2)
    whole, *insides = page.data["views"]
    (line,) = [line for frame in whole["frames"] for line in frame["lines"] if "through time" in line]
    assert_written(line.split(" is ")[1], [states[99].grad, 1, states[90].grad, 10, states[1].grad, 99])
    (box,) = [box for box in whole["boxes"].values() if box["title"] == "sin ×100"]
    assert len(box["insides"]) == views.MOST_INSIDES and "60 of this fold's 100" in box["limit"]
    for view in insides:
        turn = int(view["title"].split()[1])
        (line,) = [line for line in view["frames"][-1]["lines"] if line.startswith("∂L/∂w")]
        share = states[turn].grad * np.cos(0.5 * states[turn - 1].item()) * states[turn - 1].item()
        assert_written(line, [w.grad, share])


def test_layers_open_into_neurons_and_the_last_step_gives_the_parameters_gradients():
    page = Page(graphs.neurons(), max_nodes=14)
    whole = page.data["views"][0]
    first = [x.grad for name, x in page.values.items() if name.startswith("layers.0")]
    (line,) = [line for line in whole["frames"][-1]["lines"] if "layers.0" in line]
    assert_written(line.split(": ")[1], [min(first), max(first)])
    neuron = next(
        view for view in page.data["views"] if view["title"].startswith("layers.0.neurons.0: Neuron")
    )
    assert {"layers.0.neurons.0.w.0", "layers.0.neurons.0.b"} <= {
        box["title"] for box in neuron["boxes"].values()
    }
