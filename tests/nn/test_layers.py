import copy
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as tg
from tinygrad_edu import Value, nn
from tinygrad_edu.engine.ops.gaussian import normal_cdf
from tinygrad_edu.nn import functional as F


@pytest.mark.parametrize(
    "x", [[1, 2], np.uint8([1, 2]), np.array([1.0, 2.0]), Value([1, 2]), [Value(1.0), 2], (1.0, 2.0)]
)
def test_a_layer_casts_its_input(x):
    layer = nn.Linear(2, 3)
    assert_allclose(
        layer(x).data, layer.weight.data @ np.float32([1, 2]) + layer.bias.data, 1e-6, strict=True
    )


def test_a_refilled_input_does_not_change_the_gradient():
    layer, x = nn.Linear(2, 1), np.float32([[2, 3]])
    y = layer(x)
    x[:] = 9
    y.backward()
    assert_array_equal(layer.weight.grad, [[2, 3]])


def test_an_empty_batch_passes_through():
    model = nn.Sequential(nn.Linear(4, 1), nn.Flatten(), nn.Linear(2, 3))
    assert model(np.zeros((0, 2, 4))).shape == (0, 3)


@pytest.mark.parametrize(
    "activation",
    [
        F.sigmoid,
        F.tanh,
        F.lecun_tanh,
        F.softplus,
        F.elu,
        F.gelu,
        F.silu,
        F.softmax,
        F.log_softmax,
        F.hardtanh,
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_activations_are_finite_and_quiet_far_out(activation, dtype):
    x = Value([-800, 800, 900], dtype=dtype)
    y = activation(x)
    y.sum().backward()
    assert np.isfinite([y.data, x.grad]).all()


@pytest.mark.parametrize(
    ("activation", "at", "value", "slope"),
    [
        (F.relu, 0, 0, 0),
        (F.leaky_relu, 0, 0, 0.01),
        (lambda x: F.elu(x, 0.5), 0, 0, 0.5),
        (F.hardtanh, 1, 1, 0),
        (F.binary_step, 0, 1, 0),
        (F.binary_step, -1e-9, 0, 0),
        (F.softplus, 0, math.log(2), 0.5),
        (F.gelu, 0, 0, 0.5),
        (F.lecun_tanh, 0, 0, 1.7159 * 2 / 3),
    ],
)
def test_values_and_slopes_at_kinks(activation, at, value, slope):
    x = Value(at)
    y = activation(x)
    y.backward()
    assert (y.item(), x.grad) == pytest.approx((value, slope))


@pytest.mark.parametrize("name", nn.activations.__all__)
def test_activations_pass_nan_on(name):
    assert math.isnan(getattr(nn, name)()([np.nan]).item())


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 3e-7), (np.float64, 1e-15)])
def test_the_normal_distribution_is_accurate_into_its_tail(dtype, tolerance):
    x = np.linspace(-12, 12, 4001).astype(dtype)
    exact = np.array([math.erfc(-a / math.sqrt(2)) / 2 for a in x.tolist()])
    assert (abs(normal_cdf(x) / exact - 1) < tolerance * (2 + x * x)).all()  # rounding x² costs x² ulps
    assert normal_cdf(np.array([-np.inf, np.inf], dtype)).tolist() == [0, 1]


def test_dropout_keeps_the_mean_and_follows_seed_and_mode():
    layer, x = nn.Dropout(0.25), Value(np.ones(20_000))
    tg.seed(1)
    first, second = layer(x), layer(x)
    first.sum().backward()
    assert set(first.data) == {0, 4 / 3}
    assert first.data.mean() == pytest.approx(1, abs=0.02)
    assert_array_equal(x.grad, first.data)
    assert (first.data != second.data).mean() == pytest.approx(2 * 0.25 * 0.75, abs=0.02)
    tg.seed(1)
    assert_array_equal(layer(x).data, first.data)
    assert layer.eval()(x) is x
    assert not F.dropout(x, 1).data.any()


def test_normalising_float32_with_a_large_mean():
    x, expected = np.float32([30000, 30001, 30002]), np.array([-1, 0, 1]) / math.sqrt(2 / 3 + 1e-5)
    assert_allclose(nn.LayerNorm(3)(x).data, expected, 1e-6)
    assert_allclose(nn.BatchNorm1d(1)(x[:, None]).data[:, 0], expected, 1e-6)


def test_batch_norm_learns_statistics_in_training_only():
    layer = nn.BatchNorm1d(1, momentum=0.5)
    with tg.no_grad():
        layer([[0], [4]])
    assert layer.eval()([[1 + math.sqrt(4.5)]]).item() == pytest.approx(1, abs=1e-5)
    assert [x.item() for x in layer.state_dict().values()] == [1, 0, 1, 4.5, 1]


def test_max_pooling_shares_a_tie():
    x = Value([[[4, 1], [4, 0]]])
    F.max_pool2d(x, 2).backward()
    assert_array_equal(x.grad, [[[0.5, 0], [0.5, 0]]])


def test_same_padding_of_an_even_kernel_goes_after():
    y = F.conv2d([[[1, 2], [3, 4]]], np.ones((1, 1, 2, 2)), padding="same")
    assert_array_equal(y.data, [[[10, 6], [7, 4]]])


def test_an_embedding_adds_repeats_and_spares_padding():
    layer = nn.Embedding(3, 1, padding_idx=0)
    layer(np.array([2.0, 0.0, 2.0, 1.0])).sum().backward()
    assert_array_equal(layer.weight.grad, [[0], [1], [2]])
    assert layer(0).item() == 0


def test_causal_attention_does_not_look_ahead():
    x = Value(np.random.default_rng(0).normal(size=(4, 3)))
    F.scaled_dot_product_attention(x, x, x, is_causal=True)[1].sum().backward()
    assert x.grad.any(1).tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    ("start", "std"),
    [
        (nn.init.xavier_normal_, math.sqrt(2 / 1200)),
        (nn.init.xavier_uniform_, math.sqrt(2 / 1200)),
        (nn.init.kaiming_normal_, math.sqrt(2 / 400)),
        (lambda p: nn.init.kaiming_uniform_(p, mode="fan_out", nonlinearity="tanh"), 5 / 3 / math.sqrt(800)),
        (lambda p: nn.init.normal_(p, std=0.01), 0.01),
        (nn.init.zeros_, 0),
        (lambda p: p, 1 / math.sqrt(3 * 400)),
    ],
)
def test_starting_weights_have_their_spread(start, std):
    tg.seed(0)
    weight = nn.Conv2d(100, 200, 2).weight
    assert start(weight) is weight
    assert weight.dtype == np.float32
    assert weight.data.std() == pytest.approx(std, rel=0.02)


@pytest.mark.parametrize("shape", [(3, 5), (5, 3), (4, 2, 3)])
def test_an_orthogonal_start_keeps_lengths(shape):
    matrix = nn.init.orthogonal_(Value(np.zeros(shape)), gain=2).data.reshape(shape[0], -1)
    assert_allclose(np.linalg.svd(matrix, compute_uv=False), 2)


def test_an_orthogonal_start_favours_no_sign():
    tg.seed(0)
    corners = [nn.init.orthogonal_(Value(np.zeros((2, 2)))).data[0, 0] for _ in range(200)]
    assert abs(np.mean(corners)) < 0.2


def test_recurrent_dropout_acts_only_between_layers_and_in_training():
    x, one, two = np.ones((3, 2)), nn.GRU(2, 4, dropout=1), nn.GRU(2, 4, 2, dropout=1)
    assert_array_equal(one(x)[0].data, one.eval()(x)[0].data)
    assert_array_equal(two(x)[0].data, two(-x)[0].data)
    assert (two.eval()(x)[0].data != two(-x)[0].data).all()


def attend(x=None, **options):
    x = np.cos(np.arange(24)).reshape(2, 3, 4) if x is None else x
    tg.seed(0)
    return nn.MultiheadAttention(4, 2)(x, x, x, **options)


def test_causal_attention_needs_no_mask():
    for told, masked in zip(attend(is_causal=True), attend(attn_mask=~np.tri(2, dtype=bool))):
        assert_allclose(told.data, masked.data, 1e-6)


def test_padded_keys_count_for_nothing_and_a_sequence_of_padding_gives_no_nan():
    padding, x = np.array([[False, True], [True, True], [False, False]]), np.ones((2, 3, 4))
    clean, _ = attend(x, key_padding_mask=padding)
    x[1, 0] = np.nan
    spoilt, _ = attend(x, key_padding_mask=padding)
    assert np.isfinite(clean.data).all()
    assert_allclose(spoilt.data[0], clean.data[0], 1e-6)


def test_rms_norm_does_not_overflow_float16():
    assert_array_equal(F.rms_norm(np.float16([300, -300]), 2).data, np.float16([1, -1]), strict=True)


def test_an_impossible_class_adds_nothing_to_the_divergence():
    log_q = Value([0, -np.inf])
    loss = nn.KLDivLoss(reduction="sum")(log_q, [1, 0])
    loss.backward()
    assert loss.item() == 0 and log_q.grad.tolist() == [-1, 0]


def test_an_option_that_we_lack_may_be_given_its_default():
    assert nn.MaxPool2d(2, ceil_mode=False)(np.ones((1, 3, 3))).shape == (1, 1, 1)


def test_module_lists_and_dicts_behave_as_lists_and_dicts():
    a, b, c = nn.Linear(1, 1), nn.Linear(1, 1, bias=False), nn.ReLU()
    row = nn.ModuleList(layer for layer in (a, c))
    row += [b]
    del row[1]
    assert list(row) == [a, b] and list(row[::-1]) == [b, a]
    named = nn.ModuleDict([("row", row), ("gone", c)])
    assert named.pop("gone") is c and dict(named.eval()) == {"row": row} and not a.training
    assert list(named.state_dict()) == ["row.0.weight", "row.0.bias", "row.1.weight"]
    assert named != copy.deepcopy(named) and len({named, row}) == 2


def test_a_parameter_is_a_new_leaf_and_a_buffer_is_saved_but_not_trained():
    model = nn.Module()
    model.w = nn.Parameter(Value([1.0], dtype=np.float32) * 2)
    model.register_buffer("count", np.arange(2))
    assert model.parameters() == [model.w] and model.w.dtype == np.float32
    assert model.to("cpu", np.float64).state_dict().keys() == {"w", "count"}
    assert (model.w.dtype, model.count.dtype) == (np.float64, np.int64)


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: nn.Linear(2, 3)(np.ones((2, 5))), ValueError, r"\(\.\.\., 2\).*\(2, 5\).*x\.T"),
        (lambda: nn.Linear(1, 3)(np.ones(5)), ValueError, r"reshape\(-1, 1\)"),
        (lambda: nn.Linear(6, 3)(np.ones((5, 2, 3))), ValueError, "Flatten"),
        (lambda: nn.Linear(2.5, 3), TypeError, "in_features"),
        (lambda: nn.Linear(2, 0), ValueError, "out_features"),
        (lambda: nn.Linear(2, 3, dtype=int), TypeError, "float dtype"),
        (lambda: nn.Module()(1), NotImplementedError, "forward"),
        (lambda: nn.Sequential(nn.ReLU), TypeError, r"ReLU\(\)"),
        (lambda: nn.Sequential([nn.ReLU()]), TypeError, r"\*layers"),
        (lambda: nn.MLP(2, 3), ValueError, "nouts"),
        (lambda: nn.MLP(2, [3], "rleu"), ValueError, "'rleu'.*relu"),
        (lambda: nn.Dropout(20), ValueError, "between 0 and 1"),
        (lambda: nn.ReLU(np.ones(3)), TypeError, "when you call it"),
        (lambda: nn.Conv2d(2, 3, 3, groups=2), ValueError, "groups=2 must divide"),
        (lambda: F.conv1d(np.ones((4, 5)), np.ones((3, 2, 1)), groups=2), ValueError, "groups=2"),
        (lambda: nn.Conv1d(2, 2, 3, padding_mode="reflect"), TypeError, "padding_mode='reflect'.*np.pad"),
        (lambda: nn.Conv1d(2, 2, 3)(np.ones((1, 8, 2))), ValueError, r"x\.transpose\(0, 2, 1\)"),
        (lambda: nn.Conv1d(2, 2, (3, 3)), ValueError, "kernel_size must be one number,"),
        (lambda: nn.ConvTranspose2d(2, 2, 3, 2, output_padding=2), ValueError, "less than the stride"),
        (lambda: nn.ConvTranspose2d(2, 2, 3, padding="same"), ValueError, "as a number"),
        (lambda: nn.ConvTranspose2d(1, 1, 2, padding=1)(np.ones((1, 1, 1))), ValueError, "cuts away"),
        (lambda: nn.ConvTranspose2d(1, 1, 2)(np.ones((1, 1, 1)), output_size=2), TypeError, "output_size"),
        (lambda: F.avg_pool1d(np.ones((1, 4)), 2, count_include_pad=False), TypeError, "count_include_pad"),
        (lambda: nn.Upsample(), ValueError, "size or scale_factor"),
        (lambda: nn.Upsample(4, mode="bicubic"), ValueError, "'bicubic' is not supported"),
        (lambda: nn.Upsample(4, mode="bilinear")(np.ones((1, 2, 2))), ValueError, "2 more axes"),
        (lambda: nn.Upsample(scale_factor=0.1)(np.ones((1, 2, 2))), ValueError, "at least 1"),
        (lambda: nn.AdaptiveAvgPool2d((1, 1, 1))(np.ones((1, 2, 2))), ValueError, "output_size"),
        (lambda: nn.GroupNorm(2, 3), ValueError, "multiple"),
        (lambda: nn.GroupNorm(2, 4)(np.ones((3, 2, 2))), ValueError, r"\(N, 4"),
        (lambda: nn.MultiheadAttention(4, 3), ValueError, "multiple"),
        (lambda: nn.MultiheadAttention(4, 2, add_bias_kv=True), TypeError, "add_bias_kv"),
        (lambda: attend(np.ones((2, 3, 5))), ValueError, r"\(L, N, 4\).*\(2, 3, 5\)"),
        (lambda: attend(key_padding_mask=np.ones((2, 3), bool)), ValueError, r"shape \(3, 2\)"),
        (lambda: attend(attn_mask=np.ones((2, 2), int)), TypeError, "forbidden.*mask == 0"),
        (lambda: nn.LSTM(2, 3, proj_size=1), TypeError, "proj_size"),
        (lambda: nn.RNN(2, 3, nonlinearity="gelu"), ValueError, "'tanh' or 'relu'"),
        (lambda: nn.GRU(1, 3, batch_first=True)(np.ones((4, 5))), ValueError, r"\(N, T, 1\).*None\]"),
        (lambda: nn.GRU(2, 3)(np.ones((4, 5, 2)), np.ones((5, 3))), ValueError, r"\(1, 5, 3\), not"),
        (lambda: nn.LSTM(2, 3)(np.ones((4, 2)), np.ones((2, 1, 3))), TypeError, r"pair \(h, c\)"),
        (lambda: nn.LSTMCell(2, 3)(np.ones((4, 5, 2))), ValueError, r"\(N, 2\)"),
        (lambda: nn.Sequential(nn.GRU(2, 3), nn.ReLU())(np.ones((1, 2))), TypeError, r"pair\[0\]"),
        (lambda: F.mse_loss(nn.LSTM(2, 3)(np.ones((4, 2))), np.ones((4, 3))), TypeError, "give a pair"),
        (lambda: nn.ModuleList([nn.ReLU]), TypeError, r"ReLU\(\)"),
        (lambda: nn.ModuleDict({"train": nn.ReLU()}), KeyError, "attribute"),
        (lambda: F.kl_div(F.softmax([1, 2]), [0.5, 0.5]), ValueError, "log_softmax"),
        (lambda: F.kl_div([-1, -1], [-1, -1]), ValueError, "between 0 and 1"),
        (lambda: nn.Conv2d(2, 2, 3, 2, "same"), ValueError, "stride"),
        (lambda: nn.Conv2d(3, 2, 3)(np.ones((1, 8, 8, 3))), ValueError, "channels seem to come last"),
        (lambda: nn.Conv2d(1, 2, 3)(np.ones((5, 8, 8))), ValueError, "channel axis"),
        (lambda: nn.Conv2d(1, 2, 3)(np.ones((1, 1, 2, 8))), ValueError, "does not fit"),
        (lambda: nn.Conv2d(1, 2, 3)(np.ones((0, 1, 8, 8))), ValueError, "no images"),
        (lambda: nn.MaxPool2d(2, ceil_mode=True), TypeError, "ceil_mode"),
        (lambda: nn.MaxPool2d(2, padding=2), ValueError, "half"),
        (lambda: nn.BatchNorm1d(2)(np.ones((1, 2))), ValueError, r"eval\(\)"),
        (lambda: nn.BatchNorm2d(2)(np.ones((3, 2))), ValueError, r"\(N, C, H, W\)"),
        (lambda: nn.LayerNorm(3)(np.ones((3, 1))), ValueError, r"ends in \(3,\)"),
        (lambda: nn.Embedding(3, 2)([0, -1]), IndexError, "embedding -1 "),
        (lambda: nn.PReLU(3)(np.ones((3, 1))), ValueError, r"\(N, 3"),
        (lambda: F.softmax([1, 2], dim=0, axis=0), TypeError, "only one"),
        (lambda: F.scaled_dot_product_attention(*np.ones((3, 2, 2)), [[1, 0]]), TypeError, "mask == 1"),
        (lambda: nn.init.xavier_normal_(Value([1, 2])), ValueError, "bias"),
    ],
)
def test_mistakes_are_explained(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8])
def test_a_wrapped_input_is_copied_and_cast_once(dtype):
    layer, x = nn.Linear(3, 3), Value(np.ones((2, 3)), requires_grad=False, dtype=dtype)
    first, second = layer(x), layer(x)
    assert first.node.saved[1] is second.node.saved[1]
    assert F.mse_loss(first, x).node.saved[2] is first.node.saved[1]

    x.data[0] = 0
    assert_array_equal(layer(x).numpy()[0], layer.bias.numpy())
    held = x.data
    layer(x)
    held[1] = 0
    assert_array_equal(layer(x).numpy()[1], layer.bias.numpy())
    first.sum().backward()
    assert_array_equal(layer.weight.grad, np.full((3, 3), 2))


def test_a_constant_that_is_cast_keeps_its_label():
    layer, x = nn.Linear(2, 1), Value([1.0, 2.0], label="pixels", requires_grad=False)
    assert layer(x).inputs[0].label == (x * layer.weight).inputs[0].label == "pixels"
    assert F.linear(x.sigmoid(), layer.weight).inputs[0].label is None


def test_diagnose_reports_on_attention(capsys):
    x = np.cos(np.arange(48)).reshape(3, 4, 4)
    tg.diagnose(nn.TransformerEncoderLayer(4, 2, 8, 0.0), x, x, loss=F.mse_loss)
    assert "self_attn MultiheadAttention" in capsys.readouterr().out
