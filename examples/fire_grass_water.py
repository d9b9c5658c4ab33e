"""Fire, grass or water: softmax turns one score for each class into probabilities that sum to 1.

python examples/fire_grass_water.py           from a Pokémon's height, weight and six base stats
python examples/fire_grass_water.py pictures  from your own pictures, with one subfolder for each class
"""

import argparse
import sys

import numpy as np
from common import save_plot

import tinygrad_edu as tg
from tinygrad_edu import datasets, nn, optim
from tinygrad_edu.nn import functional as F

FEWEST = 5  # pictures of each class, to have some to train on, to validate on and to test on


def load(folder):
    """The data's name, its classes, a table or an array of pictures, and each row's class."""
    if folder is not None:
        x, y, classes = datasets.image_folder(folder, 32)
        if len(classes) < 2 or np.bincount(y).min() < FEWEST:
            found = dict(zip(classes, np.bincount(y).tolist()))
            raise ValueError(f"{folder} needs 2+ subfolders of {FEWEST} pictures or more, but has {found}.")
        return str(folder), classes, x, y
    try:
        return "Pokémon stats", datasets.POKEMON_TYPES, *datasets.pokemon()
    except datasets.DataUnavailable as error:
        print(f"{error}\nUsing 0, 1 and 2 of scikit-learn's digits instead.")
        x, y = datasets.digits()
        return "stand-in: 8×8 digits, 0 to 2", ["0", "1", "2"], x[y < 3], y[y < 3]


def main(folder=None, seed=0):
    tg.seed(seed)
    data, classes, examples, labels = load(folder)
    train, test, y, y_test = datasets.split(examples, labels, stratify=labels, seed=seed)
    if isinstance(examples, np.ndarray):
        x, x_test = train - train.mean(axis=0), test - train.mean(axis=0)
    else:
        encoder = datasets.TableEncoder().fit(train)
        x, x_test = encoder.transform(train), encoder.transform(test)
    x, x_val, y, y_val = datasets.split(x, y, stratify=y, seed=seed)

    model = nn.Sequential(nn.Flatten(), *nn.MLP(x[0].size, [32, len(classes)]))
    tg.fit(
        model,
        x,
        y,
        loss=F.cross_entropy,  # takes the scores, and applies softmax itself
        optimizer=optim.Adam(model.parameters(), lr=0.001),
        epochs=300,
        batch_size=32,
        validation=(x_val, y_val),
        patience=20,
        progress=False,
    )
    probabilities = tg.predict(nn.Sequential(model, nn.Softmax()), x_test)
    for row, label in zip(probabilities[:3], y_test):
        shares = " + ".join(f"{name} {share:.2f}" for name, share in zip(classes, row))
        print(f"{shares} = {row.sum():.2f}; truly {classes[label]}")

    network, majority = tg.metrics.accuracy(probabilities, y_test), np.mean(y_test == np.bincount(y).argmax())
    print(f"{network:.0%} right on {len(y_test)} held-out examples; the commonest class is {majority:.0%}.")
    save_plot(tg.viz.confusion_matrix(probabilities, y_test, names=classes), "fire_grass_water.png")
    return {"data": data, "network": network, "majority": majority, "probabilities": probabilities}


if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8")  # also when the output goes to a file
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", nargs="?", help="a folder with one subfolder of pictures for each class")
    try:
        main(parser.parse_args().folder)
    except (OSError, ValueError) as error:
        parser.exit(1, f"{error}\n")
