"""The bicycle of PAC-NMPC (arXiv 2210.08092), steered open loop."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmdp._src.base.pytrees import varying_like
from jaxmdp._src.search.gaussians import Gaussian
from jaxmdp._src.search.task import Task
from jaxmdp._src.zoo.checks import check_number

GOAL = np.array([3.0, 0.0])

_START = np.array([0.0, 0.0, 0.0, 1.0, 0.0])  # x, y, heading, speed, steer
_NOISE_STD = np.sqrt([0.001, 0.001, 0.1, 0.2, 0.001])
_OBSTACLES = np.array([[1.0, 0.75], [2.0, -0.75]])
_WHEELBASE = 0.33
_MAX_STEER = 0.4
_TIME_STEP = 0.1
_NUM_STEPS = 20
_COST_WEIGHT = 2.0
_COST_BOUND = 8.0  # Ending 2 or more from the goal.


def _path(key: Array, controls: Array, radius: Array) -> Array:
    def step(state: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
        control, noise = inputs
        _, _, heading, speed, steer = state
        turn = jnp.tan(steer) / _WHEELBASE
        motion = speed * jnp.stack([jnp.cos(heading), jnp.sin(heading), turn])
        state += _TIME_STEP * (jnp.concatenate([motion, control]) + noise)
        state = state.at[4].set(jnp.clip(state[4], -_MAX_STEER, _MAX_STEER))
        return state, state[:2]

    noise = jax.random.normal(key, (_NUM_STEPS, _START.size)) * _NOISE_STD
    start = varying_like(jnp.asarray(_START), noise, controls)
    _, places = lax.scan(step, start, (jnp.clip(controls, -1, 1), noise))
    return jnp.concatenate([start[None, :2], places])


def _cost(key: Array, controls: Array, radius: Array) -> tuple[Array, Array]:
    path = _path(key, controls, radius)
    cost = _COST_WEIGHT * jnp.square(path[-1] - GOAL).sum()
    collided = (jnp.square(path[:, None] - _OBSTACLES).sum(2) < radius**2).any()
    return jnp.minimum(cost, _COST_BOUND), collided


def bicycle(radius: float = 0.6) -> Task:
    """Twenty steps of a noisy bicycle towards a goal, past two round obstacles."""
    check_number("radius", radius, 0, 10)
    angles = np.linspace(0, 2 * np.pi, 60)
    circle = radius * np.stack([np.cos(angles), np.sin(angles)], 1)
    return Task(
        _cost,
        Gaussian(jnp.zeros((_NUM_STEPS, 2)), jnp.zeros((_NUM_STEPS, 2))),
        jnp.asarray(radius, float),
        cost_bound=_COST_BOUND,
        penalty=10.0,
        num_iterations=300,
        num_samples=1024,
        trajectory=_path,
        obstacles=tuple(centre + circle for centre in _OBSTACLES),
    )
