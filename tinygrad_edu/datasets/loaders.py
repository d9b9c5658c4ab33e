"""Published data sets. Those read from files raise `DataUnavailable` when there is no copy."""

import io

import numpy as np

from . import files
from .common import Array, DataFrame, as_column, library

POKEMON_TYPES = ("fire", "grass", "water")


def cats(*, train: bool = True) -> tuple[Array, Array]:
    """Cat (1) or not (0), from Andrew Ng's Deep Learning Specialization: 209 photos, and 50 to test.

    Each photo is already one row of 12,288 values, in the order that the one-neuron classifier's
    published figures depend on: `x[i].reshape(64, 64, 3)` is the picture.
    """
    part = "train" if train else "test"
    with library("h5py").File(_open(f"catvnoncat/{part}_catvnoncat.h5")) as file:
        pixels, labels = file[f"{part}_set_x"][:], file[f"{part}_set_y"][:]
    return _scaled(pixels.reshape(len(pixels), -1)), as_column(labels)


def mnist(*, train: bool = True) -> tuple[Array, Array]:
    """Handwritten digits (LeCun, Cortes and Burges): `(60000, 1, 28, 28)`, and 10,000 to test."""
    part = "train" if train else "t10k"
    # An IDX file is a short header followed by one byte a value.
    pixels = np.frombuffer(files.read(f"mnist/{part}-images-idx3-ubyte.gz"), np.uint8, offset=16)
    labels = np.frombuffer(files.read(f"mnist/{part}-labels-idx1-ubyte.gz"), np.uint8, offset=8)
    return _scaled(pixels.reshape(-1, 1, 28, 28)), labels.astype(np.int64)


def cats_dogs(*, train: bool = True) -> tuple[Array, Array]:
    """Cat (0) or dog (1), from CIFAR-10: `(3000, 3, 32, 32)`, and 1,000 to test."""
    part = "train" if train else "test"
    with np.load(_open("cats_dogs/cifar10_cats_dogs.npz")) as file:
        return _scaled(file[f"x_{part}"].transpose(0, 3, 1, 2)), as_column(file[f"y_{part}"])


def digits() -> tuple[Array, Array]:
    """scikit-learn's handwritten digits, `(1797, 1, 8, 8)`: a stand-in for MNIST that needs no download."""
    data = library("sklearn.datasets").load_digits()
    return _scaled(data.images[:, None], brightest=16), data.target.astype(np.int64)


def breast_cancer() -> tuple[DataFrame, Array]:
    """30 measurements of 569 tumours, shipped with scikit-learn. Here 1 is malignant and 0 benign."""
    data = library("sklearn.datasets").load_breast_cancer()
    table = library("pandas").DataFrame(data.data, columns=data.feature_names)
    return table, as_column(data.target_names[data.target] == "malignant")


def rent() -> tuple[DataFrame, Array]:
    """Average rent in dollars of 64 US college towns in 1980 and 1990 (Wooldridge's `rental`).

    Each town has two rows, so split with `groups=x["city"]`, and drop that column from the features.
    The file's derived columns, two of which give the rent away, are not returned.
    """
    table = _table("rent/rental.csv")
    features = ["city", "year", "pop", "enroll", "rnthsg", "tothsg", "avginc"]
    return table[features].copy(), as_column(table["rent"])


def turnover() -> tuple[DataFrame, Array]:
    """IBM's 1,470 fictional employees, 34 columns; 1 for the 237 who left."""
    table = _table("turnover/emp_attrition.csv")
    return table.drop(columns="Attrition"), as_column(table["Attrition"] == "Yes")


def pokemon() -> tuple[DataFrame, Array]:
    """Height, weight and six base stats of 303 Pokémon (PokéAPI); y indexes `POKEMON_TYPES`."""
    table = _table("pokemon/pokemon.csv")
    table = table[table["type1"].isin(POKEMON_TYPES)].reset_index(drop=True)
    labels = np.array([POKEMON_TYPES.index(name) for name in table["type1"]], dtype=np.int64)
    return table.drop(columns=["id", "name", "type1", "type2"]), labels


def _open(name: str) -> io.BytesIO:
    return io.BytesIO(files.read(name))


def _table(name: str) -> DataFrame:
    return library("pandas").read_csv(_open(name))


def _scaled(pixels: Array, brightest: int = 255) -> Array:
    scaled = pixels.astype(np.float32, order="C")
    scaled /= brightest
    return scaled
