"""A Gaussian process learns its kernel by gradient descent through a Cholesky factor.

It finds which inputs matter and how noisy the data is, and says how sure it is. The baseline is a cubic
polynomial, fitted by least squares.
"""

import sys
from itertools import combinations_with_replacement

import numpy as np

import tinygrad_edu as tg
from tinygrad_edu import nn, optim
from tinygrad_edu.distributions import MultivariateNormal

NOISE = 0.1


def measure(count, rng):
    """Three inputs, of which the last has no effect."""
    x = rng.uniform(-2, 2, (count, 3))
    return x, np.sin(2 * x[:, 0]) * np.cos(x[:, 1]) + rng.normal(0, NOISE, count)


class GaussianProcess(nn.Module):
    """Its settings are logarithms, so that any step leaves them positive."""

    def __init__(self, inputs):
        self.log_lengths = tg.Value(np.zeros(inputs))
        self.log_signal, self.log_noise = tg.Value(0.0), tg.Value(-1.0)

    def kernel(self, a, b):
        """How alike the outputs at two points are: signal² · exp(−½ Σ (gap / length)²)."""
        distances = (a[:, None] - b[None]) ** 2 @ np.exp(-2 * self.log_lengths)
        return np.exp(2 * self.log_signal - distances / 2)

    def forward(self, x):
        """The distribution of the measurements at `x`, before any is seen."""
        noise = np.exp(2 * self.log_noise) * np.eye(len(x))
        return MultivariateNormal(np.zeros(len(x)), self.kernel(x, x) + noise)

    @tg.no_grad()
    def posterior(self, x, y, new):
        """The mean and the standard deviation of a measurement at each `new` point, given `y` at `x`."""
        factor = self(x).scale_tril
        reach = tg.solve_triangular(factor, self.kernel(x, new), lower=True)
        mean = tg.solve_triangular(factor, y, lower=True) @ reach
        variance = np.exp(2 * self.log_signal) + np.exp(2 * self.log_noise) - (reach**2).sum(0)
        return mean.numpy(), np.sqrt(variance.numpy())


def cubic_terms(x):
    padded = np.column_stack([np.ones(len(x)), x])
    triples = combinations_with_replacement(range(padded.shape[1]), 3)
    return np.column_stack([padded[:, triple].prod(1) for triple in triples])


def main(seed=0):
    rng = np.random.default_rng(seed)
    (x, y), (new, truth) = measure(120, rng), measure(2000, rng)
    process = GaussianProcess(x.shape[1])
    optimizer = optim.Adam(process.parameters(), lr=0.05)

    @tg.jit(strict=True)
    def step(x, y):
        optimizer.zero_grad()
        (-process(x).log_prob(y)).backward()
        optimizer.step()

    for _ in range(300):
        step(x, y)

    mean, spread = process.posterior(x, y, new)
    cubic = cubic_terms(new) @ np.linalg.lstsq(cubic_terms(x), y)[0]
    error, baseline = (np.sqrt(np.mean((guess - truth) ** 2)) for guess in (mean, cubic))
    covered = np.mean(abs(truth - mean) < 1.96 * spread)
    print(
        f"Length scales {np.exp(process.log_lengths.data).round(1)}: a long one means that it hardly matters"
    )
    print(f"Noise {np.exp(process.log_noise.item()):.3f} (truly {NOISE})")
    print(f"Error on new points: {error:.3f}, against {baseline:.3f} for a cubic polynomial")
    print(f"Its 95% intervals hold {covered:.1%} of them")
    return error, baseline, covered


if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8")  # also when the output goes to a file
    main()
