"""The divergence, Catoni's mean and Proposition 2, against float64 references."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special
from scipy import stats as reference

from jaxmdp import search, stats
from jaxmdp.search import FullGaussian, Gaussian

divergence = jax.jit(search.renyi_divergence, static_argnames="order")

DIAGONAL = Gaussian(np.array([0.3, -0.2]), np.log([0.9, 0.7]))
WIDER = Gaussian(np.array([0.0, 0.1]), np.log([1.1, 0.8]))
FULL = FullGaussian(np.array([0.1, 0.2]), np.array([[0.9, 0.0], [0.3, 0.6]]))
FULL_WIDER = FullGaussian(np.zeros(2), np.array([[1.2, 0.0], [0.1, 0.9]]))


def law(distribution):
    if isinstance(distribution, Gaussian):
        covariance = np.diag(np.exp(2 * distribution.log_std))
    else:
        covariance = distribution.scale_tril @ distribution.scale_tril.T
    return reference.multivariate_normal(distribution.mean, covariance)


def psi(x):
    return np.log1p(x + x * x / 2)


def plain_bound(candidate, behaviours, samples, costs, ranges, alpha, delta):
    target, total, spread = law(candidate), 0.0, 0.0
    for behaviour, x, cost, b in zip(behaviours, samples, costs, ranges, strict=True):
        proposal = law(behaviour)
        total += psi(alpha * cost * np.exp(target.logpdf(x) - proposal.logpdf(x))).sum()
        shift, blend = target.mean - proposal.mean, 2 * proposal.cov - target.cov
        logs = [np.linalg.slogdet(m)[1] for m in (proposal.cov, target.cov, blend)]
        d2 = shift @ np.linalg.solve(blend, shift) + np.dot(logs, (1, -0.5, -0.5))
        spread += b**2 * np.exp(d2)
    fit = (total - np.log(delta)) / (alpha * costs.size)
    return fit + alpha * spread / (2 * len(costs))


def logs_of(behaviours, ranges):
    rng = np.random.default_rng(0)
    samples = np.stack([law(each).rvs(50, rng) for each in behaviours])
    costs = np.maximum(rng.uniform(-0.3, 1, samples.shape[:2]), 0)
    return behaviours, samples, costs * ranges[:, None]


RANGES = np.array([1.0, 2.0, 0.5])
LOGS = logs_of([WIDER, DIAGONAL, WIDER], RANGES)


@pytest.mark.parametrize(
    ("p", "q", "order"),
    [
        (DIAGONAL, WIDER, 2),
        (DIAGONAL, WIDER, 1),
        (DIAGONAL, WIDER, 0.5),
        (FULL, FULL_WIDER, 2),
        (FULL, FULL_WIDER, 1),
        (DIAGONAL, FULL_WIDER, 3),
    ],
)
def test_the_divergence_matches_quadrature(p, q, order):
    axis, step = np.linspace(-15, 15, 301, retstep=True)
    grid = np.stack(np.meshgrid(axis, axis), -1)
    log_p, log_q = law(p).logpdf(grid), law(q).logpdf(grid)
    if order == 1:
        expected = (np.exp(log_p) * (log_p - log_q)).sum() * step**2
    else:
        mixed = order * log_p + (1 - order) * log_q
        expected = special.logsumexp(mixed, b=step**2) / (order - 1)
    assert divergence(p, q, order=order) == pytest.approx(expected, rel=2e-5)


def test_two_negative_eigenvalues_do_not_pass_for_a_finite_divergence():
    wide = FullGaussian(np.array([1.0, 0.0]), np.sqrt(3) * np.eye(2))
    assert np.linalg.det(2 * np.eye(2) - law(wide).cov) > 0
    assert divergence(wide, FullGaussian(np.zeros(2), np.eye(2)), order=2) == np.inf


def test_a_covariance_in_place_of_its_factor_gives_nan():
    mistaken = FullGaussian(FULL.mean, law(FULL).cov)
    assert np.isnan(divergence(mistaken, FULL_WIDER, order=2))


def test_a_pytree_gaussian_draws_and_scores_like_its_flat_form():
    tree = FullGaussian({"b": FULL.mean[1:], "a": FULL.mean[0]}, FULL.scale_tril)
    draws = jax.jit(lambda key: tree.sample(key, 20_000))(jax.random.key(0))
    flat = np.column_stack([draws["a"], draws["b"]])
    scores = jax.jit(tree.log_prob)(draws)
    np.testing.assert_allclose(scores, law(FULL).logpdf(flat), rtol=1e-5)
    five_errors = 5 * np.sqrt(2 / len(flat))
    np.testing.assert_allclose(np.cov(flat.T), law(FULL).cov, atol=five_errors)


@pytest.mark.parametrize(
    ("candidate", "logs"),
    [(DIAGONAL, LOGS), (FULL, logs_of([WIDER, FULL_WIDER, FULL], RANGES))],
)
def test_pac_bound_matches_a_plain_transcription(candidate, logs):
    for alpha in (0.01, 0.3, 20.0):
        found = search.pac_bound(candidate, *logs, cost_bound=RANGES, alpha=alpha)
        expected = plain_bound(candidate, *logs, RANGES, alpha, 0.05)
        assert found == pytest.approx(expected, rel=1e-5)


def test_a_choice_among_alphas_is_paid_for():
    alphas = np.array([0.03, 0.15, 0.9])
    found = search.pac_bound(DIAGONAL, *LOGS, cost_bound=RANGES, alpha=alphas)
    paid, free = (
        min(plain_bound(DIAGONAL, *LOGS, RANGES, alpha, delta) for alpha in alphas)
        for delta in (0.05 / 3, 0.05)
    )
    assert found == pytest.approx(paid, rel=1e-5)
    assert found > 1.01 * free


@pytest.mark.parametrize("cost", [-0.01, 0.6, np.nan])
def test_each_batch_is_held_to_its_own_cost_bound(cost):
    behaviours, samples, costs = LOGS
    costs = costs.copy()
    costs[2, 7] = cost
    logs = behaviours, samples, costs
    assert np.isnan(search.pac_bound(DIAGONAL, *logs, cost_bound=RANGES, alpha=0.1))


class TestIn100Dimensions:
    behaviour = Gaussian(np.zeros(100), np.zeros(100))
    candidate = Gaussian(np.full(100, 0.05), np.full(100, -0.02))
    samples = np.random.default_rng(1).normal(size=(1, 200, 100))
    costs = (samples[..., 0] > 0) * 0.7

    @staticmethod
    @jax.jit
    @jax.value_and_grad
    def bound(candidate, behaviour, samples, costs):
        return search.pac_bound(
            candidate, [behaviour], samples, costs, cost_bound=1.0, alpha=0.2
        )

    def plain(self, candidate, costs):
        logs = [self.behaviour], self.samples, costs
        return plain_bound(candidate, *logs, [1.0], 0.2, 0.05)

    @pytest.mark.parametrize("scale", [0.0, 1.0])
    def test_the_gradient_is_right_where_densities_underflow(self, scale):
        assert np.median(law(self.behaviour).pdf(self.samples).astype("f4")) == 0
        costs, at, h = scale * self.costs, self.candidate, 1e-6
        value, slope = self.bound(at, self.behaviour, self.samples, costs)
        assert value == pytest.approx(self.plain(at, costs), rel=1e-4)
        ahead, behind = (
            self.plain(Gaussian(at.mean + step, at.log_std - step), costs)
            for step in (h, -h)
        )
        along = np.sum(slope.mean) - np.sum(slope.log_std)
        assert along == pytest.approx((ahead - behind) / (2 * h), rel=1e-3)

    @pytest.mark.parametrize(("mean", "log_std"), [(0.0, 0.4), (30.0, 0.0)])
    def test_out_of_reach_the_bound_is_infinite_and_flat(self, mean, log_std):
        far = Gaussian(np.full(100, mean), np.full(100, log_std))
        value, slope = self.bound(far, self.behaviour, self.samples, self.costs)
        assert value == np.inf
        assert not np.any(jax.tree.leaves(slope))


def test_catoni_mean_keeps_its_digits_at_both_extremes():
    x = np.exp([-20.0, -1.0, 0.0, 3.0, 50.0])
    with np.errstate(over="ignore"):
        narrow = x.astype("f4")
        assert np.log(1 + narrow + narrow**2 / 2)[[0, -1]].tolist() == [0, np.inf]
    values = np.concatenate([x, -x, [0]])[:, None]
    mean = jax.jit(
        jax.vmap(jax.value_and_grad(lambda v: stats.catoni_mean(v, alpha=1)))
    )
    found, slopes = mean(values)
    np.testing.assert_allclose(found, [*psi(x), *-psi(x), 0], rtol=1e-5)
    size = np.abs(values)
    np.testing.assert_allclose(slopes, (1 + size) / (1 + size + size**2 / 2), rtol=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"alpha": 0.0}, "alpha must be positive"),
        ({"delta": 1.0}, "delta must be positive and below 1"),
        ({"cost_bound": np.ones(2)}, "one entry for each batch"),
        ({"behaviours": [WIDER]}, "1 behaviours for 3 batches"),
        ({"costs": np.zeros((3, 49))}, "samples have leading axes"),
        ({"candidate": Gaussian(jnp.zeros(3), 0.0)}, "do not match a mean"),
        ({"candidate": Gaussian(jnp.zeros(2), jnp.zeros(3))}, "log_std has shape"),
    ],
)
def test_bad_arguments_are_named(change, message):
    arguments = dict(zip(("behaviours", "samples", "costs"), LOGS, strict=True))
    arguments |= {"candidate": DIAGONAL, "cost_bound": 2.0, "alpha": 0.1}
    with pytest.raises(ValueError, match=message):
        search.pac_bound(**arguments | change)
