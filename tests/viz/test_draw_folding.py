"""Large graphs fold into modules and repeats, and lose nothing on the way."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_edu as tg
from tests.viz import pictures
from tinygrad_edu import Value, nn
from tinygrad_edu.viz import views
from tinygrad_edu.viz.boxes import Graph
from tinygrad_edu.viz.computation import Computation
from tinygrad_edu.viz.folding import fold
from tinygrad_edu.viz.repeats import roll


def test_roll_finds_loops_within_loops():
    assert roll("xababab", 10, 3) == [[0], [1, 3, 5], [2, 4, 6]]
    assert roll("aaab" * 3, 10, 3) == [[0, 1, 2, 4, 5, 6, 8, 9, 10], [3, 7, 11]]
    assert roll("abab", 10, 3) == [[0], [1], [2], [3]]


@settings(derandomize=True, deadline=None, database=None)
@given(st.text("abc", max_size=60), st.integers(2, 3))
def test_roll_keeps_every_position_once_and_never_mixes_kinds(kinds, fewest):
    groups = roll(kinds, 10, fewest)
    assert sorted(i for group in groups for i in group) == list(range(len(kinds)))
    assert all(len({kinds[i] for i in group}) == 1 for group in groups)


def test_a_chain_of_100_000_nodes_is_drawn_as_its_loop():
    x = y = Value(0.5, label="x")
    for _ in range(50_000):
        y = y.sin() + x
    drawing = tg.draw(y * 2)
    assert set(pictures.boxes(drawing)) == {"x", "sin ×50,000", "add ×50,000", "2", "L = multiply(…)"}
    assert ("sin ×50,000", "add ×50,000", "next") in pictures.arrows(drawing)
    assert drawing.notes[0] == "100,003 nodes folded into 5 boxes: repeats (×n)."


def test_ops_after_a_loop_are_not_taken_for_one_more_turn():
    loss = 0.1 * sum(p * p for p in map(Value, range(99))) + Value(1.0)
    assert {"multiply ×99", "add ×99"} <= set(pictures.boxes(tg.draw(loss)))


def hinge_loss():
    random.seed(0)
    model = nn.scalar.MLP(2, [6, 6, 1])
    return model, sum((1 - model([Value(i / 9), Value(1.0)])).relu() for i in range(20)) / 20


def test_a_scalar_network_folds_into_its_layers():
    drawing = tg.draw(hinge_loss()[1])
    assert pictures.frames(drawing) == ["layers.0: Layer", "layers.1: Layer", "layers.2: Layer"]
    assert pictures.boxes(drawing)["Neuron ×20"][:2] == ["layers.2.neurons.0", "7 parameters"]
    assert "260 calls of Neuron" in drawing.notes[0]


def test_expand_opens_a_module_by_name_or_as_itself():
    model, loss = hinge_loss()
    drawing = tg.draw(loss, expand="layers.2.neurons.0")
    assert "layers.2.neurons.0: Neuron" in pictures.frames(drawing)
    assert "multiply ×120" in pictures.boxes(drawing)
    assert tg.draw(loss, expand=[model.layers[2].neurons[0]]).source == drawing.source
    with pytest.raises(ValueError, match=r"Cannot expand 'layer\.2'.*'layers\.2'"):
        tg.draw(loss, expand="layer.2")


def test_the_advice_under_a_folded_drawing_shows_more():
    loss = hinge_loss()[1]
    drawing = tg.draw(loss)
    advised = drawing.notes[1].split("'")[1]
    assert len(pictures.nodes(tg.draw(loss, expand=advised))) > len(pictures.nodes(drawing))


def test_max_nodes_unfolds():
    y = Value(0.5)
    for _ in range(60):
        y = y.sin()
    assert len(pictures.nodes(tg.draw(y))) == 3
    assert len(pictures.nodes(tg.draw(y, max_nodes=61))) == 61


def test_a_deep_stack_of_like_layers_is_rolled_up():
    titles = pictures.boxes(tg.draw(nn.MLP(4, [4] * 100)(np.ones((2, 4))).sum()))
    assert "Linear ×99" in titles and "ReLU ×99" in titles


def test_a_loop_that_branches_on_its_data_is_grouped_by_op():
    rng, w = random.Random(0), Value(0.5, label="w")
    chances = [(w * rng.random()).sigmoid() for _ in range(300)]
    loss = sum(p.log() if rng.random() < 0.5 else (1 - p).log() for p in chances) / 300
    assert {"sigmoid ×300", "log ×300"} <= set(pictures.boxes(tg.draw(loss)))


def test_a_large_drawing_is_laid_out_in_another_process_whose_failure_is_an_error(tmp_path):
    x, layer = Value([1.0]), nn.Tanh()
    drawing = tg.draw(tg.stack([layer(x) for _ in range(60)]), max_nodes=100)
    assert len(pictures.nodes(drawing)) == 62 and pictures.frames(drawing) == []
    drawing.graph.body.insert(0, "[")
    with pytest.raises(RuntimeError, match="smaller max_nodes"):
        drawing.save(tmp_path / "x.png")
    assert not list(tmp_path.iterdir())


def tangle(rng, size):
    """A random graph of ops, loops and nested modules."""
    modules = [nn.Linear(2, 2), nn.MLP(2, [3, 2]), nn.Sequential(nn.MLP(2, [2, 2]), nn.Dropout()), nn.Tanh()]
    values = [Value(np.ones((1, 2))) for _ in range(rng.randint(1, 9))]
    for _ in range(size):
        step = rng.choice([*modules, np.sin, lambda x: x * 0.5, lambda x: x + rng.choice(values)])
        for _ in range(rng.choice([1, 1, 1, 5])):
            values.append(step(rng.choice(values[-2:])))
    return tg.stack(values[-3:]).sum()


@pytest.mark.parametrize("seed", range(20))
def test_any_graph_fits_with_every_op_and_edge_accounted_for(seed, capfd, monkeypatch):
    monkeypatch.setattr(views, "MOST_INSIDES", 4)
    rng = random.Random(seed)
    loss, max_nodes = tangle(rng, rng.choice([5, 20, 200])), rng.choice([5, 12, 50])
    graph = Graph(Computation([loss]))
    picture = fold(graph, max_nodes, set())
    assert len(picture.boxes) <= max_nodes
    assert sorted(id(x) for box in picture.boxes if not box.is_leaf for x in box.values) == sorted(
        map(id, graph.ops)
    )
    joined = {(arrow.tail, arrow.head) for arrow in picture.arrows}
    for node in graph.ops:
        for x in node.inputs:
            if x.op and picture.box_of[x] is not picture.box_of[node]:
                assert (picture.box_of[x], picture.box_of[node]) in joined
    whole = pictures.data_of(tg.draw(loss, max_nodes=max_nodes).stepper().page)["views"][0]
    assert whole["svg"].count('class="node"') == len(picture.boxes)
    assert capfd.readouterr().err == ""
