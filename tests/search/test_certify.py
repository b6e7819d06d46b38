"""Certificates of frozen distributions: exact values, coverage and refusals."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jaxmdp import Status, search
from jaxmdp._src.search.binomial import binomial_upper_bound
from jaxmdp.search import Gaussian

KEY = jax.random.key(0)
STANDARD = Gaussian(0.0, 0.0)
RUNS = 1000
ALLOWED = stats.binom.ppf(0.999, RUNS, 0.05)


def two_point(key, x, params):
    low, high, chance = params
    return jnp.where(jax.random.uniform(key) < chance, high, low)


@jax.jit
def repeated(params, delta=0.05, seed=0):
    def once(key):
        return search.certify(
            key, two_point, STANDARD, params, cost_bound=1, num_samples=100, delta=delta
        )

    return jax.vmap(once)(jax.random.split(jax.random.key(seed), RUNS))


def certificates(low, high, chance, delta=0.05, seed=0):
    return repeated(np.array([low, high, chance], "f4"), delta, seed)


@pytest.mark.parametrize("trials", [1, 50, 10_000, 2**24])
def test_the_binomial_bound_is_clopper_and_pearsons(trials):
    counts = np.unique([0, min(3, trials - 1), trials // 2, trials - 1])
    bound = jax.jit(jax.vmap(binomial_upper_bound, (0, None, None)), static_argnums=1)
    for delta in (0.05, 1e-9):
        found = bound(np.append(counts, trials), trials, jnp.float32(delta))
        expected = np.append(stats.beta.isf(delta, counts + 1, trials - counts), 1)
        np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_delta_is_split_among_the_cost_and_the_constraints():
    def cost(key, x, params):
        return x > 0, jnp.array([x - 1, x - 2])

    count = 2051  # Two chunks, with one run to spare.
    found = search.certify(KEY, cost, STANDARD, cost_bound=1.0, num_samples=count)
    hits = count * np.append(found.mean_cost, found.violation_rate)
    np.testing.assert_allclose(hits, hits.round(), atol=1e-3)
    chances = stats.norm.sf([0, 1, 2])
    assert (abs(hits - count * chances) < 4 * stats.binom.std(count, chances)).all()
    exact = stats.beta.isf(0.05 / 3, hits.round() + 1, count - hits.round())
    bounds = np.append(found.bound, found.violation_bound)
    assert (exact <= bounds).all()
    np.testing.assert_allclose(bounds, exact, rtol=1e-4)


def test_a_rare_large_cost_is_covered_though_most_batches_miss_it():
    truth = 0.01 + 0.99 * 0.001
    found = certificates(0.001, 1.0, 0.01)
    assert (found.bound < truth).sum() <= ALLOWED
    # With the greatest cost seen in place of cost_bound, all these batches would fail.
    assert (found.mean_cost < 0.002).mean() > 0.3
    naive = search.pac_bound(
        STANDARD,
        STANDARD,
        np.zeros(100),
        np.full(100, 0.001),
        cost_bound=0.001,
        alpha=245,
    )
    assert naive < truth / 5


@pytest.mark.parametrize("chance", [0.1, 0.5, 0.9])
def test_the_bound_holds_and_beats_hoeffding_on_low_variance(chance):
    assert (certificates(0.0, 1.0, chance).bound < chance).sum() <= ALLOWED
    narrow = certificates(0.4, 0.5, chance).bound - (0.4 + 0.1 * chance)
    assert (narrow < 0).sum() <= ALLOWED
    assert narrow.mean() < np.sqrt(np.log(20) / 200) / 2


def test_trying_again_needs_a_shrinking_delta():
    def ever_wrong(deltas):
        tries = [certificates(0, 1, 0.5, delta, t) for t, delta in enumerate(deltas)]
        return np.any([found.bound < 0.5 for found in tries], 0).sum()

    assert ever_wrong([0.05] * 10) > ALLOWED
    assert ever_wrong([0.05 / (t * (t + 1)) for t in range(1, 11)]) <= ALLOWED


@pytest.mark.parametrize("cost", [-1.0, -1e-6, 1.001, np.inf, np.nan])
def test_a_cost_out_of_range_gives_a_status_and_no_certificate(cost):
    found = certificates(0.0, cost, 0.5)
    assert (found.status == Status.COST_OUT_OF_RANGE).all()
    assert np.isnan([found.bound, found.mean_cost]).all()


def test_a_traced_delta_out_of_range_gives_a_status():
    found = certificates(0.0, 1.0, 0.5, delta=1.5)
    assert (found.status == Status.INVALID_INPUT).all()
    assert np.isnan(found.bound).all()


def test_a_run_that_blows_up_does_not_pass_for_a_safe_one():
    def cost(key, x, clearance):
        return x > 2, -clearance

    @jax.jit
    def status(centre, clearance):
        def draw(key):
            return centre + jax.random.uniform(key)

        found = search.certify(KEY, cost, draw, clearance, cost_bound=1, num_samples=9)
        return found.status

    assert status(0.0, 1.0) == Status.OK
    assert status(0.0, np.nan) == Status.COST_OUT_OF_RANGE
    assert status(np.nan, 1.0) == Status.INVALID_INPUT


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"num_samples": 0}, "num_samples"),
        ({"num_samples": 2**24 + 1}, "num_samples"),
        ({"cost_bound": np.inf}, "cost_bound must be positive and finite"),
        ({"distribution": np.zeros(2)}, "distribution, unless a Gaussian"),
        ({"cost_fn": lambda key, x, params: jnp.zeros(2)}, "one scalar cost"),
    ],
)
def test_bad_arguments_are_named(change, message):
    arguments = {"cost_fn": two_point, "distribution": STANDARD, "params": (0, 1, 0.5)}
    with pytest.raises(ValueError, match=message):
        search.certify(KEY, **arguments | {"cost_bound": 1, "num_samples": 9} | change)


@jax.jit
def from_chained_logs(candidate, scale=1.0):
    """Five batches, each of whose behaviours chases the good runs of the last."""

    def batch(mean, key):
        x = mean + jax.random.normal(key, (200,))
        costs = (x > 0).astype(float)
        return 0.3 * x.mean(where=costs == 0), (Gaussian(mean, 0.0), x, scale * costs)

    def once(key):
        _, logs = jax.lax.scan(batch, 0.3, jax.random.split(key, 5))
        found = {
            method: search.certify_logged(candidate, *logs, cost_bound=1, method=method)
            for method in ("betting", "catoni")
        }
        return found, logs[2].mean()

    return jax.vmap(once)(jax.random.split(KEY, RUNS))


def test_logs_of_adaptive_behaviours_certify_a_fixed_candidate():
    found, unweighted = from_chained_logs(Gaussian(0.2, -0.1), 1.0)
    truth = stats.norm.cdf(0.2 / np.exp(-0.1))
    assert (unweighted + np.sqrt(np.log(20) / 2000) < truth).mean() > 0.9
    for certificate in found.values():
        assert (certificate.bound < truth).sum() <= ALLOWED
        assert certificate.bound.mean() < truth + 0.13
        error = certificate.mean_cost.std() / np.sqrt(RUNS)
        assert abs(certificate.mean_cost.mean() - truth) < 4 * error
    assert found["betting"].bound.mean() < found["catoni"].bound.mean()


def test_betting_needs_no_finite_divergence():
    found, _ = from_chained_logs(Gaussian(0.0, 0.5), 1.0)
    assert (found["catoni"].bound == 1).all()
    assert (found["betting"].bound < 0.5).sum() <= ALLOWED
    assert found["betting"].bound.mean() < 0.65


def test_a_candidate_that_the_logs_never_visit_gets_no_credit():
    found, _ = from_chained_logs(Gaussian(40.0, 0.0), 1.0)
    for certificate in found.values():
        assert (certificate.mean_cost == 0).all()
        assert (certificate.bound == 1).all()


def test_negative_logged_costs_are_refused():
    found, _ = from_chained_logs(Gaussian(0.0, 0.0), -1.0)
    for certificate in found.values():
        assert (certificate.status == Status.COST_OUT_OF_RANGE).all()
        assert np.isnan(certificate.bound).all()


def test_logged_constraints_are_bounded_each_in_its_place():
    x = np.random.default_rng(0).normal(size=4000)
    found = search.certify_logged(
        Gaussian(-0.2, 0.0),
        STANDARD,
        x,
        5.0 * (x > 0),
        cost_bound=5.0,
        violations=np.stack([x - 1, -x], 1),
        delta=1e-3,
    )
    truth = stats.norm.cdf([-0.2, -1.2, 0.2])
    excess = np.append(found.bound / 5, found.violation_bound) - truth
    assert ((excess > 0) & (excess < 0.07)).all()
