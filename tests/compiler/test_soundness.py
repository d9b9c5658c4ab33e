"""`jit` is the undecorated function: where it cannot be sure of that, it runs eagerly."""

import bdb
import io
import operator
import pdb
import sys
import warnings

import numpy as np
import pytest

import tinygrad_edu as tg
from tests.compiler import ordinary_python
from tests.compiler.twins import X, assert_same
from tinygrad_edu import Value, nn
from tinygrad_edu.compiler import JitError


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_ordinary_python(first):
    compiled = [ordinary_python.check(seed) for seed in range(first, first + 50)]
    assert sum(compiled) >= 15, "running eagerly is always right, and so proves nothing"


FULL = np.array([255.0])
ANSWERED = {
    "an array": (lambda x: x / 255 if isinstance(x, np.ndarray) else x, FULL),
    "no Value": (lambda x: x if isinstance(x, Value) else x / 255, FULL),
    "a scalar": (lambda x: x / 255 if np.isscalar(x) else x, FULL[0]),
    "a float": (lambda x: x / 255 if isinstance(x, float) else x, FULL[0]),
    "an element": (lambda x: x / 255 if isinstance(x[0], np.floating) else x, FULL),
    "no gradient": (lambda x: x if hasattr(x, "grad") else x / 255, FULL),
    "no branch": (lambda x: x / [255, 1][getattr(x, "requires_grad", None) is not None], FULL),
    "the same array": (lambda x: x / 255 if x is FULL else x, FULL),
}


@pytest.mark.parametrize("name", ANSWERED)
def test_an_argument_looks_like_what_was_passed(name):
    function, x = ANSWERED[name]
    compiled = tg.jit(function, strict=True)
    assert compiled(x * 0) == 0  # where both branches agree
    assert compiled(x) == compiled(x) == 1
    assert not {"isinstance", "hasattr", "getattr"} & globals().keys()


def test_one_array_twice_is_one_array():
    f, a, b = tg.jit(lambda a, b: a / 255 if a is b else a, strict=True), FULL.copy(), FULL.copy()
    assert [f(a, b), f(a, a), f(b, b), f(b, a)] == [255, 1, 1, 255]


def unwrapped(x):
    return x


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x / 255 if type(x) is np.ndarray else x,
        lambda x: x / {np.ndarray: 255}.get(type(x), 1),
        lambda x: x / 255 if type(unwrapped(x)) is np.ndarray else x,
        lambda x: ((Value(1.0) * 1).backward(), x / 255 if type(unwrapped(x)) is np.ndarray else x)[1],
        lambda x: x * np.array([{255: 1 / 255}.get(label, 1.0) for label in x]),
        lambda x: x / 255 * len(set(np.concatenate([x, x]))),
    ],
)
def test_a_question_that_no_stand_in_can_answer_runs_eagerly(function):
    compiled = tg.jit(function)
    with pytest.warns(UserWarning, match="eagerly"):
        assert compiled(FULL * 0) == 0
    assert compiled(FULL * 1) == compiled(FULL * 1) == 1


def test_a_call_that_cannot_be_compiled_gets_the_real_arguments(capsys):
    def f(x):
        try:
            print("once")
            return x / 255 if type(x) is np.ndarray else x
        finally:
            print("and once")

    with pytest.warns(UserWarning, match="print"):
        assert tg.jit(f)(FULL) == 1
    assert capsys.readouterr().out == "once\nand once\n"


def test_a_stray_path_has_no_effects(capsys):
    def f(x):
        if type(unwrapped(x)) is not np.ndarray:
            print("never")
        return x

    with pytest.warns(UserWarning, match="another path"):
        tg.jit(f)(FULL)
    assert not capsys.readouterr().out


def test_a_method_that_only_values_have_fails_as_without_jit():
    with pytest.raises(AttributeError, match="relu"):
        tg.jit(lambda x: x.relu())(X)


def test_reads_made_in_c_and_of_what_is_absent():
    class Config:
        pass

    config, read = Config(), operator.attrgetter("k")
    config.k = 2
    by_getter = tg.jit(lambda x: x * read(config), strict=True)
    by_default = tg.jit(lambda x: x * getattr(Config, "k", 1), strict=True)
    assert (by_getter(np.ones(1)), by_default(np.ones(1))) == (2, 1)
    config.k = Config.k = 5
    assert (by_getter(np.ones(1)), by_default(np.ones(1))) == (5, 5)


def test_classes_change(monkeypatch):
    class Base(nn.Module):
        def forward(self, x):
            return nn.functional.relu(x).sum()

    class Child(Base):
        pass

    model = nn.Sequential(nn.Tanh(), Child())
    f, x = tg.jit(model, strict=True), Value([1.0, -1.0])
    changes = [
        (Child, "forward", lambda self, x: nn.functional.relu(x).sum() * 2),
        (nn.functional, "relu", abs),
        (nn.Tanh, "forward", lambda self, x: x),
        (Value, "sum", Value.mean),
        (Value, "__abs__", lambda self: self * 3 + 5),
        (Child, "__call__", lambda self, x: x[0] * 9),
    ]
    seen = [f(x).item()]
    for change in changes:
        monkeypatch.setattr(*change, raising=False)
        seen.append(f(x).item())
        assert seen[-1] == pytest.approx(model(x).item())
    assert len(set(seen)) == len(seen), "each change must matter"


def test_a_parameter_where_there_was_none():
    model = nn.Linear(1, 1)
    model.extra, model.more = None, []
    f = tg.jit(lambda x: x * len(model.parameters()), strict=True)
    assert f(np.ones(1)) == 2
    model.extra = Value(1.0)
    assert f(np.ones(1)) == 3
    model.more.append(Value(1.0))
    assert f(np.ones(1)) == 4


def test_the_label_of_an_argument():
    f = tg.jit(lambda v: v * len(v.label), strict=True)
    assert [f(Value(1.0, label=label)).item() for label in ("a", "abc", "a")] == [1, 3, 1]


@pytest.mark.parametrize("look", [lambda h: h.node.saved[0], lambda h: (h + 0).buffer, lambda h: h.frozen()])
def test_what_a_node_has_saved_is_a_look_at_the_numbers(look):
    w = Value(2.0)
    f = tg.jit(lambda x: x + look(w * x))
    with pytest.warns(UserWarning, match="Looking at"):
        assert [f(np.float64(k)) for k in (1, 2, 3)] == [3, 6, 9]


def test_results_share_memory_as_without_jit():
    w = Value([1.0, 2.0, 3.0])

    @tg.jit(strict=True)
    def f(x):
        w.grad = None
        (w * x).sum().backward()
        twice = [x + 1]
        return x, x[1:].T, w.grad, twice, twice

    for _ in range(2):
        x = X.copy()
        same, view, grad, first, second = f(x)
        assert same is x and np.shares_memory(view, x) and grad is w.grad and first is second


@pytest.mark.parametrize("index", [np.int64(1), np.array([1, 0])])
def test_indexing_a_plain_array_names_the_cause_and_the_fix(index):
    table = np.array([10.0, 20.0])
    with pytest.raises(JitError, match=r"index into a plain array.*Value\(table, requires_grad=False\)"):
        tg.jit(lambda i: table[i], strict=True)(index)
    table = Value(table, requires_grad=False)
    assert_same(tg.jit(lambda i: table[i], strict=True)(index).numpy(), table.numpy()[index, ...])


def test_a_note_that_an_op_leaves_for_its_caller():
    notes = {"calls": 0}

    def forward(x):
        notes["calls"] += 1
        return x

    counting = tg.Op("counting", forward, None)
    f = tg.jit(lambda x: counting(x) * notes["calls"])
    with pytest.warns(UserWarning, match="forward of an op"):
        assert [f(np.ones(1))[0] for _ in range(4)] == [1, 2, 3, 4]


def test_a_note_that_an_op_leaves_only_now_and_then():
    notes = {"largest": 1.0}

    def forward(x):
        if x.max() > notes["largest"]:
            notes["largest"] = x.max().item()
        return x / notes["largest"]

    slope = tg.jit(tg.elementwise_grad(tg.Op("scale", forward, lambda grad, out, x: grad / notes["largest"])))
    assert [slope(np.full(1, x))[0] for x in (1.0, 0.5, 4.0, 2.0)] == [1, 1, 0.25, 0.25]


def test_floating_point_errors_are_caught_as_without_jit():
    @tg.jit
    def f(x):
        with np.errstate(all="raise"):
            try:
                return np.log(x)
            except FloatingPointError:
                return x

    with pytest.warns(UserWarning, match="errstate"):
        assert [f(np.full(1, x))[0] for x in (1.0, -2.0)] == [0, -2]


def test_inside_vmap_nothing_goes_unseen(capsys):
    class Config:
        k = 2

    scaled = tg.jit(tg.vmap(lambda x: x * getattr(Config, "kk"[:1])), strict=True)
    assert scaled(np.ones(2))[0] == 2
    Config.k = 5
    assert scaled(np.ones(2))[0] == 5
    talking = tg.jit(tg.vmap(lambda x: print("hi") or x))
    with pytest.warns(UserWarning, match="print"):
        talking(X), talking(X), talking(X)
    assert capsys.readouterr().out == "hi\n" * 3


def test_a_result_with_no_axes_is_a_scalar_or_an_array_as_without_jit():
    for f in (tg.value_and_grad(lambda x: x.logsumexp(0)), lambda x: [np.where(x[0] > 0, 1.0, 2.0)]):
        assert type(tg.jit(f, strict=True)(np.ones(3))[0]) is type(f(np.ones(3))[0])


@pytest.mark.parametrize("seed", [7445, 16156])
def test_a_graph_is_carried_over_after_many_fresh_starts(seed):
    ordinary_python.check(seed)


SCALE = 2


def scaled(x):
    y = x * 1
    return y * SCALE


def stopping(x):
    breakpoint()
    return x * SCALE


@pytest.mark.parametrize("function", [scaled, stopping])
def test_a_debugger_stops_inside(function, monkeypatch):
    options = {"backend": "monitoring"} if sys.version_info >= (3, 14) else {}
    debugger = pdb.Pdb(stdin=io.StringIO("c\n" * 20), stdout=io.StringIO(), nosigint=True, **options)
    monkeypatch.setattr(sys, "breakpointhook", lambda: debugger.set_trace(sys._getframe(1)))
    f, results, before = tg.jit(function), [], sys.gettrace()

    def use():
        results.append(f(np.ones(1))[0])
        monkeypatch.setitem(globals(), "SCALE", 5)
        results.append(f(np.ones(1))[0])

    debugger.set_break(__file__, scaled.__code__.co_firstlineno + 1)
    try:
        with warnings.catch_warnings(action="ignore"):
            debugger.runcall(use)
    finally:
        bdb.Breakpoint.clearBreakpoints()
        sys.settrace(before)
    assert results == [2, 5]
