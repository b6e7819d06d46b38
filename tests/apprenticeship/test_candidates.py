"""`mwal_over`, against linear algebra and the linear program."""

import dataclasses
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmdp
from jaxmdp import apprenticeship

KEY = jax.random.key(0)
_RNG = np.random.default_rng(0)
LAWS = _RNG.dirichlet(np.ones(2), (2, 2))
FEATURES = np.array([[[0.9, 0.1], [0.2, 0.7]], [[0.1, 0.3], [0.5, 0.9]]])
TABLE = jaxmdp.tabular(LAWS, np.zeros((2, 2)))
ACTIONS = np.array(list(itertools.product((0, 1), repeat=2)))
ODDS = np.array([[0.5, 0.2]])


def step(key, state, action, params):
    return jax.random.bernoulli(key, jnp.asarray(LAWS)[state, action, 1]) * 1, 0.0


def features(state, action, params):
    return jnp.asarray(FEATURES)[state, action]


ENV = jaxmdp.Env(step, lambda key, params: 0, space=jaxmdp.Box(0, 1))
CANDIDATES = jaxmdp.Policies(lambda key, state, table: table[state], ACTIONS)
EXPERT = jaxmdp.Policies(lambda key, s, p: jax.random.bernoulli(key, p[s]) * 1, ODDS)
CHANCES = np.stack([1 - np.vstack([ACTIONS, ODDS]), np.vstack([ACTIONS, ODDS])], -1)


def test_the_bound_holds_over_many_keys_and_the_mixture_is_near_the_best():
    shares = jaxmdp.exact.evaluate(TABLE, CHANCES).stationary
    values = np.einsum("ps,psa,saf->pf", shares, CHANCES, FEATURES)
    best = apprenticeship.solve_game(TABLE, FEATURES, values[-1]).value
    epsilon, wrong, far, naive = 0.08, 0, 0, 0
    assert (values[:-1] - values[-1]).min(1).max() < best - 0.01  # It takes a mixture.
    for key in jax.random.split(KEY, 200):
        found = apprenticeship.mwal_over(
            key, ENV, CANDIDATES, features, EXPERT, epsilon=epsilon
        )
        margin = (found.probabilities @ values[:-1] - values[-1]).min()
        wrong += found.lower > margin
        far += min(margin, found.lower) < best - epsilon
        naive += (found.features - found.expert_features).min() > margin
    print(
        best,
        wrong,
        far,
        naive,
        (values[:-1] - values[-1]).min(1).max(),
        margin,
        found.lower,
    )
    assert wrong + far <= 10
    assert naive > 50


def test_with_episodes_features_are_totals_unless_asked_by_the_step():
    env = dataclasses.replace(ENV, max_episode_steps=2)
    paid = FEATURES[np.arange(2), ACTIONS]
    totals = paid[:, 0] + np.einsum("ps,psf->pf", LAWS[0, ACTIONS[:, 0]], paid)
    for objective, steps in ((None, 1), ("step", 2)):
        expert = np.array([1.2, 0.8]) / steps
        found = apprenticeship.mwal_over(
            KEY, env, CANDIDATES, features, expert, epsilon=0.1, objective=objective
        )
        margin = (found.probabilities @ totals / steps - expert).min()
        assert margin - 0.05 <= found.lower <= margin


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"features": lambda *a: 2 * features(*a)}, r"outside \[0, 1\].* gave 1.8"),
        ({"features": lambda *a: 0.5}, "must give a vector"),
        ({"expert": [0.5]}, "2 features' values"),
        ({"expert": [0.5, np.nan]}, "must lie in"),
        ({"expert": CANDIDATES}, "one policy, not 4"),
        ({"candidates": ACTIONS}, "must be jaxmdp.Policies"),
        ({"env": TABLE}, "expected a jaxmdp.Env"),
    ],
)
def test_misuse_is_named(changes, message):
    env = dataclasses.replace(ENV, max_episode_steps=2)
    given = {"env": env, "candidates": CANDIDATES, "features": features}
    with pytest.raises(ValueError, match=message):
        apprenticeship.mwal_over(KEY, **given | {"expert": [1, 1]} | changes, epsilon=1)
