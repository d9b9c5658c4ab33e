"""A compiled `scan` gives what the Python loop gives, from one copy of its body."""

import gc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import tinygrad_edu as tg
from tinygrad_edu import nn, optim
from tinygrad_edu.engine.tree import leaves
from tinygrad_edu.nn import functional as F

from .native import normal, use_threads


def numbers(tree):
    return [x.numpy() if isinstance(x, tg.Value) else np.asarray(x) for x in leaves(tree) if x is not None]


def assert_same(got, expected):
    assert [type(x) for x in leaves(got)] == [type(x) for x in leaves(expected)]
    for x, y in zip(numbers(got), numbers(expected), strict=True):
        assert (x.shape, x.dtype) == (y.shape, y.dtype)
        if y.dtype.kind != "f":
            np.testing.assert_array_equal(x, y)
            continue
        slack = 500 * np.finfo(y.dtype).eps
        np.testing.assert_allclose(x, y, rtol=slack, atol=slack * np.abs(y[np.isfinite(y)]).max(initial=0))


def rolled(function, *arrays, loops=None):
    """Check `function` compiled against itself, on the arrays and on others. Returns the plan."""
    compiled = tg.jit(function, strict=True)
    for given in (arrays, [np.array(np.flip(x), order="C")[()] for x in arrays]):
        tg.seed(0)
        got = [compiled(*given), compiled(*given)]
        tg.seed(0)
        assert_same(got, [function(*given), function(*given)])
    assert len(compiled.compiled.replays) == 1
    plan = compiled.show("plan")
    assert plan.count("repeat") == loops if loops is not None else "repeat" in plan
    return plan


def doubles(*shapes):
    return [normal(*shape, dtype=np.float64, seed=i) / 2 for i, shape in enumerate(shapes)]


def rnn(w, u, h, xs, reverse=False):
    def cell(h, x):
        h = np.tanh(x @ w + h @ u)
        return h, h * x.sum()

    last, ys = tg.scan(cell, h, xs, reverse=reverse)
    return (last**2).sum() + np.sin(ys).sum()


RNN = doubles((3, 4), (4, 4), (2, 4), (9, 2, 3))
ALL = (0, 1, 2, 3)


@pytest.mark.parametrize("reverse", [False, True])
def test_forward_and_backward(reverse):
    rolled(lambda *xs: rnn(*xs, reverse), *RNN, loops=1)
    rolled(lambda *xs: tg.value_and_grad(rnn, ALL)(*xs, reverse), *RNN, loops=2)


@pytest.mark.parametrize("argnum", ALL)
def test_each_gradient_alone(argnum):
    rolled(tg.grad(rnn, argnum), *RNN, loops=2)


@pytest.mark.parametrize("h, xs", [((2, 4), (9, 2, 3)), ((4,), (9, 3))])
def test_products_that_need_not_wait_leave_the_loop(h, xs):
    compiled = tg.jit(tg.grad(rnn, ALL))
    arrays = doubles((3, 4), (4, 4), h, xs)
    assert_same(compiled(*arrays), tg.grad(rnn, ALL)(*arrays))
    inside = [line for line in compiled.show("plan").splitlines() if line.startswith(" ")]
    assert sum("Product" in line for line in inside) == 2  # h @ u forward, and its transpose backward
    assert not any("loop [4, 4]," in line or "loop [16]" in line for line in inside)


def test_the_code_does_not_depend_on_the_length():
    def nodes(length):
        function = tg.jit(tg.grad(rnn, ALL))
        function(*RNN[:3], normal(length, 2, 3, dtype=np.float64))
        return len(function.compiled.replays[0].program.recorded.nodes)

    assert nodes(5) == nodes(50_000)


def squared_slope(f):
    return lambda *xs: sum((g**2).sum() for g in tg.grad(f, ALL)(*xs))


def test_second_and_third_derivatives():
    rolled(tg.grad(squared_slope(rnn), ALL), *RNN)
    rolled(tg.grad(squared_slope(squared_slope(rnn)), 1), *RNN)


def test_forward_mode_and_hessian():
    rolled(lambda *xs: tg.jvp(rnn, xs, xs), *RNN)
    rolled(tg.hessian(rnn, 1), *RNN)


def nested(w, xs):
    def outer(h, rows):
        h, ys = tg.scan(lambda c, x: (np.tanh(c @ w + x * rows[0]), c.sum()), h, rows, reverse=True)
        return h * ys.mean(), ys

    h, ys = tg.scan(outer, np.ones(3), xs)
    return h.sum() + (ys**2).sum()


def test_scans_nest():
    arrays = doubles((3, 3), (4, 5, 3))
    rolled(nested, *arrays, loops=2)
    rolled(tg.grad(nested, (0, 1)), *arrays, loops=4)
    rolled(tg.grad(lambda w, xs: (tg.grad(nested)(w, xs) ** 2).sum(), (0, 1)), *arrays)


def test_carries_of_every_kind():
    def function(xs, picks, table):
        def body(carry, row):
            x, pick = row["x"], row["pick"]
            a, b = carry["pair"]
            best = np.maximum(carry["best"], x.max())
            new = {"n": carry["n"] + 1, "none": None, "pair": (b, a + b * carry["kept"][pick]), "best": best}
            return new | {"kept": carry["kept"], "seen": carry["seen"] | (pick == 2)}, [a, None, x > 0, 1.5]

        init = {"pair": (0, 1.0), "best": -np.inf, "none": None, "n": 0, "kept": table, "seen": False}
        return tg.scan(body, init, {"pick": picks, "x": xs})

    rolled(function, normal(7, 3), np.array([0, 2, 1, 1, -1, 0, 2]), normal(3, dtype=np.float64), loops=1)


def test_a_gradient_that_takes_turns_to_arrive():
    def function(w):
        (a, _, _), _ = tg.scan(
            lambda c, _: ((c[1] * c[0], c[2] + 1, np.sin(w * c[0])), None), (1.0, 2.0, 3.0), length=6
        )
        return a

    rolled(tg.value_and_grad(function), np.float64(0.3), loops=2)


def test_what_no_gradient_reaches_gets_none():
    """A zero in its place would let weight decay shrink the parameter."""
    used, unused, overwritten = tg.Value(0.5), tg.Value(2.0), tg.Value(3.0)

    @tg.jit(strict=True)
    def step(xs):
        init = (1.0, 1.0, overwritten)
        last, _ = tg.scan(lambda h, x: ((h[0] * used + x, h[1] * unused, x * used), h[1]), init, xs)
        (last[0] + last[2]).backward()

    step(np.ones(4))
    assert [x.has_grad() for x in (used, unused, overwritten)] == [True, False, False]
    assert "repeat" in step.show("plan")


def test_the_compiled_step_does_not_keep_its_arguments():
    step = tg.jit(lambda w, xs: tg.scan(lambda h, x: (h @ w + x, None), xs[0], xs)[0].sum().backward())
    w = tg.Value(np.eye(3))
    step(w, np.ones((5, 3)))
    gone = weakref.ref(w)
    del w
    gc.collect()
    assert gone() is None


def test_derivatives_inside_the_body():
    def descend(rate, start):
        step = lambda x, _: (x - rate * tg.grad(lambda x: (np.cos(x) * x.sum()).sum())(x), None)  # noqa: E731
        return (tg.scan(step, start, length=8)[0] ** 2).sum()

    rolled(tg.value_and_grad(descend, (0, 1)), np.float64(0.1), *doubles((3,)), loops=2)


def test_no_grad_and_detach_inside_the_body():
    def function(w, xs):
        def body(h, x):
            with tg.no_grad():
                scale = (h * w).sum()
            return np.tanh(h * w * scale + x + (h * w).detach()), None

        return tg.scan(body, np.ones(3), xs)[0].sum()

    rolled(tg.grad(function, (0, 1)), *doubles((3,), (6, 3)), loops=2)


def test_ops_that_numpy_runs():
    def function(a, xs):
        body = lambda h, x: (np.linalg.solve(a + np.eye(3) * (3 + h @ h), x), np.cumsum(h))  # noqa: E731
        return np.sort(tg.scan(body, np.ones(3), np.arctan(xs))[1]).sum(0) @ a[0]

    assert "    NumPy" in rolled(tg.grad(function, (0, 1)), *doubles((3, 3), (6, 3)))


@pytest.mark.parametrize("in_axes", [(0, None, None, None), (None, 0, None, None), (None, None, 0, 0), 0])
def test_with_vmap(in_axes):
    axes = in_axes if in_axes else (0,) * 4
    arrays = [x if axis is None else np.stack([x, -x / 2, x**2]) for x, axis in zip(RNN, axes)]
    rolled(tg.vmap(rnn, in_axes), *arrays, loops=1)
    rolled(tg.vmap(tg.grad(rnn, ALL), in_axes), *arrays, loops=2)
    rolled(tg.grad(lambda *xs: (tg.vmap(rnn, in_axes)(*xs) ** 2).sum(), ALL), *arrays, loops=2)


def test_vmap_inside_and_round_nested_scans():
    def inside(w, xs):
        return tg.scan(lambda h, x: (tg.vmap(lambda a, b: np.tanh(w @ a + b))(h, x), None), xs[0], xs)[
            0
        ].sum()

    rolled(tg.grad(inside, (0, 1)), *doubles((3, 3), (5, 2, 3)), loops=2)
    rolled(tg.vmap(tg.grad(nested), (None, 0)), *doubles((3, 3), (2, 4, 5, 3)), loops=4)


def test_with_recompute():
    def function(w, xs):
        cell = tg.recompute(lambda h, x: (np.tanh(np.sin(h @ w) + x), h.sum()))
        return tg.scan(cell, np.ones(3), xs)[1].sum()

    arrays = doubles((3, 3), (6, 3))
    rolled(tg.grad(function, (0, 1)), *arrays, loops=2)
    rolled(tg.grad(tg.recompute(function), (0, 1)), *arrays)
    rolled(tg.hessian(function), *arrays)


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.cell = nn.Embedding(11, 5), nn.Linear(5, 24)
        self.recurrent, self.head = nn.Linear(6, 24), nn.Linear(6, 1)
        self.norm, self.dropout = nn.BatchNorm1d(6), nn.Dropout(0.3)

    def turn(self, carry, row):
        (h, c), (token, label) = carry, row
        i, f, g, o = np.split(self.cell(self.embedding(token)) + self.recurrent(self.dropout(h)), 4, 1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        h = o.sigmoid() * self.norm(c).tanh()
        return (h, c), F.binary_cross_entropy(self.head(h).sigmoid(), label)

    def forward(self, tokens, labels):
        zeros = np.zeros((tokens.shape[1], 6))
        return tg.scan(self.turn, (zeros, zeros), (tokens, labels))[1].mean()


def test_training_with_layers_draws_and_running_means():
    rng = np.random.default_rng(0)
    batches = [(rng.integers(0, 11, (8, 9)), rng.integers(0, 2, (8, 9, 1))) for _ in range(3)]

    def train(compile):
        tg.seed(0)
        model = Tagger()
        optimizer = optim.SGD(model.parameters(), lr=0.1)

        @compile
        def step(tokens, labels):
            optimizer.zero_grad()
            loss = model(tokens, labels)
            loss.backward()
            optimizer.step()
            return loss

        losses = [step(*batch) for batch in batches]
        return step, (losses, model.state_dict(), model.dropout(np.ones(50)))

    step, got = train(lambda step: tg.jit(step, strict=True))
    assert_same(got, train(lambda step: step)[1])
    assert step.show("plan").count("repeat") == 2


def test_generating_with_a_recurrent_cell():
    embedding, cell, head = nn.Embedding(9, 4), nn.GRUCell(4, 6), nn.Linear(6, 9)

    def next_token(carry, _):
        h = cell(embedding(carry[0]), carry[1])
        token = tg.random.categorical(head(h))
        return (token, h), token

    generate = tg.no_grad()(lambda first: tg.scan(next_token, (first, np.zeros((2, 6))), length=20)[1])
    rolled(generate, np.array([1, 2]), loops=1)


def test_a_bad_index_in_a_late_turn_raises_as_it_does_eagerly():
    table = tg.Value(np.arange(4.0))
    function = tg.jit(lambda picks: tg.scan(lambda n, i: (n + 1, table[i + n]), 0, picks)[0])
    with pytest.raises(IndexError, match="out of bounds"):
        function(np.array([0, 0, 0, 5]))
    assert function(np.zeros(4, int)) == function(np.zeros(4, int)) == 4
    with pytest.raises(IndexError, match="out of bounds"):
        function(np.array([0, 0, 0, 5]))


# Bodies for which one turn cannot stand for all. Each makes its state anew, so that it can be compiled.


def counts_its_turns(xs):
    turns = 0

    def body(h, x):
        nonlocal turns
        turns += 1
        return h + turns * x, None

    return tg.scan(body, 0.0, xs)[0] * turns


def collects_in_a_list(xs):
    seen = []
    tg.scan(lambda h, x: (seen.append(h) or h + x, None), 0.0, xs)
    return np.stack(seen) * 2


def differs_only_in_its_first_turn(xs):
    notes = {}
    return tg.scan(lambda h, x: (h + x * notes.pop("more", 1), notes.setdefault("first", x)), 0.0, xs)


def takes_from_an_iterator(xs):
    scales = iter(range(100))
    return tg.scan(lambda h, x: (h + x * next(scales), h), 0.0, xs), next(scales)


def sets_an_attribute(xs):
    memory = SimpleNamespace(last=0.0)

    def body(h, x):
        h, memory.last = h * memory.last + x, x
        return h, None

    return tg.scan(body, 0.0, xs)[0] + memory.last


def writes_into_an_array(xs):
    scale = np.ones(2)

    def body(h, x):
        scale[0] += 1
        return h + x * scale.sum(), None

    return tg.scan(body, 0.0, xs)[0]


def knows_its_first_carry(xs):
    first = tg.Value(1.0, requires_grad=False)
    return tg.scan(lambda h, x: (x if h is first else h + x, None), first, xs)[0]


def indexes_an_argument(xs):
    return tg.scan(lambda h, i: (h * xs[i], None), 1.0, np.array([3, 1, 1]))[0]


def asks_about_its_carry(xs):
    w = tg.Value(2.0)
    return tg.scan(lambda h, x: (h * w + x * h.requires_grad, None), 1.0, xs)[0].detach()


def writes_into_data(xs):
    scale = tg.Value(np.ones(2), requires_grad=False)

    def body(h, x):
        scale.data *= 2
        return h + x * scale.sum(), None

    return tg.scan(body, 0.0, xs)[0]


def narrows_its_carry(xs):
    return tg.scan(lambda h, x: ((h * 3 + x).astype(np.int32), h), 0.5, xs)


@pytest.mark.parametrize(
    "function",
    [
        counts_its_turns, collects_in_a_list, differs_only_in_its_first_turn, takes_from_an_iterator,
        sets_an_attribute, writes_into_an_array, knows_its_first_carry, narrows_its_carry,
        indexes_an_argument, asks_about_its_carry, writes_into_data,
    ],
)  # fmt: skip
def test_turns_that_differ_are_taken_one_by_one(function):
    compiled = tg.jit(function, strict=True)
    for xs in doubles((5,), (5,), (5,)):
        assert_same(compiled(xs), function(xs))


def test_effects_on_the_outside_happen_once_a_turn(capsys):
    log, generator = [], np.random.default_rng(0)
    bodies = [
        lambda h, x: (h + x, log.append(1)),
        lambda h, x: (h + x, print("turn")),
        lambda h, x: (h + generator.normal(), None),
        lambda h, x: (h + x if x > 1 else h, None),
    ]
    found = []
    for body in bodies:
        function = tg.jit(lambda xs, body=body: tg.scan(body, 0.0, xs)[0])
        with pytest.warns(UserWarning, match="cannot be compiled"):
            found += [function(np.arange(4.0)) for _ in range(2)]
    assert (len(log), capsys.readouterr().out.count("turn")) == (8, 8)
    np.testing.assert_allclose(found, [6] * 4 + [*np.random.default_rng(0).normal(size=(2, 4)).sum(1), 5, 5])


def test_an_op_of_your_own_runs_once_a_turn():
    calls = []
    double = tg.Op("double", lambda x: calls.append(1) or 2 * x, lambda grad, out, x: 2 * grad)
    function = tg.jit(tg.grad(lambda x: tg.scan(lambda h, _: (double(h), None), x, length=4)[0]), strict=True)
    assert [function(np.float64(1)) for _ in range(3)] == [16] * 3
    assert len(calls) == 12


def test_what_the_body_reads_is_guarded():
    settings, scale = SimpleNamespace(rate=2.0, shift=0.0), np.ones(1)

    def body(h, x):
        return h * settings.rate + getattr(settings, "shift".lower()) + x * scale[0], None

    function = tg.jit(lambda xs: tg.scan(body, 1.0, xs)[0], strict=True)
    assert function(np.ones(3)) == 15
    settings.rate = 1.0
    assert function(np.ones(3)) == 4
    settings.shift = 1.0
    assert function(np.ones(3)) == 7
    scale[0] = 0
    assert function(np.ones(3)) == 4
    assert "repeat" in function.show("plan")


def test_the_body_may_close_over_arguments_and_earlier_results():
    def function(w, mask, xs):
        offset = np.cos(w * mask).sum()
        slope = tg.grad(lambda h: (h * w * h).sum())
        return tg.scan(lambda h, x: (np.tanh(h * mask + offset * x + slope(h)), mask), w, xs)

    rolled(function, *doubles((3,), (3,), (6, 3)), loops=1)
    rolled(tg.grad(lambda *xs: function(*xs)[0].sum(), (0, 2)), *doubles((3,), (3,), (6, 3)), loops=2)


def test_a_graph_with_a_rolled_loop_outlives_a_call_that_cannot_be_compiled():
    w = tg.Value(0.5)
    with pytest.warns(UserWarning, match="item"):
        out, _ = tg.jit(lambda xs: (h := tg.scan(lambda h, x: (h * w + x, None), 0.0, xs)[0], h.item()))(
            np.ones(3)
        )
    out.backward()
    assert (out.item(), w.grad) == (1.75, 2)


@pytest.mark.parametrize(
    "function",
    [
        lambda xs: tg.scan(lambda h, x: (h, np.sqrt(x)), 0.0, xs)[1][0],
        lambda xs: tg.scan(lambda h, x: (h + np.where(x > 0, x, 0), None), 0.0, np.sqrt(xs))[0],
        lambda xs: tg.scan(lambda h, x: (np.sqrt(x), h), 0.0, xs)[1].sum(),
    ],
)
def test_what_is_discarded_across_the_edge_of_a_loop_adds_nothing(function):
    for inputs in ([[4, 1, 1], [4, 1, -1]], [[4, 1, -1], [4, 1, 1], [1, 1, -1]]):
        compiled = tg.jit(tg.grad(function), strict=True)
        for xs in np.array(inputs, float):
            assert np.isfinite(compiled(xs)).all()
            assert_same(compiled(xs), tg.grad(function)(xs))


@pytest.mark.parametrize("shape", [(0, 3), (1, 3), (4, 0)])
def test_no_turns_one_turn_and_empty_rows(shape):
    rolled(lambda xs: tg.scan(lambda h, x: (h + x.sum(), x * h), 1.0, xs), normal(*shape), loops=0)


@pytest.mark.parametrize("view", ["w.T", "w[::-1]", "w.reshape(-1)[:9].reshape(3, 3)"])
def test_a_turn_takes_a_view_of_an_array_argument(view):
    turn = eval(f"lambda w: lambda h, x: (np.tanh(h @ {view} + x), h)", {"np": np})
    rolled(lambda w, xs: tg.scan(turn(w), xs[0], xs), *doubles((3, 3), (9, 2, 3)), loops=1)


@pytest.fixture
def two_threads(monkeypatch):
    use_threads(monkeypatch, 2)


@pytest.mark.parametrize(
    "body, is_shared",
    [
        ("h @ w + x", True),
        ("np.concatenate([h[:, 4:], x[..., :4]], 1) * h.sum(1, keepdims=True) / 8 + w[0]", True),
        ("(h.reshape(8, 2, 4) @ x.reshape(8, 4, 2)).reshape(8, 4) @ w[:4] / 8", True),
        ("w @ h + x", False),
        ("h @ x / 4", False),
        ("h[::-1] + x", False),
        ("h[..., ::-1, :] + x", False),
        ("h.T + x", False),
        ("h.sum(0) / 8 + x", False),
        ("h.sum(1) / 8 + x", False),
        ("np.broadcast_to(h.sum(1) / 8, (8, 8)) @ w + x", False),
        ("h * w + x", False),
        ("np.roll(h, 1, 0) + x", False),
        ("h.reshape(4, 16)[:, ::-1].reshape(8, 8) + x", False),
        ("np.cumsum(h, 0) / 8 + x", False),
    ],
)
def test_threads_share_out_a_batch_only_if_its_rows_never_meet(body, is_shared, two_threads):
    turn = eval(f"lambda w: lambda h, x: (np.tanh({body}) / 2, h)", {"np": np})

    def function(w, h, xs):
        return (tg.scan(turn(w), h, xs)[1] ** 2).sum()

    w, h, xs = doubles((8, 8), (8, 8), (400, 8, 8))
    plan = rolled(tg.value_and_grad(function, (0, 1, 2)), w / 2, h, xs, loops=2)
    assert plan.partition("repeat 400 times")[2].startswith(", in 2 parts") == is_shared


@pytest.mark.parametrize("body", ["h.sum(1) + x", "h @ x.sum(1) + x", "(h @ x.sum(1))[:, None] + x"])
def test_rows_that_meet_where_one_row_each_would_broadcast(body, two_threads):
    turn = eval(f"lambda h, x: (np.tanh({body}) / 2, h)", {"np": np})
    assert "parts" not in rolled(lambda h, xs: tg.scan(turn, h, xs)[0], *doubles((2, 2), (4001, 2, 2)))
