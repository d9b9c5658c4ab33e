"""Probability distributions, with PyTorch's names and arguments. Their parameters may be Values.

A draw has shape `sample_shape + batch_shape + event_shape`: so many draws, from so many distributions, each
of so many numbers. `sample` gives constants, and `rsample` a draw through which a gradient flows.
"""

# mypy: no-warn-return-any

import math
from functools import partial
from typing import Any

import numpy as np

from . import random
from .engine import Array, Op, Value, as_value, solve_triangular, where
from .engine.ops.activations import sigmoid
from .engine.ops.elementwise import flat, quiet, require
from .engine.ops.gamma import gammaln
from .engine.ops.gaussian import normal_cdf
from .engine.ops.special import logit, xlogy
from .engine.promises.logits import squashed_by
from .engine.random import bits
from .nn import functional as F
from .nn.functional.losses import weighted
from .nn.inputs import as_array, as_floats, as_indices

__all__ = ["Bernoulli", "Categorical", "MultivariateNormal", "Normal", "Poisson", "kl_divergence"]

Shape = tuple[int, ...]
_LOG_2PI = math.log(2 * math.pi)


class Distribution:
    """With `validate_args=False`, parameters and values are not checked."""

    batch_shape: Shape
    event_shape: Shape = ()

    def __init__(self, validate_args: bool | None) -> None:
        self._validates = validate_args is not False

    def sample(self, sample_shape: Shape = ()) -> Value:
        """A draw, as a constant."""
        return self.rsample(sample_shape).detach()

    def rsample(self, sample_shape: Shape = ()) -> Value:
        """A draw as a function of the parameters and of noise, so that a gradient flows to them."""
        raise TypeError(
            f"A draw from {type(self).__name__} is a whole number, and has no gradient. Use sample(), and "
            "weigh its log_prob by the reward, as REINFORCE does."
        )

    def _size(self, sample_shape: Shape) -> Shape:
        return (*np.broadcast_shapes(sample_shape), *self.batch_shape, *self.event_shape)

    def _check(self, ok: Array, need: str) -> None:
        if self._validates:
            require(ok, ok, error=partial(ValueError, f"{type(self).__name__} needs {need}."))

    def _outcomes(self) -> str:
        return f"shape {self.event_shape}"

    def _kl(self, other: Any) -> Value:
        raise NotImplementedError


def kl_divergence(p: Distribution, q: Distribution) -> Value:
    """KL(p ‖ q), the mean under p of log p − log q, for two distributions of one kind."""
    if not isinstance(p, Distribution) or not (isinstance(q, type(p)) or isinstance(p, type(q))):
        raise TypeError(
            f"kl_divergence has no formula for {type(p).__name__} and {type(q).__name__}. "
            "Estimate it from draws x of p, as the mean of p.log_prob(x) - q.log_prob(x)."
        )
    if p._outcomes() != q._outcomes():
        raise ValueError(
            f"The two distributions have different outcomes: {p._outcomes()} and {q._outcomes()}."
        )
    return p._kl(q)


class Normal(Distribution):
    """The density exp(−z²/2) / (scale √2π), with z = (x − loc) / scale."""

    def __init__(self, loc: Any, scale: Any, validate_args: bool | None = None) -> None:
        super().__init__(validate_args)
        self.loc, self.scale = np.broadcast_arrays(*_parameters(loc, scale))
        self.batch_shape = self.loc.shape
        self._check(self.scale > 0, "scale > 0. To learn one, pass the exp or the softplus of a parameter")

    mean = property(lambda self: self.loc)
    stddev = property(lambda self: self.scale)
    variance = property(lambda self: self.scale**2)

    def rsample(self, sample_shape: Shape = ()) -> Value:
        """loc + scale · z, with z standard normal."""
        return random.normal(self.loc, self.scale, self._size(sample_shape))

    def log_prob(self, value: Any) -> Value:
        """−z²/2 − log scale − log √2π."""
        return -0.5 * (((as_array(value) - self.loc) / self.scale) ** 2 + _LOG_2PI) - np.log(self.scale)

    def cdf(self, value: Any) -> Value:
        """Φ(z), the probability of a draw below `value`."""
        return normal_cdf((as_array(value) - self.loc) / self.scale)

    def entropy(self) -> Value:
        """½ + log scale + log √2π."""
        return 0.5 * (1 + _LOG_2PI) + np.log(self.scale)

    def _kl(self, other: "Normal") -> Value:
        ratio = self.scale / other.scale
        return 0.5 * (ratio**2 + ((self.loc - other.loc) / other.scale) ** 2 - 1) - np.log(ratio)


class MultivariateNormal(Distribution):
    """loc + L z for standard normal z: loc (..., d), and one of the covariance L Lᵀ, its inverse, or L."""

    def __init__(
        self,
        loc: Any,
        covariance_matrix: Any = None,
        precision_matrix: Any = None,
        scale_tril: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(validate_args)
        given = _one_of(
            covariance_matrix=covariance_matrix, precision_matrix=precision_matrix, scale_tril=scale_tril
        )
        self.loc, matrix = _parameters(loc, given)
        if not self.loc.ndim or matrix.shape[-2:] != self.loc.shape[-1:] * 2:
            raise ValueError(
                f"Expected shapes (..., d) and (..., d, d), not {self.loc.shape} and {matrix.shape}."
            )
        self.batch_shape = np.broadcast_shapes(self.loc.shape[:-1], matrix.shape[:-2])
        self.event_shape = self.loc.shape[-1:]
        if scale_tril is not None:
            self._check(np.triu(matrix, 1) == 0, "zeros above the diagonal of scale_tril. Pass np.tril of it")
            self._check(np.linalg.diagonal(matrix) > 0, "a positive diagonal in scale_tril")
            self.scale_tril: Array = np.tril(matrix)
            return
        slack = np.finfo(matrix.dtype).eps ** 0.5 * abs(matrix.detach()).max((-2, -1), keepdims=True)
        self._check(abs(matrix - matrix.mT) <= slack, "a symmetric matrix, with no NaN")
        matrix = (matrix + matrix.mT) / 2  # so that both triangles get a gradient
        self.scale_tril = np.linalg.cholesky(matrix if precision_matrix is None else np.linalg.inv(matrix))

    mean = property(lambda self: np.broadcast_to(self.loc, self._size(())))
    variance = property(lambda self: np.broadcast_to((self.scale_tril**2).sum(-1), self._size(())))
    stddev = property(lambda self: np.sqrt(self.variance))
    covariance_matrix = property(lambda self: self.scale_tril @ self.scale_tril.mT)

    def rsample(self, sample_shape: Shape = ()) -> Value:
        """loc + L z."""
        z = random.normal(size=self._size(sample_shape)).astype(self.scale_tril.dtype)
        return self.loc + (z[..., None, :] @ self.scale_tril.mT)[..., 0, :]

    def log_prob(self, value: Any) -> Value:
        """−‖L⁻¹(x − loc)‖² / 2 − log det L − d log √2π, for `value` (..., d)."""
        value = as_array(value)
        if value.shape[-1:] != self.event_shape:
            raise ValueError(f"Expected points of shape (..., {self.event_shape[0]}), not {value.shape}.")
        return -0.5 * (self._distance(value) + self.event_shape[0] * _LOG_2PI) - self._log_det()

    def entropy(self) -> Value:
        """d (½ + log √2π) + log det L."""
        each = 0.5 * self.event_shape[0] * (1 + _LOG_2PI) + self._log_det()
        return as_value(np.broadcast_to(each, self.batch_shape))

    def _distance(self, x: Array) -> Value:
        """‖L⁻¹(x − loc)‖². Points that share an L are solved together, as the columns of one matrix."""
        gaps, batch = x - self.loc, self.scale_tril.ndim - 2
        count = max(gaps.ndim - 1 - batch, 0)
        points, rest = gaps.shape[:count], gaps.shape[count:]
        columns = np.moveaxis(gaps.reshape(math.prod(points), *rest), 0, -1)
        squares = (solve_triangular(self.scale_tril, columns, lower=True) ** 2).sum(-2)
        return np.moveaxis(squares, -1, 0).reshape((*points, *squares.shape[:-1]))

    def _log_det(self) -> Value:
        return np.log(np.linalg.diagonal(self.scale_tril)).sum(-1)

    def _kl(self, other: "MultivariateNormal") -> Value:
        spread = (solve_triangular(other.scale_tril, self.scale_tril, lower=True) ** 2).sum((-2, -1))
        quadratic = spread + other._distance(self.loc) - self.event_shape[0]
        return 0.5 * quadratic + other._log_det() - self._log_det()


class Bernoulli(Distribution):
    """1 with probability `probs`, else 0. Or give `logits`, which are exact where probabilities round off."""

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: bool | None = None) -> None:
        super().__init__(validate_args)
        given = as_floats(_one_of(probs=probs, logits=logits))
        self.probs: Array = given if logits is None else given.sigmoid()
        self._logits: Array = None if logits is None else given
        self.batch_shape = given.shape
        self._check((self.probs >= 0) & (self.probs <= 1), "probs between 0 and 1, and no NaN")

    logits = property(lambda self: logit(self.probs) if self._logits is None else self._logits)
    mean = property(lambda self: self.probs)
    variance = property(lambda self: self.probs * (1 - self.probs))
    stddev = property(lambda self: np.sqrt(self.variance))

    def sample(self, sample_shape: Shape = ()) -> Value:
        """Zeros and ones, in the dtype of the parameters."""
        return random.bernoulli(self.probs, self._size(sample_shape))

    def log_prob(self, value: Any) -> Value:
        """x log p + (1 − x) log(1 − p)."""
        value = as_floats(value, self.probs.dtype)
        self._check((value == 0) | (value == 1), "values of 0 or 1. For shares, pass validate_args=False")
        return self._mean_log_prob(value)

    def entropy(self) -> Value:
        """−p log p − (1 − p) log(1 − p)."""
        return -self._mean_log_prob(self.probs)

    def _mean_log_prob(self, share: Array) -> Value:
        """The mean of log_prob, if `share` of the draws are ones."""
        if self._logits is not None:
            logits, share = np.broadcast_arrays(self._logits, share)
            return -F.binary_cross_entropy_with_logits(logits, share, reduction="none")
        if squashed_by(self.probs) is sigmoid and share.shape == self.probs.shape:
            return -F.binary_cross_entropy(self.probs, share, reduction="none")  # which finds the logits
        return xlogy(share, self.probs) + weighted(1 - share, np.log1p(-self.probs))

    def _kl(self, other: "Bernoulli") -> Value:
        return self._mean_log_prob(self.probs) - other._mean_log_prob(self.probs)


class Categorical(Distribution):
    """A class from 0 to C − 1, given `probs` or `logits` of shape (..., C). Either is normalised."""

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: bool | None = None) -> None:
        super().__init__(validate_args)
        given = as_floats(_one_of(probs=probs, logits=logits))
        if not given.ndim:
            raise ValueError(
                "Categorical needs a last axis with a number for each class, not a single number."
            )
        if logits is None:
            self._check(given >= 0, "probs of at least 0. Raw scores go in logits=")
            self.probs = given / given.sum(-1, keepdims=True)
            self.logits = self.probs.log()
        else:
            self.probs, self.logits = given.softmax(), given.log_softmax()
        self.batch_shape = given.shape[:-1]
        self._check(self.probs == self.probs, "some class in each row that can be drawn, and no NaN or +∞")

    def sample(self, sample_shape: Shape = ()) -> Value:
        """Classes, as int64."""
        size = (*self._size(sample_shape), self.logits.shape[-1])
        return random.categorical(np.broadcast_to(self.logits.detach(), size))

    def log_prob(self, value: Any) -> Value:
        """The logarithm of the probability of each class in `value`."""
        classes = self.logits.shape[-1]
        chosen = as_indices(as_array(value), classes, "class")[..., None] == np.arange(classes)
        return where(chosen, self.logits, 0).sum(-1)

    def entropy(self) -> Value:
        """−Σ p log p."""
        return -self._mean_of(self.logits)

    @quiet
    def _mean_of(self, x: Value) -> Value:
        """Σ p x over the classes that can be drawn. An infinite x counts even if p has rounded to 0."""
        return where(self.logits == -np.inf, 0, where(np.isinf(x), x, self.probs * x)).sum(-1)

    def _outcomes(self) -> str:
        return f"{self.logits.shape[-1]} classes"

    @quiet
    def _kl(self, other: "Categorical") -> Value:
        return self._mean_of(self.logits - other.logits)


def _counts(rate: Array, key: Array) -> Array:
    """NumPy's sampler, seeded by `key`. It tries until it accepts a draw, which fixed arithmetic cannot."""
    return np.array(np.random.default_rng(int(key)).poisson(rate), rate.dtype)[()]


_poisson = Op("poisson", _counts, flat, None)


class Poisson(Distribution):
    """A count k, with probability rateᵏ exp(−rate) / k!."""

    def __init__(self, rate: Any, validate_args: bool | None = None) -> None:
        super().__init__(validate_args)
        self.rate = as_floats(rate)
        self.batch_shape = self.rate.shape
        self._check(self.rate >= 0, "rate ≥ 0. To learn one, pass the exp or the softplus of a parameter")

    mean = variance = property(lambda self: self.rate)
    stddev = property(lambda self: np.sqrt(self.rate))

    def sample(self, sample_shape: Shape = ()) -> Value:
        """Counts, in the dtype of the rate."""
        rates = np.broadcast_to(self.rate.detach(), self._size(sample_shape))
        return _poisson(rates, bits(()))

    def log_prob(self, value: Any) -> Value:
        """k log rate − rate − log k!."""
        counts, rate = as_floats(value, np.float64), as_floats(self.rate, np.float64)  # the terms cancel
        self._check((counts >= 0) & (np.floor(counts) == counts), "values that are whole numbers from 0")
        return (xlogy(counts, rate) - rate - gammaln(counts + 1)).astype(self.rate.dtype, copy=False)

    def _kl(self, other: "Poisson") -> Value:
        return xlogy(self.rate, self.rate) - xlogy(self.rate, other.rate) - self.rate + other.rate


def _parameters(*given: Any) -> list[Value]:
    """The parameters as Values. Numbers and arrays take the dtype of a Value among them, or else NumPy's."""
    given = tuple(x if isinstance(x, int | float) else as_array(x) for x in given)
    leading = [x for x in given if type(x) is Value and x.dtype.kind == "f"] or given
    dtype = np.result_type(*leading, 1.0)
    return [as_floats(x, None if getattr(x, "requires_grad", False) else dtype) for x in given]


def _one_of(**choices: Any) -> Any:
    given = [x for x in choices.values() if x is not None]
    if len(given) != 1:
        raise ValueError(f"Pass exactly one of {', '.join(choices)}.")
    return given[0]
