"""What a Value is: its dtypes, its ways out of the graph, and what may be changed."""

import copy
import math
import pickle
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tinygrad_edu as tg
from tinygrad_edu import Value

F32 = np.array([1.0, 2.0], np.float32)


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (2, np.float64),
        (True, np.float64),
        (10**30, np.float64),
        ([[1, 2]], np.float64),
        (range(3), np.float64),
        ([], np.float64),
        (np.arange(3, dtype=np.uint8), np.float64),
        (F32, np.float32),
        (F32.astype(">f4"), np.float32),
        (np.float16(1), np.float16),
    ],
)
def test_dtype_of_new_values(data, dtype):
    assert_array_equal(Value(data).numpy(), np.array(data, dtype), strict=True)


@pytest.mark.parametrize(
    "data", ["1", None, 1j, [1, None], np.exp, {"a": 1}, np.ma.array([1.0, 2.0], mask=[0, 1])]
)
def test_what_is_not_real_numbers_is_refused(data):
    with pytest.raises(TypeError, match="number"):
        Value(data)
    with pytest.raises(TypeError, match="number"):
        Value(1.0) * data


def test_only_floats_are_differentiated():
    with pytest.raises(TypeError, match="requires_grad=False"):
        Value(1, dtype=int)
    with pytest.raises(TypeError, match="real numbers"):
        Value(1.0).astype(complex)
    assert not Value(1.5).astype(int).requires_grad


@pytest.mark.parametrize(
    "constant",
    [2, 0.1, True, [1, 2], np.float64(2), np.arange(2), np.ones(2), Value([1, 2], requires_grad=False)],
)
def test_constants_take_the_differentiated_dtype(constant):
    v = Value(F32)
    for grad_mode in (tg.no_grad, np.errstate):
        with grad_mode():
            results = [v * constant, constant - v * 2, tg.where(v > 1, v, constant), np.maximum(constant, v)]
        assert {result.dtype for result in results} == {F32.dtype}


def test_two_differentiated_values_promote_and_each_gradient_keeps_its_dtype():
    narrow, wide = Value(F32), Value(3.0)
    product = narrow * wide
    product.sum().backward()
    assert (product.dtype, narrow.grad.dtype, wide.grad.dtype) == (np.float64, np.float32, np.float64)


def test_an_index_is_not_rounded_to_the_values_dtype():
    v = Value(np.arange(3000).astype(np.float16))
    v[np.array([2049])].backward()
    assert v.grad[2049] == 1


def test_scalars_format_as_floats_and_follow_ieee():
    v = Value(0.5) * 3
    assert type(v.data) is np.float64 and f"{v.data:.2f} {v.grad:.1f} {v:.2f}" == "1.50 0.0 1.50"
    assert (1 / Value(0.0)).item() == np.inf and np.isnan((Value(-1.0) ** 0.5).item())
    assert type(Value([1.0]).reshape(()).data) is np.float64


def test_comparisons_and_detach_are_constants():
    v = Value([1.0, 2.0])
    for constant, dtype in [(v > 1, bool), (v == v, bool), (v.argmax(), np.intp), (v.detach(), float)]:
        assert not constant.requires_grad and constant.dtype == dtype and constant.op is None
    assert (v > 1).mean().item() == 0.5
    assert v != None and v != "v"  # noqa: E711


def test_values_hash_by_identity():
    assert len({Value(1.0), Value(1.0)}) == 2


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda v: pickle.loads(pickle.dumps(v))])
def test_a_copy_is_a_leaf(duplicate):
    x = Value(F32)
    y = x * 2
    y.label = "y"
    twin = duplicate(y)
    twin.sum().backward()
    twin.data[0] = 9
    assert (twin.op, twin.label, twin.dtype, twin.grad.tolist()) == (None, "y", np.float32, [1, 1])
    assert y.tolist() == [2, 4] and x.grad.tolist() == [0, 0]
    assert duplicate(y > 3).dtype == bool


def test_the_graph_under_both_sets_of_names():
    a, b = Value(2.0), Value(3.0)
    c = a * b
    assert (c.op.name, c._op, a._op) == ("multiply", "*", "")
    assert [id(x) for x in c.inputs] == [id(x) for x in c._prev] == [id(a), id(b)]


def test_length_and_iteration():
    v = Value([[1.0, 2.0], [3.0, 4.0]])
    first, second = v
    (first * second).sum().backward()
    assert len(v) == 2 and v.grad.tolist() == [[3, 4], [1, 2]]
    with pytest.raises(TypeError, match="scalar"):
        iter(Value(1.0))


@pytest.mark.parametrize("left", [np.array([2, 3]), np.float64(2), [2, 3], 2])
def test_a_value_on_the_right_gives_a_value(left):
    v = Value([1.0, 1.0])
    (left * v).sum().backward()
    assert_array_equal(v.grad, left)


def test_stack_takes_numbers_and_nested_lists():
    a = Value(2.0)
    matrix = tg.stack([[a, 1], [0, a * a]])
    matrix.sum().backward()
    assert matrix.tolist() == [[2, 1], [0, 4]] and a.grad == 5


def test_a_column_against_a_vector_warns_once():
    column, vector = Value(np.ones((3, 1))), np.ones(3)
    with pytest.warns(UserWarning, match=r"\(3, 1\) and \(3,\)") as caught:
        shapes = [(column - vector).shape for _ in range(2)]
    assert shapes == [(3, 3), (3, 3)] and len(caught) == 1 and caught[0].filename == __file__


def add_into_an_array(v):
    total = np.zeros(())
    total += v


DROPS = [
    float,
    math.exp,
    np.asarray,
    np.float64,
    add_into_an_array,
    lambda v: Value(v),
    lambda v: Value([v, v]),
    lambda v: np.mean([v, v]),
    lambda v: np.exp(v, out=np.zeros(())),
    lambda v: np.sum(v, out=np.zeros(())),
    lambda v: np.i0(v),
    lambda v: np.spacing(v),
    lambda v: np.ones(1).dot(v[None]),
    lambda v: tg.Op("scale", lambda x, by: x * by, lambda grad, out, x, by: grad * by)(v, by=v),
]


@pytest.mark.parametrize("drop", DROPS)
def test_no_gradient_is_dropped_silently(drop):
    with pytest.raises(TypeError, match=r"tg\.stack.*\.item\(\).*\.numpy\(\)"):
        drop(Value(0.5))
    drop(Value(0.5).detach())
    with tg.no_grad():
        drop(Value(0.5))


def test_a_value_is_never_written_in_place():
    v = Value([1.0, 2.0]).detach()
    with pytest.raises(TypeError, match=r"\.data"):
        v[0] = 5
    with pytest.raises(TypeError, match=r"\.data"):
        np.exp(v, out=v)
    with pytest.raises(TypeError, match=r"\.data"):
        np.copyto(v, 5)
    with pytest.raises(TypeError, match=r"\.data"):
        np.add.at(v, [0], 5)
    assert v.tolist() == [1, 2]


def test_no_grad_is_per_thread_and_survives_errors():
    v, seen = Value(1.0), []
    with pytest.raises(KeyError), tg.no_grad():
        worker = threading.Thread(target=lambda: seen.append((v * 2).requires_grad))
        worker.start()
        worker.join()
        seen.append((v * 2).requires_grad)
        raise KeyError
    assert seen == [True, False] and (v * 2).requires_grad


@pytest.mark.parametrize("start", [2.0, [2.0, 2.0], F32 * 0 + 2])
def test_a_hand_written_update(start):
    p = Value(start)
    dtype = p.dtype
    for clear in (0, None):
        (p * p).sum().backward()
        p.data -= np.float64(0.25) * p.grad
        p.grad = clear
        assert not np.any(p.grad)
    assert np.all(p.data == 0.5) and p.dtype == p.grad.dtype == dtype


def test_new_data_and_gradients_keep_the_shape_and_are_copied():
    p, new = Value([1.0, 2.0]), np.array([3.0, 4.0])
    p.data = p.grad = new
    new[:] = 0
    p.data[0] = 7
    for name in ("data", "grad"):
        with pytest.raises(ValueError, match=r"\(2,\) to shape \(3,\)"):
            setattr(p, name, np.ones(3))
    assert p.tolist() == [7, 4] and p.grad.tolist() == [3, 4]


def test_updating_a_parameter_by_rebinding_is_refused():
    p, total = Value(2.0), Value(0.0)
    total += p * p
    total.backward()
    total += p
    with pytest.raises(TypeError, match=r"p\.data -= x"):
        p -= 0.1 * p.grad
    assert (p.item(), total.item()) == (2, 6)


def test_a_refilled_input_does_not_change_the_gradient():
    w, a, index, mask = Value([1.0, 1.0]), np.array([2.0, 3.0]), np.array([1, 1]), np.array([True, False])
    picks = [0]
    y = (w * a).sum() + 10 * w[index].sum() + 100 * tg.where(mask, w, 0).sum() + 1000 * w[picks].sum()
    a[:], index[:], mask[:], picks[0] = 9, 0, False, 1
    y.backward()
    assert w.grad.tolist() == [1102, 23]


def test_changed_data_does_not_change_the_gradient():
    w = Value([1.0, 2.0])
    earlier_view = w.data[:]
    hidden = w.exp()
    y = (w * w).sum() + hidden.sum()
    earlier_view[:] = 9
    assert w.tolist() == [9, 9]
    hidden.data[:] = 0
    w.data = 5
    y.backward()
    assert_array_equal(w.grad, np.exp([1, 2]) + np.array([2, 4]))


def test_values_made_from_one_another_share_nothing_that_can_be_written():
    source = np.array([1.0, 2.0])
    v = Value(source)
    relatives = [v.detach(), v.reshape(2), v[:], v.T, v.copy()]
    source[0] = 7
    v.numpy()[0] = 7
    for relative in relatives:
        relative.data[1] = 8
    assert v.tolist() == [1, 2]
    v.data[0] = 9
    assert [relative.tolist() for relative in relatives] == [[1, 8]] * 5


def test_a_wrapped_input_is_copied_once():
    x, w = Value(np.ones(5), requires_grad=False), Value(1.0)
    x.data[0] = 2
    assert (x * w).node.saved[1] is (x * w).node.saved[1]
