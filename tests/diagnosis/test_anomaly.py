import gc
import inspect
import weakref

import numpy as np
import pytest

import tinygrad_edu as tg
from tinygrad_edu import Value, optim
from tinygrad_edu.engine import thread
from tinygrad_edu.nn import functional as F


def message(function):
    with pytest.raises(FloatingPointError) as caught, tg.detect_anomaly():
        function()
    assert not thread.state.listeners
    return str(caught.value)


def here():
    return f"{__file__}, line {inspect.currentframe().f_back.f_lineno}"


def test_a_forward_fault_names_the_op_its_inputs_and_the_line():
    x, places = Value([2.0, -3.0], label="x"), []

    def run():
        y, _ = x.log(), places.append(here())
        (y * 2).reshape(2, 1).sum()
        places.append("went on")

    text = message(run)
    assert len(places) == 1
    for words in ("forward", "log produced NaN", places[0], "x.log()", "(x)", "first at [1]", "it is -3"):
        assert words in text


def test_a_backward_fault_names_the_forward_line_and_changes_no_gradient():
    x, places = Value([0.0, 4.0]), []

    def run():
        root, _ = (x * 1).sqrt(), places.append(here())
        root.sum().backward()

    text = message(run)
    assert "backward" in text and "sqrt produced infinity" in text and places[0] in text
    assert not x.grad.any()


@pytest.mark.parametrize(
    ("run", "words"),
    [
        (lambda: Value(-1.0).sqrt(), "sqrt produced NaN"),
        (lambda: (Value(1.0) / 0 + 1).backward(), "divide produced infinity"),
        (lambda: 1 / (1 + Value(800.0).exp()), "exp produced infinity"),
        (lambda: Value([1.0, 2.0]) @ np.array([np.nan, 1]), "matmul was given NaN"),
        (lambda: Value([1.0, 2.0]) @ np.array([np.inf, 1]), "1 infinite"),
        (lambda: Value(np.inf) * 2, "multiply"),
        (lambda: (Value(1.0) + np.inf).backward(), "add"),
        (lambda: (Value([1.0, 2.0]) - np.inf).softmax(), "softmax produced NaN"),
        (lambda: tg.where([True, False], Value([-1.0, 1.0]).log(), 0).sum(), "log produced NaN"),
        (lambda: tg.where([False, True], Value([-1.0, 1]).log() + Value([1, -1.0]).sqrt(), 0), "sqrt"),
        (lambda: tg.no_grad()(lambda: Value(0.0).log().item())(), "log produced -infinity"),
        (lambda: tg.grad(lambda x: x.sqrt())(0.0), "derivative of sqrt"),
        (lambda: tg.grad(tg.grad(lambda x: x**1.5))(0.0), "derivative of power"),
        (lambda: np.maximum(Value(0.0).log(), -100).backward(), "derivative of log"),
        (lambda: tg.Op("mine", np.sum, lambda g, out, x: x * np.nan)(Value([1.0])).backward(), "of mine"),
    ],
)
def test_faults_are_found(run, words):
    assert words in message(run)


MASK = np.array([0, 0, -np.inf])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tg.where(x > 0, x.log() * 2, 3 * x),
        lambda x: x.log()[x > 0],
        lambda x: tg.where(np.isnan(x.log()) | (x == 0), 0, x.log()),
        lambda x: tg.where([True, False, True], x * np.array([1, np.nan, 2]), 0),
        lambda x: ((x + MASK) / 2).softmax() * x,
        lambda x: tg.where(MASK < 0, -np.inf, x).log_softmax()[0],
        lambda x: tg.where(MASK < 0, np.inf, x).min(),
        lambda x: x.clip(0, None),
        lambda x: x.relu().sqrt(),
        lambda x: (x * 0).std(),
    ],
)
def test_discarded_numbers_and_masks_are_no_fault(function):
    watched, plain = Value([-1.0, 0.0, 2.0]), Value([-1.0, 0.0, 2.0])
    with tg.detect_anomaly():
        function(watched).sum().backward()
    function(plain).sum().backward()
    assert np.isfinite(plain.grad).all()
    np.testing.assert_array_equal(watched.grad, plain.grad)


def test_a_graph_made_before_the_block_is_still_checked():
    assert "before detect_anomaly began" in message(Value(0.0).sqrt().backward)


def test_another_error_carries_the_fault_as_a_note():
    with pytest.raises(KeyError, match="log produced NaN"), tg.detect_anomaly():
        Value(-1.0).log()
        raise KeyError


def test_blocks_nest_and_keep_no_graph_alive():
    gc.disable()
    try:
        with tg.detect_anomaly(), tg.detect_anomaly():
            loss = Value(1.0).exp() * 2
            loss.backward()
            watch = weakref.ref(loss)
            del loss
            assert watch() is None
    finally:
        gc.enable()


def test_masks_inside_layers_and_losses_are_no_fault():
    x = Value(np.random.default_rng(0).normal(size=(1, 4, 4)))
    logits = Value([[1, 1, -np.inf]])
    with tg.detect_anomaly():
        F.max_pool2d(x, 2, padding=1).sum().backward()
        F.scaled_dot_product_attention(x, x, x, is_causal=True).sum().backward()
        F.scaled_dot_product_attention(x, x, x, attn_mask=np.tri(4, k=-1) > 0).sum().backward()
        F.binary_cross_entropy((x * 900).sigmoid(), np.ones((1, 4, 4))).backward()
        F.binary_cross_entropy(Value([0.0, 1.0]), [0, 1]).backward()
        F.cross_entropy(logits, [[0.5, 0.5, 0]]).backward()
        F.cross_entropy(logits, [0]).backward()
    assert np.isfinite(x.grad).all() and np.isfinite(logits.grad).all()


def test_an_update_that_overflows_is_stopped_before_it_is_written():
    w = Value(np.float32(1), label="w")
    (w * 1e30).backward()
    with np.errstate(over="ignore"):
        assert "write -infinity into w" in message(optim.SGD([w], lr=1e30).step)
    assert w.data == 1


def test_a_compiled_function_is_watched_too():
    step = tg.jit(lambda x: np.log(x * Value(1.0)).sum())
    step(np.ones(2))
    assert "log produced NaN" in message(lambda: step(-np.ones(2)))


def test_a_block_inside_jit_is_checked_on_every_call():
    @tg.jit
    def step(x):
        with tg.detect_anomaly():
            return np.log(x * Value(1.0)).sum()

    with pytest.warns(UserWarning):
        step(np.ones(2))
    with pytest.raises(FloatingPointError, match="log produced NaN"):
        step(-np.ones(2))


def test_an_overflow_is_reported_without_numpys_own_warning():
    with pytest.raises(FloatingPointError, match="square"), tg.detect_anomaly():
        (Value([1e200]) ** 2).sum().backward()
