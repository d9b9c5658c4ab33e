"""One table of layers, losses and optimizers, for the gradient, compiler and PyTorch tests.

Each entry takes the library to use (ours or PyTorch's), so the same line builds both sides.
"""

import numpy as np

IMAGES, SIGNALS, SEQUENCES = (3, 2, 7, 6), (3, 2, 7), (3, 2, 4)
LATER = np.triu(np.ones((3, 3), bool), 1)
PADDING = np.array([[False, False, True], [False, False, False]])


def called(layer, call):
    """A case for a layer that takes or gives several things. `call(layer, x, constant)` makes them one."""

    def make(nn):
        class Called(nn.Module):
            def __init__(self):
                super().__init__()
                self.layer = layer(nn)

            def forward(self, x):
                def constant(array):  # PyTorch takes only tensors, and floats only in the input's dtype
                    if not hasattr(x, "new_tensor"):
                        return array
                    return x.new_tensor(array).bool() if array.dtype == bool else x.new_tensor(array)

                return call(self.layer, x, constant)

        return Called()

    return make


def attention(call, **options):
    def joined(layer, x, constant):
        y, weights = call(layer, x, constant)
        return y if weights is None else y + weights.cumsum(-1).sin().mean()

    return called(lambda nn: nn.MultiheadAttention(4, 2, **options), joined)


def recurrent(kind, *settings, start=None, **options):
    """Outputs and states, added up with a different factor for each place. `start(x)` is the first state."""

    def joined(layer, x, constant):
        y = layer(x) if start is None else layer(x, start(x))
        y, state = y if isinstance(y, tuple) else (y, ())
        for part in state if isinstance(state, tuple) else [state]:
            y = y + part.reshape(-1).cumsum(0).sin().mean()
        return y

    return called(lambda nn: getattr(nn, kind)(4, 2, *settings, **options), joined)


def encoder(nn, **options):
    return nn.TransformerEncoderLayer(4, 2, 3, 0.0, **options)


# name: (a function of `nn` that makes the layer, the input's shape)
LAYERS = {
    "linear": (lambda nn: nn.Linear(4, 3), (5, 4)),
    "linear, one row": (lambda nn: nn.Linear(4, 3), (4,)),
    "linear, sequences, no bias": (lambda nn: nn.Linear(4, 3, bias=False), (2, 5, 4)),
    "conv": (lambda nn: nn.Conv2d(2, 3, 3), IMAGES),
    "conv, strided": (lambda nn: nn.Conv2d(2, 3, (3, 2), (2, 3), (1, 2), bias=False), IMAGES),
    "conv, dilated": (lambda nn: nn.Conv2d(2, 2, 3, padding="same", dilation=(2, 1)), IMAGES),
    "conv, one image": (lambda nn: nn.Conv2d(2, 3, 1, padding="valid"), IMAGES[1:]),
    "conv, groups": (lambda nn: nn.Conv2d(4, 6, 2, 1, 1, 1, 2), (2, 4, 3, 4)),
    "conv, depthwise": (lambda nn: nn.Conv2d(2, 4, 3, 2, groups=2, bias=False), IMAGES[1:]),
    "conv 1d": (lambda nn: nn.Conv1d(2, 3, 3, 2, 1), SIGNALS),
    "conv 1d, one signal": (lambda nn: nn.Conv1d(2, 4, 3, 1, "same", 2, groups=2), SIGNALS[1:]),
    "transposed conv": (lambda nn: nn.ConvTranspose2d(2, 3, 4, 2, 1), (2, 2, 3, 2)),
    "transposed conv, every option": (
        lambda nn: nn.ConvTranspose2d(4, 2, (2, 3), (3, 1), (0, 2), (2, 1), 2, False, (1, 2)), (4, 2, 3)
    ),
    "max pool 1d": (lambda nn: nn.MaxPool1d(3, 2, 1, 2), SIGNALS),
    "average pool 1d": (lambda nn: nn.AvgPool1d(2, padding=1), SIGNALS[1:]),
    "adaptive pool": (lambda nn: nn.AdaptiveAvgPool2d(1), IMAGES),
    "adaptive pool, uneven": (lambda nn: nn.AdaptiveAvgPool2d((3, 8)), IMAGES[1:]),
    "adaptive pool, one axis": (lambda nn: nn.AdaptiveAvgPool2d((None, 2)), IMAGES),
    "upsample": (lambda nn: nn.Upsample(scale_factor=2), (2, 2, 3, 2)),
    "upsample, uneven": (lambda nn: nn.Upsample((5, 8)), (1, 2, 7, 3)),
    "upsample, bilinear": (lambda nn: nn.Upsample(None, (1.7, 2), "bilinear"), (2, 2, 3, 2)),
    "upsample, one axis stays": (lambda nn: nn.Upsample(None, 1.2, "bilinear"), (1, 2, 6, 3)),
    "upsample, aligned": (lambda nn: nn.Upsample(10, mode="linear", align_corners=True), SIGNALS),
    "group norm": (lambda nn: nn.GroupNorm(2, 4), (2, 4, 3, 2)),
    "group norm, plain": (lambda nn: nn.GroupNorm(1, 4, 1e-2, affine=False), (5, 4)),
    "rms norm": (lambda nn: nn.RMSNorm(4), (2, 3, 4)),
    "rms norm, plain": (lambda nn: nn.RMSNorm((3, 4), 0.1, False), (2, 3, 4)),
    "attention": (attention(lambda f, x, c: f(x, x, x)), SEQUENCES),
    "attention, masked": (
        attention(lambda f, x, c: f(x, x, x, c(PADDING), False, c(LATER)), bias=False), SEQUENCES
    ),
    "attention, across": (
        attention(
            lambda f, x, c: f(x[:, :1], x[..., :3], x[..., 2:], average_attn_weights=False,
                              attn_mask=c(np.cos(np.arange(12)).reshape(6, 1, 2))),
            kdim=3, vdim=2, batch_first=True,
        ),
        SEQUENCES,
    ),
    "attention, one sequence": (attention(lambda f, x, c: f(x[:2], x, x * x, c(PADDING[0]))), (3, 4)),
    "encoder layer": (encoder, SEQUENCES),
    "encoder, norm first": (
        called(
            lambda nn: nn.TransformerEncoder(
                encoder(nn, activation="gelu", layer_norm_eps=0.1, batch_first=True, norm_first=True,
                        bias=False),
                2, nn.LayerNorm(4, 0.1), enable_nested_tensor=False,
            ),
            lambda f, x, c: f(x, c(LATER), c(PADDING)),
        ),
        (2, 3, 4),
    ),
    "rnn": (recurrent("RNN"), SEQUENCES),
    "rnn, every option": (recurrent("RNN", 2, "relu", False, True, 0.0, True), SEQUENCES),
    "gru": (recurrent("GRU", start=lambda x: x[:1, :, :2]), SEQUENCES),
    "gru, both ways": (recurrent("GRU", bidirectional=True, batch_first=True), SEQUENCES),
    "gru, one sequence": (recurrent("GRU", 2, False, start=lambda x: x[:2, :2]), (5, 4)),
    "lstm": (recurrent("LSTM"), (5, 3, 4)),
    "lstm, one step": (recurrent("LSTM", 2, bias=False, batch_first=True), (3, 1, 4)),
    "lstm, deep and both ways": (
        recurrent("LSTM", 2, bidirectional=True, start=lambda x: (x[..., :2], x[..., 2:])), (4, 1, 4)
    ),
    "rnn cell": (recurrent("RNNCell", True, "relu", start=lambda x: x[:, :2]), (5, 4)),
    "gru cell": (recurrent("GRUCell", False, start=lambda x: x[:2]), (4,)),
    "lstm cell": (recurrent("LSTMCell", start=lambda x: (x[:, :2], x[:, 2:])), (5, 4)),
    "lstm cell, from zeros": (recurrent("LSTMCell"), (4,)),
    "module list": (
        called(lambda nn: nn.ModuleList([nn.Linear(4, 4), nn.PReLU()]), lambda f, x, c: f[1](f[0](x))), (5, 4)
    ),
    "module dict": (
        called(lambda nn: nn.ModuleDict({"a": nn.Linear(4, 2)}), lambda f, x, c: f["a"](x) * f.a(x)), (5, 4)
    ),
    "max pool": (lambda nn: nn.MaxPool2d(2), IMAGES),
    "max pool, padded": (lambda nn: nn.MaxPool2d(3, 2, 1, (1, 2)), IMAGES),
    "average pool": (lambda nn: nn.AvgPool2d((2, 3)), IMAGES[1:]),
    "average pool, padded": (lambda nn: nn.AvgPool2d(3, 2, 1), IMAGES),
    "batch norm": (lambda nn: nn.BatchNorm1d(4), (6, 4)),
    "batch norm, cumulative": (lambda nn: nn.BatchNorm1d(4, momentum=None, affine=False), (3, 4, 5)),
    "batch norm, untracked": (lambda nn: nn.BatchNorm1d(4, track_running_stats=False), (6, 4)),
    "batch norm, images": (lambda nn: nn.BatchNorm2d(2, 1e-3, 0.3), IMAGES),
    "layer norm": (lambda nn: nn.LayerNorm(4), (2, 3, 4)),
    "layer norm, two axes": (lambda nn: nn.LayerNorm((3, 4), bias=False), (2, 3, 4)),
    "embedding": (lambda nn: nn.Embedding(6, 3), (4, 5)),
    "flatten": (lambda nn: nn.Flatten(), IMAGES),
    "flatten, middle": (lambda nn: nn.Flatten(1, 2), IMAGES),
    "prelu": (lambda nn: nn.PReLU(), (5, 4)),
    "prelu, by channel": (lambda nn: nn.PReLU(2, 0.1), IMAGES),
    "elu": (lambda nn: nn.ELU(0.7), (5, 4)),
    "gelu, tanh": (lambda nn: nn.GELU("tanh"), (5, 4)),
    "hardtanh": (lambda nn: nn.Hardtanh(-0.5, 0.8), (5, 4)),
    "leaky relu": (lambda nn: nn.LeakyReLU(0.2), (5, 4)),
    "softplus, sharp": (lambda nn: nn.Softplus(3, 2), (5, 4)),
    "softmax": (lambda nn: nn.Softmax(dim=1), (2, 3, 4)),
    "log softmax": (lambda nn: nn.LogSoftmax(dim=-1), (5, 4)),
    **{
        name.lower(): (lambda nn, name=name: getattr(nn, name)(), (5, 4))
        for name in ("ReLU", "Sigmoid", "Tanh", "GELU", "SiLU", "Softplus")
    },
    "convolutional network": (
        lambda nn: nn.Sequential(
            nn.Conv2d(2, 3, 3, padding=1, bias=False),
            nn.BatchNorm2d(3),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Conv2d(3, 2, 2),
            nn.Flatten(),
            nn.Linear(8, 2),
        ),
        IMAGES,
    ),
}  # fmt: skip
OUR_LAYERS = {
    "binary step": (lambda nn: nn.BinaryStep(), (5, 4)),
    "lecun tanh": (lambda nn: nn.LeCunTanh(), (5, 4)),
}
# No finite differences for these: the first are random, and the last withholds a gradient on purpose.
DROPOUT = {
    "dropout": (lambda nn: nn.Dropout(0.3), (5, 4)),
    "lstm, with dropout": (recurrent("LSTM", 2, dropout=0.3), SEQUENCES),
    "encoder layer, with dropout": (lambda nn: nn.TransformerEncoderLayer(4, 2, 3), SEQUENCES),
}
PADDED = {"embedding, padded": (lambda nn: nn.Embedding(6, 3, padding_idx=-2), (4, 5))}


def batch(name, shape, seed):
    rng = np.random.default_rng(seed)
    return rng.integers(0, 6, shape) if name.startswith("embedding") else rng.normal(size=shape)


_rng = np.random.default_rng(0)
_reals, _shares, _soft = _rng.normal(size=(6, 4)), _rng.random((6, 4)), _rng.dirichlet(np.ones(4), 6)
_labels, _weights = np.array([0, 3, 1, 1, 2, 0]), np.array([0.5, 2.0, 1.0, 0.0])
_padded, _allowed = np.array([0, -100, 1, 1, -100, 3]), _rng.random((6, 6)) < 0.6
_allowed[2] = False

# name: (a function of `F`, an input of shape (6, 4) and further arrays; those arrays)
FUNCTIONS = {
    "mse": (lambda F, x, y: F.mse_loss(x, y), _reals),
    "mse, summed": (lambda F, x, y: F.mse_loss(x, y, reduction="sum"), _reals),
    "l1": (lambda F, x, y: F.l1_loss(x, y, reduction="none"), _reals),
    "huber": (lambda F, x, y: F.huber_loss(x, y, delta=0.8), _reals),
    "smooth l1": (lambda F, x, y: F.smooth_l1_loss(x, y, beta=0.8), _reals),
    "smooth l1, sharp": (lambda F, x, y: F.smooth_l1_loss(x, y, reduction="sum", beta=0.0), _reals + 9),
    "kl": (lambda F, x, p: F.kl_div(x.log_softmax(1), p, reduction="batchmean"), _soft * (_soft > 0.1)),
    "kl, logs": (lambda F, x, p: F.kl_div(x, p, reduction="none", log_target=True), np.log(_soft)),
    "bce": (lambda F, x, y, w: F.binary_cross_entropy(x.sigmoid(), y, w), _shares, _weights),
    "bce, no sigmoid": (lambda F, x, y: F.binary_cross_entropy(x.sin() * 0.4 + 0.5, y), _shares),
    "bce with logits": (lambda F, x, y: F.binary_cross_entropy_with_logits(x, y), _shares),
    "bce, pos_weight": (
        lambda F, x, y, w: F.binary_cross_entropy_with_logits(x, y, pos_weight=w), _shares, _weights
    ),
    "cross-entropy": (lambda F, x, y: F.cross_entropy(x, y), _labels),
    "cross-entropy, one row": (lambda F, x, y: F.cross_entropy(x[1], y[1]), _labels),
    "cross-entropy, weighted": (lambda F, x, y, w: F.cross_entropy(x, y, w), _padded, _weights),
    "cross-entropy, each": (lambda F, x, y: F.cross_entropy(x, y, reduction="none"), _padded),
    "cross-entropy, class ignored": (lambda F, x, y: F.cross_entropy(x, y, ignore_index=1), _labels),
    "cross-entropy, smoothed": (
        lambda F, x, y, w: F.cross_entropy(x, y, w, label_smoothing=0.2), _padded, _weights
    ),
    "cross-entropy, soft": (lambda F, x, y: F.cross_entropy(x, y), _soft),
    "cross-entropy, soft and weighted": (
        lambda F, x, y, w: F.cross_entropy(x, y, w, label_smoothing=0.1), _soft, _weights
    ),
    "cross-entropy, sequences": (
        lambda F, x, y, w: F.cross_entropy(x.reshape(2, 4, 3), y.reshape(2, 3), w), _padded, _weights
    ),
    "nll": (lambda F, x, y: F.nll_loss(F.log_softmax(x, dim=1), y, reduction="sum"), _labels),
    "attention": (lambda F, x, k: F.scaled_dot_product_attention(x[:5], x * k, x + k, scale=0.3), _reals),
    "attention, causal": (
        lambda F, x: F.scaled_dot_product_attention(*[x.reshape(2, 1, 3, 4)] * 3, is_causal=True),
    ),
    "attention, masked": (lambda F, x, mask: F.scaled_dot_product_attention(x, x, x, mask), _allowed),
    "attention, biased": (lambda F, x, b: F.scaled_dot_product_attention(x, x, x, b), _reals @ _reals.T),
}  # fmt: skip
OUR_FUNCTIONS = {
    "hinge": (lambda F, x, y: F.hinge_loss(x, y), np.sign(_reals)),
    "one hot": (lambda F, x, y: x * F.one_hot(y, 4), _labels),
}

# Each is a class's name and its keywords.
OPTIMIZERS = [
    ("SGD", {"lr": 0.1}),
    ("SGD", {"lr": 0.05, "momentum": 0.9, "weight_decay": 0.01}),
    ("SGD", {"lr": 0.05, "momentum": 0.9, "nesterov": True}),
    ("SGD", {"lr": 0.001, "momentum": 0.8, "dampening": 0.3, "maximize": True}),
    ("Adam", {}),
    ("Adam", {"lr": 0.05, "betas": (0.7, 0.6), "eps": 1e-3, "weight_decay": 0.1, "amsgrad": True}),
    ("AdamW", {"lr": 0.02}),
    ("AdamW", {"lr": 0.02, "weight_decay": 0.3, "maximize": True}),
    ("RMSprop", {}),
    ("RMSprop", {"alpha": 0.9, "eps": 1e-3, "weight_decay": 0.1, "momentum": 0.5, "centered": True}),
    ("Adagrad", {}),
    ("Adagrad", {"lr": 0.1, "lr_decay": 0.2, "weight_decay": 0.1, "initial_accumulator_value": 0.5}),
    ("Adadelta", {}),
    ("Adadelta", {"lr": 0.5, "rho": 0.6, "eps": 1e-3, "weight_decay": 0.1, "maximize": True}),
]
SCHEDULES = [
    ("StepLR", {"step_size": 3, "gamma": 0.5}),
    ("CosineAnnealingLR", {"T_max": 7, "eta_min": 0.01}),
    ("LambdaLR", {"lr_lambda": lambda epoch: min((epoch + 1) / 4, [1, 0.5][epoch % 2])}),
]
