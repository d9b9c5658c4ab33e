"""The checks behind the course's exercises. The notebooks import them from here.

To grade the notebooks that a class hands in, name the lesson's exercises:

    python -m tinygrad_edu.testing exercises.py submissions --only sigmoid swish chain
"""

import numpy as np
from hypothesis import strategies as st

from tinygrad_edu import Value, optim
from tinygrad_edu.nn import functional as F
from tinygrad_edu.testing import Exercise, check_backward
from tinygrad_edu.testing.strategies import labels, shaped, values


def expect(what, actual, expected, tolerance=1e-6):
    """Fail in words that a student can act on."""
    __tracebackhide__ = True
    if actual is None:
        raise AssertionError(f"{what} is None. Is a return statement missing?")
    if np.shape(actual) != np.shape(expected) or not np.allclose(actual, expected, tolerance, tolerance):
        raise AssertionError(f"{what} should be {np.round(expected, 6)}, but is {np.round(actual, 6)}.")


# 1. A slope and the chain rule

sigmoid = Exercise("sigmoid", lambda x: F.sigmoid(x), values(()))
swish = Exercise("swish", lambda x: x * F.sigmoid(x), values(()))
chain = Exercise(
    "chain",
    lambda x, w, v: (F.sigmoid(v * F.sigmoid(w * x)) - 1) ** 2,
    shaped("(), (), ()", min_value=-3, max_value=3),
    points=2,
)


def check_slope(slope):
    expect("The slope of x² at 3, with h = 0.5,", slope(np.square, 3.0, 0.5), 6)
    expect("The slope of x³ at 1, with h = 0.1,", slope(lambda x: x**3, 1.0, 0.1), 3.01)
    print("slope: right.")


# 2. Your own engine


def check_op(Scalar, op, reference, count=1):
    """The result's number, and the slope that it notes for each parent."""
    for numbers in ([0.7, -1.5], [-2.0, 3.0], [1.5, 0.25]):
        ours, theirs = [Value(x) for x in numbers[:count]], [Scalar(x) for x in numbers[:count]]
        right, result = reference(*ours), op(*theirs)
        right.backward()
        where = f"At {numbers[:count]},"
        expect(f"{where} the result", getattr(result, "data", result), right.data)
        for number, (x, parent) in enumerate(zip(ours, theirs), 1):
            slopes = [slope for other, slope in result.parents if other is parent]
            assert slopes, f"Input {number} is not among the result's parents."
            expect(f"{where} the slope for input {number}", sum(slopes), x.grad)


def check_ops(Scalar):
    check_op(Scalar, lambda a, b: a * b, lambda a, b: a * b, count=2)
    check_op(Scalar, lambda a: a**3, lambda a: a**3)
    check_op(Scalar, lambda a: a**-1, lambda a: a**-1)
    check_op(Scalar, lambda a: a.tanh(), Value.tanh)
    check_op(Scalar, lambda a: a.exp(), Value.exp)
    print("ops: right.")


def check_order(Scalar, ordered):
    x, y = Scalar(1.0), Scalar(2.0)
    h = x + y
    k = h + x
    for root, count in ((x, 1), (h + k, 5), (k + h, 5)):
        found = list(ordered(root) or ())
        assert len(found) == len(set(found)) == count, (
            f"Expected {count} Scalar(s), each once, but got {found}."
        )
        for place, value in enumerate(found):
            for parent, _ in value.parents:
                assert parent in found[place + 1 :], f"{value} must come before its parent {parent}."
    print("ordered: right.")


def check_engine(Scalar):
    """Hold the whole engine against finite differences, on a formula that uses its parts several times."""

    def formula(a, b):
        h = (a * b).tanh()
        return h * h + h * a + (b * 0.5).exp()

    def backward(grad, a, b):
        inputs = Scalar(float(a)), Scalar(float(b))
        formula(*inputs).backward()
        return tuple(grad * x.grad for x in inputs)

    x = Scalar(3.0)
    (x + x).backward()
    expect("The gradient of x + x", x.grad, 2)
    check_backward(
        lambda a, b: formula(Value(a), Value(b)).item(), backward, shaped("(), ()"), max_examples=25
    )
    print("backward: right.")


# 3. A neuron and its loss

SCORES_AND_TRUTHS = labels(shaped("n 2", min_value=-900, max_value=900)).map(
    lambda drawn: (drawn[0].numpy()[:, 0], drawn[1])
)
neuron = Exercise("neuron", lambda x, w, b: x @ w + b, shaped("n d, d, ()"))
log_loss = Exercise(
    "log_loss", lambda z, y: F.binary_cross_entropy_with_logits(z, y), SCORES_AND_TRUTHS, points=2
)


def check_gates(gates):
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    for name, truths in {"AND": [0, 0, 0, 1], "OR": [0, 1, 1, 1], "NAND": [1, 1, 1, 0]}.items():
        *w, b = gates[name]
        expect(f"{name} of {corners.tolist()}", (corners @ w + b > 0) * 1, truths)
    print("gates: right.")


def check_step(step):
    x, y = np.array([[1.0, 2.0], [-1.0, 0.5], [0.0, -3.0]]), np.array([1, 0, 1])
    w, b = Value([0.3, -0.2]), Value(0.1)
    loss = F.binary_cross_entropy_with_logits(x @ w + b, y)
    loss.backward()
    returned = step(x, y, w.numpy(), 0.1, 0.5)
    assert isinstance(returned, tuple) and len(returned) == 3, "step must return (w, b, loss)."
    expect("The new w", returned[0], w.data - 0.5 * w.grad)
    expect("The new b", returned[1], b.data - 0.5 * b.grad)
    expect("The loss before the step", returned[2], loss.data)
    print("step: right.")


# 4. Hidden layers

affine = Exercise("affine", lambda x, w, b: x @ w + b, shaped("n d, d m, m"), points=2)
relu = Exercise("relu", lambda x: F.relu(x), shaped("n d"))
cross_entropy = Exercise("cross_entropy", lambda z, y: F.cross_entropy(z, y), labels("n c"), points=2)
network = Exercise(
    "network",
    lambda x, w1, b1, w2, b2, y: F.cross_entropy(np.maximum(x @ w1 + b1, 0) @ w2 + b2, y),
    labels(shaped("n d, d h, h, h 3, 3", min_value=-2, max_value=2)),
    points=3,
)

# 5. Why training fails

leaky = Exercise("leaky", lambda x: F.leaky_relu(x, 0.1), shaped("n d"))
logsumexp = Exercise(
    "logsumexp", lambda z: Value(z).logsumexp(1), shaped("n c", min_value=-1000, max_value=1000), points=2
)
layer_norm = Exercise("layer_norm", lambda x: F.layer_norm(x, x.shape[1:]), shaped("n d"), points=3)


def check_momentum(momentum_step):
    ours = Value([1.0, -2.0])
    optimizer = optim.SGD([ours], lr=0.1, momentum=0.9)
    w, velocity = ours.numpy(), np.zeros(2)
    for number, grad in enumerate(np.array([[1.0, 2.0], [0.5, -1.0], [3.0, 0.0]]), 1):
        returned = momentum_step(w, velocity, grad.copy(), 0.1, 0.9)
        assert isinstance(returned, tuple) and len(returned) == 2, "momentum_step must return (w, velocity)."
        w, velocity = returned
        optimizer.zero_grad()
        ours.grad = grad
        optimizer.step()
        expect(f"w after step {number}", w, ours.data)
    print("momentum_step: right.")


def check_start(start):
    rng = np.random.default_rng(0)
    for inputs, outputs in ((100, 400), (400, 100)):
        w, x = start(inputs, outputs, rng), rng.normal(size=(200, inputs))
        expect("The shape of the weights", np.shape(w), (inputs, outputs))
        assert np.ptp(w, axis=1).all(), "These neurons start alike, so they would stay alike."
        growth = np.mean(np.maximum(x @ w, 0) ** 2) / np.mean(x**2)
        assert 0.85 < growth < 1.15, f"From {inputs} inputs, the mean square grows {growth:.3g} times, not 1."
    print("start: right.")


# 6. Sequences and attention

TOKENS = st.lists(st.integers(0, 3), min_size=1, max_size=6).map(np.array)
embedding = Exercise("embedding", lambda table, tokens: table[tokens], shaped("4 d"), TOKENS)
softmax = Exercise("softmax", lambda z: F.softmax(z, 1), shaped("n s"))
attention = Exercise(
    "attention",
    lambda q, k, v: F.scaled_dot_product_attention(q, k, v),
    shaped("n d, s d, s e", min_value=-3, max_value=3),
    points=3,
)


def last_state(xs, w):
    h = np.zeros(len(w))
    for x in xs:
        h = np.tanh(h @ w + x)
    return h


recurrent = Exercise("recurrent", last_state, shaped("t d, d d", min_value=-1, max_value=1), points=3)
