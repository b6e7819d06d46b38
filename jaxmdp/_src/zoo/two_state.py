"""The chain in the experiment of Zahavy, Cohen, Kaplan and Mansour (2020)."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmdp._src.models.mdp import MDP
from jaxmdp._src.models.tabular import tabular
from jaxmdp._src.zoo import checks, draws
from jaxmdp._src.zoo.problem import Problem

LEFT, RIGHT = 0, 1


def make(*, stay: float = 0.5) -> Problem:
    """The smallest chain on which a burn-in is biased."""
    checks.check_number("stay", stay, 0, 1)
    return Problem(
        mdp=MDP(
            _step,
            jnp.float32(stay),
            num_states=2,
            num_actions=1,
            reward_range=(0.0, 1.0),
        ),
        policies=np.zeros((1, 2), np.int32),
        policy_names=("chain",),
        make_table=lambda: tabular(
            [[[stay, 1 - stay]], [[1.0, 0.0]]], [1.0, 0.0], start=RIGHT
        ),
    )


def _step(key: Array, state: Array, action: Array, stay: Array) -> tuple[Array, Array]:
    leaves = (state == LEFT) & (draws.uniform(key) >= stay)
    return jnp.where(leaves, RIGHT, LEFT), jnp.where(state == LEFT, 1.0, 0.0)
