"""`vmap` against the loop that it stands for."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import tinygrad_edu as tg
from tests.engine.numpy_calls import CALLS, operands
from tests.nn.cases import FUNCTIONS, LAYERS, OUR_FUNCTIONS, OUR_LAYERS, batch
from tinygrad_edu import Value, nn
from tinygrad_edu.engine.transforms import batching
from tinygrad_edu.engine.tree import leaves, tree_map
from tinygrad_edu.nn import functional as F

rng = np.random.default_rng(0)


def looped(fn, in_axes=0):
    def mapped(*args):
        axes = in_axes if isinstance(in_axes, tuple) else (in_axes,) * len(args)
        count = len(args[axes.index(0)])
        outputs = [fn(*(x if axis is None else x[i] for x, axis in zip(args, axes))) for i in range(count)]
        return [np.stack(column) for column in zip(*map(leaves, outputs))]

    return mapped


def numbers(tree):
    return [np.asarray(x.numpy() if isinstance(x, Value) else x) for x in leaves(tree)]


def assert_same(found, expected, rtol=1e-9):
    for a, b in zip(numbers(found), numbers(expected), strict=True):
        assert_allclose(a, b, rtol=rtol, atol=rtol, strict=True)


def total(outputs):
    floats = [x for x in leaves(outputs) if isinstance(x, Value) and x.requires_grad]
    return sum([(x * np.cos(np.arange(x.size)).reshape(x.shape)).sum() for x in floats], np.float64(0))


@pytest.fixture
def no_loops(monkeypatch):
    monkeypatch.setattr(batching, "_one_by_one", lambda call, *_: pytest.fail(f"{call.op} has no rule"))


@pytest.mark.parametrize("call", [call for call in CALLS if "result_type" not in call])
def test_numpy_functions_forward_and_backward(call):
    function, arrays = operands(call)
    for axes in set(itertools.islice(itertools.product((0, None), repeat=len(arrays)), 3)) - {(None,), ()}:
        args = [x if axis is None else np.stack([x, x * 0.97]) for x, axis in zip(arrays, axes)]
        results = []
        for mapper in (tg.vmap, looped):
            values = [Value(x) for x in args]
            outputs = leaves(mapper(function, axes)(*values))
            if isinstance(loss := total(outputs), Value):
                loss.backward()
            each = mapper(tg.grad(lambda *xs: total(function(*xs)), range(len(args))), axes)(*args)
            results.append([outputs, [x.grad for x in values], each])
        assert_same(*results)


KEYS = [
    "i", "i, j", ":, i", "i, :, j", ":, i, j", "..., i", "..., i, :", "0, :, i", "None, i, 1:", ":, 1, i",
    "i[:, None], j",
    "i[0]", "::-1, i[0], ...", "mask", ":, mask", "mask, :, 0", "..., None, i, j", "1, ..., i",
]  # fmt: skip


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize("axes", [(0, 0, 0), (0, None, None), (None, 0, None), (0, None, 0)])
def test_indexing_and_its_gradient(key, axes, no_loops):
    pick = eval(f"lambda x, i, j: x[{key}]", {"mask": np.array([True, False, True])})
    args = rng.normal(size=(4, 3, 3, 5)), rng.integers(-3, 3, (4, 2)), rng.integers(-3, 3, (4, 2))
    args = [x[0] if axis is None else x for x, axis in zip(args, axes)]

    def both(x, i, j):
        return tg.value_and_grad(lambda x: (total(pick(x, i, j)), pick(x, i, j)), has_aux=True)(x)

    assert_same(tg.vmap(both, axes)(*args), looped(both, axes)(*args))


@pytest.mark.parametrize("name", LAYERS | OUR_LAYERS)
def test_layers(name, no_loops):
    make, shape = (LAYERS | OUR_LAYERS)[name]
    layer, x = make(nn).astype(np.float64).eval(), np.stack([batch(name, shape, seed) for seed in range(3)])
    results = []
    for mapper in (tg.vmap, looped):
        layer.zero_grad()
        value = Value(x, requires_grad=x.dtype.kind == "f")
        total(output := mapper(layer)(value)).backward()
        results.append([output, value.grad, [p.grad for p in layer.parameters()]])
    assert_same(*results)


@pytest.mark.parametrize("name", FUNCTIONS | OUR_FUNCTIONS)
def test_losses_and_activations(name, no_loops):
    function, *arrays = (FUNCTIONS | OUR_FUNCTIONS)[name]
    x = np.stack([batch(name, (6, 4), seed) for seed in range(3)])
    results = [
        tg.value_and_grad(lambda x, mapper=mapper: total(mapper(lambda x: function(F, x, *arrays))(x)))(x)
        for mapper in (tg.vmap, looped)
    ]
    assert_same(*results)


W = rng.normal(size=(3, 3))
TRANSFORMS = {
    "grad": lambda mapper, f: tg.grad(lambda x: np.sin(leaves(f(x))[0]).sum()),
    "vmap": lambda mapper, f: lambda x: leaves(mapper(f)(np.stack([x, 2 * x])))[0],
    "jit": lambda mapper, f: tg.jit(f, strict=True) if mapper is tg.vmap else f,
    "scan": lambda mapper, f: lambda x: tg.scan(lambda c, t: (c + f(x * t).sum(), c), x, np.arange(2.0))[1],
}


@pytest.mark.parametrize("order", list(itertools.product(TRANSFORMS, repeat=3)), ids="-".join)
def test_it_nests_with_the_other_transforms(order):
    functions = []
    for mapper in (tg.vmap, looped):
        functions.append(lambda x: np.tanh(x @ W) * x.max())
        for name in order:
            functions[-1] = TRANSFORMS[name](mapper, functions[-1])
    for _ in range(3):
        x = rng.normal(size=3)
        assert_same(*(f(x) for f in functions))


def test_compiled_per_example_gradients_follow_the_weights():
    model = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 2)).astype(np.float64)
    saliency = tg.grad(lambda x, y: F.cross_entropy(model(x), y))
    compiled = tg.jit(tg.vmap(saliency), strict=True)
    for _ in range(3):
        x, y = rng.normal(size=(5, 3)), rng.integers(2, size=5)
        model[0].weight.data *= 1.5
        assert_same(compiled(x, y), looped(saliency)(x, y))
    with pytest.raises(IndexError, match="class 2"):
        compiled(x, np.array([0, 1, 0, 2, 1]))


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: tg.jit(f, strict=True)])
def test_each_example_draws_as_in_the_loop(wrap, no_loops):
    def noisy(x):
        return F.dropout(x) + F.dropout(np.ones(8, np.float32))

    x, results = np.ones((3, 2, 8), np.float32), []
    for f in (wrap(tg.vmap(tg.vmap(noisy))), looped(looped(noisy))):
        tg.seed(0)
        results.append([f(x) for _ in range(3)])
    assert_same(*results)


def test_a_saturated_sigmoid_keeps_its_gradient():
    z = Value([[-800.0], [800.0]])
    tg.vmap(lambda z, y: F.binary_cross_entropy(z.sigmoid(), y))(z, np.array([[1.0], [0.0]])).sum().backward()
    assert z.grad.tolist() == [[-1], [1]]


def test_what_cannot_be_batched_is_looped_over():
    assert tg.vmap(lambda x: 2 * x if x > 0 else 10 * x)(np.array([1.0, -1.0])).tolist() == [2, -10]

    running = Value([1.0, 2.0, 3.0], requires_grad=False)
    cumulative = tg.Op("cumulative", lambda x: np.cumsum(x), lambda grad, out, x: np.cumsum(grad[::-1])[::-1])
    x = rng.normal(size=(2, 3))
    assert_same(tg.vmap(tg.grad(lambda x: cumulative(x) @ running))(x), np.array([[6.0, 5, 3]] * 2))

    norms, images = [nn.BatchNorm1d(3) for _ in range(2)], rng.normal(size=(2, 5, 3))
    assert_same(tg.vmap(norms[0])(images), looped(norms[1])(images))
    assert_equal(norms[0].state_dict(), norms[1].state_dict())


def test_axes_may_be_nested():
    def f(pair, scale, shift):
        return {"sum": pair["a"] + pair["b"] * scale + shift, "scale": scale, "nothing": None}

    a, b, shift = rng.normal(size=(2, 4)), rng.normal(size=(4, 2)), np.arange(4.0)
    mapped = tg.vmap(f, ({"b": 0, "a": -1}, None), {"sum": 1, "scale": None, "nothing": 0})
    found = mapped({"a": a, "b": b}, 3, shift=shift)
    assert tree_map(type, found) == {"sum": np.ndarray, "scale": int, "nothing": type(None)}
    assert_allclose(found["sum"], a + 3 * b.T + shift)
    assert tg.vmap(lambda x: (x @ W).sum())(np.zeros((0, 3))).shape == (0,)


@pytest.mark.parametrize(
    ("how", "args", "words"),
    [
        ({}, (np.ones(2), np.ones(3)), r"\[2, 3\]"),
        ({}, (np.ones(2), 1.0), "None in in_axes"),
        ({"in_axes": None}, (1.0, 1.0), "none of them"),
        ({"in_axes": (0,)}, (np.ones(2), np.ones(2)), "tuple of 2"),
        ({"out_axes": None}, (np.ones(2), np.ones(2)), "differs"),
    ],
)
def test_axes_that_do_not_fit(how, args, words):
    with pytest.raises(ValueError, match=words):
        tg.vmap(lambda a, b: a + b, **how)(*args)
