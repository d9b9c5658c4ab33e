import numpy as np
import pytest

import tinygrad_edu as tg
from tinygrad_edu.datasets import batches

X = np.arange(10)


def test_each_loop_takes_every_row_once_in_a_new_order():
    tg.seed(0)
    loader = batches(X, tg.Value(-X), X.tolist(), batch_size=4)
    epochs = [list(loader), list(loader)]
    assert len(loader) == 3 and [len(x) for x, _, _ in epochs[1]] == [4, 4, 2]
    assert all(x.tolist() == (-y).tolist() == z for x, y, z in epochs[0])
    first, second = (np.concatenate([x for x, _, _ in epoch]).tolist() for epoch in epochs)
    assert first != second and sorted(first) == sorted(second) == X.tolist()
    tg.seed(0)
    assert np.concatenate(list(batches(X, batch_size=3))).tolist() == first


def test_without_shuffling_they_come_in_order():
    assert list(batches([5, 6, 7], batch_size=2, shuffle=False)) == [[5, 6], [7]]


@pytest.mark.parametrize(
    ("arrays", "size", "words"),
    [
        ((X, X[1:]), 2, r"\[10, 9\]"),
        ((X,), 0, "at least 1"),
        ((X, 4), 2, "name the rest"),
        (([],), 2, "no rows"),
    ],
)
def test_mistakes_are_named_at_once(arrays, size, words):
    with pytest.raises((TypeError, ValueError), match=words):
        batches(*arrays, batch_size=size)
