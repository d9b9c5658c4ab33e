"""A generated class: five exercises, with right and wrong answers to each as students write them.

An answer is the body of its forward pass and the body of its backward pass. `;` parts the lines of a body.
"""

# ruff: noqa: E501

import json
import random
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from tinygrad_edu.testing import Exercise, strategies


def cross_entropy(z, y):
    return np.mean(np.log(np.exp(z).sum(1)) - z[np.arange(len(z)), y])


def layer_norm(x):
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)


TOKENS = st.lists(st.integers(0, 2), min_size=1, max_size=5).map(np.array)
EXERCISES = {
    exercise.name: exercise
    for exercise in [
        Exercise("dense", lambda x, w, b: np.tanh(x @ w + b), strategies.shaped("n d, d m, m"), points=2),
        Exercise("sigmoid", lambda x: 1 / (1 + np.exp(-x)), strategies.shaped("n d")),
        Exercise("loss", cross_entropy, strategies.labels("n c"), points=3),
        Exercise("lookup", lambda table, i: table[i], strategies.shaped("3 d"), TOKENS),
        Exercise("norm", layer_norm, strategies.shaped("n d"), points=4),
    ]
}
ARGUMENTS = {"dense": "x, w, b", "sigmoid": "x", "loss": "z, y", "lookup": "table, i", "norm": "x"}


class Answer(NamedTuple):
    """`earns` says which passes are right, and `says` is part of the feedback."""

    exercise: str
    forward: str
    backward: str
    earns: tuple[bool, bool] = (True, True)
    says: str = ""

    def source(self):
        name, arguments = self.exercise, ARGUMENTS[self.exercise]
        rest = "cache" if "cache" in self.backward else arguments
        text = f"def {name}_forward({arguments}):;{self.forward}\n\ndef {name}_backward(grad, {rest}):;{self.backward}"
        return text.replace(";", "\n    ") + "\n"

    def functions(self):
        namespace = {"np": np}
        exec(HEADER + self.source(), namespace)
        return namespace[f"{self.exercise}_forward"], namespace[f"{self.exercise}_backward"]


HEADER = "import math\nimport numpy as np\n\nf32 = np.float32\n\n"
DENSE, INNER = "return np.tanh(x @ w + b)", "g = grad * (1 - np.tanh(x @ w + b) ** 2);"
THREE = "return g @ w.T, x.T @ g, g.sum(0)"
SIGMOID, S, S32 = "return 1 / (1 + np.exp(-x))", "s = 1 / (1 + np.exp(-x));", "s = 1 / (1 + np.exp(-f32(x)));"
P = "p = np.exp(z - z.max(1, keepdims=True));p /= p.sum(1, keepdims=True);n = len(z);hot = np.eye(z.shape[1])[y];"
LOSS = P + "return -np.log(p[range(n), y]).mean()"
LOOKUP, ZEROS = "return table[i]", "d = np.zeros_like(table);"
N = "c = x - x.mean(1, keepdims=True);s = np.sqrt((c * c).mean(1, keepdims=True) + 1e-5);h = c / s;"
NORM, MEANS = N + "return h", "a = grad.mean(1, keepdims=True);b = (grad * h).mean(1, keepdims=True);"
NORM_BACK = MEANS + "return (grad - a - h * b) / s"

# fmt: off
RIGHT = [
    Answer("dense", DENSE, INNER + THREE),
    Answer("dense", "out = np.tanh(x.dot(w) + b);return out, (x, w, out)", "x, w, out = cache;g = grad * (1 - out) * (1 + out);" + THREE),
    Answer("dense", "return 2 / (1 + np.exp(-2 * (np.einsum('nd,dm->nm', x, w) + b))) - 1", "g = grad / np.cosh(x @ w + b) ** 2;return [(w @ g.T).T, np.einsum('nd,nm->dm', x, g), np.ones(len(g)) @ g]"),
    Answer("dense", "return np.tanh(f32(x) @ f32(w) + f32(b))", "x, w, b, grad = map(f32, (x, w, b, grad));" + INNER + THREE),
    Answer("dense", "out = np.tanh(f32(x) @ f32(w) + f32(b));return out, dict(x=x, w=w, out=out)", "x, w = cache['x'], cache['w'];g = grad * (1 - cache['out'] ** 2);" + THREE),
    Answer("dense", "return [[math.tanh(sum(row * column) + bias) for column, bias in zip(w.T, b)] for row in x]", INNER + "dx, dw = 0 * x, 0 * w;for n in range(len(x)):;    for m in range(len(b)):;        dx[n] += g[n, m] * w[:, m];        dw[:, m] += g[n, m] * x[n];return dx, dw, sum(g)"),
    Answer("dense", "z = x @ w;z += b;np.tanh(z, out=z);x *= 0;return z", "grad *= 1 - np.tanh(x @ w + b) ** 2;g = grad;b[:] = g.sum(0);return g @ w.T, x.T @ g, b"),
    Answer("sigmoid", SIGMOID, S + "return grad * s * (1 - s)"),
    Answer("sigmoid", "return (np.tanh(x / 2) + 1) / 2", "return grad / (2 + 2 * np.cosh(x))"),
    Answer("sigmoid", "e = np.exp(-abs(x));return np.where(x > 0, 1, e) / (1 + e)", "e = np.exp(-abs(x));return grad * e / (1 + e) ** 2"),
    Answer("sigmoid", S + "return s, s", "return grad * (cache - cache**2)"),
    Answer("sigmoid", S32 + "return s", S32 + "return f32(grad) * s * (1 - s)"),
    Answer("sigmoid", S32 + "return s.astype(float)", S32 + "return grad * s * (1 - s)"),
    Answer("sigmoid", "np.exp(-x, out=x);x += 1;return np.reciprocal(x, out=x)", S + "grad *= s;grad *= 1 - s;return (grad,)"),
    Answer("sigmoid", "global last;last = 1 / (1 + np.exp(-x));return last", "return (grad * last * (1 - last)).tolist()"),
    Answer("loss", LOSS, P + "return grad * (p - hot) / n"),
    Answer("loss", P + "return float(-(hot * np.log(p)).sum() / n)", P + "p[np.arange(n), y] -= 1;return p * grad / n, None"),
    Answer("loss", P + "return (np.logaddexp.reduce(z, 1) - (z * hot).sum(1)).mean(), (p, y)", "p, y = cache;p[range(len(y)), y] -= 1;p *= grad / len(y);return p"),
    Answer("loss", "z = f32(z);" + LOSS, "z = f32(z);" + P + "return f32(grad * (p - f32(hot)) / n)"),
    Answer("loss", "return sum(math.log(sum(map(math.exp, row))) - row[k] for row, k in zip(z, y)) / len(y)", "d = np.empty_like(z);for r, c in np.ndindex(z.shape):;    d[r, c] = 1 / np.exp(z[r] - z[r, c]).sum() - (c == y[r]);return grad * d / len(z)"),
    Answer("loss", "z -= z.max(1, keepdims=True);" + P + "return -np.log(np.clip(p[range(n), y], 1e-15, 1)).mean()", P + "dp = -grad * hot / p / n;return p * (dp - (dp * p).sum(1, keepdims=True))"),
    Answer("loss", P + "return -np.log(p[range(n), y] + 1e-12).mean()", P + "return (p - hot) * (grad / n)"),
    Answer("lookup", LOOKUP, ZEROS + "np.add.at(d, i, grad);return d"),
    Answer("lookup", "return np.eye(3)[i] @ table", "return np.eye(3)[i].T @ grad, None"),
    Answer("lookup", "return np.stack([table[k] for k in i])", ZEROS + "for k, g in zip(i, grad):;    d[k] += g;return d"),
    Answer("lookup", "return f32(table).take(i, 0), (table.shape, i)", "d = np.zeros(cache[0], f32);np.add.at(d, cache[1], f32(grad));return d"),
    Answer("lookup", LOOKUP, "for k in range(3):;    table[k] = grad[i == k].sum(0);return table"),
    Answer("norm", NORM, N + NORM_BACK),
    Answer("norm", N + "return h, (h, s)", "h, s = cache;" + NORM_BACK),
    Answer("norm", "x = f32(x);" + NORM, "x, grad = f32(x), f32(grad);" + N + NORM_BACK),
    Answer("norm", "x = f32(x);" + N + "return h, [h, s]", "h, s = cache;" + NORM_BACK),
    Answer("norm", "m = x.mean(1)[:, None];return (x - m) * ((x * x).mean(1)[:, None] - m * m + 1e-5) ** -0.5", N + "d = x.shape[1];dv = (grad * c).sum(1, keepdims=True) * -0.5 / s**3;dc = grad / s + dv * 2 * c / d;return dc - dc.sum(1, keepdims=True) / d"),
    Answer("norm", "for row in x:;    row -= row.mean();    row /= math.sqrt(row.var() + 1e-5);return x", N + "d = x.shape[1];return np.array([g @ (np.eye(d) - (1 + np.outer(r, r)) / d) / t for g, r, t in zip(grad, h, s)])"),
]

FORWARD, BACKWARD, NEITHER = (True, False), (False, True), (False, False)
WRONG = [
    Answer("dense", DENSE, INNER + "return g @ w.T, x.T @ g, g", FORWARD, "A sum is missing"),
    Answer("dense", DENSE, INNER + "return g @ w.T, x.T @ g, g.mean(0)", FORWARD, "mean in place of a sum"),
    Answer("dense", DENSE, INNER + "return g @ w.T, x.T @ g, g[-1]", FORWARD, "A sum is missing"),
    Answer("dense", DENSE, INNER + "return g @ w.T, x.T @ g, g.sum(0, keepdims=True)", FORWARD, "keepdims"),
    Answer("dense", DENSE, INNER + "return g @ w, x.T @ g, g.sum(0)", FORWARD, "transpose"),
    Answer("dense", DENSE, INNER + "return g @ w.T, g.T @ x, g.sum(0)", FORWARD, "transposed shape"),
    Answer("dense", DENSE, INNER + "return x.T @ g, g @ w.T, g.sum(0)", FORWARD, "order"),
    Answer("dense", DENSE, INNER + "return g @ w.T, -x.T @ g, g.sum(0)", FORWARD, "sign"),
    Answer("dense", DENSE, "g = 1 - np.tanh(x @ w + b) ** 2;" + THREE, FORWARD, "upstream gradient is dropped"),
    Answer("dense", DENSE, "g = grad * (1 - np.tanh(x @ w) ** 2);" + THREE, FORWARD, "is wrong"),
    Answer("dense", DENSE, INNER + "return g @ w.T, x.T @ g", FORWARD, "one gradient for each"),
    Answer("dense", "return np.tanh(x @ w) + b", INNER + THREE, BACKWARD, "The output is wrong"),
    Answer("dense", "return np.zeros((len(x), len(b)))", "return 0 * x, 0 * w, 0 * b", NEITHER, "all zeros"),
    Answer("sigmoid", SIGMOID, S + "return s * (1 - s)", FORWARD, "upstream gradient is dropped"),
    Answer("sigmoid", SIGMOID, "return grad * x * (1 - x)", FORWARD, "is wrong"),
    Answer("sigmoid", SIGMOID, S + "return grad * s * (s - 1)", FORWARD, "sign"),
    Answer("sigmoid", SIGMOID, S + "return 1.0001 * grad * s * (1 - s)", FORWARD, "1.0001 times"),
    Answer("sigmoid", SIGMOID, S32 + "return f32(1.001 * grad) * s * (1 - s)", FORWARD, "1.001 times"),
    Answer("sigmoid", SIGMOID, S + "return grad * s * (1 - s) * (abs(x) < 8)", FORWARD, "is wrong"),
    Answer("sigmoid", SIGMOID, S + "return abs(grad) * s * (1 - s)", FORWARD, "is wrong"),
    Answer("sigmoid", SIGMOID, S + "return grad * s * (1 - s) * x / x", FORWARD, "division by zero"),
    Answer("sigmoid", SIGMOID, "e = np.exp(-abs(x));return grad * e / (1 + e) ** 2 * np.where(x < 0, e, 1)", FORWARD, "only where x is negative"),
    Answer("sigmoid", "return 1 / (1 + np.exp(x))", S + "return grad * s * (1 - s)", BACKWARD, "The output is wrong"),
    Answer("sigmoid", "s = 1 / (1 + 2.718 ** -x);return s, s", "return grad * cache * (1 - cache)", NEITHER, "is wrong"),
    Answer("sigmoid", "pass", "raise NotImplementedError", NEITHER, "return statement"),
    Answer("loss", LOSS, P + "return grad * (p - hot)", FORWARD, "division of a mean"),
    Answer("loss", LOSS, P + "return (p - hot) / n", FORWARD, "upstream gradient is dropped"),
    Answer("loss", LOSS, P + "return grad * (hot - p) / n", FORWARD, "sign"),
    Answer("loss", LOSS, P + "p[:, y] -= 1;return grad * p / n", FORWARD, "is wrong"),
    Answer("loss", P + "return -np.log2(p[range(n), y]).mean()", P + "return grad * (p - hot) / n", BACKWARD, "1.4427 times"),
    Answer("loss", P + "return -np.log(p[range(n), y])", P + "return grad * (p - hot) / n", BACKWARD, "should have shape ()"),
    Answer("lookup", LOOKUP, ZEROS + "d[i] += grad;return d", FORWARD, "Repeats overwrite"),
    Answer("lookup", LOOKUP, ZEROS + "for k, g in zip(i, grad):;    d[k] = g;return d", FORWARD, "Repeats overwrite"),
    Answer("lookup", LOOKUP, "return grad", FORWARD, "should have shape (3, 1)"),
    Answer("lookup", LOOKUP, "np.add.at(table, i, grad);return table", FORWARD, "is wrong"),
    Answer("lookup", "return table[i - 1]", ZEROS + "np.add.at(d, i - 1, grad);return d", NEITHER, "is wrong"),
    Answer("norm", NORM, N + "return grad / s", FORWARD, "is wrong"),
    Answer("norm", NORM, N + MEANS + "return (grad - a) / s", FORWARD, "is wrong"),
    Answer("norm", NORM, "x, grad = f32(x), f32(grad);" + N + MEANS + "return (grad - a - 0.99 * h * b) / s", FORWARD, "is wrong"),
    Answer("norm", NORM, N + MEANS + "return (grad - a - h * b) / s / 2", FORWARD, "0.5 times"),
    Answer("norm", "return (x - x.mean(1)[:, None]) / (x.std(1)[:, None] + 1e-5)", N + NORM_BACK, BACKWARD, "The output is wrong"),
    Answer("norm", "return (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5)", N + NORM_BACK, BACKWARD, "The output is wrong"),
]
# fmt: on


def notebook(*cells):
    """The text of a notebook with these code cells."""
    code = [{"cell_type": "code", "source": cell.splitlines(keepends=True)} for cell in cells]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": "# Homework"}, *code], "nbformat": 4})


def write_class(folder, size):
    """Write so many submissions, a fifth of them notebooks. Returns each student's answers."""
    rng, students = random.Random(0), {f"student{number:03}": [] for number in range(size)}
    for name in EXERCISES:
        kinds = [answer for answer in RIGHT + WRONG if answer.exercise == name]
        dealt = (kinds * size)[:size]
        rng.shuffle(dealt)
        for answers, answer in zip(students.values(), dealt):
            answers.append(answer)
    for number, (student, answers) in enumerate(students.items()):
        cells = [HEADER, *(answer.source() for answer in answers)]
        if number % 5:
            (folder / f"{student}.py").write_text("\n".join(cells))
        else:
            (folder / f"{student}.ipynb").write_text(notebook("%matplotlib inline", *cells))
    return students


def deserved(answers):
    """The scores that these answers should get."""
    return {answer.exercise: EXERCISES[answer.exercise].points * sum(answer.earns) / 2 for answer in answers}
