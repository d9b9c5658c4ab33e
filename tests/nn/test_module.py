import copy
import dataclasses
import pickle
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as tg
from tinygrad_edu import Value, nn
from tinygrad_edu.nn import functional as F
from tinygrad_edu.nn.module import watching


class Nest(nn.Module):
    def __init__(self):
        self.gain = Value(2.0)
        self.blocks = [nn.Linear(2, 2), (nn.Dropout(), {"head": nn.Linear(2, 1, bias=False)})]
        self.again = self.blocks[0]
        self.mask = Value([1.0, 0.0], requires_grad=False)
        self.blocks[0].owner = self

    def forward(self, x):
        self.hidden = self.again(x) * self.mask
        return self.blocks[1][1]["head"](self.hidden) * self.gain


def test_parameters_are_found_once_through_containers_and_cycles():
    names = [name for name, _ in Nest().named_parameters()]
    assert names == ["gain", "blocks.0.weight", "blocks.0.bias", "blocks.1.1.head.weight"]
    assert type(Nest().parameters()) is list


def test_state_has_constants_and_every_name_of_what_is_shared():
    model = Nest()
    assert set(model.state_dict()) - dict(model.named_parameters()).keys() == {
        "again.weight",
        "again.bias",
        "mask",
    }


def test_results_left_in_attributes_are_not_state():
    model = Nest()
    keys = list(model.state_dict())
    model([1, 2])
    assert list(model.state_dict()) == keys
    with tg.no_grad():
        model([1, 2])
    assert list(model.state_dict()) == keys


@pytest.mark.parametrize(
    "weight",
    [
        lambda model: Value(np.ones((2, 2))) * 0.01,
        lambda model: Value(np.ones(4)).reshape(2, 2) * np.eye(2),
        lambda model: [{"w": Value(1.0) / 2}],
        lambda model: model.layer.weight.T,
    ],
    ids=["scaled", "masked", "nested", "tied"],
)
def test_a_computed_weight_is_refused(weight):
    def construct(self):
        self.layer = nn.Linear(2, 2)
        self.W = weight(self)

    for constructor, decorate in (("__init__", lambda kind: kind), ("__post_init__", dataclasses.dataclass)):
        with pytest.raises(ValueError, match=r"Net\.W.*Value\(array \* 0\.01\)"):
            decorate(type("Net", (nn.Module,), {constructor: construct}))()


def test_a_parameter_is_not_replaced_by_a_computed_one():
    layer = nn.Linear(2, 2)
    with pytest.raises(ValueError, match=r"Linear\.weight.*never be trained"):
        layer.weight *= 0.1
    with pytest.raises(ValueError, match="never be trained"):
        layer.bias = Value(np.ones(2)) * 0.01
    assert len(layer.parameters()) == 2
    with pytest.raises(ValueError, match="never be trained"):
        dataclasses.make_dataclass("Net", ["w"], bases=(nn.Module,))(Value(1.0) * 0.01)


def test_results_may_be_stored_and_a_module_may_be_built_inside_grad():
    class Cell(nn.Module):
        def __init__(self, w):
            self.w, self.h = w, Value(np.zeros(2))
            self.forward(np.ones(2))

        def forward(self, x):
            self.scaled = x / 2
            self.h = (self.w * self.scaled + self.h).tanh()
            return self.h

    cell = Cell(Value(0.5))
    cell.forward(Value(np.ones(2)))
    assert cell.parameters() == [cell.w]
    assert tg.grad(lambda w: Cell(w * 2).h.sum())(0.0) == 2


def test_a_frozen_parameter_is_saved_but_not_listed():
    layer = nn.Linear(2, 2)
    layer.weight.requires_grad = False
    assert [name for name, _ in layer.named_parameters()] == ["bias"]
    assert list(layer.state_dict()) == ["weight", "bias"]


def test_state_is_copied_both_ways():
    layer = nn.Linear(2, 2)
    before, state = layer.weight.numpy(), layer.state_dict()
    layer.load_state_dict(state)
    state["weight"][:] = 9
    layer.state_dict()["weight"][:] = 9
    assert_array_equal(layer.weight.data, before)


def test_loading_between_forward_and_backward_keeps_the_forward_gradient():
    layer, x = nn.Linear(2, 1), Value([1.0, 1.0])
    y, weight = layer(x), layer.weight.numpy()
    layer.load_state_dict(nn.Linear(2, 1).state_dict())
    y.backward()
    assert_allclose(x.grad, weight[0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"2.weight": np.ones((1, 2))}, r"'2.weight' has shape \(1, 2\).*\(3, 2\)"),
        ({"2.bias": None}, "'2.bias' is missing"),
        ({"extra": 1.0}, "no 'extra'"),
        ({"2.bias": np.array(list("abc"))}, "'2.bias'"),
        ({"2.bias": np.full(3, 1e300)}, "'2.bias'"),
    ],
)
def test_a_state_that_does_not_fit_changes_nothing(change, message):
    model = nn.MLP(2, [2, 3])
    before = model.state_dict()
    state = {key: x for key, x in (nn.MLP(2, [2, 3]).state_dict() | change).items() if x is not None}
    with pytest.raises(ValueError, match=message):
        model.load_state_dict(state)
    np.testing.assert_equal(model.state_dict(), before)


def test_loading_part_of_a_model():
    layer = nn.Linear(1, 1)
    assert layer.load_state_dict({"bias": [3], "other": 1}, strict=False) == (["weight"], ["other"])
    assert_array_equal(layer.bias.data, np.float32([3]), strict=True)


def test_different_weights_do_not_load_into_tied_ones():
    layer = nn.Linear(2, 2)
    with pytest.raises(ValueError, match="tied"):
        nn.Sequential(layer, layer).load_state_dict(nn.Sequential(layer, nn.Linear(2, 2)).state_dict())


def test_modes_reach_every_module():
    model = Nest()
    assert model.eval() is model
    assert [module.training for module in model.modules()] == [False] * 4
    assert all(module.training for module in model.train().modules())
    assert [name for name, _ in model.named_children()] == ["blocks.0", "blocks.1.0", "blocks.1.1.head"]
    with pytest.raises(TypeError, match=r"tg\.fit"):
        model.train(np.ones((3, 2)))


def test_astype_converts_in_place_with_gradients():
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))
    weight = model[0].weight
    model(np.eye(2))[0, 0].backward()
    model.astype(np.float64)
    assert model[0].weight is weight
    assert weight.dtype == weight.grad.dtype == model[1].running_var.dtype == np.float64
    assert model[1].num_batches_tracked.dtype == np.int64


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_are_independent_and_stay_tied(duplicate):
    model = Nest()
    other = duplicate(model)
    assert other.again.weight is other.blocks[0].weight is not model.again.weight
    assert other([1, 2]).item() == model([1, 2]).item()


def test_subclasses_in_micrograds_style():
    class Plain:
        def __init__(self):
            self.w = Value(3.0)

        def parameters(self):
            return [self.w]

    hidden = Value(5.0)

    class Unit(nn.Module):
        def __init__(self):
            self.inner = Plain()

        def __call__(self, x):
            return self.inner.w * hidden * x

        def parameters(self):
            return [*super().parameters(), hidden]

    unit = Unit()
    y = unit(2)
    y.backward()
    assert y.node.scope.module is unit
    assert unit.state_dict() == {"inner.w": 3, "parameters.1": 5}
    assert hidden.grad == 6
    unit.zero_grad()
    assert hidden.grad == unit.inner.w.grad == 0


def test_each_call_has_its_own_scope_even_after_an_error():
    model = nn.Sequential(nn.Linear(2, 2))
    with pytest.raises(ValueError, match="takes shape"):
        model([1, 2, 3])
    first, second = model([1, 2]).node.scope, model([1, 2]).node.scope
    assert first is not second
    assert (first.module, first.parent.module, first.parent.parent) == (model[0], model, None)


def test_watching_sees_each_call_of_this_thread_once():
    class Doubled(nn.Linear):
        def __call__(self, x):
            return 2 * super().__call__(x)

    model, seen = nn.Sequential(Doubled(2, 3), nn.Tanh()), []
    with watching(lambda module, inputs, output: seen.append((module, np.shape(inputs[0]), output.shape))):
        model([1, 2])
        other = threading.Thread(target=model, args=([1, 2],))
        other.start(), other.join()
    model([1, 2])
    assert seen == [(model[0], (2,), (3,)), (model[1], (3,), (3,)), (model, (2,), (3,))]


def test_printing_shows_shapes_and_counts():
    assert repr(nn.Sequential(nn.Linear(100, 20), nn.Dropout(0.1))).splitlines() == [
        "Sequential()  [2,020 parameters]",
        "  0: Linear(100, 20)  weight (20, 100), bias (20,)  [2,020 parameters]",
        "  1: Dropout(p=0.1)",
    ]
    assert "(16 alike)" in repr(nn.scalar.Layer(2, 16))
    assert "owner" not in repr(Nest())


def test_sequential_is_a_list_of_layers():
    model = nn.Sequential({"first": nn.Linear(2, 3), "squash": np.tanh, "last": nn.Linear(3, 1)})
    assert list(model[1:].state_dict()) == ["last.weight", "last.bias"]
    assert model["last"] is model[-1] is list(model)[len(model) - 1]
    model[-1] = nn.Identity()
    assert_array_equal(model([1, 2]).data, np.tanh(model[0]([1, 2]).data))


@pytest.mark.parametrize("activation", ["tanh", F.tanh, np.tanh, Value.tanh, nn.Tanh, nn.Tanh()])
def test_mlp_takes_its_activation_in_any_form(activation):
    model, plain = nn.MLP(2, [3, 1], activation), nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 1))
    plain.load_state_dict(model.state_dict())
    assert model([1, 2]).item() == plain([1, 2]).item()


def test_mlp_gives_each_layer_its_own_slope():
    model = nn.MLP(2, [3, 3, 1], nn.PReLU(), dtype=np.float64)
    assert [p.dtype for p in model.parameters()] == [np.float64] * 8


def test_vectors_serve_scipy_and_keep_gradients():
    minimize = pytest.importorskip("scipy.optimize").minimize
    line, x = nn.Linear(1, 1, dtype=np.float64), np.linspace(0, 1, 9)[:, None]

    def objective(vector):
        nn.vector_to_parameters(vector, line.parameters())
        line.zero_grad()
        loss = F.mse_loss(line(x), 3 * x - 1)
        loss.backward()
        return loss.item(), nn.parameters_to_vector(p.grad for p in line.parameters())

    assert_allclose(
        minimize(objective, nn.parameters_to_vector(line.parameters()), jac=True).x, [3, -1], 1e-4
    )
    line.zero_grad()
    (nn.parameters_to_vector(line.parameters()) ** 2).sum().backward()
    assert_array_equal(line.weight.grad, 2 * line.weight.data)
    with pytest.raises(ValueError, match=r"\(2,\), not \(3,\)"):
        nn.vector_to_parameters(np.ones(3), line.parameters())
