"""Solutions to 2_engine.ipynb. Each part replaces one cell, and uses names from the cells above it."""

# ruff: noqa: F821


# %% exercise-ops
def multiply(a, b):
    b = as_scalar(b)
    return Scalar(a.data * b.data, [(a, b.data), (b, a.data)])


def power(a, n):
    return Scalar(a.data**n, [(a, n * a.data ** (n - 1))])


def tanh(a):
    out = math.tanh(a.data)
    return Scalar(out, [(a, 1 - out**2)])


def exp(a):
    out = math.exp(a.data)
    return Scalar(out, [(a, out)])


Scalar.__mul__, Scalar.__pow__, Scalar.tanh, Scalar.exp = multiply, power, tanh, exp
exercises.check_ops(Scalar)


# %% exercise-ordered
def ordered(root):
    found, seen = [], set()

    def visit(value):
        if value not in seen:
            seen.add(value)
            for parent, _ in value.parents:
                visit(parent)
            found.append(value)

    visit(root)
    return found[::-1]


exercises.check_order(Scalar, ordered)


# %% exercise-backward
def backward(root):
    root.grad = 1.0
    for value in ordered(root):
        for parent, slope in value.parents:
            parent.grad += value.grad * slope


Scalar.backward = backward
exercises.check_engine(Scalar)


# %% exercise-softsign
softsign = tg.Op("softsign", lambda x: x / (1 + abs(x)), lambda grad, out, x: grad / (1 + abs(x)) ** 2)

check_gradients(softsign, strategies.values((3,), min_value=-0.5), max_examples=30)
tg.viz.activation(softsign).set_title("softsign")
plt.show()
