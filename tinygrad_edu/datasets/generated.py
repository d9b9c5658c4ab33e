"""Data sets that need no file."""

import numpy as np

from .common import Array, DataFrame, as_column, library


def flower(n: int = 400, seed: int = 0) -> tuple[Array, Array]:
    """Two classes of points on interleaved petals, which no line separates: x `(n, 2)`, y `(n, 1)`.

    Class j has angles t from 3.12·j to 3.12·(j + 1) and radii r = 4·sin(4t), each with noise of
    deviation 0.2; its points are (r·sin t, r·cos t). Another seed gives fresh points.
    """
    if n < 2:
        raise ValueError(f"flower needs a point for each of its two classes, but n is {n}.")
    rng = np.random.default_rng(seed)
    sizes = (n - n // 2, n // 2)
    t = np.concatenate([np.linspace(3.12 * j, 3.12 * (j + 1), size) for j, size in enumerate(sizes)])
    t += rng.normal(0, 0.2, n)
    r = 4 * np.sin(4 * t) + rng.normal(0, 0.2, n)
    x = np.stack([r * np.sin(t), r * np.cos(t)], axis=1, dtype=np.float32)
    return x, as_column(np.repeat([0, 1], sizes))


def coronavirus() -> tuple[Array, Array]:
    """Coughs and sneezes an hour, `(10, 2)`, and 1 for positive. ngocson2vn's toy table: not medical data."""
    coughs = [15, 10, 20, 1, 5, 30, 2, 5, 7, 25]
    sneezes = [3, 5, 1, 5, 0, 0, 1, 5, 10, 6]
    positive = [1, 1, 1, 0, 0, 1, 0, 1, 0, 1]
    return np.stack([coughs, sneezes], axis=1).astype(np.float32), as_column(positive)


_BASE_SALARY = {
    "Accountant": 95_000,
    "Regional Director": 210_000,
    "Sales Assistant": 75_000,
    "Software Engineer": 120_000,
    "Support Engineer": 85_000,
    "System Architect": 170_000,
}
_OFFICE_EFFECT = {
    "Edinburgh": 0.0,
    "London": 0.4,
    "New York": 0.6,
    "San Francisco": 0.9,
    "Sydney": -0.3,
    "Tokyo": -0.8,
}


def employees(n: int = 1000, seed: int = 0) -> tuple[DataFrame, Array]:
    """A generated staff table, typed as people type one; 1 for those who left. It describes nobody.

    A row reads `Employee 0001; Accountant; Tokyo; 23; 2008/12/13; $103,600`. The made-up rule behind y:
    the young, the recently hired and those paid below their position's norm leave more often.
    """
    if n < 1:
        raise ValueError(f"employees needs at least one row, but n is {n}.")
    rng = np.random.default_rng(seed)
    position, office = rng.integers(len(_BASE_SALARY), size=n), rng.integers(len(_OFFICE_EFFECT), size=n)
    age, day, extra_pay = rng.integers(20, 66, n), rng.integers(0, 5 * 365, n), rng.normal(0, 0.15, n)
    salary = np.round(np.take(list(_BASE_SALARY.values()), position) * np.exp(extra_pay), -2)
    log_odds = -1.2 - (age - 42) / 14 + (day - 900) / 800 - 6 * extra_pay
    log_odds += np.take(list(_OFFICE_EFFECT.values()), office)
    start_date = np.datetime64("2008-01-01") + day.astype("m8[D]")
    table = {
        "name": [f"Employee {number:04}" for number in range(1, n + 1)],
        "position": np.take(list(_BASE_SALARY), position),
        "office": np.take(list(_OFFICE_EFFECT), office),
        "age": age,
        "start_date": np.strings.replace(start_date.astype("U10"), "-", "/"),
        "salary": [f"${amount:,.0f}" for amount in salary],
    }
    return library("pandas").DataFrame(table), as_column(rng.random(n) < 1 / (1 + np.exp(-log_odds)))
