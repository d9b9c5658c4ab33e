"""Programs that compile. Each is run with `jit(strict=True)` and without, and must yield the same."""

import collections
import contextlib
import dataclasses
import time
import types

import numpy as np
import pytest

import tinygrad_edu as tg
from tests.compiler.twins import X, Y, assert_same, model_and_step, observed, state_of
from tinygrad_edu import Value, nn, optim
from tinygrad_edu.nn import functional as F

PROGRAMS = []


def program(function):
    PROGRAMS.append(function)
    return function


def check(program):
    assert_same(observed(program, tg.jit(strict=True)), observed(program, lambda function: function))


def write_data(model, opt):
    model[0].weight.data[0] = 0.5
    model[0].bias.data -= 0.1


def replace_parameter(model, opt):
    model[0].weight = Value(np.ones((4, 3), np.float32))
    opt.add_param_group({"params": [model[0].weight]})


def eager_step(model, opt):
    opt.zero_grad()
    F.mse_loss(model(X), Y).backward()
    opt.step()


CHANGES = {
    "data": write_data,
    "load": lambda model, opt: model.load_state_dict({k: v * 0 + 1 for k, v in model.state_dict().items()}),
    "load optimizer": lambda model, opt: opt.load_state_dict(
        optim.Adam(model.parameters(), 0.2).state_dict()
    ),
    "vector": lambda model, opt: nn.vector_to_parameters(np.linspace(0, 1, 29), model.parameters()),
    "replace": replace_parameter,
    "freeze": lambda model, opt: setattr(model[0].weight, "requires_grad", False),
    "astype": lambda model, opt: model.astype(np.float64),
    "eval": lambda model, opt: model.eval(),
    "dropout rate": lambda model, opt: setattr(model[3], "p", 0.1),
    "no learning": lambda model, opt: setattr(opt, "lr", 0),
    "betas": lambda model, opt: opt.param_groups[0].update(betas=(0.5, 0.6)),
    "seed": lambda model, opt: tg.seed(5),
    "gradient": lambda model, opt: model[0].weight.grad.fill(3),
    "eager step": eager_step,
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_between_steps(change):
    def program(jit):
        model, opt, step = model_and_step()
        step = jit(step)
        yield step(X, Y), step(X, Y)
        CHANGES[change](model, opt)
        yield step(X, Y), step(X, Y), state_of(model)

    check(program)


read_only = np.arange(6.0).reshape(2, 3)
read_only.flags.writeable = False
ARRAYS = {
    "strided": np.arange(12.0).reshape(2, 6)[:, ::2],
    "transposed": np.arange(6.0).reshape(3, 2).T,
    "reversed": np.arange(3.0)[::-1],
    "broadcast": np.broadcast_to(np.arange(3.0), (2, 3)),
    "read-only": read_only,
    "empty": np.zeros((0, 3)),
    "no axes": np.array(2.0),
    "scalar": np.float32(2),
    "integer scalar": np.int64(2),
    "float16": np.arange(3, dtype=np.float16),
    "longdouble": np.arange(3, dtype=np.longdouble),
    "bytes": np.array([0, 128, 255], np.uint8),
    "booleans": np.array([True, False, True]),
    "big-endian": np.arange(3, dtype=">f8"),
    "list": [1.0, 2, 3],
}


@pytest.mark.parametrize("kind", ARRAYS)
def test_a_kind_of_array(kind):
    def program(jit):
        w = Value([1.0, 2.0, 4.0], dtype=np.float32)

        @jit
        def f(x):
            w.grad = None
            (w * x).sum().backward()
            return w * x, np.divide(x, 256)

        for x in (np.ones_like(ARRAYS[kind], order="C"), ARRAYS[kind], ARRAYS[kind]):
            yield f(x), w.grad

    check(program)


# Arguments and results


@program
def python_values(jit):
    f = jit(lambda x, k=1, *more, how="sum", **rest: getattr(x * k, how)() + sum(more) + sum(rest.values()))
    yield (
        f(X),
        f(X, 2),
        f(X, 2.5),
        f(X, k=2),
        f(x=X),
        f(X, 2, 3),
        f(X, how="max"),
        f(X, z=X),
        f(X, 2),
        f(X[:2]),
    )


@program
def no_arrays_at_all(jit):
    f = jit(lambda x: x * 2)
    yield f(1), f(1), f(1.0), f(True), f("a"), jit(lambda: None)()


@program
def nests(jit):
    Pair = collections.namedtuple("Pair", "x y")
    f = jit(lambda d, p: {"a": [d["u"][0] + p.x, (d[1] * p.y,)], "b": Pair(p.x + 1, "text"), "c": None})
    for k in range(3):
        yield f({"u": [X + k], 1: 2.0}, Pair(X * k, Y))


@program
def records(jit):
    @dataclasses.dataclass(frozen=True, slots=True)
    class Batch:
        x: np.ndarray
        scale: float

        def scaled(self):
            return self.x * self.scale

    f = jit(lambda batch, n: (Batch(batch.scaled() + n.y, 1.0), types.SimpleNamespace(total=n.y.sum())))
    for k in range(3):
        batch, namespace = f(Batch(X + k, 2.0), types.SimpleNamespace(y=Y * k))
        yield type(batch) is Batch, batch.x, namespace.total
    assert not hasattr(f, "compiled") or len(f.compiled.replays) == 1


@program
def one_array_twice(jit):
    f = jit(lambda a, b: a - 2 * b)
    yield f(X, X), f(X, X + 1), f(X, X)


@program
def earlier_results_stay(jit):
    w = Value([1.0, 2.0, 3.0])
    f = jit(lambda x: (x.sum(), x * 2, (w * x).sum(), w * x, x[0], np.ones(2)))
    results = [f(X + k) for k in range(4)]
    results[1][1][:] = results[1][2].data = results[1][3].data[:] = results[1][5][:] = 7
    yield results, f(X)


@program
def outside_things_are_returned_themselves(jit):
    w, model, table = Value(1.0), nn.Tanh(), [1]
    f = jit(lambda v: (w, model, table, v))
    for v in (Value(1.0), Value(2.0)):
        yield [a is b for a, b in zip(f(v), (w, model, table, v))]


@program
def values_as_arguments(jit):
    shared = Value([3.0, 4.0])

    @jit
    def f(a, b):
        loss = (a * a * b * shared).sum()
        loss.backward()
        return loss

    a, b, c, d = (Value([k, 2.0]) for k in range(4))
    for pair in [
        (a, b),
        (c, d),
        (a, b),
        (b, a),
        (a, a),
        (c, c),
        (shared, a),
        (c, a),
        (a, b.detach()),
        (c, d),
    ]:
        yield f(*pair), [v.grad for v in (a, b, c, d, shared)]


@program
def inner_nodes_as_arguments(jit):
    w, f = Value([1.0, 2.0]), jit(lambda h: (h * h).sum())
    yield f(w * 2), f(w.exp()), f(w), f(f(w)), f(w.sigmoid())


@program
def parameters_as_arguments(jit):
    @jit
    def step(model, opt, params):
        opt.zero_grad()
        (F.mse_loss(model(X), Y) + sum((p * p).sum() for p in params)).backward()
        opt.step()

    models = [nn.Linear(3, 1), nn.Linear(3, 1)]
    pairs = [(model, optim.SGD(model.parameters(), 0.1, momentum=0.5)) for model in models]
    for model, opt in pairs * 3:
        yield step(model, opt, model.parameters()), state_of(model)


@program
def a_method_on_two_instances(jit):
    class Trainer:
        def __init__(self, scale):
            self.model, self.scale, self.step = nn.Linear(3, 1), scale, 0
            self.opt, self.rng = optim.SGD(self.model.parameters(), 0.1), np.random.default_rng(0)

        @jit
        def train(self, x, y):
            self.opt.zero_grad()
            loss = F.mse_loss(self.model(x), y) * self.scale
            loss.backward()
            self.opt.step()
            return loss

    trainers = [Trainer(1), Trainer(2)]
    for trainer in trainers * 3:
        trainer.step += 1
        yield trainer.train(X, Y)
    assert not hasattr(Trainer.train, "compiled") or len(Trainer.train.compiled.replays) == 2


@program
def a_module(jit):
    model = model_and_step()[0]
    f = jit(model)
    yield f(X), f(X), model.eval() and f(X), state_of(model)


@program
def nested(jit):
    model = nn.Linear(3, 1)
    inner = jit(model)
    outer = jit(lambda x: inner(x).sum().backward())
    yield inner(X), outer(X), outer(X), outer(X * 2), inner(X), state_of(model)


@program
def arrays_changed_in_place_inside(jit):
    @jit
    def f(x):
        y = x * 2
        alias, copy, flat = y, y.copy(), x.flatten()
        y += 1
        y /= x.max()
        flat *= 2
        copy[...] = x[0]
        total = x.sum()
        total += 1
        parts = []
        for row in x:
            parts.append(row.mean())
        return alias, copy, flat, total, np.stack(parts)

    yield f(X), f(X + 1), X


@program
def leaves_made_inside(jit):
    @jit
    def f(x):
        v = Value(x, label="v")
        h = v * v
        h.sum().backward()
        return v, v.grad, h, v.label

    for k in range(3):
        v, *rest = f(X + k)
        yield v, v.grad, rest, rest[1].grad, v.label


@program
def a_loss_finds_the_logits_behind_a_result(jit):
    w = Value([-60.0, 60.0])
    f, g = jit(lambda x: (w * x).sigmoid().reshape(2, 1)), jit(lambda x: (w * x).softmax())
    for mode in (contextlib.nullcontext, tg.no_grad):
        for k in (1.0, 3.0):
            with mode():
                yield F.binary_cross_entropy(f(np.float64(k)), np.array([1.0, 0.0]))
                with pytest.raises((ValueError, TypeError), match="softmax"):
                    F.cross_entropy(g(np.full((1, 2), k)), np.array([0]))


@program
def layers_found_by_name(jit):
    class Net(nn.Module):
        def __init__(self):
            self.fc0, self.fc1, self.rng = nn.Linear(3, 3), nn.Linear(3, 1), np.random.default_rng()

        def forward(self, x):
            for i in range(2):
                x = getattr(self, f"fc{i}")(x)
            return x

    net = Net()
    f = jit(net)
    yield f(X)
    net.fc1 = nn.Tanh()
    yield f(X)


# Gradients


@program
def accumulation(jit):
    model = nn.Linear(3, 1)
    opt = optim.SGD(model.parameters(), 0.1)
    accumulate, update = jit(lambda x: F.mse_loss(model(x), Y).backward()), jit(opt.step)
    for clear in (opt.zero_grad, model.zero_grad, jit(model.zero_grad), lambda: opt.zero_grad(False)) * 2:
        for k in range(3):
            yield accumulate(X + k), model.weight.grad
        yield update(), clear(), state_of(model)


@program
def gradients_read_and_written(jit):
    a, b, unused = Value([1.0, 2.0]), Value(3.0), Value([1.0])
    opt = optim.SGD([a, b, unused], 0.01, weight_decay=0.1)

    @jit
    def step(x):
        a.grad, b.grad = 0, None
        ((a * x).sum() * b).backward()
        before = a.grad.copy()
        a.grad *= 0.5
        b.grad /= 4
        with tg.no_grad():
            a.grad += 0.1 * a
        a.grad[:] = a.grad + x
        held = a.grad
        held += 1
        a.grad = np.clip(a.grad, -2, 2)
        held *= 100  # no longer anybody's gradient
        norm = optim.clip_grad_norm_([a, b], 1.0)
        opt.step()
        return before, norm, unused.grad, held

    for k in range(3):
        yield step(np.array([1.0, k])), a, b, unused, a.grad, b.grad


@program
def earlier_graphs_and_arrays_stay(jit):
    model, _, step = model_and_step()
    step, w = jit(step), model[0].weight
    step(X, Y), step(X, Y)
    graph, kept = (w * w).sum(), (w.detach(), w.grad, w.data, model.state_dict())
    step(X, Y), step(X, Y)
    w.grad = None
    graph.backward()
    yield kept, w.grad


@program
def no_grad_around_and_inside(jit):
    w = Value([1.0, 2.0, 3.0])

    @jit
    def f(x):
        with tg.no_grad():
            target = w * 2
        return w * x, target

    yield f(X)
    with tg.no_grad():
        yield f(X), f(X)
    yield f(X)


@program
def modes_switched_inside(jit):
    model, _, step = model_and_step()

    @jit
    def train(x, y):
        model.train()
        return step(x, y)

    @jit
    def evaluate(x):
        model.eval()
        return model(x)

    for _ in range(3):
        yield train(X, Y), train(X, Y), model[3].training, evaluate(X), evaluate(X), model[3].training


@program
def frozen_inside(jit):
    a, b = Value(2.0), Value(3.0)

    @jit
    def f(x):
        a.requires_grad = False
        (a * b * x).sum().backward()
        a.requires_grad = True

    for start in (True, True, False, False):
        a.requires_grad = start
        yield f(X), a.grad, b.grad, a.requires_grad


@program
def a_schedule_inside(jit):
    model, opt, step = model_and_step()
    schedule = optim.StepLR(opt, 2)

    @jit
    def f(lr):
        opt.lr = lr
        step(X, Y)
        schedule.step()

    for k in range(4):
        yield f(np.float64(0.01 * k)), opt.lr, state_of(model)


@program
def transforms_inside_and_outside(jit):
    w = Value(2.0)

    def f(x):
        return (np.sin(x) ** 2).sum()

    x = np.array([0.5, 1.0])
    inside = [jit(tg.grad(f)), jit(tg.hessian(f)), jit(tg.value_and_grad(f)), jit(tg.jacobian(np.tanh))]
    outside = [tg.grad(jit(f)), tg.hessian(jit(f)), lambda x: tg.jvp(jit(f), (x,), (x,))]
    penalty = jit(lambda x: (tg.grad(lambda x: f(w * x))(x) ** 2).sum().backward())
    for g in [*inside, *outside, penalty]:
        yield g(x), g(x * 2), w.grad


@program
def users_ops(jit):
    def in_place(grad, out, x):
        grad *= 2 * x
        return grad

    def on_arrays(grad, out, x):
        slope = np.array(x)
        slope[slope < 0] = 0.1
        return grad * slope

    calls = []
    ops = [
        tg.Op("in_place", np.square, in_place),
        tg.Op("on_arrays", lambda x: np.asarray(x) * 2, on_arrays),
        tg.Op("counting", lambda x: calls.append(1) or x * len(calls), lambda grad, out, x: grad),
    ]
    w = Value([1.0, -2.0, 3.0])

    @jit
    def f(x):
        h = w * x
        loss = sum(op(h) + h for op in ops).sum()
        w.grad = None
        loss.backward()
        return loss

    for k in range(3):
        yield f(X - k), w.grad


# Errors


@program
def an_index_out_of_range_met_later(jit):
    model = nn.Sequential(nn.Embedding(4, 3), nn.Linear(3, 2))
    opt = optim.Adam(model.parameters(), 0.1)

    @jit
    def step(x, y, pick):
        opt.zero_grad()
        F.cross_entropy(model(x)[pick], y).backward()
        opt.step()

    good = np.array([0, 1])
    step(good, good, good), step(good, good, good)
    for bad in ([good + 3, good, good], [good, good + 1, good], [good, good, good - 3]):
        before = model.state_dict()
        with pytest.raises(IndexError):
            step(*bad)
        assert_same(model.state_dict(), before)
        yield step(good, good, good), state_of(model)


@program
def an_exception_midway(jit):
    model, _, step = model_and_step()

    @jit
    def f(x, fail):
        step(x, Y)
        return x[:, fail]

    for _ in range(2):
        with pytest.raises(IndexError):
            f(X, 9)
        yield f(X, 0), state_of(model)


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda function: function.__name__)
def test_as_without_jit(program):
    check(program)


@pytest.mark.filterwarnings("ignore:.*runs eagerly")
@pytest.mark.parametrize("program", PROGRAMS, ids=lambda function: function.__name__)
def test_as_without_jit_when_the_recording_is_given_up(program):
    """The plain run is then the call."""

    def jit(function):
        compiled = tg.jit(lambda *args, **kwargs: time.time() and function(*args, **kwargs))
        return lambda *args, **kwargs: compiled(*args, **kwargs)

    assert_same(observed(program, jit), observed(program, lambda function: function))


def test_backward_through_a_result_is_an_error():
    w = Value(2.0)
    f = tg.jit(lambda x: (w * x).sum())
    for _ in range(2):
        with pytest.raises(RuntimeError, match="inside the function"):
            (f(X) * w).backward()
    assert w.grad == 0


def test_numbers_that_keep_failing_a_check_get_a_recording_of_their_own():
    w, mask = Value(np.ones((3, 1))), np.arange(5)[:, None] > 0

    @tg.jit(strict=True)
    def gradient(x):
        w.grad = None
        tg.where(mask, x @ w, 0).sum().backward()
        return w.grad

    for x in [X] + [np.where(mask, X, np.nan)] * 4:
        assert_same(gradient(x), X[1:].sum(0)[:, None])
    assert len(gradient.compiled.replays) == 2


def test_show():
    f = tg.jit(lambda x: np.tanh(x))
    with pytest.raises(RuntimeError, match="Call the function first"):
        f.show("plan")
    f(X)
    assert "tanh" in f.show("record")
    assert "shape == (5, 3)" in f.show("guards")
    with pytest.raises(ValueError, match="guards"):
        f.show("everything")
