import math

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxmdp import Status
from jaxmdp.apprenticeship import hedge

ROUNDS, CHOICES = 2000, 4
BOUND = 2 * math.sqrt(ROUNDS * math.log(CHOICES))


def published_weights(losses):
    totals = np.cumsum(losses, 0) - losses
    weights = np.exp(-math.sqrt(math.log(CHOICES) / ROUNDS) * totals)
    return weights / weights.sum(1, keepdims=True)


def regret(weights, losses):
    return (np.asarray(weights, float) * losses).sum() - losses.sum(0).min()


def punish_the_leader():
    losses = np.zeros((ROUNDS, CHOICES))
    losses[0] = np.arange(CHOICES) / CHOICES
    for row in losses[1:]:
        row[losses.sum(0).argmin()] = 1
    return losses


def change_the_best():
    return 1 - np.eye(CHOICES)[(np.arange(ROUNDS) > 0.4 * ROUNDS).astype(int)]


def coin_flips():
    return np.random.default_rng(0).integers(2, size=(ROUNDS, CHOICES)).astype(float)


@pytest.mark.parametrize("rate", [None, "published"])
@pytest.mark.parametrize("sequence", [punish_the_leader, change_the_best, coin_flips])
def test_regret_stays_under_the_bound(sequence, rate):
    losses = sequence()
    run = hedge(losses, learning_rate=rate)
    assert run.regret == pytest.approx(regret(run.weights, losses), abs=0.01)
    assert run.regret < 9 / 16 * BOUND  # What the published rate really ensures.


def test_the_sequences_defeat_following_the_leader_and_not_learning():
    assert hedge(punish_the_leader(), learning_rate=1e4).regret > 10 * BOUND
    assert hedge(change_the_best(), learning_rate=0.0).regret > 2 * BOUND


def test_the_published_rate_gives_the_published_weights():
    losses = coin_flips()
    weights = hedge(losses, learning_rate="published").weights
    np.testing.assert_allclose(weights, published_weights(losses), atol=1e-5)


def test_adahedge_needs_no_range_and_never_looks_ahead():
    losses = coin_flips()
    weights = hedge(losses).weights
    np.testing.assert_allclose(hedge(1000 * losses - 70).weights, weights, atol=1e-3)
    losses[100:] = 1 - losses[100:]
    np.testing.assert_array_equal(hedge(losses).weights[:101], weights[:101])


@pytest.mark.parametrize("rate", [None, "published"])
def test_one_choice_has_all_the_weight(rate):
    run = hedge(coin_flips()[:, :1], learning_rate=rate)
    assert (run.weights == 1).all()
    assert (run.regret, run.status) == (0, Status.OK)


def test_rates_can_be_mapped_and_a_bad_one_spoils_only_itself():
    losses, rates = coin_flips(), np.array([0.1, -1, np.nan])
    runs = jax.vmap(lambda rate: hedge(losses, learning_rate=rate))(rates)
    assert runs.status.tolist() == [Status.OK] + 2 * [Status.INVALID_INPUT]
    assert np.isnan(runs.regret[1:]).all()
    alone = hedge(losses, learning_rate=0.1)
    np.testing.assert_allclose(runs.weights[0], alone.weights, atol=1e-6)


def test_bad_input_is_reported():
    losses = coin_flips()
    with pytest.raises(ValueError, match="rounds, choices"):
        hedge(losses[0])
    with pytest.raises(ValueError, match="None, 'published' or one number"):
        hedge(losses, learning_rate="adaptive")
    losses[5, 1] = np.inf
    assert hedge(losses).status == Status.INVALID_INPUT


@given(st.integers(0, 3 * 5000 - 1), st.sampled_from([np.nan, np.inf, -np.inf]))
def test_one_fault_among_many_losses_is_found(place, fault):
    losses = np.where(np.arange(3 * 5000) == place, fault, 0.5).reshape(3, 5000)
    assert hedge(losses).status == Status.INVALID_INPUT


def test_losses_that_overflow_are_refused():
    assert hedge([[3e38, -3e38]] * 3).status == Status.INVALID_INPUT
