"""The estimate of cycles steers clear of designs that are known to be slow."""

import numpy as np
import pytest

from tinygrad_edu.compiler.native.kernels.tiling import design_matmul
from tinygrad_edu.compiler.native.llvm.machine import Target


@pytest.mark.parametrize("threads", [1, 2, 8])
@pytest.mark.parametrize("features", ["+avx", "+avx,+avx512f"])
@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(256, 1024, 1024), (128, 500, 512), (64, 768, 256)])
def test_a_wide_layer_writes_whole_vectors(rows, inputs, outputs, features, threads):
    target = Target("x86_64-unknown-linux-gnu", "x86-64", features, threads)
    x, weight = (inputs, 1), (1, inputs)
    design = design_matmul((rows, outputs), inputs, x, weight, None, np.dtype(np.float32), target, None)
    assert design.ways[0].kernel.c[-1] == 1 or type(design.ways[0].kernel).__name__ == "DotProduct"
