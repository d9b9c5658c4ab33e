"""How often does a small network learn XOR? Train it from 100 seeds at once, with `vmap`."""

import numpy as np

import tinygrad_edu as tg
from tinygrad_edu.nn import functional as F

X = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
Y = np.array([0.0, 1.0, 1.0, 0.0])


def starting_weights(seed, hidden):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=(2, hidden)), np.zeros(hidden), rng.normal(size=hidden), np.zeros(())]


def loss(weights):
    """Of one network."""
    w1, b1, w2, b2 = weights
    return F.binary_cross_entropy_with_logits(np.tanh(X @ w1 + b1) @ w2 + b2, Y)


def step(weights):
    """One step of gradient descent, for one network."""
    return [w - 0.5 * slope for w, slope in zip(weights, tg.grad(loss)(weights))]


def final_losses(hidden, seeds=100, steps=2000):
    networks = [starting_weights(seed, hidden) for seed in range(seeds)]
    weights = [np.stack(same) for same in zip(*networks)]  # each with a first axis for the seed
    step_all = tg.jit(tg.vmap(step), strict=True)
    for _ in range(steps):
        weights = step_all(weights)
    return tg.vmap(loss)(weights).numpy()


def main():
    solved = {hidden: int((final_losses(hidden) < 0.05).sum()) for hidden in (1, 2, 3, 4, 8)}
    for hidden, count in solved.items():
        print(f"{hidden} hidden neurons: {count} of 100 seeds learn XOR")
    return solved


if __name__ == "__main__":
    main()
