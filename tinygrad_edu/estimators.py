"""Networks as scikit-learn estimators, for its pipelines, searches and scores."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from . import nn, optim
from .engine import Array, random
from .nn import functional as F
from .training import fit, predict

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
    from sklearn.utils import check_random_state
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError("tg.estimators needs scikit-learn: pip install 'scikit-learn>=1.6'.") from error

__all__ = ["Classifier", "Regressor"]

_FLOATS = (np.float64, np.float32)
_ROWS_AT_ONCE = 1024  # in predicting
_seeding = threading.RLock()


class _Network(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (100,),
        activation: Any = "relu",
        *,
        build: Callable[[int, int], nn.Module] | None = None,
        epochs: int = 100,
        batch_size: int | None = 32,
        lr: float = 3e-3,
        weight_decay: float = 0.0,
        validation: float | None = None,
        patience: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.hidden_layer_sizes, self.activation, self.build = hidden_layer_sizes, activation, build
        self.epochs, self.batch_size, self.lr, self.weight_decay = epochs, batch_size, lr, weight_decay
        self.validation, self.patience, self.random_state = validation, patience, random_state

    def _train(self, x: Array, y: Array, outputs: int, loss: Any) -> None:
        with _seeded(self.random_state):
            model = self._new_model(x.shape[1], outputs)
            optimizer = optim.AdamW(model.parameters(), self.lr, weight_decay=self.weight_decay)
            self.history_ = fit(
                model, x, y, loss=loss, optimizer=optimizer, epochs=self.epochs, batch_size=self.batch_size,
                validation=self.validation, patience=self.patience, progress=False,
            )  # fmt: skip
        model.zero_grad()
        # Training in float32 is quick. In float64, a row's prediction does not depend on the rows beside it.
        self.model_ = model.eval() if self.build else model.eval().astype(np.float64)

    def _new_model(self, inputs: int, outputs: int) -> nn.Module:
        if self.build is None:
            widths = np.atleast_1d(self.hidden_layer_sizes).tolist()
            return nn.MLP(inputs, [*widths, outputs], self.activation)
        is_function = callable(self.build) and not isinstance(self.build, nn.Module)
        if not (is_function and isinstance(model := self.build(inputs, outputs), nn.Module)):
            raise TypeError(
                "build must be a function that returns a new module for each fit, as in "
                "build=lambda inputs, outputs: nn.MLP(inputs, [32, outputs])."
            )
        if (shape := predict(model, np.zeros((2, inputs), np.float32)).shape) != (2, outputs):
            raise ValueError(f"The model must give {outputs} outputs a row, but two rows gave shape {shape}.")
        return model

    def _outputs(self, x: Any) -> Array:
        check_is_fitted(self, "model_")
        x = validate_data(self, x, dtype=_FLOATS, reset=False)
        return predict(self.model_, x, _ROWS_AT_ONCE).astype(np.float64)


class Classifier(ClassifierMixin, _Network):  # type: ignore[misc]
    """A network with a score for each class, trained on the cross-entropy by AdamW.

    It is an `nn.MLP` of `hidden_layer_sizes` and `activation`, or else what `build(inputs, outputs)` returns.
    `epochs`, `batch_size`, `validation` and `patience` go to `tg.fit`. Without a `random_state` it follows
    `tg.seed`. After `fit` it has `model_`, `history_` and `classes_`.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Train a new model on rows `X` (N, features) and labels `y` (N,), which may be names."""
        x, y = validate_data(self, X, y, dtype=_FLOATS)
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        self._train(x, labels, len(classes), F.cross_entropy)
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes_`: (N, classes)."""
        return F.softmax(self._outputs(X), -1).numpy()

    def predict(self, X: Any) -> Array:
        """The likeliest of `classes_` for each row."""
        likeliest = self._outputs(X).argmax(axis=1)
        return self.classes_[likeliest]


class Regressor(MultiOutputMixin, RegressorMixin, _Network):  # type: ignore[misc]
    """As `Classifier`, for targets (N,) or (N, K), on the mean squared error.

    The model learns (y − `mean_`) / `scale_`, so the targets may be in any unit.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Train a new model on rows `X` (N, features) and targets `y`."""
        x, y = validate_data(self, X, y, dtype=_FLOATS, multi_output=True, y_numeric=True)
        y = y.astype(np.float64)
        mean, scale = y.mean(axis=0), y.std(axis=0)
        targets = ((y - mean) / np.where(scale > 0, scale, 1)).reshape(len(y), -1)
        self._train(x, targets, targets.shape[1], F.mse_loss)
        self.mean_, self.scale_ = mean, scale
        return self

    def predict(self, X: Any) -> Array:
        """The targets for each row, in their own unit."""
        return self._outputs(X).reshape(-1, *self.mean_.shape) * self.scale_ + self.mean_


@contextmanager
def _seeded(random_state: Any) -> Iterator[None]:
    """Draw from `random_state`, then go on as before. Threads share the generator, so they take turns."""
    if random_state is None:
        yield
        return
    with _seeding:
        before = random.get_state()
        random.seed(check_random_state(random_state).randint(2**31 - 1))
        try:
            yield
        finally:
            random.set_state(before)
