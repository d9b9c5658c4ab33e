"""Grade a small class, from setting the homework to the gradebook.

The homework: write both passes of a dense layer, and of the cross-entropy loss, in plain NumPy.
"""

from pathlib import Path

import numpy as np

from tinygrad_edu.nn import functional as F
from tinygrad_edu.testing import Exercise, grade, strategies

EXERCISES = [
    Exercise("dense", lambda x, w, b: np.tanh(x @ w + b), strategies.shaped("n d, d m, m"), points=4),
    Exercise("loss", lambda z, labels: F.cross_entropy(z, labels), strategies.labels("n c"), points=6),
]

SOLUTION = """import numpy as np

def dense_forward(x, w, b):
    out = np.tanh(x @ w + b)
    return out, (x, w, out)

def dense_backward(grad, cache):
    x, w, out = cache
    inner = grad * (1 - out**2)
    return inner @ w.T, x.T @ inner, inner.sum(0)

def loss_forward(z, labels):
    return np.mean(np.logaddexp.reduce(z, axis=1) - z[range(len(z)), labels])

def loss_backward(grad, z, labels):
    p = np.exp(z - np.logaddexp.reduce(z, axis=1, keepdims=True))
    p[range(len(z)), labels] -= 1
    return grad * p / len(z)
"""
# Each made-up submission is the solution with one change.
CLASS = {
    "right": SOLUTION,
    "in_float32": SOLUTION.replace("np.tanh(x @ w + b)", "np.tanh(x @ w + b, dtype=np.float32)"),
    "bias_averaged": SOLUTION.replace("inner.sum(0)", "inner.mean(0)"),
    "transpose_missing": SOLUTION.replace("inner @ w.T", "inner @ w"),
    "upstream_dropped": SOLUTION.replace("grad * ", ""),
    "waits_for_input": SOLUTION.replace("-= 1", "-= int(input())"),
}


def main(output=Path("output")):
    """Write the submissions, grade them, and return the report."""
    folder = output / "submissions"
    folder.mkdir(parents=True, exist_ok=True)
    for student, text in CLASS.items():
        (folder / f"{student}.py").write_text(text)

    report = grade(EXERCISES, folder, timeout=10)
    pages = report.save(output / "grades.csv")
    print(report, report.feedback["bias_averaged"], f"Every student's page is in {pages}.", sep="\n\n")
    return report


if __name__ == "__main__":
    main()
