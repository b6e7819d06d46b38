"""The best response to a reward, and a bound on every policy's gain."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxmdp._src.apprenticeship.components import Components
from jaxmdp._src.apprenticeship.dynamics import Dynamics
from jaxmdp._src.base.pytrees import varying_like
from jaxmdp._src.base.status import Status, flag

Planner = Callable[[Array, Array, Array], tuple[Array, Array]]
"""`planner(key, rewards [S, A], bias [S])` gives `(actions [S], bias [S])`."""

MAX_SWEEPS = 20_000
STEP = 0.8  # Below 1 it is value iteration on a lazy chain, which has no period.


def _rises(dynamics: Dynamics, bias: Array) -> Array:
    """The change in bias along each entry.

    Differences keep the rounding of a row's sum from being multiplied by the bias.
    """
    restart = (dynamics.start * bias).sum()
    return jnp.append(bias, restart)[dynamics.successors] - bias[dynamics.sources]


def best_response(
    dynamics: Dynamics,
    components: Components,
    rewards: Array,
    bias: Array,
    tolerance: Array,
) -> tuple[Array, Array]:
    """Relative value iteration from `bias` in each component: the actions and bias.

    Unless the sweeps run out, the actions' gain is within `tolerance` of the best that
    stays in the component, or as near as rounding lets it be seen.
    """
    staying = components.staying[:-1]
    settled = staying.any(1)
    allowed = jnp.where(settled[:, None], staying, dynamics.allowed)
    rewards = jnp.where(allowed, rewards, -jnp.inf)
    # The other states follow along, so that they too act well on their way.
    root = jnp.where(settled, components.root[:-1], settled.argmax())

    def backup(bias: Array) -> Array:
        return rewards + dynamics.expect(_rises(dynamics, bias))

    def span(values: Array) -> Array:
        return jnp.ptp(jnp.where(settled, values, 0))

    def unfinished(carry: tuple[Array, Array, Array]) -> Array:
        count, bias, gains = carry
        noise = 4 * dynamics.roundoff * (span(bias) + gains[root].max())
        unequal = span(gains - gains[root]) > jnp.maximum(tolerance, noise)
        return (count < MAX_SWEEPS) & unequal

    def sweep(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        count, bias, gains = carry
        bias += jnp.where(dynamics.live, STEP * (gains - gains[root]), 0)
        return count + 1, bias, backup(bias).max(1)

    first = (jnp.int32(0), bias, backup(bias).max(1))
    _, bias, _ = lax.while_loop(unfinished, sweep, varying_like(first, first))
    return backup(bias).argmax(1).astype(jnp.int32), bias


def gain_bounds(
    dynamics: Dynamics, components: Components, rewards: Array, bias: Array
) -> Array:
    """`[S]`. No policy that stays in a component gains more than its greatest.

    That holds whatever `bias` is. Along any run the rises in bias sum to a bounded
    amount, so the mean reward is at most the greatest reward plus expected rise.
    Rounding is allowed for in full.
    """
    rises = _rises(dynamics, bias)
    restart_error = (jnp.count_nonzero(dynamics.start) + 2) * (
        dynamics.start * jnp.abs(bias)
    ).sum()
    error = (dynamics.terms() + 4) * (
        jnp.abs(rewards) + dynamics.expect(jnp.abs(rises))
    )
    error += restart_error * dynamics.expect(dynamics.successors == len(bias))
    bounds = rewards + dynamics.expect(rises) + dynamics.roundoff * error
    # A NaN becomes 1 first: on large arrays XLA's max loses it, and others with it.
    return jnp.fmin(bounds, 1).max(1, where=components.staying[:-1], initial=0)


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
