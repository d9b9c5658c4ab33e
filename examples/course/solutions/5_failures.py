"""Solutions to 5_failures.ipynb. Each part replaces one cell, and uses names from the cells above it."""

# ruff: noqa: F821


# %% exercise-momentum
def momentum_step(w, velocity, grad, rate, keep):
    velocity = keep * velocity + grad
    return w - rate * velocity, velocity


exercises.check_momentum(momentum_step)


# %% exercise-start
def start(inputs, outputs, rng):
    spread = np.sqrt(2 / inputs)
    return rng.normal(0, spread, (inputs, outputs))


exercises.check_start(start)


# %% exercise-leaky
def leaky_forward(x):
    return np.where(x > 0, x, 0.1 * x)


def leaky_backward(grad, x):
    return np.where(x > 0, grad, 0.1 * grad)


exercises.leaky.check(leaky_forward, leaky_backward)


# %% exercise-logsumexp
def logsumexp_forward(z):
    largest = z.max(axis=1)
    return largest + np.log(np.exp(z - largest[:, None]).sum(axis=1))


def logsumexp_backward(grad, z):
    softmax = np.exp(z - logsumexp_forward(z)[:, None])
    return grad[:, None] * softmax


exercises.logsumexp.check(logsumexp_forward, logsumexp_backward)


# %% exercise-layer_norm
def layer_norm_forward(x):
    spread = np.sqrt(x.var(axis=1, keepdims=True) + 1e-5)
    h = (x - x.mean(axis=1, keepdims=True)) / spread
    return h, (h, spread)


def layer_norm_backward(grad, cache):
    h, spread = cache
    through_the_mean = grad.mean(axis=1, keepdims=True)
    through_the_variance = h * (grad * h).mean(axis=1, keepdims=True)
    return (grad - through_the_mean - through_the_variance) / spread


exercises.layer_norm.check(layer_norm_forward, layer_norm_backward)
