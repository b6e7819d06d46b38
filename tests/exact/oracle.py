"""Random models, and their values by slow methods that share nothing with `exact`."""

import decimal
import itertools

import numpy as np


def random_model(seed, *, states=7, actions=3, decades=0):
    """Dense arrays, with few successors and a block of cyclic classes."""
    rng = np.random.default_rng(seed)
    law = np.zeros((states, actions, states))
    cyclic, period = rng.integers(2, states // 2 + 2), rng.integers(1, 4)
    everything = np.arange(states)
    for state, action in np.ndindex(states, actions):
        options = everything[max(state - 1, 0) :]
        if state >= states - cyclic:
            options = everything[-cyclic:]
            phases = (options - options[0]) % min(period, cyclic)
            options = options[
                phases == (phases[state - options[0]] + 1) % (phases.max() + 1)
            ]
        elif rng.random() < 0.25:
            options = everything[: state + 1][-2:]
        targets = rng.choice(options, rng.integers(1, 4))
        weights = rng.uniform(0.1, 1, len(targets))
        weights *= 10.0 ** -rng.integers(decades + 1, size=len(targets))
        np.add.at(law[state, action], targets, weights / weights.sum())
    mask = rng.random((states, actions)) < 0.7
    mask[everything, rng.integers(actions, size=states)] = True
    rewards = rng.integers(-4, 5, (states, actions)).astype(float)
    return law, rewards, mask


def every_policy(mask):
    return np.array(list(itertools.product(*map(np.flatnonzero, mask))))


def limit_and_bias(matrix, rewards):
    """The limiting matrix and the bias, from discounting that all but vanishes."""
    exactly = np.vectorize(lambda x: decimal.Decimal(float(x)), otypes=[object])
    with decimal.localcontext(prec=1300):
        moves = exactly(matrix - np.diag(np.diag(matrix)))
        generator = np.diag(moves.sum(1)) - moves
        rate, identity = decimal.Decimal("1e-400"), exactly(np.eye(len(matrix)))
        once, twice = (
            _inverse(generator + k * rate * identity, identity) for k in (1, 2)
        )
        bias = (2 * twice - once) @ exactly(rewards)
        return (rate * once).astype(float), bias.astype(float)


def _inverse(matrix, identity):
    both = np.hstack([matrix, identity])
    for row in range(len(matrix)):
        pivot = both[row] / both[row, row]
        both -= np.outer(both[:, row], pivot)
        both[row] = pivot
    return both[:, len(matrix) :]


def limit_by_squaring(matrices):
    """The limiting matrices of a stack of chains that are not stiff."""
    power = (matrices + np.eye(matrices.shape[-1])) / 2
    for _ in range(60):
        power = power @ power
        power /= power.sum(-1, keepdims=True)
    return power
