"""A generative adversarial network that learns a ring of eight clusters, beside one fitted normal cloud."""

import numpy as np
from common import save_plot

import tinygrad_edu as tg
from tinygrad_edu import nn, optim
from tinygrad_edu.nn import functional as F

ANGLES = np.arange(8) * np.pi / 4
CENTRES, SPREAD = 2 * np.column_stack([np.cos(ANGLES), np.sin(ANGLES)]), 0.1
NOISE, BATCH_SIZE = 8, 128  # the generator makes each point from NOISE random numbers


def mixture(count, rng):
    return rng.normal(CENTRES[rng.integers(len(CENTRES), size=count)], SPREAD)


def score(points):
    """The share of points within 3 spreads of a centre, and how many clusters get a quarter of their due."""
    near = np.linalg.norm(points[:, None] - CENTRES, axis=2) < 3 * SPREAD
    return near.any(axis=1).mean(), int((near.mean(axis=0) > 0.25 / len(CENTRES)).sum())


def draw(clouds):
    import matplotlib.pyplot as plt

    _, panels = plt.subplots(1, len(clouds), figsize=(11, 4), layout="constrained")
    for axes, (name, points) in zip(panels, clouds.items()):
        axes.scatter(*points.T, s=3)
        axes.set(title=name, xlim=(-3, 3), ylim=(-3, 3), aspect="equal")
    save_plot(panels[0], "gan.png")


def main(steps=6000, seed=0):
    tg.seed(seed)
    rng = np.random.default_rng(seed)
    generator, judge = nn.MLP(NOISE, [64, 64, 64, 2]), nn.MLP(2, [64, 64, 64, 1])
    # With momentum, or with unequal rates, the generator often settles on a few of the clusters.
    optimizers = [optim.Adam(net.parameters(), lr=1e-3, betas=(0, 0.9)) for net in (generator, judge)]
    schedules = [optim.CosineAnnealingLR(optimizer, T_max=steps) for optimizer in optimizers]

    def surprise(points, label):
        """How far the judge is from calling these points real (1) or made up (0)."""
        return F.binary_cross_entropy_with_logits(judge(points), np.full(BATCH_SIZE, label))

    def improve(optimizer, loss):
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    @tg.jit
    def step(real):
        made_up = generator(tg.random.normal(size=(BATCH_SIZE, NOISE)))
        improve(optimizers[1], surprise(real, 1) + surprise(made_up.detach(), 0))
        improve(optimizers[0], surprise(made_up, 1))  # the generator wants its points to be called real
        for schedule in schedules:
            schedule.step()

    for _ in range(steps):
        step(mixture(BATCH_SIZE, rng))

    real = mixture(2000, rng)
    clouds = {
        "real": real,
        "GAN": tg.predict(generator, rng.normal(size=(len(real), NOISE))),
        "one normal cloud": rng.multivariate_normal(real.mean(axis=0), np.cov(real.T), len(real)),
    }
    scores = {name: score(points) for name, points in clouds.items()}
    for name, (share, found) in scores.items():
        print(f"{name}: {share:.0%} of the points lie in a cluster, and {found} of 8 clusters are covered")
    draw(clouds)
    return scores


if __name__ == "__main__":
    main()
