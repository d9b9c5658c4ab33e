"""Every layer is drawn as a block, with its ops inside."""

import pytest

import tinygrad_edu as tg
from tests.nn.cases import DROPOUT, LAYERS, batch
from tinygrad_edu import nn


@pytest.mark.parametrize("name", [name for name in LAYERS | DROPOUT if "linear" not in name])  # as neurons
def test_a_layer_is_a_block(name):
    make, shape = (LAYERS | DROPOUT)[name]
    model = make(nn)
    source = tg.draw(nn.Sequential(model), batch(name, shape, 0)).source
    for path, module in model.named_modules():
        if module.parameters() and not module.children() and not path.endswith("out_proj"):
            assert type(module).__name__ in source
    assert "matmul" not in source and "sqrt" not in source
