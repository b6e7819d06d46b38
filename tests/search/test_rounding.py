"""No false bound from low precision, extreme scales, or one NaN among many."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import stats

from jaxmdp import Status, search
from jaxmdp.search import FullGaussian, Gaussian

COUNT, DELTA = 5000, 1e-6
NOISE = np.random.default_rng(0).normal(size=(COUNT, 1))
FORMATS = {
    "float32": lambda x: x.astype("f4"),
    "float16": lambda x: x.astype("f2").astype("f4"),
    "bfloat16": lambda x: x.astype(jnp.bfloat16).astype("f4"),
    "float8": lambda x: x.astype(jnp.float8_e5m2).astype("f4"),
    "two decimals": lambda x: x.round(2).astype("f4"),
}


def normal(mean, std, full=False):
    mean, std = np.full(1, mean, "f4"), np.full(1, std, "f4")
    return FullGaussian(mean, std[None]) if full else Gaussian(mean, np.log(std))


def bounds(*logs, cost_bound=1.0):
    """By betting, by Catoni's bound, and by `pac_bound`."""
    options = {"cost_bound": cost_bound, "delta": DELTA}
    found = [
        search.certify_logged(*logs, method=method, **options).bound
        for method in ("betting", "catoni")
    ]
    found.append(search.pac_bound(*logs, alpha=0.07 / cost_bound, **options))
    return np.array(found, float)


@pytest.mark.parametrize("full", [False, True])
@settings(max_examples=150)
@given(
    logged=st.sampled_from(list(FORMATS)),
    mean=st.sampled_from([0.0, 2.0**-20, 1.0, -100.0, 3000.0]),
    log_std=st.floats(-10, 1),
    ratio=st.floats(0.3, 1.3),
    shift=st.sampled_from([0.0, 0.5]),
    step=st.sampled_from([0.0, -0.5, 0.5]),
)
@example(logged="bfloat16", mean=-100.0, log_std=-2, ratio=0.5, shift=0.0, step=0.0)
@example(logged="float32", mean=1.0, log_std=-9, ratio=1.2, shift=0.0, step=0.0)
def test_rounded_samples_give_no_false_bound(
    full, logged, mean, log_std, ratio, shift, step
):
    std = 10**log_std
    candidate = normal(mean + shift * std, ratio * std, full)
    truth = 0.5 + step * stats.norm.cdf((candidate.mean[0] - mean) / (ratio * std))
    samples, costs = FORMATS[logged](mean + std * NOISE), 0.5 + step * (NOISE[:, 0] > 0)
    assert (bounds(candidate, normal(mean, std, full), samples, costs) >= truth).all()


def test_rounding_that_is_fine_beside_the_spread_costs_little():
    pair, costs = (normal(0.8, 0.9), normal(1, 1)), 1.0 * (NOISE[:, 0] > 0)
    exact = bounds(*pair, 1 + NOISE, costs)
    narrow = bounds(*pair, (1 + NOISE).astype(jnp.bfloat16), costs)
    assert (exact < narrow).all()
    assert (narrow < exact + 0.005).all()


def test_costs_that_were_rounded_down_are_allowed_for():
    costs = np.full(COUNT, 0.53).astype(jnp.float8_e4m3fn)
    assert float(costs[0]) == 0.5
    assert (bounds(normal(0, 1), normal(0, 1), NOISE, costs) >= 0.53).all()


def uniform_cost(key, x, scale):
    return scale * jax.random.uniform(key)


@jax.jit
def at_scale(scale):
    options = {"cost_bound": scale, "delta": DELTA}
    law, costs = normal(0, 1), scale * stats.norm.cdf(NOISE[:, 0])
    key = jax.random.key(0)
    return (
        search.certify(key, uniform_cost, law, scale, num_samples=COUNT, **options),
        search.certify_logged(law, law, NOISE, costs, **options),
        search.certify_logged(law, law, NOISE, costs, method="catoni", **options),
    )


@given(st.floats(-37.9, 38.5))
@example(-37.9)
@example(30.9)
@example(38.4)
def test_costs_of_any_scale_are_bounded_or_refused(exponent):
    scale = 10**exponent
    for found in at_scale(scale):
        if scale > 2**103:
            assert found.status == Status.INVALID_INPUT
        else:
            assert scale / 2 <= float(found.bound)
            assert float(found.bound) <= 0.6 * scale + 1e-37 or scale > 1e27
            assert float(found.mean_cost) == pytest.approx(scale / 2, 0.05, 1e-37)


def test_a_known_cost_bound_that_is_too_large_is_named():
    with pytest.raises(ValueError, match=r"cost_bound must be positive and below 1\."):
        bounds(normal(0, 1), normal(0, 1), NOISE, np.zeros(COUNT), cost_bound=1e38)


@given(st.integers(0, COUNT - 1), st.booleans(), st.sampled_from([np.nan, np.inf]))
def test_one_fault_anywhere_in_a_long_log_is_found(place, in_costs, fault):
    samples, costs = NOISE.copy(), np.full(COUNT, 0.5)
    (costs if in_costs else samples)[place] = fault
    assert np.isnan(bounds(normal(0, 1), normal(0, 1), samples, costs)).all()
