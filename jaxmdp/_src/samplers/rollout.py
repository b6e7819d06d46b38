"""Mean rewards along runs that start from exact samples, and so stay stationary."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmdp._src.base import loops
from jaxmdp._src.base.pytrees import varying_like
from jaxmdp._src.base.tuning import Tuning
from jaxmdp._src.chains.chain import Move

Forward = Callable[[Array, Array], Callable[[Array, Any], Move]]
"""`forward(lane, real)` gives `step(row, state)` for a tile, as `Chains.walk` does."""


class Totals(NamedTuple):
    """A compensated sum: plain float32 would drift over a long horizon."""

    value: Array
    lost: Array

    def add(self, term: Array) -> "Totals":
        corrected = term - self.lost
        value = self.value + corrected
        return Totals(value, (value - self.value) - corrected)


class _Lane(NamedTuple):
    state: Any
    reward: Totals
    ends: Array | None
    status: Array


def average_rewards(
    forward: Forward, state: Any, todo: Array, horizon: Array, tuning: Tuning
) -> tuple[Array, Array]:
    """The `todo` lanes' mean rewards and rates of episode ends, and statuses."""

    def update(index: Array, real: Array, tile: _Lane) -> _Lane:
        step = forward(index, real)

        def advance(row: Array, lane: _Lane) -> _Lane:
            result = step(row, lane.state)
            return _Lane(
                result.state,
                lane.reward.add(result.reward),
                jax.tree.map(jnp.add, lane.ends, result.ended),
                jnp.maximum(lane.status, result.status),
            )

        return loops.repeat(horizon, tuning, advance, tile)

    none = jnp.zeros(todo.size, jnp.int32)
    shapes = jax.eval_shape(lambda: forward(none, todo)(none[0], state))
    zero = jnp.zeros(shapes.reward.shape, shapes.reward.dtype)
    start = _Lane(
        state, Totals(zero, zero), None if shapes.ended is None else none, none
    )
    lanes = loops.update_where(todo, tuning, update, varying_like(start, todo))
    totals = jax.tree.leaves((lanes.reward.value, lanes.ends))
    return jnp.column_stack([total / horizon for total in totals]), lanes.status
