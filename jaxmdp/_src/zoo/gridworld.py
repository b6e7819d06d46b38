"""A slippery grid, cut into square regions. The state is size × row + column."""

import dataclasses
import functools
import math

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from jaxmdp._src.base.pytrees import STATIC, record
from jaxmdp._src.models.mdp import MDP
from jaxmdp._src.models.table import TabularMDP
from jaxmdp._src.models.tabular import tabular
from jaxmdp._src.zoo import checks, draws
from jaxmdp._src.zoo.problem import Problem

UP, RIGHT, DOWN, LEFT = range(4)
_PERCENT_RANDOM = (0, 25, 50, 85, 100)


@record
class Grid:
    """The simulator's parameters. The goal is from `goal_edge` on, along both axes."""

    slip: Array
    goal_edge: Array
    size: int = dataclasses.field(metadata=STATIC)


def make(*, size: int = 16, regions: int = 16, slip: float = 0.3) -> Problem:
    """Reach the far corner of a slippery grid; each region is a feature."""
    checks.check_whole("size", size, 2, 512)
    checks.check_whole("regions", regions, 1, size**2)
    checks.check_number("slip", slip, 0, 1)
    side = math.isqrt(regions)
    if side**2 != regions:
        raise ValueError(
            f"regions must be a square, such as {side**2} or {(side + 1) ** 2}, "
            f"not {regions}"
        )
    checks.check_size("the features", int(size) ** 2 * int(regions))
    row, column = np.divmod(np.arange(size**2), size)
    band = np.arange(size) * side // size
    region = band[row] * side + band[column]
    features = (region[:, None] == np.arange(regions)).astype(np.float64)
    to_goal = np.eye(4)[np.where(row < column, DOWN, RIGHT)]
    noise = np.array(_PERCENT_RANDOM)[:, None, None] / 100
    grid = Grid(
        slip=jnp.float32(slip), goal_edge=jnp.int32(band.argmax()), size=int(size)
    )
    return Problem(
        mdp=MDP(
            _step, grid, num_states=size**2, num_actions=4, reward_range=(0.0, 1.0)
        ),
        policies=(1 - noise) * to_goal + noise / 4,
        policy_names=tuple(f"noise-{percent}" for percent in _PERCENT_RANDOM),
        features=features,
        feature_names=tuple(f"region-{i}-{j}" for i, j in np.ndindex(side, side)),
        make_table=functools.partial(_table, size, slip, features[:, -1]),
    )


def _step(key: Array, state: Array, action: Array, grid: Grid) -> tuple[Array, Array]:
    row, column = jnp.divmod(state, grid.size)
    slipped = draws.inverse_cdf(grid.slip * jnp.arange(1, 5) / 4, draws.uniform(key))
    heading = jnp.where(slipped < 4, slipped, action)
    at_goal = jnp.minimum(row, column) >= grid.goal_edge
    row = jnp.clip(row + (heading == DOWN) - (heading == UP), 0, grid.size - 1)
    column = jnp.clip(column + (heading == RIGHT) - (heading == LEFT), 0, grid.size - 1)
    return row * grid.size + column, at_goal.astype(float)


def _table(size: int, slip: float, rewards: NDArray[np.float64]) -> TabularMDP:
    walled = np.pad(np.arange(size**2).reshape(size, size), 1, mode="edge")
    sides = walled[:-2, 1:-1], walled[1:-1, 2:], walled[2:, 1:-1], walled[1:-1, :-2]
    shape = (size**2, 4, 4)
    return tabular(
        np.broadcast_to((1 - slip) * np.eye(4) + slip / 4, shape),
        rewards,
        successors=np.broadcast_to(np.stack(sides, -1).reshape(-1, 1, 4), shape),
    )
