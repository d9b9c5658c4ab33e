"""A convolutional variational autoencoder that packs a digit into two numbers, beside PCA with two."""

import numpy as np
from common import save_plot

import tinygrad_edu as tg
from tinygrad_edu import datasets, nn, optim
from tinygrad_edu.nn import functional as F

CODE = 2  # numbers for each picture
NOISE = 0.15  # how far a pixel is taken to stray from its reconstruction


class Autoencoder(nn.Module):
    """(N, 1, 8, 8) → a normal distribution of codes (N, CODE) → pictures again."""

    def __init__(self):
        self.encoder = nn.Sequential(
            nn.Conv2d(1, 16, 4, stride=2, padding=1), nn.SiLU(),  # 4 x 4
            nn.Conv2d(16, 32, 4, stride=2, padding=1), nn.SiLU(),  # 2 x 2
            nn.Flatten(), nn.MLP(128, [64, 2 * CODE], "silu"),
        )  # fmt: skip
        self.decoder = nn.Sequential(
            nn.MLP(CODE, [64, 128], "silu"), nn.SiLU(), lambda x: x.reshape(-1, 32, 2, 2),
            nn.ConvTranspose2d(32, 16, 4, stride=2, padding=1), nn.SiLU(),
            nn.ConvTranspose2d(16, 1, 4, stride=2, padding=1), nn.Sigmoid(),
        )  # fmt: skip

    def forward(self, pictures):
        """The reconstruction from each picture's likeliest code."""
        return self.decoder(self.encoder(pictures)[:, :CODE])

    def loss(self, pictures):
        """Minus the evidence lower bound: a drawn code's error, plus the codes' divergence from N(0, 1)."""
        mean, log_std = np.split(self.encoder(pictures), 2, axis=1)
        code = tg.random.normal(mean, log_std.exp())  # mean + std · noise, so the gradient reaches both
        error = F.mse_loss(self.decoder(code), pictures, reduction="sum") / (2 * NOISE**2)
        divergence = ((mean**2 + (2 * log_std).exp() - 1) / 2 - log_std).sum()
        return (error + divergence) / len(pictures)


def pca_reconstruction(train, test):
    """The best that any linear encoder and decoder can do on `train`."""
    centre = train.mean(axis=0)
    axes = np.linalg.svd((train - centre).reshape(len(train), -1), full_matrices=False).Vh[:CODE]
    return centre + ((test - centre).reshape(len(test), -1) @ axes.T @ axes).reshape(test.shape)


def draw_codes(decoder, side=10):
    """What the decoder makes of a grid of codes."""
    import matplotlib.pyplot as plt

    line = np.linspace(-2, 2, side)
    pictures = tg.predict(decoder, [(a, b) for b in line[::-1] for a in line]).reshape(side, side, 8, 8)
    _, axes = plt.subplots(figsize=(6, 6))
    framed = np.pad(pictures, [(0, 0), (0, 0), (1, 1), (1, 1)])
    axes.imshow(framed.swapaxes(1, 2).reshape(10 * side, -1), cmap="gray_r", extent=(-2, 2, -2, 2))
    axes.set_title("The digit that each code stands for")
    save_plot(axes, "autoencoder.png")


def main(epochs=150, seed=0):
    tg.seed(seed)
    pictures, _ = datasets.digits()
    train, test = datasets.split(pictures)
    model = Autoencoder()
    optimizer = optim.Adam(model.parameters(), lr=5e-3)
    schedule = optim.CosineAnnealingLR(optimizer, T_max=epochs)

    @tg.jit
    def step(batch):
        optimizer.zero_grad()
        model.loss(batch).backward()
        optimizer.step()

    for _ in range(epochs):
        for batch in datasets.batches(train, batch_size=64):
            step(batch)
        schedule.step()

    ours, linear = (
        np.mean((x - test) ** 2) for x in (tg.predict(model, test), pca_reconstruction(train, test))
    )
    print(f"Squared error of a pixel, in digits that were held out: autoencoder {ours:.4f}, PCA {linear:.4f}")
    draw_codes(model.decoder)
    return ours, linear


if __name__ == "__main__":
    main()
