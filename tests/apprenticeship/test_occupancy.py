import numpy as np
import pytest

import jaxmdp
from jaxmdp._src.apprenticeship.dynamics import dynamics_of
from jaxmdp._src.apprenticeship.occupancy import occupancy, rounding_error


def test_two_goals_share_the_time_by_chances_far_below_float32():
    # A walk pushed to its nearer end, with its states in a shuffled order.
    states = 81
    up = np.where(np.arange(states) < states // 2, 0.02, 0.98)
    up[states // 2] = 0.25
    place = np.random.default_rng(0).permutation(states)
    table = np.zeros((states, 1, states))
    table[place, 0, np.append(place[1:], place[-1])] = up
    table[place, 0, np.append(place[0], place[:-1])] = 1 - up
    balanced = np.cumprod(np.append(1, up[:-1] / (1 - up[1:])))
    assert balanced.min() < 1e-60

    dynamics = dynamics_of(jaxmdp.tabular(table, np.zeros(states)))
    shares = occupancy(dynamics, np.ones((states, 1))).shares[place]
    assert dynamics.window <= 3
    found = np.ldexp(np.asarray(shares.mantissa, float), shares.exponent)
    expected = balanced / balanced.sum()
    np.testing.assert_allclose(found, expected, rtol=rounding_error(dynamics))


def test_a_table_that_would_take_too_long_is_refused():
    successors = np.random.default_rng(0).integers(10_000, size=(10_000, 1, 4))
    mdp = jaxmdp.tabular(
        np.full(successors.shape, 0.25), np.zeros(10_000), successors=successors
    )
    with pytest.raises(ValueError, match="bandwidth squared may be at most"):
        dynamics_of(mdp)
