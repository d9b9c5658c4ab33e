"""A jit function copies and pickles as the undecorated one does."""

import copy
import pickle
import subprocess
import sys

import pytest

import tinygrad_edu as tg
from tests.compiler.twins import X, assert_same
from tinygrad_edu import nn

COPIES = [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]


class Net(nn.Module):
    def __init__(self):
        self.layer = nn.Linear(3, 1)
        self.fast = tg.jit(self.forward, strict=True)

    def forward(self, x):
        return self.layer(x)

    @tg.jit(strict=True)
    def doubled(self, x):
        return self.layer(x) * 2


@tg.jit
def halved(x):
    """Half of it."""
    return x / 2


@pytest.mark.parametrize("duplicate", COPIES)
def test_a_copy_of_a_model_uses_its_own_weights(duplicate):
    net = Net()
    before = net.fast(X).numpy()
    twin, method, wrapped = duplicate((net, net.doubled, tg.jit(net)))
    twin.layer.bias.data += 1
    assert_same([twin.fast(X).numpy(), wrapped(X).numpy()], [before + 1, before + 1])
    assert_same([method(X).numpy(), net.fast(X).numpy()], [2 * before + 2, before])
    assert twin.fast.compiled.strict and len(twin.parameters()) == 2


@pytest.mark.parametrize("duplicate", COPIES)
def test_a_decorated_function_goes_by_its_name(duplicate):
    assert duplicate(halved) is halved
    assert (halved.__name__, halved.__doc__) == ("halved", "Half of it.")


SCRIPT = """
import pickle, joblib, numpy as np, tinygrad_edu as tg
k = 3

@tg.jit(strict=True)
def f(x, *, plus=1):
    return x * k + plus

functions = [f, tg.jit(lambda x: f(x) * 2)]
print(f(np.ones(1)), pickle.loads(pickle.dumps(f))(np.ones(1)))
print(*joblib.Parallel(2)(joblib.delayed(g)(np.ones(1)) for g in functions))
"""


def test_a_script_sends_its_functions_to_workers(tmp_path):
    pytest.importorskip("joblib")
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run(
        [sys.executable, tmp_path / "script.py"], capture_output=True, text=True, timeout=120
    )
    assert done.stdout.split() == ["[4.]", "[4.]", "[4.]", "[8.]"], done.stderr
