"""`jit` among threads, debuggers and the garbage collector."""

import gc
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tinygrad_edu as tg
from tests.compiler.twins import X, Y, assert_same, model_and_step
from tinygrad_edu import Value, nn, optim
from tinygrad_edu.compiler.capture.tape import Tape
from tinygrad_edu.compiler.capture.watch import Watch
from tinygrad_edu.compiler.dispatch import MOST_REPLAYS
from tinygrad_edu.compiler.ir.graph import Node


def test_threads_share_one_function():
    w = Value(np.ones((3, 40)))
    f = tg.jit(lambda x: (x @ w).tanh().sum(1), strict=True)

    def work(k):
        for i in range(200):
            x = X[: 2 + i % 2] + k + i / 100
            assert_same(f(x).numpy(), np.tanh(x.sum(1)) * 40)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    assert gc.isenabled()


def test_threads_train_their_own_models():
    def train(jit):
        w = Value([0.0, 0.0, 0.0])
        opt = optim.SGD([w], 0.01)

        @jit
        def step(x):
            opt.zero_grad()
            ((x @ w - 1) ** 2).sum().backward()
            opt.step()

        for _ in range(100):
            step(X)
        return w.numpy()

    with ThreadPoolExecutor(3) as pool:
        eager, *compiled = pool.map(train, [lambda f: f, tg.jit(strict=True), tg.jit(strict=True)])
    assert_same(compiled, [eager, eager])


@pytest.mark.parametrize("at_the_prompt", [False, True])
def test_under_a_debugger(at_the_prompt):
    settings, results = {"k": 2}, []
    f = tg.jit(lambda x: x * settings["k"], strict=True)

    def use():
        results.append(f(X))
        settings["k"] = 5
        results.append(f(X))

    def stop_here():
        pass

    def debugger(frame, event, _):
        if at_the_prompt and event == "call" and frame.f_code is stop_here.__code__:
            use()
        return debugger

    before = sys.gettrace()
    sys.settrace(debugger)
    try:
        stop_here() if at_the_prompt else use()
        assert sys.gettrace() is debugger
    finally:
        sys.settrace(before)
    assert_same(results, [X * 2, X * 5])


def test_a_model_that_was_passed_in_is_not_kept():
    f = tg.jit(lambda model, x: model(x), strict=True)
    model = nn.Sequential(nn.Linear(3, 1))
    f(model, X), f(model, X)
    gone = [weakref.ref(model), weakref.ref(model[0].weight)]
    del model
    gc.collect(), gc.collect()
    assert [ref() for ref in gone] == [None, None]
    assert not f.compiled.replays


@pytest.mark.parametrize(
    "extra", [abs, np.linalg.det, lambda x: x.sum().item()], ids=["native", "NumPy", "eager"]
)
@pytest.mark.filterwarnings("ignore:.*runs eagerly")
def test_a_dropped_step_frees_everything_without_the_collector(extra):
    def use():
        model, opt, step = model_and_step()
        compiled = tg.jit(lambda x, y: (step(x, y), model[0].bias.grad * 2, extra(x[:3])))
        results = [compiled(X, Y)[0].item() for _ in range(3)]
        programs = [replay.program for replay in compiled.compiled.replays]
        return results, [weakref.ref(x) for x in (compiled, model, opt, model[0].weight, *programs)]

    use()  # the first use imports things
    gc.collect()
    gc.disable()
    try:
        results, gone = use()
        assert not any(ref() for ref in gone)
        assert not [x for x in gc.get_objects(0) if issubclass(type(x), Node | Watch | Tape)]
    finally:
        gc.enable()
    assert results[0] > 0


def test_arguments_are_not_kept():
    f, x, v = tg.jit(lambda x, v: x * v, strict=True), X.copy(), Value(X)
    f(x, v)
    gone = [weakref.ref(x), weakref.ref(v)]
    del x, v
    gc.collect()
    assert [ref() for ref in gone] == [None, None]


def test_old_shapes_make_room():
    f = tg.jit(lambda x: x + 1, strict=True)
    for n in range(1, MOST_REPLAYS + 4):
        assert f(np.ones(n)).sum() == f(np.ones(n)).sum() == 2 * n
    assert len(f.compiled.replays) == MOST_REPLAYS
