"""Find the rates of a differential equation from noisy counts, by differentiating through its solver.

hares' = a · hares − b · hares · lynxes,    lynxes' = c · hares · lynxes − d · lynxes
"""

import numpy as np

import tinygrad_edu as tg
from tinygrad_edu import optim

TRUTH = np.array([1.1, 0.4, 0.1, 0.4])  # a, b, c, d
START = np.array([10.0, 2.0])  # hares and lynxes, in thousands
YEARS, STEPS = 12, 240


def solve(rates):
    """Both populations after each step of the Runge-Kutta method: shape (STEPS, 2)."""
    a, b, c, d = rates
    dt = YEARS / STEPS

    def slope(state):
        hares, lynxes = state
        return np.stack([a * hares - b * hares * lynxes, c * hares * lynxes - d * lynxes])

    def advance(state, _):
        k1 = slope(state)
        k2 = slope(state + dt / 2 * k1)
        k3 = slope(state + dt / 2 * k2)
        k4 = slope(state + dt * k3)
        state = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return state, state

    return tg.scan(advance, START, length=STEPS)[1]


def main(steps=600):
    counts = solve(TRUTH)[::10] * np.random.default_rng(0).lognormal(0, 0.05, (STEPS // 10, 2))
    logarithms = tg.Value(np.log([0.7, 0.3, 0.2, 0.7]))  # of the rates, which keeps those positive
    optimizer = optim.Adam([logarithms], lr=0.01)

    @tg.jit
    def step(counts):
        optimizer.zero_grad()
        loss = (np.log(solve(np.exp(logarithms))[::10] / counts) ** 2).mean()
        loss.backward()
        optimizer.step()
        return loss

    for i in range(1, steps + 1):
        loss = step(counts)
        if i % 200 == 0:
            print(f"step {i:4}   loss {loss.item():.4f}")
    rates = np.exp(logarithms.numpy())
    print(f"found {rates.round(3)}, and the truth is {TRUTH}")
    return rates


if __name__ == "__main__":
    main()
