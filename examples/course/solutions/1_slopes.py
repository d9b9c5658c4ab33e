"""Solutions to 1_slopes.ipynb. Each part replaces one cell, and uses names from the cells above it."""

# ruff: noqa: F821


# %% exercise-slope
def slope(f, x, h):
    return (f(x + h) - f(x - h)) / (2 * h)


exercises.check_slope(slope)


# %% exercise-sigmoid
def sigmoid_forward(x):
    return 1 / (1 + np.exp(-x))


def sigmoid_backward(grad, x):
    s = sigmoid_forward(x)
    return grad * s * (1 - s)


exercises.sigmoid.check(sigmoid_forward, sigmoid_backward)


# %% exercise-swish
def swish_forward(x):
    return x * sigmoid_forward(x)


def swish_backward(grad, x):
    direct = grad * sigmoid_forward(x)
    through_the_sigmoid = sigmoid_backward(grad * x, x)
    return direct + through_the_sigmoid


exercises.swish.check(swish_forward, swish_backward)


# %% exercise-chain
def chain_forward(x, w, v):
    return (sigmoid_forward(v * sigmoid_forward(w * x)) - 1) ** 2


def chain_backward(grad, x, w, v):
    h = sigmoid_forward(w * x)
    o = sigmoid_forward(v * h)
    grad_o = grad * 2 * (o - 1)
    grad_vh = sigmoid_backward(grad_o, v * h)
    grad_wx = sigmoid_backward(grad_vh * v, w * x)
    return grad_wx * w, grad_wx * x, grad_vh * h


exercises.chain.check(chain_forward, chain_backward)
