"""The best response to a reward, and a bound on every policy's gain."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxmdp._src.apprenticeship.dynamics import Dynamics
from jaxmdp._src.base.pytrees import varying_like
from jaxmdp._src.base.status import Status, flag

Planner = Callable[[Array, Array, Array], tuple[Array, Array]]
"""`planner(key, rewards [S, A], bias [S])` gives `(actions [S], bias [S])`."""

_MAX_SWEEPS = 20_000
_STEP = 0.8  # Below 1 it is value iteration on a lazy chain, which has no period.


def _rises(dynamics: Dynamics, bias: Array) -> Array:
    """The change in bias along each entry.

    Differences keep the rounding of a row's sum from being multiplied by the bias.
    """
    restart = (dynamics.start * bias).sum()
    return jnp.append(bias, restart)[dynamics.successors] - bias[dynamics.sources]


def best_response(
    dynamics: Dynamics, rewards: Array, bias: Array, tolerance: Array
) -> tuple[Array, Array, Array]:
    """Relative value iteration from `bias`: the actions, the bias and convergence.

    If it converged, the actions' gain from any live state is within `tolerance` of
    the best, or as near as rounding lets it be seen. It cannot converge where the
    best gain differs from state to state, though the actions still come right.
    """
    live, eps = dynamics.live, dynamics.roundoff
    rewards = jnp.where(dynamics.allowed, rewards, -jnp.inf)

    def backup(bias: Array) -> Array:
        return rewards + dynamics.expect(_rises(dynamics, bias))

    def extremes(gains: Array) -> tuple[Array, Array]:
        return (
            gains.min(where=live, initial=jnp.inf),
            gains.max(where=live, initial=-jnp.inf),
        )

    def converged(bias: Array, gains: Array) -> Array:
        low, high = extremes(gains)
        noise = 4 * eps * (jnp.abs(bias).max() + jnp.abs(high))
        return high - low <= jnp.maximum(tolerance, noise)

    def unfinished(carry: tuple[Array, Array, Array]) -> Array:
        return (carry[0] < _MAX_SWEEPS) & ~converged(*carry[1:])

    def sweep(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        count, bias, gains = carry
        bias += _STEP * gains
        bias = jnp.where(live, bias - extremes(bias)[1], 0)
        return count + 1, bias, backup(bias).max(1)

    first = (jnp.int32(0), bias, backup(bias).max(1))
    _, bias, gains = lax.while_loop(unfinished, sweep, varying_like(first, first))
    return backup(bias).argmax(1).astype(jnp.int32), bias, converged(bias, gains)


def gain_bound(dynamics: Dynamics, rewards: Array, bias: Array) -> Array:
    """No policy gains more than this from any live state, whatever `bias` is.

    Along any run the rises in bias sum to a bounded amount, so the mean reward is at
    most the greatest reward plus expected rise. Rounding is allowed for in full.
    """
    rises = _rises(dynamics, bias)
    terms = jnp.bincount(dynamics.pairs, length=rewards.size).reshape(rewards.shape)
    restart_error = (jnp.count_nonzero(dynamics.start) + 2) * (
        dynamics.start * jnp.abs(bias)
    ).sum()
    error = (terms + 4) * (jnp.abs(rewards) + dynamics.expect(jnp.abs(rises)))
    error += restart_error * dynamics.expect(dynamics.successors == len(bias))
    bounds = rewards + dynamics.expect(rises) + dynamics.roundoff * error
    return bounds.max(where=dynamics.usable, initial=-jnp.inf)


def check_answer(dynamics: Dynamics, answer: Any) -> tuple[Array, Array, Array]:
    """The actions and bias from a user's planner, and their status."""
    states, count = dynamics.allowed.shape
    parts = list(map(jnp.asarray, answer)) if isinstance(answer, tuple | list) else []
    if [x.shape for x in parts] != [(states,)] * 2 or parts[0].dtype.kind not in "iu":
        raise ValueError(
            f"planner must return (actions, bias), both of shape ({states},), with "
            "integer actions"
        )
    actions = jnp.where(dynamics.live, parts[0], dynamics.allowed.argmax(1))
    masked = ~dynamics.allowed[jnp.arange(states), actions]
    status = jnp.maximum(
        flag(((actions < 0) | (actions >= count)).any(), Status.INVALID_POLICY),
        flag(masked.any(), Status.MASKED_ACTION),
    )
    bias = jnp.where(dynamics.live, parts[1].astype(float), 0)
    return actions.astype(jnp.int32), bias, status
