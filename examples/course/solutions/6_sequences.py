"""Solutions to 6_sequences.ipynb. Each part replaces one cell, and uses names from the cells above it."""

# ruff: noqa: F821


# %% exercise-embedding
def embedding_forward(table, tokens):
    return table[tokens]


def embedding_backward(grad, table, tokens):
    grad_table = np.zeros_like(table)
    np.add.at(grad_table, tokens, grad)
    return grad_table


exercises.embedding.check(embedding_forward, embedding_backward)


# %% exercise-recurrent
def recurrent_forward(xs, w):
    states = [np.zeros(len(w))]
    for x in xs:
        states.append(np.tanh(states[-1] @ w + x))
    return states[-1], (states, w)


def recurrent_backward(grad, cache):
    states, w = cache
    grad_xs, grad_w = np.zeros((len(states) - 1, len(w))), np.zeros_like(w)
    for t in reversed(range(len(grad_xs))):
        grad_xs[t] = grad * (1 - states[t + 1] ** 2)
        grad_w += np.outer(states[t], grad_xs[t])
        grad = grad_xs[t] @ w.T
    return grad_xs, grad_w


exercises.recurrent.check(recurrent_forward, recurrent_backward)


# %% exercise-softmax
def softmax_forward(z):
    powers = np.exp(z - z.max(axis=1, keepdims=True))
    p = powers / powers.sum(axis=1, keepdims=True)
    return p, p


def softmax_backward(grad, cache):
    p = cache
    return p * (grad - (grad * p).sum(axis=1, keepdims=True))


exercises.softmax.check(softmax_forward, softmax_backward)


# %% exercise-attention
def attention_forward(q, k, v):
    weights, inner = softmax_forward(q @ k.T / np.sqrt(q.shape[1]))
    return weights @ v, (q, k, v, weights, inner)


def attention_backward(grad, cache):
    q, k, v, weights, inner = cache
    grad_scores = softmax_backward(grad @ v.T, inner) / np.sqrt(q.shape[1])
    return grad_scores @ k, grad_scores.T @ q, weights.T @ grad


exercises.attention.check(attention_forward, attention_backward)
