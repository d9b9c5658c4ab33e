"""Every layer can be drawn as a block."""

import pytest

import tinygrad_edu as tg
from tests.nn.cases import DROPOUT, LAYERS, batch
from tinygrad_edu import nn


@pytest.mark.parametrize("name", [name for name in LAYERS | DROPOUT if "linear" not in name])  # as neurons
def test_a_layer_is_a_block(name):
    make, shape = (LAYERS | DROPOUT)[name]
    model = make(nn)
    source = tg.draw(nn.Sequential(model), batch(name, shape, 0), max_nodes=200).source
    for module in model.modules():
        if not module.children() and getattr(module, "p", 1):  # a dropout of 0 computes nothing
            assert type(module).__name__ in source
