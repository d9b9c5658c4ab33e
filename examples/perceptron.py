"""A perceptron fires when w·x + b reaches 0. It learns AND and OR, but XOR takes a hidden layer."""

import sys
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
from common import save_plot

import tinygrad_edu as tg
from tinygrad_edu import nn, optim
from tinygrad_edu.nn import functional as F

X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
GATES = {"AND": [0, 0, 0, 1], "OR": [0, 1, 1, 1], "XOR": [0, 1, 1, 0]}

# The step has no slope to follow, so we train the sum z before it, on relu(−y·z) with y = ±1.
perceptron_loss = partial(F.hinge_loss, margin=0)
# Shrinking every weight to 0 also brings that loss to 0, and a hidden layer finds that way out.
# Asking for a margin, relu(1 − y·z), closes it.
margin_loss = F.hinge_loss


def effect_of_bias():
    """A positive bias makes the neuron fire on weaker input, and a negative one only on stronger."""
    total = np.linspace(-4, 4, 401)
    _, axes = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
    for ax, activation in zip(axes, (F.relu, F.binary_step)):
        for bias in (2, 0, -2):
            ax.plot(total, activation(total + bias).numpy(), label=f"b = {bias}")
        ax.set(title=activation.__name__, xlabel="w·x", ylabel="output")
        ax.legend(frameon=False)
    save_plot(ax, "perceptron_bias.png")
    return {bias: total[F.binary_step(total + bias).numpy() == 1].min() for bias in (2, 0, -2)}


def main(seed=0):
    tg.seed(seed)
    figures = {"data": "truth tables", "fires from": effect_of_bias()}
    for bias, threshold in figures["fires from"].items():
        print(f"With b = {bias:2}, the step fires from w·x = {threshold:2.0f}.")

    runs = [(gate, gate, nn.Linear(2, 1), perceptron_loss) for gate in GATES]
    runs.append(("XOR, hidden layer", "XOR", nn.MLP(2, [16, 1], "relu"), margin_loss))
    _, axes = plt.subplots(1, 4, figsize=(14, 3.5), layout="constrained")
    for (name, gate, model, loss), ax in zip(runs, axes):
        y = np.array(GATES[gate])
        sgd = optim.SGD(model.parameters(), lr=0.05)
        tg.fit(model, X, 2 * y - 1, loss=loss, optimizer=sgd, epochs=1000, batch_size=1, progress=False)
        perceptron = nn.Sequential(model, nn.BinaryStep())
        figures[name] = int((tg.predict(perceptron, X).ravel() == y).sum())
        print(f"{name:18} {figures[name]} of 4 right")
        tg.viz.decision_boundary(perceptron, X, y, ax=ax).set_title(f"{name}: {figures[name]} of 4")
    save_plot(ax, "perceptron_gates.png")
    return figures


if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8")  # also when the output goes to a file
    main()
