"""`tg.random`: the right distributions, independent draws, and the same ones however they are made."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import tinygrad_edu as tg
from tinygrad_edu import Value, nn, optim
from tinygrad_edu.nn import functional as F

N, UNLIKELY = 100_000, 1e-4


@pytest.fixture(autouse=True)
def seeded():
    tg.seed(0)


def assert_counts(draws, chances):
    counts, chances = np.bincount(draws, minlength=len(chances)), np.asarray(chances)
    assert not counts[chances == 0].any()
    assert stats.chisquare(counts[chances > 0], chances[chances > 0] * len(draws)).pvalue > UNLIKELY


@pytest.mark.parametrize(
    ("draw", "law"), [(tg.random.normal, stats.norm(2, 3)), (tg.random.uniform, stats.uniform(2, 1))]
)
def test_continuous_laws_within_one_call_and_across_calls(draw, law):
    assert stats.kstest(draw(2, 3, N).numpy(), law.cdf).pvalue > UNLIKELY
    assert stats.kstest([draw(2, 3).item() for _ in range(2000)], law.cdf).pvalue > UNLIKELY


def test_the_tails_of_the_normal():
    edges = [-np.inf, -4, -3, -2, 2, 3, 4, np.inf]
    assert_counts(np.digitize(tg.random.normal(size=10 * N).numpy(), edges) - 1, np.diff(special.ndtr(edges)))


@pytest.mark.parametrize("lag", [0, 1, 2, 64])
def test_neighbours_and_successive_calls_are_independent(lag):
    first, second = (tg.random.integers(8, size=N).numpy() for _ in range(2))
    assert_counts(8 * first + np.roll(second, lag), np.full(64, 1 / 64))
    assert_counts(8 * first + np.roll(first, lag + 1), np.full(64, 1 / 64))


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [
        (0, 7, np.int64),
        (-128, 128, np.int8),
        (-(2**63), 2**63, np.int64),
        (0, 3 * 2**62, np.uint64),
        (0, 2, bool),
    ],
)
def test_integers_are_even_over_any_range(low, high, dtype):
    draws = tg.random.integers(low, high, N, dtype)
    assert draws.dtype == dtype
    offsets, parts = [int(x) - low for x in draws.tolist()], min(high - low, 16)
    assert_counts([x * parts // (high - low) for x in offsets], np.full(parts, 1 / parts))
    assert_counts(
        [x % 3 for x in offsets], np.bincount(np.arange(min(high - low, 300)) % 3) / min(high - low, 300)
    )


def test_integers_with_array_bounds_and_an_endpoint():
    draws = tg.random.integers([0, -5], [[2], [3]], (500, 2, 2), endpoint=True).numpy()
    assert draws.min(0).tolist() == [[0, -5], [0, -5]] and draws.max(0).tolist() == [[2, 2], [3, 3]]


def test_every_order_is_equally_likely():
    orders = np.array([tg.random.permutation(3).numpy() for _ in range(3000)])
    assert_counts(np.unique(orders, axis=0, return_inverse=True)[1].ravel(), np.full(6, 1 / 6))
    x = Value(np.arange(12.0).reshape(2, 6))
    shuffled = tg.random.permutation(x, axis=1)
    assert_array_equal(np.sort(shuffled.numpy()), x.numpy())
    (shuffled * shuffled.detach()).sum().backward()
    assert_array_equal(x.grad, x.numpy())


@pytest.mark.parametrize("p", [0, 0.001, np.float32(0.3), 1])
def test_bernoulli(p):
    draws = tg.random.bernoulli(p, N).numpy()
    assert draws.dtype == (np.float32 if isinstance(p, np.float32) else np.float64)
    assert stats.binomtest(int(draws.sum()), N, float(p)).pvalue > UNLIKELY


@pytest.mark.parametrize("offset", [0, 1e6])
def test_categorical(offset):
    logits = np.float32([1, -np.inf, 0, 2.5, -4])
    draws = tg.random.categorical(Value(np.tile(logits + np.float32(offset), (N, 1))))
    assert_counts(draws.numpy(), special.softmax(logits.astype(float)))


def test_gradients_reach_the_arguments_and_float32_stays():
    loc, scale = Value(np.float32([1, 2])), Value(np.float32(3))
    draws = tg.random.normal(loc, scale, (5, 2))
    draws.sum().backward()
    assert draws.dtype == (loc * tg.random.uniform(size=2)).dtype == np.float32
    assert_array_equal(loc.grad, [5, 5])
    assert_allclose(scale.grad, ((draws - loc) / 3).numpy().sum(), 1e-5)


DRAWS = {
    "normal": lambda x: tg.random.normal(x, 2, (33, 3)),
    "one normal": lambda x: tg.random.normal(),
    "uniform": lambda x: tg.random.uniform(-1, x),
    "integers": lambda x: tg.random.integers(-3, 1000, 17),
    "integers below an array": lambda x: tg.random.integers((x * 1e12).astype(int)),
    "permutation": lambda x: tg.random.permutation(9),
    "shuffle": tg.random.permutation,
    "bernoulli": lambda x: tg.random.bernoulli(x, (9, 3)),
    "categorical": lambda x: tg.random.categorical(x * np.ones((9, 1))),
    "nothing": lambda x: tg.random.normal(size=(0, 2)),
}


@pytest.mark.parametrize("name", DRAWS)
def test_compiled_draws_are_the_eager_ones(name):
    def run(draw):
        tg.seed(1)
        draws = [draw(np.array([0.2, 0.5, 0.9]) / n) for n in range(1, 6)]
        assert all(type(x) is Value and not x.requires_grad for x in draws)
        return np.array([x.numpy() for x in draws]), tg.random.uniform().item()

    (compiled, then), (eager, after) = run(tg.jit(DRAWS[name], strict=True)), run(DRAWS[name])
    assert_allclose(compiled, eager, 1e-13 * ("normal" in name), 1e-15, strict=True)
    assert then == after and (not eager.size or (eager != eager[0]).any())


def test_a_checkpoint_resumes_the_draws(tmp_path):
    model = nn.Linear(1, 1)
    optimizer = optim.SGD(model.parameters(), lr=0.1)
    tg.save(tmp_path / "run.safetensors", model, optimizer)
    expected = tg.random.normal(size=3).numpy()
    tg.load(tmp_path / "run.safetensors", model, optimizer)
    assert_array_equal(tg.random.normal(size=3).numpy(), expected)


def test_dropout_draws_what_the_first_release_drew():
    masks = ["".join(str(int(x)) for x in F.dropout(np.ones(32)).numpy() / 2) for _ in range(2)]
    assert masks == ["01111011101111001011100010101110", "00111010101000111000100111010011"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tg.random.normal(0, -1), "scale ≥ 0"),
        (lambda: tg.random.normal(np.zeros(3), size=2), r"\(3,\) do not broadcast to size=\(2,\)"),
        (lambda: tg.random.normal(size=-1), "negative"),
        (lambda: tg.random.uniform(1, 0), "low ≤ high"),
        (lambda: tg.random.integers(0), "low below high"),
        (lambda: tg.random.integers(2.5), "whole numbers"),
        (lambda: tg.random.integers(300, dtype=np.uint8), "fit in uint8"),
        (lambda: tg.random.bernoulli([0.5, np.nan]), "between 0 and 1"),
        (lambda: tg.random.categorical([-np.inf, -np.inf]), "a finite score"),
        (lambda: tg.random.categorical([0, np.nan]), "no NaN"),
        (lambda: tg.random.categorical(1.0), "a score for each class"),
    ],
)
def test_a_bad_argument_is_named_and_draws_nothing(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
    after = tg.random.uniform().item()
    tg.seed(0)
    assert after == tg.random.uniform().item()


def test_a_bad_argument_is_refused_after_compiling_too():
    draw = tg.jit(lambda scale: tg.random.normal(0, scale), strict=True)
    for _ in range(3):
        draw(np.ones(2))
    with pytest.raises(ValueError, match="scale"):
        draw(-np.ones(2))
