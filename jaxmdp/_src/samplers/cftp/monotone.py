"""Coupling from the past on the bottom and top states of a `MonotoneMDP`."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxmdp._src.base import loops
from jaxmdp._src.base.pytrees import varying_like
from jaxmdp._src.base.status import Status, flag
from jaxmdp._src.base.tuning import Tuning
from jaxmdp._src.chains.chain import Move
from jaxmdp._src.chains.ordered import Ordered, everywhere


class _Pair(NamedTuple):
    low: Any
    high: Any
    status: Array
    steps: Array


def coalesce(
    walk: Callable[[Array], Callable[[Array, Any], Move]],
    model: Ordered,
    todo: Array,
    first_depth: Array,
    max_depth: Array,
    tuning: Tuning,
) -> tuple[Any, Array, Array, Array]:
    """Each `todo` lane's two states, status and steps, and a depth to try next time."""
    total = todo.sum(dtype=jnp.int32)

    def attempt(
        carry: tuple[_Pair, Array, Array, Array],
    ) -> tuple[_Pair, Array, Array, Array]:
        pairs, todo, depth, good_depth = carry

        def run(index: Array, _: Array, tile: _Pair) -> _Pair:
            step = walk(index)

            def advance(i: Array, pair: _Pair) -> _Pair:
                low, high = step(depth - i, pair.low), step(depth - i, pair.high)
                ordered = everywhere(jnp.less_equal, low.state, high.state)
                faults = (low.status, high.status, flag(~ordered, Status.NOT_MONOTONE))
                return _Pair(
                    low.state,
                    high.state,
                    functools.reduce(jnp.maximum, faults, pair.status),
                    pair.steps,
                )

            start = _Pair(
                *model.extremes(index.size),
                jnp.zeros_like(tile.status),
                tile.steps + 2.0 * depth,
            )
            pair = loops.repeat(depth, tuning, advance, varying_like(start, index))
            apart = flag(
                ~everywhere(jnp.equal, pair.low, pair.high), Status.DEPTH_EXCEEDED
            )
            return pair._replace(status=jnp.maximum(pair.status, apart))

        pairs = loops.update_where(todo, tuning, run, pairs)
        left = todo & (pairs.status == Status.DEPTH_EXCEEDED)
        # The next call starts where the first half of the lanes had finished.
        halfway = (todo.sum() > total // 2) & (left.sum() <= total // 2)
        return (
            pairs,
            left & (depth < max_depth),
            depth + jnp.minimum(depth, max_depth - depth),
            jnp.where(halfway, depth, good_depth),
        )

    pairs = _Pair(
        *model.extremes(todo.size),
        jnp.zeros(todo.size, jnp.int32),
        jnp.zeros(todo.size),
    )
    depth = jnp.minimum(first_depth, max_depth)
    start = varying_like((pairs, todo, depth, depth), todo)
    pairs, _, _, depth = lax.while_loop(lambda carry: carry[1].any(), attempt, start)
    return pairs[:2], pairs.status, pairs.steps, depth
