"""Garnets: random models with a few successors for each state and action."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from jaxmdp._src.base.pytrees import record
from jaxmdp._src.models.mdp import MDP
from jaxmdp._src.models.tabular import tabular
from jaxmdp._src.zoo import checks, draws
from jaxmdp._src.zoo.problem import Problem

_NUM_RANDOM_POLICIES = 7


@record
class Garnet:
    """The simulator's parameters, with one row for each state and action."""

    cdf: Array
    successors: Array
    rewards: Array


def make(
    *, states: int = 64, actions: int = 4, successors: int = 8, seed: int = 0
) -> Problem:
    """A random sparse model of any size."""
    checks.check_whole("states", states, 1, checks.MAX_ENTRIES)
    checks.check_whole("actions", actions, 1, checks.MAX_ENTRIES)
    checks.check_whole("successors", successors, 1, min(states, 256))
    checks.check_whole("seed", seed, 0, 2**32 - 1)
    checks.check_size("the garnet", int(states) * int(actions) * int(successors))
    rng = np.random.default_rng(seed)
    targets = _distinct(rng, (states, actions), successors, states)
    probabilities = rng.dirichlet(np.ones(successors), (states, actions))
    rewards = rng.random((states, actions), np.float32)
    random = rng.integers(actions, size=(_NUM_RANDOM_POLICIES, states), dtype=np.int32)
    garnet = Garnet(
        cdf=jnp.asarray(probabilities.cumsum(2)[..., :-1], jnp.float32),
        successors=jnp.asarray(targets),
        rewards=jnp.asarray(rewards),
    )
    return Problem(
        mdp=MDP(
            _step,
            garnet,
            num_states=states,
            num_actions=actions,
            reward_range=(float(rewards.min()), float(rewards.max())),
        ),
        policies=np.vstack([rewards.argmax(1), random], dtype=np.int32),
        policy_names=("greedy", *(f"arbitrary-{i + 1}" for i in range(len(random)))),
        make_table=lambda: tabular(probabilities, rewards, successors=targets),
    )


def _distinct(
    rng: np.random.Generator, shape: tuple[int, int], count: int, population: int
) -> NDArray[np.int32]:
    """A uniform subset for each index of `shape`, by Floyd's algorithm."""
    chosen = np.zeros((*shape, count), np.int32)
    for done, newest in enumerate(range(population - count, population)):
        pick = rng.integers(newest + 1, size=shape, dtype=np.int32)
        taken = (chosen[..., :done] == pick[..., None]).any(2)
        chosen[..., done] = np.where(taken, newest, pick)
    return chosen


def _step(key: Array, state: Array, action: Array, garnet: Garnet) -> tuple[Array, ...]:
    branch = draws.inverse_cdf(garnet.cdf[state, action], draws.uniform(key))
    return garnet.successors[state, action, branch], garnet.rewards[state, action]
