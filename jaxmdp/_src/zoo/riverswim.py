"""RiverSwim. The state is the distance upstream."""

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmdp._src.models.mdp import MDP
from jaxmdp._src.models.table import TabularMDP
from jaxmdp._src.models.tabular import tabular
from jaxmdp._src.zoo import checks, draws
from jaxmdp._src.zoo.problem import Problem

LEFT, RIGHT = 0, 1
_PERCENT_RIGHT = (0, 50, 70, 80, 90, 100)


def make(*, states: int = 6) -> Problem:
    """Swim against a current to a large reward, or drift to a small one."""
    checks.check_whole("states", states, 2, 10**5)
    right = np.array(_PERCENT_RIGHT)[:, None].repeat(states, 1) / 100
    return Problem(
        mdp=MDP(
            _step,
            jnp.int32(states - 1),
            num_states=states,
            num_actions=2,
            reward_range=(0.0, 1.0),
        ),
        policies=np.stack([1 - right, right], axis=2),
        policy_names=tuple(f"right-{percent}" for percent in _PERCENT_RIGHT),
        make_table=functools.partial(_table, states),
    )


def _step(key: Array, state: Array, action: Array, last: Array) -> tuple[Array, Array]:
    current = draws.uniform(key)
    swept_back = current < jnp.where(state == last, 0.4, 0.05)
    advances = current >= jnp.where(state == 0, 0.4, 0.65)
    swims = action == RIGHT
    successor = jnp.where(swims, state + advances - swept_back, state - 1)
    reward = jnp.where(swims, 1.0 * (state == last), 0.005 * (state == 0))
    return jnp.clip(successor, 0, last), reward


def _table(states: int) -> TabularMDP:
    back_stay_on = np.zeros((states, 2, 3))
    back_stay_on[:, LEFT] = 1, 0, 0
    back_stay_on[:, RIGHT] = 0.05, 0.6, 0.35
    back_stay_on[0, RIGHT] = 0, 0.4, 0.6
    back_stay_on[-1, RIGHT] = 0.4, 0.6, 0
    rewards = np.zeros((states, 2))
    rewards[0, LEFT], rewards[-1, RIGHT] = 0.005, 1
    state, _, move = np.indices(back_stay_on.shape)
    successors = np.clip(state + move - 1, 0, states - 1)
    return tabular(back_stay_on, rewards, successors=successors)
