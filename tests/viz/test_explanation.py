import math
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_edu as tg
from tests.viz import pictures
from tinygrad_edu import Value, nn
from tinygrad_edu.nn import functional as F


def labelled(value, label):
    value.label = label
    return value


def test_the_coronavirus_derivation():
    w1, w2, w5 = Value(0.09, label="w₁"), Value(-1.5, label="w₂"), Value(0.5, label="w₅")
    x1, y = Value(15, label="x₁", requires_grad=False), Value(1, label="y", requires_grad=False)
    h1 = labelled((w1 * x1 + w2 * 3 - 0.2).sigmoid(), "h₁")
    o = labelled((w5 * h1 + 2.6).sigmoid(), "o")
    loss = (y - o) ** 2
    found = tg.explain(loss, wrt=w1)
    assert str(found).startswith("∂L/∂w₁ = ∂L/∂o · ∂o/∂h₁ · ∂h₁/∂w₁\n")
    assert [f.formula.text for f in found.paths[0]] == ["−2·(y − o)", "o·(1 − o)·w₅", "h₁·(1 − h₁)·x₁"]
    assert r"\frac{\partial o}{\partial h_{1}}" in found.latex
    assert found._repr_latex_() == f"$${found.latex}$$"
    assert w1.grad == 0
    loss.backward()
    assert found.total == w1.grad


def test_long_sums_between_labels_add_no_waypoints():
    weights = [Value(i / 100) for i in range(50)]
    h = labelled(sum(w * (i + 2) / 900 for i, w in enumerate(weights)).tanh(), "h")
    assert str(tg.explain(h**2, wrt=weights[0])).startswith("∂L/∂p1 = ∂L/∂h · ∂h/∂p1\n")


@pytest.mark.parametrize("seed", range(60))
def test_the_factors_shown_multiply_and_add_up_to_the_gradient(seed):
    rng = np.random.default_rng(seed)
    nodes = [Value(0.3), Value(-0.8)]
    ops = [
        np.add,
        np.subtract,
        np.multiply,
        np.maximum,
        lambda a, b: (a * 2).tanh(),
        lambda a, b: a / b.exp(),
    ]
    for i in range(rng.integers(2, 9)):
        node = ops[rng.integers(len(ops))](nodes[-1], nodes[rng.integers(len(nodes))])
        nodes.append(labelled(node, f"n{i}" if rng.random() < 0.4 else None))
    wrt = nodes[rng.integers(3)]
    found = tg.explain(nodes[-1], wrt)
    nodes[-1].backward()
    assert found.total == wrt.grad
    assert f"{wrt.grad + 0:.6g}".replace("-", "−") in str(found)
    if found.paths is not None:
        assert sum(math.prod(f.value for f in path) for path in found.paths) == pytest.approx(wrt.grad)


@pytest.mark.parametrize("label", [None, "h"])
def test_too_many_paths_go_node_by_node(label):
    def text(depth):
        v = w = Value(0.5)
        for _ in range(depth):
            v = labelled(v.sin() * v.cos(), label) + v
        return str(tg.explain(v, w))

    assert text(50).startswith("Node by node")
    assert len(text(200)) < 5 * len(text(50))


def test_tensors_show_formulas_and_shapes():
    w, b = Value(np.ones((3, 2)), label="W"), Value(np.ones(2), label="b")
    z = labelled(Value(np.ones((4, 3)), label="X", requires_grad=False) @ w, "z")
    loss = labelled(z + b, "s").tanh().mean()
    assert re.search(r"= Xᵀ @ \(∂L/∂z\) = \[\[0.00067\d*, .*\(shape \(3, 2\)\)", str(tg.explain(loss, w)))
    assert re.search(r"= sum\(∂L/∂s, axis=0\) = \[0.00067\d*, 0.00067\d*\]", str(tg.explain(loss, b)))


def test_a_value_off_the_way_goes_by_its_label_and_a_node_by_its_name_in_the_drawing():
    q, k = Value(np.eye(2), label="Q"), Value(np.ones((2, 2)), label="K")
    loss = (q @ k.T * k.exp()).softmax().max()
    text = str(tg.explain(loss, q))
    assert "(∂L/∂v2) @ K =" in text and "v2 = Q @ Kᵀ" in text and "v3 = exp(K)" in text
    assert {"v2 = Q @ v1", "v3 = exp(K)", "v4 = v2·v3"} <= set(pictures.boxes(tg.draw(loss)))
    assert "v4 = v2·v3" in text and "an array" not in text


def test_terms_that_cancel_are_written_with_enough_digits():
    a = Value(1.0)
    first, second = re.findall(
        r"= 1 · ([\d.]+)\n +\+ \(−1\) · ([\d.]+)", str(tg.explain(a * (1e5 + np.pi) - a * 1e5, a))
    )[0]
    assert float(first) - float(second) == pytest.approx(np.pi, rel=1e-5)


def test_every_parameter_of_a_network_is_explained():
    model = nn.Sequential(nn.Conv2d(1, 2, 2), nn.MaxPool2d(2), nn.Flatten(), nn.ELU(), nn.Linear(2, 3))
    loss = F.cross_entropy(model(np.random.default_rng(0).random((2, 1, 3, 3))), [0, 2])
    loss.backward()
    for p in model.parameters():
        found = tg.explain(loss, p)
        np.testing.assert_array_equal(found.total, p.grad)
        assert f"(shape {p.shape})" in str(found)


def test_a_discarded_branch_counts_as_zero():
    x = Value(0.0)
    found = tg.explain(tg.where(x > 0, x.log(), 3 * x), x)
    assert found.total == 3 and "discarded" in str(found) and "NaN" not in str(found)


def test_an_op_that_only_works_on_arrays_still_gives_numbers():
    erf = tg.Op("erf", math.erf, lambda grad, out, x: grad * 2 / math.sqrt(math.pi) * math.exp(-x * x))
    x = Value(0.0, label="x")
    assert "erf′(x) = 1.12838" in str(tg.explain(erf(x), x))


def test_unrelated_and_unfit_values():
    a, b = Value(1.0), Value([1.0, 2.0])
    assert "no gradient flows" in str(tg.explain(a * 2, b))
    assert tg.explain(a * 2, b).total.tolist() == [0, 0]
    assert tg.explain(a, a).total == 1
    with pytest.raises(ValueError, match="constant"):
        tg.explain(a * 2, a.detach())
    with pytest.raises(ValueError, match="Indexing"):
        tg.explain(b.sum(), b[0])
    with pytest.raises(TypeError, match="one Value"):
        tg.explain(a * 2, [a])


@settings(max_examples=100, derandomize=True, database=None, deadline=None)
@given(st.text(st.sampled_from("\\{}$%&#_^~<>| \"'aiZ1损"), min_size=1))
def test_labels_stay_text(label):
    def commands(found):
        bare = re.sub(r"\\[#$%&_{}]", "", found.latex)
        assert not re.search("[#$%~]", bare) and bare.count("{") == bare.count("}")
        return set(re.findall(r"\\[A-Za-z]+", bare)), bare.count("&"), bare.count("\\\\")

    plain, x = Value(2.0, label="x"), Value(2.0, label=label)
    found = tg.explain(x.sin(), x)
    assert label in str(found)
    (used, *layout), (usual, *usual_layout) = commands(found), commands(tg.explain(plain.sin(), plain))
    assert used <= usual | {r"\mathit", r"\backslash", r"\sim", r"\wedge"}
    assert layout == usual_layout


def test_the_transpose_of_a_constant_goes_by_its_label():
    q, k = Value(np.ones((2, 3)), label="Q"), Value(np.ones((2, 3)), label="K", requires_grad=False)
    text = str(tg.explain((q @ k.T).sum(), q))
    assert "(∂L/∂v1) @ K =" in text and "v1 = Q @ Kᵀ" in text
