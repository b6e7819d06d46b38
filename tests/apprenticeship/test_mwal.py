import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmdp
from jaxmdp import Status
from jaxmdp.apprenticeship import (
    estimate_features,
    mwal,
    published_counts,
    solve_game,
)
from tests.apprenticeship import models
from tests.apprenticeship.models import KEY, STAY, SWITCH

UNTIED = np.diag([1, 0.9])
"""With plain indicators the first round would tie, and copy the expert by luck."""


@jax.jit
def _play(arguments, features, expert, epsilon):
    mdp = jaxmdp.tabular(**arguments)
    return mwal(KEY, mdp, features, expert, num_rounds=500, epsilon=epsilon)


def play_small(table, features, expert, epsilon=0.002, **changes):
    """Pads to 4 states and 3 actions, so that one compiled program serves them all."""
    states, actions, _ = table.shape
    features = features if features.ndim == 3 else features[:, None]
    padded, wide = np.full((4, 3, 4), 0.25), np.zeros((4, 3, 2))
    padded[:states, :actions] = np.pad(table, ((0, 0), (0, 0), (0, 4 - states)))
    wide[:states, :actions] = features
    arguments = {
        "probabilities": padded,
        "rewards": np.zeros(4),
        "action_mask": np.tile(np.arange(3) < actions, (4, 1)),
        "terminal": np.zeros(4, bool),
        "start": np.eye(4)[0],
    }
    found = _play(arguments | changes, wide, np.array(expert, float), epsilon)
    return dataclasses.replace(found, policy=found.policy[:states, :actions])


@pytest.mark.parametrize("seed", range(10))
def test_random_models_come_within_a_hundredth_of_the_value(seed):
    table, features, expert = models.random_model(seed)
    mdp = jaxmdp.tabular(table, np.zeros(20))
    means = models.long_run_features(table, features, expert)
    found = mwal(KEY, mdp, features, means, num_rounds=2000)
    value = solve_game(mdp, features, means).value
    own = models.long_run_features(table, features, found.policy)
    assert (found.status, found.num_rounds) == (Status.OK, 2000)
    assert value - (own - means).min() <= found.gap < 0.01
    assert (own > means).all()
    assert (found.lower <= value).all()
    assert (found.upper >= value).all()
    np.testing.assert_allclose(found.features, own, atol=1e-5)


def test_the_gridworld_is_certified_within_a_hundred_rounds():
    problem = jaxmdp.zoo.make("gridworld", size=16, regions=16)
    mdp = problem.table()
    expert = problem.policies[problem.policy_names.index("noise-85")]
    means = jaxmdp.exact.evaluate(mdp, expert).stationary @ problem.features
    found = mwal(KEY, mdp, problem.features, means, num_rounds=2000, epsilon=0.05 / 3)
    assert found.status == Status.OK
    assert found.num_rounds <= 100
    own = jaxmdp.exact.evaluate(mdp, found.policy).stationary @ problem.features
    # Both sets of features sum to 1, so v* is 0.
    assert -(own - means).min() <= found.gap <= 0.05 / 3
    assert published_counts(16, epsilon=0.05)[0] == 159_702


def test_the_sign_is_right_and_the_mixture_beats_its_last_policy():
    table, features = models.stay_or_switch(), UNTIED
    expert = [0.5, 0.5] @ UNTIED
    found = play_small(table, features, expert)
    assert (models.mixture_features(table, features, found) - expert).min() > -0.002
    last = found.policies[found.num_rounds - 1, :2]
    assert models.advantage(table, features, last, expert) < -0.36


def test_the_stationary_policy_averages_occupancies_and_not_actions():
    table = models.stay_or_switch()
    found = play_small(table, UNTIED, [0.54, 0.46] @ UNTIED)
    played = np.asarray(found.policies[: found.num_rounds, :2])
    assert {*map(tuple, played.tolist())} == {(STAY, SWITCH), (SWITCH, STAY)}
    share = models.long_run_shares(table, found.policy)[1]
    assert share == pytest.approx(0.46, abs=0.002 / 0.9)
    assert models.long_run_shares(table, np.eye(2)[played].mean(0))[1] < 0.11


def test_a_stationary_policy_that_depends_on_its_start_is_flagged():
    table, features = models.stay_or_switch(leak=0), np.eye(2)
    found = play_small(table, features, [0.5, 0.5])
    assert found.status == Status.MULTICHAIN
    np.testing.assert_allclose(found.features, 0.5, atol=0.002)
    np.testing.assert_allclose(found.policy_features, [1, 0])


def test_a_periodic_model_is_planned_for():
    # The cycles 0-1 and 0-2-3 take turns; undamped value iteration never settles.
    table = np.eye(4)[[[1, 2], [0, 0], [3, 3], [0, 0]]]
    features = np.array([[0, 0], [1, 0], [0, 0], [0, 1]])
    found = play_small(table, features, [0, 0])
    assert found.status == Status.OK
    assert models.advantage(table, features, found.policy, 0) > 1 / 5 - 0.002


def test_a_far_reward_is_preferred_in_a_weakly_communicating_model():
    # State 0 is transient. Leaving 1 for the better 3 takes 200 steps with no reward.
    table = np.eye(4)[[[1, 1], [1, 2], [2, 1], [3, 1]]]
    table[2, 0] = [0, 0, 0.995, 0.005]
    features = np.array([[1, 1], [0.8, 0.8], [0, 0], [0.9, 0.9]])
    found = play_small(table, features, [0, 0])
    assert (found.status, found.num_rounds) == (Status.OK, 1)
    assert models.advantage(table, features, found.policy, 0) == pytest.approx(0.9)
    assert float(found.lower[0]) <= 0.9 <= float(found.upper[0])  # Despite rounding.


@pytest.mark.parametrize("seed", range(60))
def test_the_bounds_hold_on_awkward_models(seed):
    arguments, table = models.awkward_model(seed)
    rng, start = np.random.default_rng(seed), arguments["start"]
    features, expert = rng.random((4, 3, 2)), rng.random(2) / 4 + 0.3
    found = play_small(table, features, expert, epsilon=0.01, **arguments)
    mask, last = arguments["action_mask"], found.num_rounds - 1
    value = models.value_by_enumeration(table, features, expert, start, mask)
    own = models.mixture_features(table, features, found, start)
    np.testing.assert_allclose(found.features, own, atol=1e-5)
    assert found.lower[last] <= (own - expert).min() <= value + 1e-9
    assert value <= found.upper[last]
    assert found.gap <= 0.01


def test_work_stops_at_the_first_round_that_is_certified():
    table, features = models.hub()
    found = play_small(table, features, [0, 0], epsilon=0.01)
    count = int(found.num_rounds)
    gaps = np.asarray(found.upper - found.lower)
    assert gaps[count - 1] == found.gap <= 0.01 < gaps[: count - 1].min()
    assert np.isnan(gaps[count:]).all()
    expected = (np.arange(500) < count) / count
    np.testing.assert_allclose(found.probabilities, expected, rtol=1e-6)


def test_an_epsilon_that_is_not_reached_is_reported_with_valid_bounds():
    found = play_small(*models.hub(), [0, 0], epsilon=1e-9)
    assert (found.status, found.num_rounds) == (Status.NOT_CONVERGED, 500)
    assert found.lower[-1] <= 20 / 61 <= found.upper[-1]


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({"features": 2 * np.eye(2)}, Status.INVALID_INPUT),
        ({"features": np.full((2, 2), np.nan)}, Status.INVALID_INPUT),
        ({"expert": [0.5, 1.5]}, Status.INVALID_INPUT),
        ({"epsilon": 0.0}, Status.INVALID_INPUT),
        ({"table": models.stay_or_switch() / 2}, Status.INVALID_MODEL),
    ],
)
def test_bad_values_give_a_status_and_no_figures(changes, status):
    good = {"table": models.stay_or_switch(), "features": np.eye(2), "expert": [0, 0]}
    found = play_small(**good | changes)
    assert found.status == status
    assert np.isnan(found.gap)
    assert np.isnan(found.policy).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_rounds": 0}, "num_rounds must be between"),
        ({"num_rounds": 10**9}, "num_rounds must be between"),
        ({"exploration": 2}, "exploration must be"),
        ({"epsilon": np.ones(2)}, "epsilon must be one number"),
        ({"planner": lambda key, rewards, bias: bias}, r"must return \(actions, bias"),
        ({"mdp": jaxmdp.zoo.make("two-state").mdp}, "needs a model from jaxmdp.tab"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    mdp = jaxmdp.tabular(models.stay_or_switch(), np.zeros(2))
    good = {"mdp": mdp, "features": np.eye(2), "expert_features": [0, 0]}
    with pytest.raises(ValueError, match=message):
        mwal(KEY, **good | {"num_rounds": 5} | changes)


def test_one_feature_takes_one_best_response():
    table, features, _ = models.random_model(0, features=1)
    mdp = jaxmdp.tabular(table, features[:, 0])
    found = mwal(KEY, mdp, features, [0.5], num_rounds=9, learning_rate="published")
    assert (found.status, found.num_rounds) == (Status.OK, 1)
    best = jaxmdp.exact.solve(mdp).gain
    assert found.policy_features[0] == pytest.approx(best, abs=1e-5)
    assert found.gap < 1e-4
    assert published_counts(1, epsilon=0.1)[0] == 1


def test_a_users_planner_is_followed_but_not_trusted():
    table = models.stay_or_switch(leak=0)
    mdp = jaxmdp.tabular(table, np.zeros(2))

    def play(action, rate):
        def stubborn(key, rewards, bias):
            return jnp.full(2, action), bias

        options = {"num_rounds": 20, "planner": stubborn, "exploration": 0.01}
        return mwal(KEY, mdp, np.eye(2), [0.5, 0.5], learning_rate=rate, **options)

    found = jax.vmap(play)(jnp.array([SWITCH, STAY, 2, STAY]), 2.5 - jnp.arange(4))
    assert (found.policies[0] == SWITCH).all()
    # Its own gains would make the gap 0, though it is 0.41 short of v* = 0.
    assert found.gap[0] >= -models.advantage(table, np.eye(2), [SWITCH] * 2, 0.5) > 0.4
    assert (found.policy[1] > 0).all()
    shares = models.long_run_shares(table, found.policy[1])
    np.testing.assert_allclose(shares, found.features[1], atol=0.01)
    faults = [
        Status.INVALID_POLICY,
        Status.INVALID_INPUT,
    ]  # No action 2; a rate of -0.5.
    assert found.status.tolist() == [Status.OK, Status.OK, *faults]


def test_theorem_8_holds_with_its_published_constants():
    table, features = models.stay_or_switch(), np.eye(2)
    mdp, epsilon, seeds = jaxmdp.tabular(table, np.zeros(2)), 0.25, 40
    rounds, copies = published_counts(2, epsilon=epsilon)
    assert (rounds, copies) == (1598, 1263)
    experts = np.random.default_rng(0).dirichlet([1, 0.2], (seeds, 2))

    def learn(key, expert):
        means = estimate_features(key, mdp, features, expert, num_copies=copies)
        options = {"num_rounds": rounds, "learning_rate": "published"}
        return means, mwal(key, mdp, features, means, **options)

    means, found = jax.jit(jax.vmap(learn))(jax.random.split(KEY, seeds), experts)
    truth = np.array([models.long_run_shares(table, expert) for expert in experts])
    assert (found.status == Status.OK).all()
    # Any expert can be matched and none beaten, so v* is 0.
    shortfall = (truth - found.features).max(1)
    assert shortfall.max() <= epsilon
    assert (shortfall <= found.gap + 2 * means.error).all()
    # Lemma 18, with the fourfold smaller count that suffices for features in [0, 1].
    errors = np.asarray(means.mean - truth)[:, 0]
    np.testing.assert_allclose(means.error, epsilon / 6, rtol=1e-3)
    assert (abs(errors) > means.error).mean() <= 0.05
    assert abs(errors.mean()) < 4 * errors.std() / math.sqrt(seeds)

    # The same rounds, in NumPy, with the loss (g + 1) / 2.
    replies = [models.long_run_shares(table, p) for p in ([0, 1], [1, 0])]
    weights, played = np.ones(2), []
    for _ in range(rounds):
        played.append(max(replies, key=lambda reply: reply @ weights))
        loss = (played[-1] - np.asarray(means.mean[0]) + 1) / 2
        weights *= np.exp(-math.sqrt(math.log(2) / rounds) * loss)
    np.testing.assert_allclose(found.features[0], np.mean(played, 0), atol=1e-3)
