import numpy as np
import pytest

import tinygrad_edu as tg
from tests.nn.cases import DROPOUT, FUNCTIONS, LAYERS, OUR_FUNCTIONS, OUR_LAYERS, batch
from tinygrad_edu import Value, nn
from tinygrad_edu.nn import functional as F
from tinygrad_edu.testing import gradcheck

ALL_LAYERS, ALL_FUNCTIONS = LAYERS | OUR_LAYERS, FUNCTIONS | OUR_FUNCTIONS


@pytest.mark.parametrize("name", ALL_LAYERS)
def test_layer_agrees_with_finite_differences(name):
    make, shape = ALL_LAYERS[name]
    tg.seed(0)
    layer, x = make(nn).astype(np.float64), batch(name, shape, 0)
    named = layer.named_parameters()
    modules = dict(layer.named_modules())

    def run(*values):
        for (path, _), value in zip(named, values):
            owner, _, attribute = path.rpartition(".")
            setattr(modules[owner], attribute, value)
        return layer(values[-1] if x.dtype.kind == "f" else x)

    gradcheck(run, *[p.numpy() for _, p in named], *[x] * (x.dtype.kind == "f"), order=2)


@pytest.mark.parametrize("name", ALL_FUNCTIONS)
def test_function_agrees_with_finite_differences(name):
    function, *arrays = ALL_FUNCTIONS[name]
    gradcheck(lambda x: function(F, x, *arrays), batch(name, (6, 4), 1), order=2)


@pytest.mark.parametrize(
    "loss",
    [
        F.mse_loss,
        F.l1_loss,
        F.huber_loss,
        F.smooth_l1_loss,
        F.kl_div,
        F.binary_cross_entropy,
        F.binary_cross_entropy_with_logits,
        F.cross_entropy,
    ],
)
def test_targets_are_differentiated_too(loss):
    gradcheck(loss, *np.random.default_rng(0).uniform(0.1, 0.9, (2, 3, 4)), order=2)


@pytest.mark.parametrize("name", ALL_LAYERS | DROPOUT)
def test_float32_layers_stay_float32(name):
    make, shape = (ALL_LAYERS | DROPOUT)[name]
    layer, x = make(nn), batch(name, shape, 0)
    dtypes = {key: array.dtype for key, array in layer.state_dict().items()}
    y = layer(x if layer.state_dict() else Value(x, dtype=np.float32))
    assert y.dtype == np.float32
    assert {key: array.dtype for key, array in layer.state_dict().items()} == dtypes


@pytest.mark.parametrize("name", ALL_FUNCTIONS)
def test_float64_targets_leave_a_float32_loss_float32(name):
    function, *arrays = ALL_FUNCTIONS[name]
    assert function(F, Value(batch(name, (6, 4), 1), dtype=np.float32), *arrays).dtype == np.float32
