"""Cross-entropy, convolution and pooling read as one op each, in a textbook's form."""

import itertools
import re

import numpy as np
import pytest

import tinygrad_edu as tg
from tests.viz import graphs, pictures
from tests.viz.graphs import tensor
from tinygrad_edu import Value
from tinygrad_edu.nn import functional as F


def flows(loss, turn=0):
    return list(tg.backward_steps(loss))[turn].flows


@pytest.mark.parametrize(
    ("target", "options", "formula"),
    [
        ([0, 1, 2], {}, "(softmax(z) − onehot(y))/3"),
        ([0, 1, 2], {"reduction": "sum"}, "softmax(z) − onehot(y)"),
        (np.eye(4)[:3], {}, "(softmax(z) − y)/3"),
        ([0, 1, 2, 0], {"dim": 0}, "(softmax(z, axis=0) − onehot(y))/4"),
        ([0, 1, 2], {"label_smoothing": 0.1}, None),
        ([0, -100, 2], {}, None),
    ],
)
def test_cross_entropy_is_softmax_minus_one_hot(target, options, formula):
    z, y = tensor("z", 3, 4), Value(target, label="y", requires_grad=False, dtype=np.asarray(target).dtype)
    loss = F.cross_entropy(z, y, **options)
    (flow,) = flows(loss)
    loss.backward()
    assert flow.input is z and np.array_equal(flow.contribution, z.grad)
    assert formula in (None, flow.formula)
    meanings = {
        "softmax": lambda z, axis=-1: z.softmax(axis).data,
        "onehot": lambda y: (
            np.moveaxis(y[:, None] == range(z.shape[options.get("dim", 1)]), 1, options.get("dim", 1)) * 1
        ),
        "sum": lambda x, axis: x.sum(axis, keepdims=True),
    }
    python = flow.formula.replace("·", "*").replace("−", "-")
    np.testing.assert_allclose(eval(python, {**meanings, "z": z, "y": y.data}), z.grad, atol=1e-7)


@pytest.mark.parametrize("how", [{}, {"stride": 2, "padding": 1}, {"dilation": (2, 1), "padding": "same"}])
def test_the_sums_that_a_convolution_is_said_to_give(how):
    x, w, b = tensor("x", 2, 2, 4, 5), tensor("W", 3, 2, 2, 3), tensor("b", 3)
    y = F.conv2d(x, w, b, **how)
    y.label = "y"
    loss = y.sin().sum()
    by_x, by_w, by_b = flows(loss, 2)
    assert [f.formula for f in (by_x, by_w, by_b)] == [
        "(∂L/∂y) ∗ W",
        "x ⋆ (∂L/∂y)",
        "sum(∂L/∂y, axis=(0, 2, 3))",
    ]
    loss.backward()

    glosses = [f.derivative.gloss.text.replace("·", "*").replace("−", "-") for f in (by_x, by_w)]
    row, column = re.search(r"\*x\[n, c, (.*), (.*)\] over n, i, j$", glosses[1]).groups()
    assert glosses[0].endswith(f"*W[o, c, u, v] over o, i, j, u, v with p = {row} and q = {column}")
    reached, dx, dw = eval(f"lambda i, j, u, v: ({row}, {column})"), np.zeros(x.shape), np.zeros(w.shape)
    for i, j, u, v in itertools.product(*map(range, y.shape[2:] + w.shape[2:])):
        p, q = reached(i, j, u, v)
        if 0 <= p < 4 and 0 <= q < 5:
            dx[..., p, q] += y.grad[..., i, j] @ w.data[..., u, v]
            dw[..., u, v] += y.grad[..., i, j].T @ x.data[..., p, q]
    for flow, expected in ((by_x, dx), (by_w, dw), (by_b, b.grad)):
        np.testing.assert_allclose(flow.contribution, expected, atol=1e-12)


def test_a_transposed_convolution_swaps_the_image_and_the_outputs():
    x, w = tensor("x", 1, 2, 3, 3), tensor("W", 2, 1, 2, 2)
    y = F.conv_transpose2d(x, w, stride=2)
    by_x, by_w = flows(y.sin().sum(), 2)
    assert (by_x.formula, by_w.formula) == ("(∂L/∂v1) ⋆ W", "(∂L/∂v1) ⋆ x")
    assert "sum of x[n, o, i, j]·(∂L/∂v1)[n, c, 2·i + u, 2·j + v] over n, i, j" in by_w.derivative.gloss.text
    grad = np.cos(y.data)
    np.testing.assert_allclose(by_x.contribution, F.conv2d(grad, w, stride=2).data)
    np.testing.assert_allclose(by_w.contribution[1, 0, 0, 1], (x.data[0, 1] * grad[0, 0, ::2, 1::2]).sum())


def test_a_convolutional_network_shows_none_of_its_plumbing():
    loss = graphs.convolutional()
    titles = {title.split(" = ")[1] for title in pictures.boxes(tg.draw(loss)) if " = " in title}
    assert titles == {
        "v1 ⋆ weight + bias", "relu(v2)", "max_pool(v3)", "reshape(v4, shape=(2, 32))", "v5 @ weightᵀ + bias",
        "cross_entropy(v6, c1)", "astype(x)",
    }  # fmt: skip
    steps = list(tg.backward_steps(loss))
    assert not re.search("patches|overlap_add", f"{steps} {tg.explain(loss, steps[-1].node)}")


def test_one_value_as_both_image_and_kernel_is_still_right():
    x = tensor("x", 1, 1, 2, 2)
    np.testing.assert_allclose(tg.explain(F.conv2d(x, x).sum(), x).total, 2 * x.data)
