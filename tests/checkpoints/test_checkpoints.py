import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_equal
from safetensors.numpy import load_file, save_file

import tinygrad_edu as tg
from tests.nn.cases import OPTIMIZERS
from tinygrad_edu import Value, nn, optim
from tinygrad_edu.engine import random
from tinygrad_edu.nn import functional as F

X = np.sin(np.arange(24.0)).reshape(12, 2)
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX file limits and links")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def network():
    return nn.Sequential(nn.Linear(2, 4), nn.BatchNorm1d(4), nn.Dropout(0.25), nn.Linear(4, 1))


def train(model, optimizer, schedule, epochs):
    for _ in range(epochs):
        for rows in random.generator().permutation(12).reshape(3, 4):
            optimizer.zero_grad()
            F.mse_loss(model(X[rows]), X[rows, 0]).backward()
            optimizer.step()
        schedule.step()
    return model.state_dict()


def test_transposed_scalar_empty_and_tied_values_come_back(path):
    def make(fill):
        model = nn.Sequential(nn.Linear(3, 2), nn.Linear(3, 2))
        model[1].weight = model[0].weight
        tg.engine.assign(model[0].weight, np.float32(fill * np.arange(6).reshape(3, 2)).T)
        model.gain, model.nothing = Value(fill), Value(np.ones((0, 2)))
        model.mask = Value([fill > 1], requires_grad=False, dtype=bool)
        return model

    model, other = make(2.0), make(1.0)
    tg.save(path, model)
    tg.load(str(path), other)
    assert_equal(other.state_dict(), model.state_dict())
    assert other[0].weight is other[1].weight
    assert load_file(path).keys() == model.state_dict().keys()


@pytest.mark.parametrize(("rule", "options"), OPTIMIZERS, ids=str)
@pytest.mark.parametrize("schedule_first", [True, False])
def test_stopping_and_resuming_equals_not_stopping(path, rule, options, schedule_first):
    tg.seed(0)
    model = network()
    optimizer = getattr(optim, rule)(model.parameters(), **options)
    schedule = optim.CosineAnnealingLR(optimizer, 5)
    train(model, optimizer, schedule, 2)
    tg.save(path, model, optimizer)
    expected = train(model, optimizer, schedule, 5)

    tg.seed(1)
    model = network()
    optimizer = getattr(optim, rule)(model.parameters())
    schedule = optim.CosineAnnealingLR(optimizer, 5) if schedule_first else None
    tg.load(path, model, optimizer)
    assert_equal(train(model, optimizer, schedule or optim.CosineAnnealingLR(optimizer, 5), 5), expected)


def test_the_model_alone_loads_and_leaves_randomness_be(path):
    model = network()
    tg.save(path, model, optim.Adam(model.parameters()))
    other = network()
    before = random.get_state()
    tg.load(path, other)
    assert_equal(other.state_dict(), model.state_dict())
    assert random.get_state() == before


def test_a_file_of_version_1_still_loads():
    fixture, model = Path(__file__).with_name("version_1.safetensors"), nn.Linear(2, 1)
    optimizer = optim.SGD(model.parameters())
    tg.load(fixture, model, optimizer)
    assert_equal(model.state_dict(), {"weight": [[0.5, 1]], "bias": [2.5]})
    assert_equal(optimizer.state_dict()["state"][0], {"momentum_buffer": [[1, 2]]})
    assert (optimizer.lr, optimizer.param_groups[0]["momentum"]) == (0.5, 0.75)
    assert optim.StepLR(optimizer, 2).last_epoch == 1
    assert tg.load_metadata(fixture) == {"classes": ["cat", "dog"]}


def test_a_file_of_version_1_keeps_its_encoder_and_resumes():
    """Release 0.1.0 wrote the file, its features, and these weights after three more steps."""
    fixture = Path(__file__).with_name("version_1_table.safetensors")
    about = tg.load_metadata(fixture)
    x = tg.datasets.TableEncoder.from_state_dict(about["encoder"]).transform(about["rows"])
    assert_equal(x, np.float32(about["features"]))

    model = nn.Sequential(nn.Linear(x.shape[1], 3), nn.Dropout(0.25), nn.Linear(3, 1)).astype(np.float64)
    optimizer = optim.Adam(model.parameters())
    tg.load(fixture, model, optimizer)
    schedule = optim.StepLR(optimizer, 2, 0.5)
    for _ in range(3):
        optimizer.zero_grad()
        F.mse_loss(model(x), x[:, :1]).backward()
        optimizer.step()
        schedule.step()
    np.testing.assert_allclose(
        model[2].weight.data, [[0.5605247188477765, -0.4095729881742386, 0.12666353426475982]]
    )


@pytest.mark.parametrize("resuming", [True, False])
def test_any_one_flipped_bit_is_refused(path, resuming):
    model = nn.Linear(1, 1)
    optimizer = optim.SGD(model.parameters(), momentum=0.5) if resuming else None
    if optimizer:
        model([1.0]).backward()
        optimizer.step()
    tg.save(path, model, optimizer, metadata="é")
    before = model.state_dict()
    with path.open("r+b", buffering=0) as file:
        for position, byte in enumerate(file.read()):
            for bit in range(8):
                file.seek(position)
                file.write(bytes([byte ^ 1 << bit]))
                with pytest.raises(ValueError, match="damaged"):
                    tg.load(path, model, optimizer)
            with pytest.raises(ValueError, match="damaged"):
                tg.load_metadata(path)
            file.seek(position)
            file.write(bytes([byte]))
    assert_equal(model.state_dict(), before)
    assert tg.load_metadata(path) == "é"


@pytest.mark.parametrize("entries", [None, {"format": "pt"}, {"source": '{"sha256": "ab", "version": 2}'}])
def test_a_plain_safetensors_file_needs_no_checksum(path, entries):
    weights, model = network().state_dict(), network()
    save_file(weights, path, entries)
    tg.load(path, model)
    assert_equal(model.state_dict(), weights)


@pytest.mark.skipif(np.dtype(np.longdouble).itemsize == 8, reason="longdouble is float64 here")
def test_longdouble_is_refused_with_a_fix_that_works(path):
    model = nn.Linear(2, 1, dtype=np.longdouble)
    with pytest.raises(TypeError, match=r"'weight' is a longdouble.*astype\(np.float64\)"):
        tg.save(path, model)
    tg.save(path, model.astype(np.float64), metadata=np.ones(1, np.longdouble))
    assert tg.load_metadata(path) == [1]


@pytest.mark.parametrize(
    "metadata", [None, "0" * 64, False, 0, "", '损失\n"', [1, 0.1, None], {"a": {"b": [2**70]}}]
)
def test_metadata_is_any_json_value(path, metadata):
    tg.save(path, network(), metadata=metadata)
    assert json.dumps(tg.load_metadata(path)) == json.dumps(metadata)


def test_numpy_numbers_in_metadata_become_plain(path):
    tg.save(path, network(), metadata={"mean": np.arange(2), "loss": Value(0.5), "n": np.int8(3)})
    assert tg.load_metadata(path) == {"mean": [0, 1], "loss": 0.5, "n": 3}


@pytest.mark.parametrize(
    ("metadata", "message"), [({"a": [{1}]}, r"\['a'\]\[0\] is a set"), ({0: 1}, "key 0")]
)
def test_metadata_that_would_not_come_back_is_refused(path, metadata, message):
    with pytest.raises(TypeError, match=message):
        tg.save(path, network(), metadata=metadata)
    assert not path.exists()


def test_a_wrong_shape_names_the_file_and_the_key(path):
    tg.save(path, nn.MLP(2, [2, 1]))
    model = nn.MLP(2, [2, 3])
    before = model.state_dict()
    with pytest.raises(ValueError, match=r"model\.safetensors.*'2.weight' has shape \(1, 2\).*\(3, 2\)"):
        tg.load(path, model)
    assert_equal(model.state_dict(), before)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda params: optim.AdamW(params), "'Adam', not 'AdamW'"),
        (lambda params: optim.Adam(params[::-1]), "parameters must be as saved"),
        (lambda params: optim.Adam([{"params": params[:1]}, {"params": params[1:]}]), "groups"),
        (lambda params: optim.Adam(network().parameters()), "not in this model"),
    ],
)
def test_a_wrong_optimizer_changes_nothing(path, make, message):
    saved = network()
    tg.save(path, saved, optim.Adam(saved.parameters(), lr=0.5))
    model = network()
    optimizer = make(model.parameters())
    before = model.state_dict(), optimizer.state_dict(), random.get_state()
    with pytest.raises(ValueError, match=message):
        tg.load(path, model, optimizer)
    assert_equal((model.state_dict(), optimizer.state_dict(), random.get_state()), before)


def test_resuming_needs_a_file_with_an_optimizer(path):
    model = network()
    tg.save(path, model)
    with pytest.raises(ValueError, match="without an optimizer"):
        tg.load(path, model, optim.SGD(model.parameters()))


def test_a_cut_off_or_foreign_file_is_named(path):
    tg.save(path, network())
    whole = path.read_bytes()
    for content in (b"", whole[:5], whole[:100], whole[:-1], b"a,b\n1,2\n" * 9, b"PK\x03\x04" + whole):
        path.write_bytes(content)
        for read in (tg.load_metadata, lambda path: tg.load(path, network())):
            with pytest.raises(ValueError, match=r"model\.safetensors.*not a whole"):
                read(path)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ('{"version": 3}', "version 3.*Update"),
        ('{"version": 2}', "checksum"),
        ("{", "damaged"),
        ("[]", "damaged"),
    ],
)
def test_an_unknown_header_is_refused(path, header, message):
    save_file(network().state_dict(), path, {"tinygrad_edu": header})
    with pytest.raises(ValueError, match=message):
        tg.load_metadata(path)


def test_bad_paths_and_swapped_arguments(path):
    with pytest.raises(FileNotFoundError, match=r"model\.safetensors"):
        tg.load(path, network())
    with pytest.raises(FileNotFoundError, match="folder"):
        tg.save(path / "deeper", network())
    with pytest.raises(IsADirectoryError):
        tg.save(path.parent, network())
    with pytest.raises(TypeError, match="Sequential, str"):
        tg.save(network(), str(path))


@posix_only
@pytest.mark.parametrize("killed", [True, False])
def test_a_save_that_dies_or_runs_out_of_room_leaves_the_old_file(path, killed):
    tg.save(path, network())
    before = path.read_bytes()
    program = f"""
import resource, signal, tinygrad_edu as tg
model, save = tg.nn.Linear(300, 300), tg.save
signal.signal(signal.SIGXFSZ, signal.{"SIG_DFL" if killed else "SIG_IGN"})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
save({str(path)!r}, model)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert path.read_bytes() == before
    if killed:
        assert result.returncode == -signal.SIGXFSZ
    else:
        assert "nothing was saved" in result.stderr
        assert list(path.parent.iterdir()) == [path]


@posix_only
def test_saving_again_keeps_links_and_permissions(path):
    tg.save(path, network())
    path.chmod(0o600)
    link = path.with_name("latest")
    link.symlink_to(path)
    tg.save(link, network(), metadata="new")
    assert (link.is_symlink(), tg.load_metadata(path), path.stat().st_mode & 0o777) == (True, "new", 0o600)


@pytest.mark.parametrize("compile", [True, False])
def test_fit_resumes_bit_for_bit(path, compile):
    def build(seed):
        tg.seed(seed)
        model = network()
        optimizer = optim.AdamW(model.parameters(), lr=0.05)
        return model, optimizer, optim.StepLR(optimizer, 2, 0.5)

    def fit(model, optimizer, schedule, epochs):
        options = {"batch_size": 5, "scheduler": schedule, "compile": compile, "progress": False}
        tg.fit(model, X, X[:, 0], loss=F.mse_loss, optimizer=optimizer, epochs=epochs, **options)
        return model.state_dict()

    expected, stopped = fit(*build(0), 6), build(0)
    fit(*stopped, 3)
    tg.save(path, *stopped[:2])
    resumed = build(1)
    tg.load(path, *resumed[:2])
    assert_equal(fit(*resumed, 3), expected)


def test_without_strict_unmatched_keys_are_passed_over_and_returned(path):
    saved, model = nn.MLP(2, [3, 1]), nn.Sequential(nn.Linear(2, 3), nn.Linear(3, 5))
    tg.save(path, saved, optim.Adam(saved.parameters()))
    with pytest.raises(ValueError, match=r"'1\.weight' is missing"):
        tg.load(path, model)
    expected = model.state_dict() | {key: saved.state_dict()[key] for key in ("0.weight", "0.bias")}
    assert tg.load(path, model, strict=False) == (["1.weight", "1.bias"], ["2.bias", "2.weight"])
    assert_equal(model.state_dict(), expected)
    with pytest.raises(ValueError, match="shape"):
        tg.load(path, nn.MLP(2, [3, 4]), strict=False)


def test_bfloat16_loads_and_a_type_that_is_passed_over_does_not_matter(path):
    header = {
        "weight": {"dtype": "BF16", "shape": [1, 3], "data_offsets": [0, 6]},
        "other": {"dtype": "F8_E5M2", "shape": [1], "data_offsets": [6, 7]},
    }
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + bytes.fromhex("803f 20c0 007f 00"))
    model = nn.Linear(3, 1, bias=False)
    assert tg.load(path, model, strict=False).unexpected_keys == ["other"]
    assert model.weight.data.tolist() == [[1, -2.5, 2.0**127]]
