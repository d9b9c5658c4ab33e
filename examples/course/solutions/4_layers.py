"""Solutions to 4_layers.ipynb. Each part replaces one cell, and uses names from the cells above it."""

# ruff: noqa: F821


# %% exercise-affine
def affine_forward(x, w, b):
    return x @ w + b, (x, w)


def affine_backward(grad, cache):
    x, w = cache
    return grad @ w.T, x.T @ grad, grad.sum(axis=0)


exercises.affine.check(affine_forward, affine_backward)


# %% exercise-relu
def relu_forward(x):
    return np.maximum(x, 0), x > 0


def relu_backward(grad, cache):
    return grad * cache


exercises.relu.check(relu_forward, relu_backward)


# %% exercise-cross_entropy
def cross_entropy_forward(z, y):
    powers = np.exp(z - z.max(axis=1, keepdims=True))  # the shift changes no p, and avoids overflow
    p = powers / powers.sum(axis=1, keepdims=True)
    return -np.log(p[np.arange(len(y)), y]).mean(), (p, y)


def cross_entropy_backward(grad, cache):
    p, y = cache
    truth = np.eye(p.shape[1])[y]
    return grad * (p - truth) / len(y)


exercises.cross_entropy.check(cross_entropy_forward, cross_entropy_backward)


# %% exercise-network
def network_forward(x, w1, b1, w2, b2, y):
    z, first = affine_forward(x, w1, b1)
    hidden, bend = relu_forward(z)
    scores, second = affine_forward(hidden, w2, b2)
    loss, last = cross_entropy_forward(scores, y)
    return loss, (first, bend, second, last)


def network_backward(grad, cache):
    first, bend, second, last = cache
    grad_hidden, grad_w2, grad_b2 = affine_backward(cross_entropy_backward(grad, last), second)
    grad_x, grad_w1, grad_b1 = affine_backward(relu_backward(grad_hidden, bend), first)
    return grad_x, grad_w1, grad_b1, grad_w2, grad_b2


exercises.network.check(network_forward, network_backward)
