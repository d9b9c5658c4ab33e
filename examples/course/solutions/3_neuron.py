"""Solutions to 3_neuron.ipynb. Each part replaces one cell, and uses names from the cells above it."""

# ruff: noqa: F821

# %% exercise-gates
gates = {
    "AND": (1, 1, -1.5),
    "OR": (1, 1, -0.5),
    "NAND": (-1, -1, 1.5),
}
exercises.check_gates(gates)


# %% exercise-log_loss
def log_loss_forward(z, y):
    return np.mean(np.logaddexp(0, z) - y * z)


def log_loss_backward(grad, z, y):
    p = np.exp(-np.logaddexp(0, -z))  # σ(z), with no overflow
    return grad * (p - y) / len(z)


exercises.log_loss.check(log_loss_forward, log_loss_backward)


# %% exercise-neuron
def neuron_forward(x, w, b):
    return x @ w + b


def neuron_backward(grad, x, w, b):
    return np.outer(grad, w), x.T @ grad, grad.sum()


exercises.neuron.check(neuron_forward, neuron_backward)


# %% exercise-step
def step(x, y, w, b, rate):
    z = neuron_forward(x, w, b)
    loss = log_loss_forward(z, y)
    _, grad_w, grad_b = neuron_backward(log_loss_backward(1.0, z, y), x, w, b)
    return w - rate * grad_w, b - rate * grad_b, loss


exercises.check_step(step)
