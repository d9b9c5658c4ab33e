"""Files go both ways between us and PyTorch."""

import pytest
from numpy.testing import assert_allclose, assert_equal

import tinygrad_edu as tg
from tests.nn.cases import LAYERS, batch
from tinygrad_edu import nn, optim

torch = pytest.importorskip("torch")
files = pytest.importorskip("safetensors.torch")


@pytest.mark.parametrize("name", [name for name, (make, _) in LAYERS.items() if make(nn).state_dict()])
@pytest.mark.parametrize("ours_first", [True, False])
def test_a_layer_gives_the_same_outputs_on_the_other_side(tmp_path, name, ours_first):
    make, shape = LAYERS[name]
    tg.seed(0), torch.manual_seed(0)
    ours, theirs, x, path = make(nn), make(torch.nn), batch(name, shape, 0), tmp_path / "m"
    x = x.astype("float32") if x.dtype.kind == "f" else x
    if ours_first:
        ours(x)
        tg.save(path, ours, metadata={"note": 1})
        theirs.load_state_dict(files.load_file(path))
    else:
        theirs(torch.tensor(x))
        files.save_file(theirs.state_dict(), path)
        tg.load(path, ours)
        assert tg.load_metadata(path) is None
    assert_allclose(ours.eval()(x).data, theirs.eval()(torch.tensor(x)).detach().numpy(), atol=1e-5)


def test_a_file_with_an_optimizer_goes_over_without_those_keys(tmp_path):
    ours, theirs = nn.Linear(2, 3), torch.nn.Linear(2, 3)
    tg.save(tmp_path / "m", ours, optim.Adam(ours.parameters()))
    state = files.load_file(tmp_path / "m")
    theirs.load_state_dict({key: x for key, x in state.items() if not key.startswith("optimizer/")})
    assert_equal(theirs.weight.detach().numpy(), ours.weight.data)


def test_tied_weights_go_both_ways(tmp_path):
    def make(nn):
        model = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5))
        model[1].weight = model[0].weight
        return model

    ours, theirs, again = make(nn), make(torch.nn), make(torch.nn)
    files.save_model(theirs, tmp_path / "m")
    tg.load(tmp_path / "m", ours)
    tg.save(tmp_path / "m", ours)
    again.load_state_dict(files.load_file(tmp_path / "m"))
    assert torch.equal(again[1].weight, theirs[0].weight)


def test_pickles_and_8_bit_floats_are_refused_with_advice(tmp_path):
    theirs = torch.nn.Linear(2, 3)
    torch.save(theirs.state_dict(), tmp_path / "m.pt")
    with pytest.raises(ValueError, match=r"m\.pt.*save_model"):
        tg.load(tmp_path / "m.pt", nn.Linear(2, 3))
    files.save_model(theirs.to(torch.float8_e5m2), tmp_path / "m")
    with pytest.raises(ValueError, match=r"F8_E5M2.*float32"):
        tg.load(tmp_path / "m", nn.Linear(2, 3))


def test_bfloat16_loads_exactly(tmp_path):
    ours, theirs = nn.Linear(20, 3), torch.nn.Linear(20, 3).bfloat16()
    files.save_model(theirs, tmp_path / "m")
    tg.load(tmp_path / "m", ours)
    assert_equal(ours.state_dict(), {key: x.float().numpy() for key, x in theirs.state_dict().items()})
