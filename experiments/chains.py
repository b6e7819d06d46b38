"""What the experiments do with a model besides calling the library."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

import jaxmdp


@functools.partial(jax.jit, static_argnames="num_runs")
def rollouts(
    key: Array, mdp: jaxmdp.MDP, policies: Array, horizon: int, *, num_runs: int
) -> Array:
    """The usual estimate: mean rewards `[P, num_runs]` of runs from state 0."""

    def run(key: Array, policy: Array) -> Array:
        def advance(t: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            state, total = carry
            own_key = jax.random.fold_in(key, t)
            state, reward = mdp.step(own_key, state, policy[state], mdp.params)
            return state, total + reward

        start = jnp.int32(0), jnp.float32(0)
        return jax.lax.fori_loop(0, horizon, advance, start)[1] / horizon

    keys = jax.random.split(key, (len(policies), num_runs))
    return jax.vmap(jax.vmap(run, (0, None)))(keys, policies)


def normal_interval(values: Any) -> tuple[Any, Any]:
    """The usual 95% interval for the mean along the last axis."""
    values = np.asarray(values, float)
    error = 1.96 * values.std(-1, ddof=1) / np.sqrt(values.shape[-1])
    return values.mean(-1) - error, values.mean(-1) + error


def coalescence_times(
    key: Array, mdp: jaxmdp.MDP, num_copies: int, *, growth: float = 1.0
) -> NDArray[np.int64]:
    """The rows that each copy of a chain needs, rounded up by at most `growth`."""
    policy = np.zeros(mdp.num_states, int)
    rows, cap = np.zeros(num_copies, np.int64), 0
    while not rows.all():
        cap = max(cap + 1, int(cap * growth))
        status = jaxmdp.sample(
            key, mdp, policy, num_copies=num_copies, laziness=0.0, max_depth=cap
        ).status
        rows[(rows == 0) & (np.asarray(status) == jaxmdp.Status.OK)] = cap
    return rows
