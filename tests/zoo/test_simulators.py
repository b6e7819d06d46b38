"""Each simulator against its table, which is built by other means."""

import jax
import numpy as np
import pytest
from scipy import stats

from jaxmdp import MonotoneMDP, zoo

CASES = [
    *((name, {}) for name in zoo.names()[:6]),
    ("two-state", {"stay": 0.9}),
    ("access-control", {"servers": 3, "release": 0.4}),
    ("inventory", {"shelf_life": 3, "demand": 9, "price": 2, "cost": 0.25}),
    ("queue", {"states": 3, "arrival": 0.45}),
    ("riverswim", {"states": 2}),
    ("garnet", {"states": 5, "actions": 2, "successors": 1, "seed": 3}),
    ("gridworld", {"size": 5, "regions": 4}),
    ("queue-line", {"queues": 3, "capacity": 2}),
]
NUM_PAIRS, NUM_DRAWS = 150, 4000


def simulate(problem, state, action):
    """Next states, as indices, and rewards: `[pairs, NUM_DRAWS]` each."""
    mdp = problem.mdp
    if monotone := isinstance(mdp, MonotoneMDP):
        shape = np.asarray(mdp.top) + 1
        state = np.stack(np.unravel_index(state, shape), 1)
        action = problem.policies[action]
    keys = jax.random.split(jax.random.key(0), (len(state), NUM_DRAWS))
    step = jax.vmap(jax.vmap(mdp.step, (0, None, None, None)), (0, 0, 0, None))
    successors, rewards = map(
        np.asarray, jax.jit(step)(keys, state, action, mdp.params)
    )
    if monotone:
        successors = np.ravel_multi_index(np.moveaxis(successors, 2, 0), shape)
    return successors, rewards


@pytest.mark.parametrize(("name", "options"), CASES, ids=str)
def test_simulator_draws_from_its_table(name, options):
    problem = zoo.make(name, **options)
    table = problem.table()
    entries = table.transitions
    rows = np.random.default_rng(0).permutation(table.action_mask.size)[:NUM_PAIRS]
    successors, rewards = simulate(problem, *np.divmod(rows, table.num_actions))

    low, high = problem.mdp.reward_range
    assert low <= rewards.min()
    assert rewards.max() <= high
    p_values = []
    for row, successor, reward in zip(rows, successors, rewards, strict=True):
        own = slice(*entries.row_starts[row : row + 2])
        # An outcome is a next state and a reward together.
        listed = entries.successors[own] + 1j * entries.rewards[own].round(4)
        drawn = successor + 1j * reward.astype(float).round(4)
        outcomes, index = np.unique(listed, return_inverse=True)
        chance = np.bincount(index, entries.probabilities[own]).clip(0, 1)
        counts = (drawn == outcomes[:, None]).sum(1)
        assert counts.sum() == NUM_DRAWS
        law = stats.binom(NUM_DRAWS, chance)
        p_values.extend(2 * np.minimum(law.cdf(counts), law.sf(counts - 1)))
    assert min(p_values) * len(p_values) > 1e-3


@pytest.mark.parametrize(("name", "options"), CASES, ids=str)
def test_reward_range_is_tight(name, options):
    problem = zoo.make(name, **options)
    entries = problem.table().transitions
    rewards = entries.rewards[entries.probabilities > 2.0**-26]
    low, high = problem.mdp.reward_range
    assert (low, high) == pytest.approx((rewards.min(), rewards.max()), rel=0.05)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("two-state", {"stay": 1}),
        ("access-control", {"release": 0.5}),
        ("inventory", {"demand": 2, "price": 3, "cost": 1}),
        ("queue", {"arrival": 0}),
        ("garnet", {"seed": 1}),
        ("gridworld", {"slip": 1, "regions": 4}),
        ("queue-line", {"arrival": 1, "capacity": 5}),
    ],
)
def test_new_option_values_do_not_retrace(name, options):
    traces = []
    traced = jax.jit(lambda mdp: traces.append(mdp))
    traced(zoo.make(name).mdp)
    traced(zoo.make(name, **options).mdp)
    assert len(traces) == 1


def test_queue_line_keeps_every_pair_of_states_in_order():
    problem = zoo.make("queue-line", queues=3, capacity=2)
    states = np.array(list(np.ndindex(3, 3, 3)))
    step = jax.vmap(jax.vmap(problem.mdp.step, (None, 0, None, None)), (0, *[None] * 3))
    keys = jax.random.split(jax.random.key(0), 100)
    after, _ = jax.jit(step)(keys, states, problem.policies[1], problem.mdp.params)
    below, above = np.nonzero((states[:, None] <= states).all(2))
    after = np.asarray(after)
    assert len(np.unique(after, axis=0)) == 4  # Every kind of event occurred.
    assert (after[:, below] <= after[:, above]).all()
