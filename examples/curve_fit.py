"""Fit a damped oscillation with SciPy, handing it the exact Jacobian of a plain NumPy function."""

import sys

import numpy as np
from scipy.optimize import least_squares

import tinygrad_edu as tg

NAMES = ("amplitude", "decay", "frequency", "phase")
TRUTH = np.array([2.0, 0.3, 3.0, 0.5])


def curve(params, t):
    amplitude, decay, frequency, phase = params
    return amplitude * np.exp(-decay * t) * np.cos(frequency * t + phase)


def main():
    t = np.linspace(0, 10, 200)
    measured = curve(TRUTH, t) + np.random.default_rng(0).normal(0, 0.1, t.size)

    def residuals(params):
        return curve(params, t) - measured

    fit = least_squares(residuals, [1.0, 0.5, 2.8, 0.0], jac=tg.jacobian(residuals))

    # The curvature of the squared error at its minimum says how well each parameter is known.
    curvature = tg.hessian(lambda params: np.sum(residuals(params) ** 2) / 2)(fit.x)
    noise_variance = np.sum(fit.fun**2) / (t.size - fit.x.size)
    errors = np.sqrt(noise_variance * np.diag(np.linalg.inv(curvature)))

    for name, found, error, truth in zip(NAMES, fit.x, errors, TRUTH):
        print(f"{name:>9} = {found:.3f} ± {error:.3f}   (truly {truth})")
    return fit.x, errors


if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8")  # also when the output goes to a file
    main()
