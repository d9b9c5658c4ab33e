"""Small training runs that the tests share, also with the processes that they start."""

import signal
import sys
from pathlib import Path

import numpy as np

import tinygrad_edu as tg
from tinygrad_edu import nn, optim
from tinygrad_edu.nn import functional as F

ROOT = Path(__file__).parents[2]


def data(rows=22, dtype=np.float64, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3))
    return x.astype(dtype), (x @ [[1.0], [-2.0], [0.5]] + rng.normal(0, 0.1, (rows, 1))).astype(dtype)


def line(lr=0.05):
    tg.seed(0)
    model = nn.Linear(3, 1, dtype=np.float64)
    return model, optim.SGD(model.parameters(), lr=lr)


def network(dtype=np.float64, seed=0):
    """Has every kind of state: weights, running statistics, moments and random draws."""
    tg.seed(seed)
    model = nn.Sequential(
        nn.Linear(3, 8, bias=False), nn.BatchNorm1d(8), nn.Tanh(), nn.Dropout(0.25), nn.Linear(8, 1)
    )
    model.astype(dtype)
    return model, optim.Adam(model.parameters(), lr=0.01)


def fit(model, optimizer, x=None, y=None, **options):
    if x is None:
        x, y = data()
    options = {"loss": F.mse_loss, "epochs": 3, "progress": False} | options
    return tg.fit(model, x, y, optimizer=optimizer, **options)


def state(model, optimizer=None):
    arrays = model.state_dict()
    for number, buffers in (optimizer.state_dict()["state"] if optimizer else {}).items():
        arrays |= {f"{number}/{name}": array for name, array in buffers.items()}
    return arrays


def assert_same(ours, theirs, tolerance=0):
    assert ours.keys() == theirs.keys()
    for key in ours:
        np.testing.assert_allclose(ours[key], theirs[key], tolerance, tolerance, equal_nan=False, err_msg=key)


def child(function, *arguments):
    """The command that calls one of this module's functions in a new process, started in `ROOT`."""
    call = f"from tests.training import runs; runs.{function.__name__}(*{arguments!r})"
    return [sys.executable, "-W", "error", "-c", call]


def scheduled_run(epochs, save, compile, resume=None):
    model, optimizer = network(np.float32, seed=99 if resume else 0)
    schedule = optim.CosineAnnealingLR(optimizer, T_max=6)
    if resume:
        tg.load(resume, model, optimizer)
    options = {"batch_size": 8, "validation": 0.2, "scheduler": schedule, "compile": compile}
    history = fit(model, optimizer, *data(53, np.float32), epochs=epochs, **options)
    tg.save(save, model, optimizer, metadata=[history.loss, history.val_loss])


def run_until_interrupted(save, compile):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
    model, optimizer = network()
    model.eval()
    fit(model, optimizer, epochs=2, compile=compile)
    try:
        print("ready", flush=True)
        fit(model, optimizer, epochs=10**9, compile=compile)
    except KeyboardInterrupt:
        tg.save(save, model, optimizer, metadata=[module.training for module in model.modules()])
