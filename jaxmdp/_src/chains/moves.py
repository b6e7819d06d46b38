"""One checked step of a model, for a whole tile at once."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmdp._src.base import bits
from jaxmdp._src.base.loops import take
from jaxmdp._src.base.status import Status, flag
from jaxmdp._src.models.mdp import MDP, MonotoneMDP
from jaxmdp._src.models.table import DrawTables
from jaxmdp._src.stats.intervals import rounding_slack

Words = tuple[Array, Array]


class Move(NamedTuple):
    """Where `status` is not OK the rest means nothing, but is safe to go on with."""

    state: Any
    reward: Array
    ended: Array | None
    status: Array


def reward_bounds(mdp: MDP | MonotoneMDP) -> tuple[Array, Array]:
    """`reward_range`, as two float arrays."""
    try:
        low, high = mdp.reward_range
    except (TypeError, ValueError):
        raise ValueError("reward_range must be a pair (low, high)") from None
    return jnp.asarray(low, float), jnp.asarray(high, float)


def model_status(mdp: MDP | MonotoneMDP) -> Array:
    """The faults that show without a step being taken."""
    low, high = reward_bounds(mdp)
    status = flag(
        ~(jnp.isfinite(high - low) & (low <= high)).all(), Status.INVALID_MODEL
    )
    if isinstance(mdp.params, DrawTables):
        return jnp.maximum(status, mdp.params.status)
    if isinstance(mdp, MDP) and mdp.state_mask is not None:
        return jnp.maximum(status, flag(~jnp.any(mdp.state_mask), Status.INVALID_MODEL))
    return status


def move(mdp: MDP, state: Array, action: Array, words: Words, restart: Array) -> Move:
    """Steps from valid states by valid actions. Only tables read `restart` bits."""
    if isinstance(mdp.params, DrawTables):
        successor, reward, *ended = mdp.params.draw(state, action, words[0], restart)
        return Move(successor, reward, (*ended, None)[0], jnp.zeros_like(successor))
    result = simulate(mdp, bits.as_key(words), state, action)
    successor = result.state
    if not isinstance(successor, Array) or successor.shape != state.shape:
        raise ValueError("step must return the next state as one integer, its index")
    if jnp.issubdtype(successor.dtype, jnp.inexact):
        raise ValueError(
            f"step returned a {successor.dtype} state, but it must be an integer"
        )
    successor = successor.astype(int)
    valid = (successor >= 0) & (successor < mdp.num_states)
    successor = jnp.where(valid, successor.astype(jnp.int32), state)
    if mdp.state_mask is not None:
        valid &= take(jnp.asarray(mdp.state_mask, bool), successor)
    status = jnp.maximum(result.status, flag(~valid, Status.STATE_OUT_OF_RANGE))
    return result._replace(state=successor, status=status)


def simulate(mdp: MDP | MonotoneMDP, keys: Array, state: Any, choice: Any) -> Move:
    """Calls a user's simulator on a tile, and checks all but the states it returns."""
    results = jax.vmap(mdp.step, (0, 0, 0, None))(keys, state, choice, mdp.params)
    if not isinstance(results, tuple | list) or len(results) not in (2, 3):
        raise ValueError(
            "step must return (next_state, reward), or those and episode_ended"
        )
    reward = jnp.asarray(results[1], float)
    low, high = reward_bounds(mdp)
    if reward.ndim > 2 or not {low.shape, high.shape} <= {(), reward.shape[1:]}:
        raise ValueError(
            f"step returned a reward of shape {reward.shape[1:]}, which must be a "
            "scalar or a vector that matches reward_range, of shapes "
            f"{low.shape} and {high.shape}"
        )
    ended = jnp.asarray(results[2], bool) if len(results) == 3 else None
    if ended is not None and ended.ndim != 1:
        raise ValueError("step must return episode_ended as one boolean")
    slack = rounding_slack(low, high)
    inside = (reward >= low - slack) & (reward <= high + slack)
    fault = ~inside.reshape(len(keys), -1).all(1)
    return Move(results[0], reward, ended, flag(fault, Status.REWARD_OUT_OF_RANGE))
