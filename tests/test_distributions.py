"""`tg.distributions` against SciPy's, with draws that follow them and two orders of derivatives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import tinygrad_edu as tg
from tinygrad_edu import Value
from tinygrad_edu.distributions import (
    Bernoulli,
    Categorical,
    MultivariateNormal,
    Normal,
    Poisson,
    kl_divergence,
)
from tinygrad_edu.testing import gradcheck

A, B = np.array([0.3, -1.2, 0.8]), np.array([-0.5, 0.4, 1.1])


def covariance(x):
    return np.outer(x, x) + np.eye(3)


def tril(x):
    return np.linalg.cholesky(covariance(x))


def gaussian(x):
    return stats.multivariate_normal(x, covariance(x))


def classes(x):
    return stats.rv_discrete(values=(range(3), special.softmax(x)))


# name: ours and SciPy's, from three free numbers
LAWS = {
    "normal": (lambda x: Normal(x, np.exp(x[0])), lambda x: stats.norm(x, np.exp(x[0]))),
    "covariance": (lambda x: MultivariateNormal(x, covariance(x)), gaussian),
    "precision": (lambda x: MultivariateNormal(x, precision_matrix=np.linalg.inv(covariance(x))), gaussian),
    "scale_tril": (lambda x: MultivariateNormal(x, scale_tril=tril(x)), gaussian),
    "coin logits": (lambda x: Bernoulli(logits=x), lambda x: stats.bernoulli(special.expit(x))),
    "coin sigmoid": (lambda x: Bernoulli(special.expit(x)), lambda x: stats.bernoulli(special.expit(x))),
    "coin probs": (lambda x: Bernoulli(special.ndtr(x)), lambda x: stats.bernoulli(special.ndtr(x))),
    "class logits": (lambda x: Categorical(logits=x), classes),
    "class probs": (lambda x: Categorical(np.exp(x)), classes),
    "poisson": (lambda x: Poisson(np.exp(3 * x)), lambda x: stats.poisson(np.exp(3 * x))),
}
each_law = pytest.mark.parametrize(("ours", "scipys"), LAWS.values(), ids=LAWS)


@pytest.fixture(autouse=True)
def seeded():
    tg.seed(0)


@each_law
def test_log_prob_entropy_and_moments(ours, scipys):
    law, reference = ours(Value(A)), scipys(A)
    x = law.sample((4, 2)).numpy()
    assert x.shape == (4, 2, *law.batch_shape, *law.event_shape)
    log_prob = getattr(reference, "logpmf", None) or reference.logpdf
    assert_allclose(law.log_prob(x).numpy(), log_prob(x), 1e-12, strict=True)
    assert_allclose(law.log_prob(x[0, 0]).numpy(), log_prob(x[0, 0]), 1e-12, strict=True)
    if not isinstance(law, Poisson):
        assert_allclose(law.entropy().numpy(), reference.entropy(), 1e-12)
    if not isinstance(law, Categorical):
        moments = (A, np.diag(covariance(A))) if law.event_shape else reference.stats()
        assert_allclose([law.mean.numpy(), law.variance.numpy()], moments, 1e-12)


@each_law
def test_draws_follow_the_law_and_estimate_the_divergence(ours, scipys):
    p, q, count = ours(A), ours(B), 40_000
    x = p.sample((count,))
    gaps = (p.log_prob(x) - q.log_prob(x)).numpy()
    assert (abs(gaps.mean(0) - kl_divergence(p, q).numpy()) < 4 * gaps.std(0) / count**0.5).all()
    assert_allclose(kl_divergence(p, p).numpy(), 0, atol=1e-13)
    theirs = scipys(A).rvs(size=count if p.event_shape else x.shape, random_state=0)
    mixed = (np.reshape(draws, (count, -1)) for draws in (x.numpy(), theirs))
    columns = [np.column_stack([draws, draws.sum(1)]) for draws in mixed]
    assert (stats.ks_2samp(*columns, method="asymp").pvalue > 1e-4).all()


def measures(ours, x):
    def measured(a, b):
        p = ours(a)
        total = p.log_prob(x).sum() + kl_divergence(p, ours(b)).sum()
        return total if isinstance(p, Poisson) else total + p.entropy().sum()

    return measured


@each_law
def test_two_orders_of_derivatives(ours, scipys):
    for x in (ours(A).sample(), ours(A).sample((2,))):
        gradcheck(measures(ours, x), A, B, order=2)


@each_law
def test_compiled_in_float32(ours, scipys):
    def step(a, b):
        x = ours(a).sample((5,))
        return x, *tg.value_and_grad(measures(ours, x))(a, b)

    def run(step):
        tg.seed(1)
        return [step(Value(np.float32(A / n)).detach(), np.float32(B)) for n in range(1, 5)]

    for compiled, eager in zip(run(tg.jit(step, strict=True)), run(step)):
        for found, expected in zip(compiled, eager):
            assert found.dtype in (np.float32, np.int64)
            assert_allclose(np.asarray(found), np.asarray(expected), 1e-4, 1e-4)


def test_rsample_carries_a_gradient_and_sample_does_not():
    loc, scale = Value(A), Value(2.0)
    x = Normal(loc, scale).rsample((5,))
    x.sum().backward()
    assert_array_equal(loc.grad, 5)
    assert_allclose(scale.grad, (x.numpy() - A).sum() / 2)
    gradcheck(lambda a: MultivariateNormal(a, covariance(a)).rsample((2,)), A, order=2)
    assert not Normal(loc, scale).sample().requires_grad


@pytest.mark.parametrize(
    "shapes", [((2, 3), (), (4, 1)), ((3,), (2,), (4, 2)), ((5, 1, 3), (2,), ()), ((3,), (4, 2), (2,))]
)
def test_batches_of_multivariate_normals(shapes):
    loc, roots, x = map(
        np.random.default_rng(0).normal, [0] * 3, [1] * 3, (shapes[0], (*shapes[1], 3, 3), (*shapes[2], 3))
    )
    matrices = roots @ roots.mT + np.eye(3)
    one = np.vectorize(stats.multivariate_normal.logpdf, signature="(d),(d),(d,d)->()")
    law = MultivariateNormal(loc, matrices)
    assert_allclose(law.log_prob(x).numpy(), one(x, loc, matrices), strict=True)
    assert law.sample((6,)).shape == (6, *law.batch_shape, 3)


def test_certain_and_impossible_outcomes():
    z = Value([800.0, -800.0])
    for coin in (Bernoulli(logits=z), Bernoulli(z.sigmoid())):
        assert coin.log_prob([0, 0]).tolist() == [-800, 0] and coin.entropy().tolist() == [0, 0]
    coin.log_prob([0, 0]).sum().backward()
    assert z.grad.tolist() == [-1, 0]
    assert Bernoulli([0.0, 1.0]).log_prob(1).tolist() == [-np.inf, 0]
    assert Poisson(0.0).log_prob([0, 1]).tolist() == [0, -np.inf]
    for given in ({"logits": Value([0, 0, -np.inf])}, {"probs": Value([1.0, 1.0, 0.0])}):
        law = Categorical(**given)
        (law.entropy() + law.log_prob(0) + kl_divergence(law, Categorical([1, 1, 2]))).backward()
        assert np.isfinite(next(iter(given.values())).grad).all()
        assert law.entropy().item() == pytest.approx(np.log(2))
        assert kl_divergence(Categorical([1, 1, 2]), law).item() == np.inf


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Normal(0, 0), "scale > 0"),
        (lambda: Bernoulli(0.5, 0.0), "exactly one of probs, logits"),
        (lambda: Bernoulli(1.5), "between 0 and 1"),
        (lambda: Bernoulli(0.5).log_prob(0.3), "validate_args=False"),
        (lambda: Bernoulli(0.5).rsample(), "no gradient"),
        (lambda: Categorical([-1, 2]), "logits="),
        (lambda: Categorical([0, 0]), "some class"),
        (lambda: Categorical([1, 1]).log_prob(2), "class 2 does not exist"),
        (lambda: Poisson(-1), "rate ≥ 0"),
        (lambda: Poisson(1).log_prob(0.5), "whole numbers"),
        (lambda: MultivariateNormal(A, np.eye(2)), r"\(3,\) and \(2, 2\)"),
        (lambda: MultivariateNormal(A, np.tri(3)), "symmetric"),
        (lambda: MultivariateNormal(A, -np.eye(3)), "positive definite"),
        (lambda: MultivariateNormal(A, scale_tril=np.ones((3, 3))), "zeros above"),
        (lambda: MultivariateNormal(A, np.eye(3)).log_prob(A[:, None]), r"\(\.\.\., 3\)"),
        (lambda: kl_divergence(Categorical([1]), Categorical([1, 2])), "1 classes and 2 classes"),
        (lambda: kl_divergence(Normal(0, 1), Poisson(1)), "Normal and Poisson"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_float32_keeps_its_dtype_and_its_digits():
    assert (
        Normal(np.float32([0]), 1).sample().dtype == Normal(Value(np.float32(0)), [1.0]).sample().dtype == "f"
    )
    assert_allclose(Poisson(np.float32(1e6)).log_prob(1e6).numpy(), stats.poisson(1e6).logpmf(1e6), 1e-6)
    assert_allclose(Bernoulli(np.float32(1e-9)).log_prob(0).numpy(), -1e-9, 1e-6)


def test_shares_are_taken_without_validation():
    assert Bernoulli(logits=0.0, validate_args=False).log_prob(0.3).item() == pytest.approx(-np.log(2))
