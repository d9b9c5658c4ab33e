"""Add an op to the engine, and let a property test find the mistake in its first draft."""

import sys

import numpy as np

from tinygrad_edu import Op, Value
from tinygrad_edu.testing import GradientError, check_gradients, strategies


def softsign_forward(x):
    return x / (1 + abs(x))


# The first draft forgets the abs, so it is right for positive x and a quick try at x = 1 would pass.
draft = Op("softsign", softsign_forward, lambda grad, out, x: grad / (1 + x) ** 2)
softsign = Op("softsign", softsign_forward, lambda grad, out, x: grad / (1 + abs(x)) ** 2)


def main():
    try:
        check_gradients(lambda x: np.sin(draft(x)), strategies.values())
    except GradientError as error:
        print(error, end="\n\n")

    # The derivative is written in operators, so it can itself be differentiated.
    check_gradients(softsign, strategies.values(), order=2, max_examples=30)
    x = Value(-3.0)
    softsign(x).backward()
    print(f"The mended op passes to the second order. Its slope at -3 is {x.grad}.")


if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8")  # also when the output goes to a file
    main()
