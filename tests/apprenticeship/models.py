"""Small models, and answers for them that owe nothing to the library."""

import itertools

import jax
import numpy as np
from scipy import optimize

KEY = jax.random.key(0)
STAY, SWITCH = 0, 1


def stay_or_switch(leak=0.01):
    """Two states, to go with indicator features. Against staying, v* is 0."""
    return np.array([[[1 - leak, leak], [0.9, 0.1]], [[leak, 1 - leak], [0.99, 0.01]]])


def hub():
    """Stay, visit feature 0 for a step, or visit feature 1 for 20 steps on average."""
    table = np.array([np.eye(3), [[1, 0, 0]] * 3, [[0.05, 0, 0.95]] * 3])
    return table, np.eye(3)[:, 1:]


def random_model(seed, states=20, actions=3, features=5):
    """The table, the features and a stochastic expert."""
    rng = np.random.default_rng(seed)
    return (
        rng.dirichlet(np.full(states, 0.3), (states, actions)),
        rng.random((states, features)),
        rng.dirichlet(np.ones(actions), states),
    )


def as_rows(policy, actions):
    policy = np.asarray(policy)
    return np.eye(actions)[policy] if policy.ndim == 1 else policy.astype(float)


def long_run_shares(table, policy, start=None):
    """The limit of the lazy chain's powers, by squaring, which never subtracts."""
    chain = np.einsum("sa,sat->st", as_rows(policy, table.shape[1]), table)
    chain = chain + np.eye(len(chain))
    for _ in range(400):
        chain /= chain.sum(1, keepdims=True)
        chain = chain @ chain
    return chain[0] if start is None else start @ chain


def long_run_features(table, features, policy, start=None):
    rows = as_rows(policy, table.shape[1])
    if features.ndim == 3:
        features = np.einsum("sa,saf->sf", rows, features)
    return long_run_shares(table, rows, start) @ features


def advantage(table, features, policy, expert_features, start=None):
    return (long_run_features(table, features, policy, start) - expert_features).min()


def mixture_features(table, features, mixture, start=None):
    rounds = np.asarray(mixture.policies[: int(mixture.num_rounds)])
    policies, counts = np.unique(rounds[:, : len(table)], axis=0, return_counts=True)
    each = [long_run_features(table, features, policy, start) for policy in policies]
    return counts @ np.array(each) / len(rounds)


def value_by_enumeration(table, features, expert_features, start=None, mask=None):
    """v* of the matrix game between features and all deterministic policies."""
    mask = np.ones(table.shape[:2], bool) if mask is None else mask
    policies = itertools.product(*map(np.flatnonzero, mask))
    payoffs = np.array([long_run_features(table, features, p, start) for p in policies])
    payoffs += 2 - expert_features
    ones = np.ones(len(payoffs))
    return 1 / optimize.linprog(ones, -payoffs.T, -np.ones(payoffs.shape[1])).fun - 2


def awkward_model(seed, states=4, actions=3):
    """Sparse, so often periodic or multichain, with masks, an end and a random start.

    Returns `tabular`'s arguments, and the dense table with the restart written in.
    """
    rng = np.random.default_rng(seed)
    shape = (states, actions, states)
    table = np.eye(states)[rng.integers(states, size=shape[:2])]
    table += rng.random(shape) * (rng.random(shape) < 0.15)
    for state in np.flatnonzero(rng.random(states) < 0.25):
        table[state] = np.eye(states)[state]
    table /= table.sum(2, keepdims=True)
    mask = rng.random(shape[:2]) < 0.6
    mask[np.arange(states), rng.integers(actions, size=states)] = True
    terminal = (np.arange(states) == states - 1) & (rng.random() < 0.4)
    start = rng.dirichlet(np.ones(states)) * (np.arange(states) < 2)
    start /= start.sum()
    continuing = table * ~terminal + (table @ terminal)[..., None] * start
    given = {"action_mask": mask, "terminal": terminal, "start": start}
    return {"probabilities": table, "rewards": np.zeros(states), **given}, continuing
