"""The IR's loop, built by hand and run natively."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tinygrad_edu.compiler.ir.graph import Dataflow, Node, loop, unpack
from tinygrad_edu.compiler.ir.loops import Turns
from tinygrad_edu.compiler.ir.shape_rules import infer
from tinygrad_edu.compiler.native.run.program import Program
from tinygrad_edu.engine.ops import ALL

from .native import normal


def reading(shape):
    return Node(None, (), {}, shape, np.dtype(np.float32))


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("length", [1, 2, 37])
def test_carries_that_swap_rows_and_a_transposed_matrix(length, reverse):
    """a, b = b, tanh(a @ w.T + x), which stacks [b, new b] and a."""
    a, b, x, w = inner = [reading(shape) for shape in ((3, 5), (3, 5), (3, 5), (5, 5))]
    nodes = [infer(ALL["transpose"], w, axes=(1, 0))]
    for name, before, after in (("matmul", [a], []), ("add", [], [x]), ("tanh", [], [])):
        nodes.append(infer(ALL[name], *before, nodes[-1], *after))
    nodes.append(infer(ALL["concatenate"], b, nodes[-1], axis=1))
    body = Dataflow(nodes, dict(enumerate(inner)), {0: b, 1: nodes[-2], 4: nodes[-1], 5: a}, {0, 1})
    turns = Turns(body, length, reverse, carried=2, sliced=1, run=None)

    arrays = [normal(3, 5), normal(3, 5, seed=1), normal(length, 3, 5), normal(5, 5) / 3]
    reads = [reading(array.shape) for array in arrays]
    block = infer(loop, *reads, turns=turns)
    results = [infer(unpack, block, **where) for where in turns.layout()[0].values()]
    found = [np.empty(node.shape, node.dtype) for node in results]
    program = Program(Dataflow([block, *results], dict(enumerate(reads)), dict(enumerate(results, 4))), 8)
    assert program.launch(*arrays, *found) == 0

    (a, b, xs, w), pairs, olds = arrays, np.empty((length, 3, 10)), np.empty((length, 3, 5))
    for t in range(length)[:: -1 if reverse else 1]:
        olds[t], a, b = a, b, np.tanh(a @ w.T + xs[t])
        pairs[t] = np.concatenate([a, b], 1)
    for got, expected in zip(found, (a, b, pairs, olds), strict=True):
        assert_allclose(got, expected, atol=1e-4)
