"""Chains on which a plausible way of coupling from the past is wrong."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxmdp
from jaxmdp import Status

COPIES = 20_000
KEY = jax.random.key(0)
CHAIN_A = [[0.5, 0.5], [1.0, 0.0]]


def chain(matrix, rewards):
    return jaxmdp.tabular(np.array(matrix)[:, None], rewards)


def run(mdp, policy=None, *, num_copies=COPIES, **options):
    policy = np.zeros(mdp.num_states, int) if policy is None else policy
    samples = jaxmdp.sample(KEY, mdp, policy, num_copies=num_copies, **options)
    return jax.device_get(samples)


def assert_mean(values, right, *naive):
    """Within four standard errors of `right`, with the power to tell each `naive`."""
    error = stats.sem(values.astype(float))
    assert abs(values.mean(dtype=float) - right) <= 4 * error
    assert all(abs(wrong - right) > 8 * error for wrong in naive)


@pytest.mark.parametrize("laziness", [0.0, 0.125])
def test_the_state_is_read_at_time_zero_on_replayed_rows(laziness):
    samples = run(chain(CHAIN_A, [0, 1]), laziness=laziness)
    coupled_forwards, fresh_rows_on_doubling = 0, 1 / 6
    assert_mean(samples.reward, 1 / 3, coupled_forwards, fresh_rows_on_doubling)
    np.testing.assert_array_equal(samples.reward, samples.state)


@pytest.mark.parametrize(
    ("cap", "low", "high", "dropped"), [(1, 0, 0.5, 0), (3, 0.25, 0.375, 2 / 7)]
)
def test_unfinished_copies_are_bracketed(cap, low, high, dropped):
    samples = run(chain(CHAIN_A, [0, 1]), laziness=0.0, max_depth=cap)
    assert_mean(samples.reward_low, low)
    assert_mean(samples.reward_high, high)
    unfinished = samples.status == Status.DEPTH_EXCEEDED
    assert_mean(samples.reward[~unfinished], dropped, 1 / 3)
    assert (samples.state[unfinished] == -1).all()
    assert np.isnan(samples.reward[unfinished]).all()


def test_rewards_come_from_a_row_that_the_coupling_never_read():
    pays_for_staying = jaxmdp.tabular(np.full((2, 1, 2), 0.5), np.eye(2)[:, None])
    assert_mean(run(pays_for_staying, laziness=0.0).reward, 0.5, 0.75)


def leave_step(key, state, action, _):
    leave = jnp.where(state == 1, 0.2, jnp.where(action == 0, 0.1, 0.5))
    return state ^ jax.random.bernoulli(key, leave), state.astype(float)


@pytest.mark.parametrize(
    "mdp",
    [
        jaxmdp.tabular([[[0.9, 0.1], [0.5, 0.5]], [[0.2, 0.8]] * 2], [0, 1]),
        jaxmdp.MDP(leave_step, num_states=2, num_actions=2, reward_range=(0, 1)),
    ],
    ids=["table", "simulator"],
)
def test_a_stochastic_policy_has_its_own_draw_in_every_entry(mdp):
    one_action_a_copy, one_uniform_for_both = 0.524, 1 / 3
    for horizon in (1, 5):
        samples = run(mdp, np.full((2, 2), 0.5), horizon=horizon)
        assert_mean(samples.reward, 0.6, one_action_a_copy, one_uniform_for_both)


def test_a_periodic_chain_needs_a_hold_coin_for_each_state():
    swap = chain([[0, 1], [1, 0]], [-1, -3])
    lazy = run(swap)
    assert (lazy.status == Status.OK).all()
    holds_pay_nothing = -2 * 7 / 8
    assert_mean(lazy.reward, -2, holds_pay_nothing)
    assert (run(swap, laziness=0.0, max_depth=99).status == Status.DEPTH_EXCEEDED).all()


def test_two_absorbing_states_keep_the_whole_bracket():
    mdp = jaxmdp.tabular(np.eye(2)[:, None], [0, 1], start=[0.5, 0.5])
    samples = run(mdp, max_depth=99)
    assert (samples.reward_low == 0).all()
    assert (samples.reward_high == 1).all()


def test_entries_of_one_row_are_independent():
    # Under one uniform for each row, these runs never meet.
    mdp = chain([[0.5, 0.5, 0], [0, 0.5, 0.5], [0.5, 0.5, 0]], [0, 1, 2])
    samples = run(mdp, laziness=0.0, max_depth=200)
    assert (samples.status == Status.OK).all()
    assert_mean(samples.reward, 1)


def test_a_slow_transient_state_adds_no_bias():
    mdp = chain([[0.5, 0.5, 0], [1, 0, 0], [0.001, 0, 0.999]], [0, 1, 50])
    assert_mean(run(mdp, laziness=0.0).reward, 1 / 3, 0)


def walled_step(key, state, action, _):
    inside = jnp.where((state == 1) & jax.random.bernoulli(key), 2, 1)
    return jnp.where(state == 0, 0, inside), state / 2


def test_walls_are_left_out_by_a_mask():
    sizes = {"num_states": 3, "num_actions": 1, "reward_range": (0, 1)}
    mdp = jaxmdp.MDP(walled_step, **sizes, state_mask=[False, True, True])
    assert_mean(run(mdp).reward, 2 / 3)


def test_the_defaults_reach_a_million_rows():
    slow = chain([[1 - 2e-7, 2e-7], [8e-7, 1 - 8e-7]], [0, 1])
    assert (run(slow, num_copies=8).status == Status.OK).all()


def test_the_whole_law_of_a_sparse_model_matches_linear_algebra():
    rng, states = np.random.default_rng(0), 300
    successors = rng.integers(states, size=(states, 2, 12))
    laws = rng.dirichlet(np.full(12, 5), (states, 2))
    mdp = jaxmdp.tabular(laws, rng.random(states), successors=successors)
    policy = rng.integers(2, size=states)
    matrix, every = np.zeros((states, states)), np.arange(states)
    np.add.at(matrix, (every[:, None], successors[every, policy]), laws[every, policy])
    law = np.linalg.matrix_power(matrix, 200)[0]
    counts = np.bincount(run(mdp, policy).state, minlength=states)
    assert stats.chisquare(counts, law * COPIES).pvalue > 1e-4
    assert stats.chisquare(counts).pvalue < 1e-20


def test_a_long_horizon_does_not_drift_in_float32():
    mdp = chain([[0.5, 0.5], [0.5, 0.5]], [0.1, 0.1 + 1e-9])
    wide = jaxmdp.MDP(
        mdp.step, mdp.params, num_states=2, num_actions=1, reward_range=(0, 1)
    )
    # A plain float32 sum of this length is off by 1%.
    rewards = run(wide, num_copies=8, horizon=10**6).reward
    np.testing.assert_allclose(rewards, 0.1, rtol=1e-6)
