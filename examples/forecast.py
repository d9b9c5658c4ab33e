"""An LSTM that forecasts a chaotic series, beside a linear forecast from the same past."""

import numpy as np

import tinygrad_edu as tg
from tinygrad_edu import nn, optim
from tinygrad_edu.nn import functional as F

PAST, AHEAD = 40, 20  # from so many steps, forecast the one that lies so many later


class Forecaster(nn.Module):
    """(N, PAST, 1) → (N, 1). The LSTM reads the past in order, and its last state gives the forecast."""

    def __init__(self, width=32):
        self.lstm, self.head = nn.LSTM(1, width, batch_first=True), nn.Linear(width, 1)

    def forward(self, past):
        _, (h, _) = self.lstm(past)
        return self.head(h[-1])


def mackey_glass(length, rng, delay=17):
    """A level that is renewed according to what it was `delay` steps ago, measured with a little noise."""
    x = [1.2] * (delay + 1)
    while len(x) < length + 200:
        x.append(0.9 * x[-1] + 0.2 * x[-1 - delay] / (1 + x[-1 - delay] ** 10))
    return 4 * (np.array(x[200:]) - 0.9) + rng.normal(0, 0.04, length)


def windows(series):
    rows = np.lib.stride_tricks.sliding_window_view(series, PAST + AHEAD)
    return rows[:, :PAST, None], rows[:, -1]


def linear_forecast(x, y, new):
    def with_ones(past):
        return np.column_stack([past[..., 0], np.ones(len(past))])

    return with_ones(new) @ np.linalg.lstsq(with_ones(x), y)[0]


def main(epochs=40, seed=0):
    tg.seed(seed)
    # The end is held out in one piece: windows overlap, so a random share of them would leak.
    (x, y), (x_test, y_test) = map(windows, np.split(mackey_glass(3000, np.random.default_rng(seed)), [2400]))
    model = Forecaster()
    optimizer = optim.Adam(model.parameters(), lr=0.01)
    tg.fit(
        model, x, y, loss=F.mse_loss, optimizer=optimizer, epochs=epochs, batch_size=32,
        scheduler=optim.CosineAnnealingLR(optimizer, T_max=epochs),
    )  # fmt: skip
    forecasts = {
        "LSTM": tg.predict(model, x_test)[:, 0],
        "linear": linear_forecast(x, y, x_test),
        "last value": x_test[:, -1, 0],
    }
    errors = {name: np.sqrt(np.mean((forecast - y_test) ** 2)) for name, forecast in forecasts.items()}
    print(f"Root mean squared error {AHEAD} steps ahead, on the part that was held out:")
    print(", ".join(f"{name} {error:.3f}" for name, error in errors.items()))
    return errors


if __name__ == "__main__":
    main()
