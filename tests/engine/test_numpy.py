"""NumPy's functions on Values: NumPy's answer, with derivatives that match finite differences."""

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as tg
from tests.engine.numpy_calls import CALLS, UNMIXED, operands
from tinygrad_edu import Value
from tinygrad_edu.engine import Listener, setting
from tinygrad_edu.engine.numpy_api import IMPLEMENTED, methods
from tinygrad_edu.engine.promises.dtypes import BARE
from tinygrad_edu.engine.tree import leaves

NAN, INF = np.nan, np.inf


def assert_same(found, expected, rtol=1e-12, atol=1e-13):
    assert len(leaves(found)) == len(leaves(expected))
    for ours, theirs in zip(leaves(found), leaves(expected)):
        if isinstance(theirs, np.dtype):
            assert ours == theirs
        else:
            ours = ours.numpy() if isinstance(ours, Value) else np.asarray(ours)
            assert_allclose(ours, np.asarray(theirs), rtol, atol, strict=True)


def mixes(call, count):
    """Which operands are Values: all of them, and each one alone."""
    return {tuple(range(count)), *((i,) for i in range(count) if call not in UNMIXED)}


@pytest.mark.parametrize("call", CALLS)
def test_value_shape_and_dtype_are_numpys(call):
    function, arrays = operands(call)
    for chosen in mixes(call, len(arrays)):
        mixed = [Value(x) if i in chosen else x for i, x in enumerate(arrays)]
        assert_same(function(*mixed), function(*arrays))


@pytest.mark.parametrize("call", CALLS)
def test_float32_stand_ins_promote_as_arrays_do(call):
    function, arrays = operands(call, np.float32)
    assert_same(function(*(Value.around(x[()], BARE) for x in arrays)), function(*arrays), 1e-4, 1e-5)


def scalar_of(function):
    """A number that depends on every output, unevenly and not linearly."""

    def scalar(*inputs):
        outputs = [y for y in leaves(function(*inputs)) if getattr(y, "dtype", None) == np.float64]
        weights = [np.cos(np.arange(y.size) + i).reshape(y.shape) for i, y in enumerate(outputs)]
        return sum(((y + 0.1 * y * y) * w).sum() for y, w in zip(outputs, weights))

    return scalar


@pytest.mark.parametrize("call", CALLS)
def test_two_orders_of_derivatives_match_finite_differences(call):
    function, arrays = operands(call)
    scalar, rng, step = scalar_of(function), np.random.default_rng(0), 1e-6
    for chosen in mixes(call, len(arrays)):
        direction = [rng.normal(size=x.shape) * (i in chosen) for i, x in enumerate(arrays)]
        ahead, behind = ([x + h * d for x, d in zip(arrays, direction)] for h in (step, -step))
        gradient = tg.grad(scalar, chosen)

        def slope(*inputs, gradient=gradient, chosen=chosen, direction=direction):
            return sum((g * direction[i]).sum() for g, i in zip(gradient(*inputs), chosen))

        expected = (scalar(*ahead) - scalar(*behind)) / (2 * step)  # NumPy alone
        assert slope(*arrays) == pytest.approx(expected, rel=1e-5, abs=1e-6)
        if len(chosen) == len(arrays):
            assert tg.jvp(scalar, arrays, direction)[1] == pytest.approx(expected, rel=1e-5, abs=1e-6)
        for second, *ends in zip(tg.grad(slope, chosen)(*arrays), gradient(*ahead), gradient(*behind)):
            assert_allclose(second, (ends[0] - ends[1]) / (2 * step), 1e-5, 1e-6 * (1 + abs(expected)))


def test_every_supported_function_is_among_the_calls(monkeypatch):
    called, answer = set(), methods.answer
    monkeypatch.setattr(methods, "answer", lambda f, *rest: called.add(f) or answer(f, *rest))
    for call in CALLS:
        function, arrays = operands(call)
        function(*map(Value, arrays))
    assert {f for f in IMPLEMENTED.keys() - called if f.__name__ != "outer"} == set()


SPECIAL = np.array([0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 1e-300, 1e-9, 710.2, -710.2, 1e200, INF, -INF, NAN])
UFUNCS = [f for f in IMPLEMENTED if isinstance(f, np.ufunc) and "d" * f.nin + "->" in " ".join(f.types)]


@pytest.mark.parametrize("ufunc", [f for f in UFUNCS if not f.signature], ids=lambda f: f.__name__)
@np.errstate(all="ignore")
def test_ufuncs_at_special_values(ufunc):
    arrays = [SPECIAL[:, None], SPECIAL[None]][: ufunc.nin]
    assert_same(
        ufunc(*map(Value, arrays)), ufunc(*arrays), 1e-14, 1e-15 * ufunc.__name__.startswith("logadd")
    )


@pytest.mark.parametrize(
    "call",
    [
        "np.median(x, 1)", "np.quantile(x[:2], 0.2, 1)", "np.sort(x)", "np.nansum(x, 1)",
        "np.nanmean(x[:2], 1)", "np.nanmax(x[:3], 1)", "np.nanmin(x[:3], 1)", "np.nan_to_num(x)",
        "np.nan_to_num(x, nan=3, posinf=4)", "np.isclose(x, x)", "np.isclose(x, x[::-1], equal_nan=True)",
        "np.interp(x, [0, 2], [5, 6])", "np.tril(x)",
    ],
)  # fmt: skip
def test_functions_at_nan_and_infinity(call):
    x = np.array([[1, NAN, 2], [3, 1, 2], [INF, 0, -INF], [NAN, NAN, NAN]])
    function = eval(f"lambda x: {call}")
    with np.errstate(invalid="ignore"):
        assert_same(function(Value(x)), function(x))


@pytest.mark.parametrize(
    "name",
    [
        "sum", "mean", "prod", "var", "cumsum", "cumprod", "sort", "median", "diff", "round", "ceil", "trunc",
        "tril", "diag", "trace", "cosh", "fabs", "nanmax", "linalg.norm", "linalg.det", "average", "cov",
    ],
)  # fmt: skip
@pytest.mark.parametrize("dtype", [np.int32, np.uint64])
def test_integer_constants(name, dtype):
    x, function = np.array([[1, 5], [2, 7]], dtype), eval(f"np.{name}")
    assert_same(function(Value(x, requires_grad=False, dtype=dtype)), function(x))


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda x: np.sum(x, where=[True, False]), "where"),
        (lambda x: np.max(x, initial=9), "initial"),
        (lambda x: np.add(x, 1, dtype=np.float32), "these arguments"),
        (lambda x: np.ravel(x, "K"), "order"),
        (lambda x: np.pad(x, 1, "mean"), "mode"),
        (lambda x: np.quantile(x, 0.5, method="lower"), "linear"),
        (lambda x: np.interp(x, [0, 1], [0, 1], period=1), "period"),
        (lambda x: np.einsum(x, [0, 1]), "string"),
        (lambda x: np.linalg.eigvals(x), "eigvals"),
        (lambda x: np.add.reduceat(x, [0]), "reduceat"),
    ],
)
def test_what_is_unsupported_is_refused_unless_no_gradient_is_at_stake(call, reason):
    x = np.array([[1.0, 2.0], [4.0, 3.0]])
    with pytest.raises(TypeError, match=reason):
        call(Value(x))
    assert_same(call(Value(x).detach()), call(x))


@pytest.mark.parametrize(
    "call",
    [
        "np.einsum('ij,jk', x, x)", "np.einsum('ij->k', x)", "np.einsum('ij->ii', x)", "np.einsum('i', x)",
        "np.einsum('ii', x)", "np.einsum('ii', x[:1])", "np.einsum('...j->j', x)", "np.einsum('i1', x)",
        "np.einsum('ij,j', x)", "np.tensordot(x, x.T)", "np.split(x, 2, 1)", "np.pad(x, -1)",
        "np.diff(x, -1)", "np.take(x, 6)", "np.take(x, 0, mode='x')",
        "np.take_along_axis(x, np.array([0]), 1)", "np.sum(x, 2)", "np.sort(x, kind='x')",
        "np.quantile(x, 2)", "np.average(x, weights=x * 0)", "np.linalg.det(x)",
        "np.average(x, 0, [1, 2, 3])", "np.linalg.matrix_power(x, 1)", "np.linalg.inv(x[:, :2] * 0)",
        "np.linalg.norm(x[0], 'fro')", "np.linalg.norm(x[None], 1)", "np.convolve(x, x)",
        "np.vecdot(x, x[:, :1])", "np.interp(x, [0, 1], [0])", "np.moveaxis(x, 2, 0)", "x[2]", "x[0.5]",
        "x[[0.5]]", "x.reshape(4)",
    ],
)  # fmt: skip
def test_what_numpy_refuses_is_refused(call):
    x, function = np.ones((2, 3)), eval(f"lambda x: {call}")
    with pytest.raises((ValueError, IndexError, ZeroDivisionError)) as refusal:
        function(x)
    with pytest.raises(refusal.type):
        function(Value(x))


def test_a_determinant_has_derivatives_of_every_order_at_a_singular_matrix():
    singular = np.array([[1.0, 2.0], [2.0, 4.0]])
    assert_allclose(tg.grad(np.linalg.det)(singular), [[4, -2], [-2, 1]])
    hessian = tg.hessian(np.linalg.det)(np.zeros((2, 2))).reshape(4, 4)
    assert_allclose(hessian, np.diag([1, -1, -1, 1])[::-1], atol=1e-15)
    along_identity = lambda t: np.linalg.det(t * np.eye(3))  # noqa: E731
    assert tg.grad(tg.grad(tg.grad(along_identity)))(0.0) == pytest.approx(6)
    assert np.isnan(tg.grad(np.linalg.det)(singular * NAN)).all()
    assert np.isnan(tg.grad(lambda a: np.linalg.slogdet(a)[1])(singular)).all()


def test_derivatives_where_a_textbook_formula_divides_by_zero():
    assert_array_equal(tg.elementwise_grad(np.cumprod)(np.array([2.0, 0.0, 3.0])), [1, 8, 0])
    assert_array_equal(tg.hessian(np.prod)(np.array([0.0, 0.0, 5.0])), [[0, 5, 0], [5, 0, 0], [0, 0, 0]])
    assert tg.grad(tg.grad(np.sinc))(0.0) == pytest.approx(-(np.pi**2) / 3)
    assert tg.grad(np.logaddexp, (0, 1))(-INF, -INF) == (0.5, 0.5)
    assert tg.grad(np.arcsinh)(1e200) == pytest.approx(1e-200, abs=0)
    assert_array_equal(tg.grad(np.nanmean)(np.array([1, NAN, 3])), [0.5, 0, 0.5])


def test_a_margin_or_a_filling_can_be_differentiated():
    x, fill = Value([1.0, 2.0]), Value(3.0)
    (np.pad(x, (1, 2), constant_values=fill).sum() + np.full_like(x, fill).sum()).backward()
    assert fill.grad == 5 and x.grad.tolist() == [1, 1]


class Blindfold(Listener):
    """Hands out stand-ins, as `jit` does, and notes every look at their numbers."""

    def __init__(self):
        self.looks = []

    def peek(self, what):
        self.looks.append(what)

    def read(self, value, array):
        return Value.around(array, BARE)

    def recall(self, node, saved):
        return tuple(Value.around(array, BARE) for array in saved)


LOOKING = (
    "allclose",
    "array_equ",
    "nonzero(",
    "argwhere",
    "argpartition",
    "nanarg",
    "digitize",
    "isin(",
    "_rank",
)


def test_functions_and_their_derivatives_do_not_look_at_numbers():
    for call in CALLS:
        function, arrays = operands(call)
        gradient = tg.grad(scalar_of(function), range(len(arrays)))
        curvature = tg.grad(scalar_of(gradient), range(len(arrays)))
        with setting(listeners=(blindfold := Blindfold(),)):
            found = curvature(*(Value.around(x[()], BARE) for x in arrays))
        assert_same(found, curvature(*arrays), 1e-9, 1e-9)
        if not any(name in call for name in (*LOOKING, "where(a > 0)")):
            assert not blindfold.looks, call


@pytest.mark.parametrize("axes", [(-2, -1), (0, 1), (0, -1)])
def test_a_transpose_of_a_matrix_with_two_readings_is_refused(axes):
    x = Value(np.arange(6.0).reshape(2, 3))
    with pytest.raises(TypeError, match=r"two readings.*\.T\b"):
        x.transpose(*axes)
    assert x.transpose(axes).shape == (2, 3)
    assert x.transpose(*axes[::-1]).shape == (3, 2)


@pytest.mark.parametrize("axes", [(-2, -1), (0, 1), (2, 0), (1, 1)])
def test_transpose_of_two_axes_among_more_swaps_them(axes):
    x = np.arange(24.0).reshape(2, 3, 4)
    assert_array_equal(Value(x).transpose(*axes).numpy(), x.swapaxes(*axes), strict=True)


@pytest.mark.parametrize(
    "name", ["scipy.special.cbrt", "scipy.special.j0", "np.linalg.eig", "np.fft.fft", "np.hypot.reduce"]
)
def test_a_function_with_no_derivative_is_named_truly(name):
    with pytest.raises(TypeError, match=rf"^{name}, which has no derivative"):
        eval(name, {"np": np, "scipy": scipy})(Value(np.eye(2)))
