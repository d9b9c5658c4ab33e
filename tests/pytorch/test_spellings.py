"""PyTorch's spellings: each alias means what it means there, and each disagreement is refused."""

import pickle
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_edu as tg
from tinygrad_edu import Value
from tinygrad_edu.engine.numpy_api.pytorch_spellings import FUNCTIONS, METHODS

# `t` is (2, 3, 4), `a` is (3, 4) and `c` is (3, 1).
CALLS = """
    t.view(6, -1); t.view((-1,)); t.view(t.size(0), -1); t.view(t.size()[::-1]); a.view_as(a.t()); a[0].t()
    a.unsqueeze(-1); a.unsqueeze(dim=1); c.squeeze(dim=1); t.flatten(); t.flatten(1); t.flatten(0, 1)
    t.flatten(start_dim=-2); a[0, 0].flatten(); t.permute(2, 0, 1); t.permute((0, -1, 1)); t.transpose(1, 2)
    c.expand(2, -1, 4); c.expand((3, 2)); c.expand_as(t); t.split(3, dim=-1)[1]; t.split([1, 2], 1)[1]
    a.repeat(2, 1, 3); a[0].repeat(2, 1); a.repeat(1, 2)
    t.chunk(3, dim=2)[-1]; t.chunk(2, 1)[1]; t.unbind(1)[2]; a.gather(1, a.argsort(dim=1)[:1, :2])
    t.gather(dim=-2, index=t.argmax(dim=1, keepdim=True)); t.masked_fill(a > 0, -2); a.tril(); a.triu(1)
    a.clamp(min=0); a.clamp(-1, 1); t.amax(dim=(0, 2)); t.amin(1, keepdim=True); a.square(); a.pow(3)
    a.eq(a[0]); t.matmul(a.t()); a.mm(a.t()); t.bmm(t.mT); a * t.numel() * t.dim(); a.clone(); a.float()
    (a > 0).double(); (a * 3).long(); a.relu().bool(); a.type(torch.float32); a.type_as(a.float())
    a.to("cpu"); a.to(torch.float); a.to(a.float()); a.to(a.device, torch.float32); a.to(dtype=torch.long)
    a.contiguous().cpu(); a.requires_grad_(); (a.retain_grad(), a)[1]
    t.sum(dim=[0, 2], keepdim=True); t.mean(dim=-1); t.prod(dim=1); t.cumsum(dim=1); t.cumprod(dim=0)
    t.softmax(dim=1); t.log_softmax(dim=0); t.logsumexp(dim=1, keepdim=True); (t > 0).any(dim=1)
    t.var(dim=1, unbiased=False); t.var(unbiased=True); t.std(-1, keepdim=True, correction=1)
    torch.cat([a, c], dim=1); torch.stack((a, a), dim=-1); torch.transpose(a, 0, 1); torch.flatten(t, 1)
    torch.einsum("bij,ij->b", t, a); torch.maximum(a, c); torch.minimum(a, c); torch.zeros_like(a) + a
    torch.ones_like(a) * a; torch.max(a); torch.min(a); torch.var(a, 1, correction=0); torch.all(a > 0, dim=0)
    torch.std(a, unbiased=True); torch.argmin(a, dim=1); torch.abs(a); torch.exp(a); torch.log(a * a)
    torch.sqrt(a * a); torch.sin(a); torch.cos(a); torch.tanh(a); torch.sigmoid(a); torch.reshape(a, (2, 6))
"""
CALLS = [call.strip() for call in re.split("[;\n]", CALLS) if call.strip()]
_rng = np.random.default_rng(0)
ARRAYS = {"t": _rng.normal(size=(2, 3, 4)), "a": _rng.normal(size=(3, 4)), "c": _rng.normal(size=(3, 1))}


def values():
    return {"torch": tg} | {name: Value(x) for name, x in ARRAYS.items()}


def test_every_alias_is_tried():
    assert not {*METHODS, *FUNCTIONS} - set(re.findall(r"\.(\w+)", " ".join(CALLS)))


@pytest.mark.parametrize("call", CALLS)
def test_against_pytorch(call):
    torch = pytest.importorskip("torch")
    ours = values()
    theirs = {"torch": torch} | {name: torch.tensor(x, requires_grad=True) for name, x in ARRAYS.items()}
    y, expected = eval(call, ours), eval(call, theirs)
    assert_allclose(y.numpy(), expected.detach().numpy(), 1e-6, strict=True)
    assert y.requires_grad == expected.requires_grad
    if y.requires_grad:
        y.sin().sum().backward(), expected.sin().sum().backward()
        for name in ARRAYS:
            grad = theirs[name].grad
            assert_allclose(ours[name].grad, 0 if grad is None else grad.numpy(), 1e-5, 1e-12)


def test_they_compile():
    calls = [call for call in CALLS if "requires_grad_" not in call]
    everything = eval(f"lambda t, a, c: [{', '.join(calls)}]", {"torch": tg})
    compiled, inputs = (
        tg.jit(everything, strict=True),
        [Value(x, requires_grad=False) for x in ARRAYS.values()],
    )
    for _ in range(3):
        inputs = [x.sin() for x in inputs]
        for y, expected in zip(compiled(*inputs), everything(*inputs), strict=True):
            assert_allclose(y.numpy(), expected.numpy(), 1e-6, strict=True)


@pytest.mark.parametrize(
    ("call", "readings"),
    [
        *((call, "n − 1.*correction=1.*correction=0") for call in ("a.var(dim=0)", "a.std(1, keepdim=True)")),
        ("torch.std(a)", "n − 1"),
        *((call, r"\(values, indices\).*amax.*argmax") for call in ("a.max(dim=1)", "torch.max(a, 1)")),
        ("a.min(0, keepdim=True)", "amin.*argmin"),
        ("a.sum(dim=0, axis=1)", "two names"),
        ("a.var(ddof=0, unbiased=True)", "two names"),
    ],
)
def test_a_call_with_two_readings_shows_both(call, readings):
    with pytest.raises(TypeError, match=readings):
        eval(call, values())


@pytest.mark.parametrize(
    "call",
    ["a.var(0)", "a.std(axis=1)", "a.max(1)", "a.repeat(2, 1)", "a.flatten('F')", "a.flatten(order='F')"],
)
def test_numpys_spelling_keeps_numpys_meaning(call):
    assert_allclose(eval(call, values()).numpy(), eval(call, dict(ARRAYS)), strict=True)


def test_size_is_still_a_plain_number_to_everything_that_does_not_call_it():
    n, narrow = Value(np.ones((2, 3))).size, np.ones(2, np.float32)
    assert (n, n(), n(-1), str(n)) == (6, (2, 3), 3, "6")
    assert (narrow / n).dtype == (n * narrow[0]).dtype == np.float32
    assert (Value(narrow, requires_grad=False, dtype=np.int8) * n).dtype == np.int8
    assert type(pickle.loads(pickle.dumps(n))) is int
    scaled = tg.jit(lambda x, k: x * k / n, strict=True)
    for size in (n, n, n, Value([1, 2]).size):
        assert_allclose(scaled(narrow, size), narrow * int(size) / 6, strict=True)
