"""Coupling from the past on the bottom and top states of a `MonotoneMDP`."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxmdp._src.base import bits, loops
from jaxmdp._src.base.bits import Purpose, Rows
from jaxmdp._src.base.loops import take
from jaxmdp._src.base.pytrees import varying_like
from jaxmdp._src.base.status import Status, flag
from jaxmdp._src.base.tuning import Tuning
from jaxmdp._src.chains import moves
from jaxmdp._src.chains.moves import Move
from jaxmdp._src.models.mdp import MonotoneMDP


class _Pair(NamedTuple):
    low: Any
    high: Any
    status: Array


def as_policy_batch(policies: Any) -> Any:
    """Checks that every leaf has the same leading axis."""
    batch = jax.tree.map(jnp.asarray, policies)
    sizes = {leaf.shape[:1] for leaf in jax.tree.leaves(batch)}
    if len(sizes) != 1 or sizes <= {(), (0,)}:
        raise ValueError(
            "every leaf of a MonotoneMDP's policies needs the same leading axis P, "
            f"but their shapes are {[leaf.shape for leaf in jax.tree.leaves(batch)]}"
        )
    return batch


def extremes(mdp: MonotoneMDP, size: int) -> tuple[Any, Any]:
    """The bottom and top states, `size` times over."""

    def repeated(state: Any) -> Any:
        return jax.tree.map(lambda x: jnp.repeat(jnp.asarray(x)[None], size, 0), state)

    bottom, top = repeated(mdp.bottom), repeated(mdp.top)
    if _layout(bottom) != _layout(top):
        raise ValueError(
            f"bottom is {_layout(bottom)} and top is {_layout(top)}; they must match"
        )
    return bottom, top


def _layout(tile: Any) -> Any:
    return jax.tree.map(lambda x: f"{x.dtype}{list(x.shape[1:])}", tile)


def _everywhere(holds: Callable[[Array, Array], Array], left: Any, right: Any) -> Array:
    """For each lane, whether `holds` in every component."""
    leaves = jax.tree.leaves(jax.tree.map(holds, left, right))
    return jnp.stack([x.reshape(len(x), -1).all(1) for x in leaves]).all(0)


def stepper(
    seed: Array, mdp: MonotoneMDP, policies: Any, rows: Rows, copy: Array, policy: Array
) -> Callable[[Array, Any], Move]:
    """`step(row, state)` for a tile of lanes. All states share a row's key."""
    chosen = jax.tree.map(lambda x: take(x, policy), policies)
    bottom, top = extremes(mdp, copy.size)

    def step(row: Array, state: Any) -> Move:
        keys = bits.as_key(bits.entry_bits(seed, rows, Purpose.MOVE, copy, row))
        result = moves.simulate(mdp, keys, state, chosen)
        if _layout(result.state) != _layout(bottom):
            raise ValueError(
                f"step returned a state that is {_layout(result.state)}, "
                f"but bottom is {_layout(bottom)}"
            )
        inside = _everywhere(jnp.less_equal, bottom, result.state)
        inside &= _everywhere(jnp.less_equal, result.state, top)
        outside = flag(~inside, Status.STATE_OUT_OF_RANGE)
        return result._replace(status=jnp.maximum(result.status, outside))

    return step


def coalesce(
    walk: Callable[[Array], Callable[[Array, Any], Move]],
    mdp: MonotoneMDP,
    todo: Array,
    first_depth: Array,
    max_depth: Array,
    tuning: Tuning,
) -> tuple[Any, Array, Array]:
    """Each `todo` lane's state and status, and a depth to try next time."""
    total = todo.sum(dtype=jnp.int32)

    def attempt(
        carry: tuple[_Pair, Array, Array, Array],
    ) -> tuple[_Pair, Array, Array, Array]:
        pairs, todo, depth, good_depth = carry

        def run(index: Array, _: Array, tile: _Pair) -> _Pair:
            step = walk(index)

            def advance(i: Array, pair: _Pair) -> _Pair:
                low, high = step(depth - i, pair.low), step(depth - i, pair.high)
                ordered = _everywhere(jnp.less_equal, low.state, high.state)
                faults = (low.status, high.status, flag(~ordered, Status.NOT_MONOTONE))
                return _Pair(
                    low.state,
                    high.state,
                    functools.reduce(jnp.maximum, faults, pair.status),
                )

            start = _Pair(*extremes(mdp, index.size), jnp.zeros_like(tile.status))
            pair = loops.repeat(depth, tuning, advance, varying_like(start, index))
            apart = flag(
                ~_everywhere(jnp.equal, pair.low, pair.high), Status.DEPTH_EXCEEDED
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

    pairs = _Pair(*extremes(mdp, todo.size), jnp.zeros(todo.size, jnp.int32))
    depth = jnp.minimum(first_depth, max_depth)
    start = varying_like((pairs, todo, depth, depth), todo)
    pairs, _, _, depth = lax.while_loop(lambda carry: carry[1].any(), attempt, start)
    return pairs.low, pairs.status, depth
