"""The scripts in `scripts/` are written for PyTorch. Only their imports and their `given` module change."""

import re
import sys
import zlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_edu as tg
from tinygrad_edu import Value

SCRIPTS = sorted(Path(__file__).with_name("scripts").glob("*.py"))


def rows(kind):
    rng = np.random.default_rng(0)
    if kind == "tokens":  # counting round from 0 to 4
        tokens = (rng.integers(5, size=(64, 1)) + np.arange(7)) % 5
        return tokens[:, :-1].copy(), tokens[:, 1:].copy()
    labels = rng.integers(4, size=64)  # which quarter of a noisy picture is bright
    return rng.normal(np.kron(np.eye(4)[labels].reshape(-1, 1, 2, 2), np.ones((4, 4))), 0.5), labels


def run(source, wrap, dropout, monkeypatch):
    def tensor(data):
        array = np.asarray(data)
        return wrap(array.astype(np.float32) if array.dtype.kind == "f" else array)

    def loader(kind):
        return zip(*(map(tensor, np.split(x, 4)) for x in rows(kind)))

    def load_start(model):
        start = {
            name: tensor(np.random.default_rng(zlib.crc32(name.encode())).normal(0, 0.2, tuple(p.shape)))
            for name, p in model.named_parameters()
            if p.ndim > 1 or "bias" in name
        }
        model.load_state_dict(start, strict=False)
        return model

    given = SimpleNamespace(DROPOUT=dropout, load_start=load_start, loader=loader, tensor=tensor)
    monkeypatch.setitem(sys.modules, "given", given)
    exec(compile(source, "script", "exec"), results := {})
    return results


def run_here(script, dropout, monkeypatch):
    source = re.sub(r"^import torch$", "import tinygrad_edu as torch", script.read_text(), flags=re.M)
    source = re.sub(r"^import torch\.", "import tinygrad_edu.", source, flags=re.M)
    return run(source, lambda x: Value(x, requires_grad=False, dtype=x.dtype), dropout, monkeypatch)


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_a_script_learns(script, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    tg.seed(0)
    assert run_here(script, 0.1, monkeypatch)["accuracy"] > 0.9


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_without_dropout_a_script_gives_pytorchs_numbers(script, monkeypatch):
    theirs = run(script.read_text(), pytest.importorskip("torch").tensor, 0.0, monkeypatch)
    ours = run_here(script, 0.0, monkeypatch)
    assert_allclose(ours["log"], theirs["log"], rtol=2e-3)
    assert ours["accuracy"] == theirs["accuracy"]
    assert ours["model"].state_dict().keys() == theirs["model"].state_dict().keys()
