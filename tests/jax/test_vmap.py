"""`vmap`, alone and with derivatives, beside JAX's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_edu as tg

jax = pytest.importorskip("jax")

CALLS = [
    "t.vmap(f, (None, 0))(w, xs)",
    "t.vmap(f, (None, 1), -1)(w, xs.T)",
    "t.vmap(t.grad(f), (None, 0))(w, xs)",
    "t.jit(t.vmap(t.grad(f, 1), (None, 0), 1))(w, xs)",
    "t.grad(lambda w: t.vmap(f, (None, 0))(w, xs).sum())(w)",
    "t.vmap(t.vmap(f, (None, 0)), (0, None), 1)(np.stack([w, -w]), xs)",
    "t.vmap(t.hessian(f, 1), (None, 0))(w, xs)",
    "t.hessian(f)(w, xs[0])",
    "t.jacobian(t.vmap(f, (None, 0)))(w, xs)",
]


@pytest.mark.parametrize("call", CALLS)
def test_it_agrees_with_jax(call):
    rng, results = np.random.default_rng(0), []
    names = {"w": rng.normal(size=(4, 5)), "xs": rng.normal(size=(20, 4))}
    for t, numpy in ((tg, np), (jax, jax.numpy)):

        def f(w, x, numpy=numpy):
            h = numpy.tanh(x @ w)
            return (h[1:] * numpy.cumsum(h)[:-1]).sum() + h[numpy.argmax(x)] ** 2

        results.append(eval(call, names | {"t": t, "np": numpy, "f": f}))
    assert_allclose(*results, rtol=1e-3, atol=1e-4)
