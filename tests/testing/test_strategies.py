import numpy as np
import pytest
from hypothesis import given, settings

import tinygrad_edu as tg
from tinygrad_edu.testing.strategies import broadcastable_values, expressions, labels, shaped, values


def drawn(strategy, count=60):
    found = []

    @settings(max_examples=count, derandomize=True, database=None, deadline=None)
    @given(strategy)
    def collect(example):
        found.append(example)

    collect()
    return found


@pytest.mark.parametrize(
    ("low", "high"),
    [(None, None), (0, None), (None, -3), (50, None), (1e-9, 1e-8), (-1e308, 1e308), (0, 0), (1, 1 + 1e-9)],
)
@pytest.mark.parametrize("shape", [(4,), (30, 30)])
def test_numbers_keep_their_bounds(low, high, shape):
    numbers = np.array([x.numpy() for x in drawn(values(shape, min_value=low, max_value=high), 20)])
    assert numbers.shape[1:] == shape and numbers.dtype == np.float64 and np.isfinite(numbers).all()
    assert (low is None or numbers.min() >= low) and (high is None or numbers.max() <= high)
    assert len(np.unique(numbers)) > 10 or low == high


def test_numbers_cover_their_range():
    examples = drawn(values(), 100)
    numbers = np.concatenate([x.numpy() for x in examples], axis=None)
    assert np.histogram(numbers, 20, (-10, 10))[0].all()
    assert {0, 1, -1} <= set(numbers)
    assert {x.ndim for x in examples} == {0, 1, 2, 3}


def test_shapes_broadcast_in_every_way():
    shapes = [(a.shape, b.shape) for a, b in drawn(broadcastable_values(), 100)]
    wholes = [np.broadcast_shapes(a, b) for a, b in shapes]
    assert any(len(a) < len(b) for a, b in shapes) and any(len(a) > len(b) for a, b in shapes)
    assert any(whole not in pair for whole, pair in zip(wholes, shapes))


def test_names_in_a_pattern_share_a_length():
    examples = drawn(shaped("n d, d 7, (), d"))
    for x, w, scalar, v in examples:
        assert (w.shape, scalar.shape, v.shape) == ((x.shape[1], 7), (), x.shape[1:])
    assert len({x.shape for x, *_ in examples}) > 5


def test_a_program_prints_as_source_that_does_the_same():
    for program, *inputs in drawn(expressions(), 20):
        namespace = {"np": np, "tg": tg}
        exec(repr(program), namespace)
        assert namespace["program"](*inputs).tolist() == program(*inputs).tolist()


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: values(min_value=2, max_value=1),
        lambda: values(min_value=np.nan),
        lambda: values("n d"),
        lambda: values((-1,)),
        lambda: shaped("(n, d)"),
        lambda: broadcastable_values(0),
    ],
)
def test_mistakes_are_refused_at_once(mistake):
    with pytest.raises(ValueError):
        mistake()


@pytest.mark.parametrize("scores", ["n c", "c", "2 n c", shaped("n d, d c, c"), values()])
def test_labels_fit_the_scores(scores):
    examples = drawn(labels(scores))
    for *arrays, y in examples:
        assert y.shape == arrays[0].shape[:-1] and y.dtype.kind == "i"
        assert y.min() >= 0 and y.max() < arrays[-1].shape[-1]
    assert any(y.max() == arrays[-1].shape[-1] - 1 > 0 for *arrays, y in examples)
