"""Moving a flat Gaussian down an objective that is infinite outside some region."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from jaxmdp._src.base.pytrees import record, varying_like
from jaxmdp._src.search import gaussians
from jaxmdp._src.search.gaussians import Distribution, FullGaussian

Move = dict[str, Array]


@record
class Pace:
    """The optimizer's state, and the share of its steps that is being tried."""

    optimizer: Any
    share: Array


@record
class _Point:
    move: Move
    value: Array
    slope: Move
    terms: Array


def _no_move(flat: Distribution) -> Move:
    move = dict.fromkeys(("mean", "log_std"), jnp.zeros_like(flat.mean))
    if isinstance(flat, FullGaussian):
        move["shear"] = jnp.zeros_like(flat.scale_tril)
    return move


def _moved(flat: Distribution, move: Move) -> Distribution:
    """Moves in standard coordinates, so one learning rate suits all units and sizes."""
    size = flat.mean.size
    shift, stretch = (
        move["mean"] / math.sqrt(size),
        move["log_std"] / math.sqrt(2 * size),
    )
    return gaussians.moved(flat, shift, stretch, move.get("shear", 0) / size)


def first_pace(flat: Distribution, optimizer: optax.GradientTransformation) -> Pace:
    """Before any step."""
    share = jnp.ones((), flat.mean.dtype)
    return Pace(optimizer=optimizer.init(_no_move(flat)), share=share)


def select(condition: Array, chosen: Any, otherwise: Any) -> Any:
    """`jnp.where` over pytrees."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, otherwise)


def descend(
    objective: Callable[[Distribution], Array],
    weights: Array,
    flat: Distribution,
    pace: Pace,
    optimizer: optax.GradientTransformation,
    num_steps: int,
) -> tuple[Distribution, Array, Pace]:
    """Takes up to `num_steps` steps, none of which raises `weights · objective`.

    Returns the distribution reached, its `objective`, and the pace for next time.
    """

    def value_of(move: Move) -> tuple[Array, Array]:
        terms = objective(_moved(flat, move))
        return (weights * terms).sum(), terms

    def step(index: Array, carry: tuple[_Point, Pace]) -> tuple[_Point, Pace]:
        here, pace = carry
        updates, state = optax.with_extra_args_support(optimizer).update(
            here.slope,
            pace.optimizer,
            here.move,
            value=here.value,
            grad=here.slope,
            value_fn=lambda move: value_of(move)[0],
        )
        # Turn 0 only looks at the start, so that the gradient is compiled once.
        updates = jax.tree.map(lambda update: pace.share * update, updates)
        move = select(index > 0, optax.apply_updates(here.move, updates), here.move)
        (value, terms), slope = jax.value_and_grad(value_of, has_aux=True)(move)
        there = _Point(move=move, value=value, slope=slope, terms=terms)
        better = (value <= here.value) & jnp.isfinite(optax.tree.norm(slope))
        share = jnp.where(better, jnp.minimum(2 * pace.share, 1), pace.share / 2)
        pace = select(index > 0, Pace(optimizer=state, share=share), pace)
        return select(better | (index == 0), there, here), pace

    still, blank = _no_move(flat), jnp.zeros_like(weights)
    here = _Point(move=still, value=blank[0], slope=still, terms=blank)
    carry = varying_like((here, pace), flat, weights)
    here, pace = lax.fori_loop(0, num_steps + 1, step, carry)
    return _moved(flat, here.move), here.terms, pace
