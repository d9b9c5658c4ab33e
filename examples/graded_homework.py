"""Grade backward passes that are written in plain NumPy.

The task: for out = tanh(x @ w + b), return the gradients of x, w and b, given the gradient of out.
"""

import sys

import numpy as np

from tinygrad_edu.testing import GradientError, check_backward, strategies


def forward(x, w, b):
    return np.tanh(x @ w + b)


def right(grad, x, w, b):
    inner = grad * (1 - forward(x, w, b) ** 2)
    return inner @ w.T, x.T @ inner, inner.sum(0)


def bias_not_summed(grad, x, w, b):
    inner = grad * (1 - forward(x, w, b) ** 2)
    return inner @ w.T, x.T @ inner, inner


def bias_averaged(grad, x, w, b):
    inner = grad * (1 - forward(x, w, b) ** 2)
    return inner @ w.T, x.T @ inner, inner.mean(0)


def upstream_forgotten(grad, x, w, b):
    inner = 1 - forward(x, w, b) ** 2
    return inner @ w.T, x.T @ inner, inner.sum(0)


def main():
    """Print feedback on each answer, and return which ones pass."""
    passed = {}
    for answer in (right, bias_not_summed, bias_averaged, upstream_forgotten):
        try:
            check_backward(forward, answer, strategies.shaped("n d, d m, m"))
        except GradientError as error:
            passed[answer.__name__] = False
            print(f"{answer.__name__}: FAIL\n{error}\n")
        else:
            passed[answer.__name__] = True
            print(f"{answer.__name__}: PASS\n")
    return passed


if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8")  # also when the output goes to a file
    main()
