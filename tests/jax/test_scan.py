"""`scan` and `recompute`, with the other transforms, beside JAX's."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_edu as tg

jax = pytest.importorskip("jax")

CALLS = [
    "run(w, xs)",
    "run(w, xs, reverse=True)",
    "t.scan(lambda c, _: (np.sin(c @ w), None), xs[0], length=5)",
    "t.scan(lambda c, x: (c + x, [c]), xs[0], xs[:0])",
    "t.grad(loss, (0, 1))(w, xs)",
    "t.hessian(loss)(w, xs)",
    "t.jvp(lambda *xs: run(*xs)[1][0], (w, xs), (w, xs))",
    "t.vmap(t.grad(loss), (None, 0))(w, np.stack([xs, -xs]))",
    "t.grad(lambda w: t.scan(lambda c, _: (c * loss(w, xs * c) / 9, None), 1.0, length=3)[0])(w)",
    "t.grad(t.recompute(loss), (0, 1))(w, xs)",
]


def function_for(t, np, call):
    def run(w, xs, reverse=False):
        def step(carry, x):
            h = np.tanh(w @ carry["h"] + x[0] * x[1])
            return {"h": h, "sum": carry["sum"] + h.sum()}, (h, None)

        return t.scan(step, {"h": np.zeros(3), "sum": 0.0}, (xs, xs[::-1]), reverse=reverse)

    def loss(w, xs):
        carry, (ys, _) = run(w, xs)
        return carry["sum"] + (ys**2).sum()

    return eval(f"lambda w, xs: {call}", {"t": t, "np": np, "run": run, "loss": loss})


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("call", CALLS)
def test_it_agrees_with_jax(call, compiled):
    rng = np.random.default_rng(0)
    w, xs = rng.normal(size=(3, 3)) / 2, rng.normal(size=(6, 3))
    same = {name: getattr(jax, name) for name in ("grad", "hessian", "jvp", "vmap")}
    theirs = SimpleNamespace(scan=jax.lax.scan, recompute=jax.checkpoint, **same)
    ours = function_for(tg, np, call)
    got = (tg.jit(ours, strict=True) if compiled else ours)(w, xs)
    expected = function_for(theirs, jax.numpy, call)(w, xs)
    assert jax.tree.structure(got) == jax.tree.structure(expected)
    for x, y in zip(jax.tree.leaves(got), jax.tree.leaves(expected)):
        assert x.shape == y.shape
        assert_allclose(x, y, rtol=1e-3, atol=1e-4)  # JAX computes in float32
