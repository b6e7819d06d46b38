"""Sutton and Barto's Example 10.2. The state is 4 × free servers + priority level."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from jaxmdp._src.base.loops import take
from jaxmdp._src.models.mdp import MDP
from jaxmdp._src.models.table import TabularMDP
from jaxmdp._src.models.tabular import tabular
from jaxmdp._src.zoo import checks, draws
from jaxmdp._src.zoo.problem import Problem

LEVELS = 4
"""A customer of level i pays 2**i."""


def make(*, servers: int = 10, release: float = 0.06) -> Problem:
    """Admit or turn away customers of four priorities."""
    checks.check_whole("servers", servers, 1, 500)
    checks.check_number("release", release, 0, 1)
    free, level = np.divmod(np.arange((servers + 1) * LEVELS), LEVELS)
    family = {"accept-all": level >= 0}
    family |= {f"priority-{2**least}-up": level >= least for least in (1, 2, 3)}
    for reserved in range(1, 6):
        family[f"reserve-{reserved}"] = (level >= 2) | (level == 1) & (free > reserved)
    busy = np.arange(servers + 1)[:, None]
    released_cdf = special.bdtr(np.minimum(np.arange(servers), busy), busy, release)
    return Problem(
        mdp=MDP(
            _step,
            jnp.asarray(released_cdf, jnp.float32),
            num_states=free.size,
            num_actions=2,
            reward_range=(0.0, 2.0 ** (LEVELS - 1)),
        ),
        policies=np.array(list(family.values()), np.int32),
        policy_names=tuple(family),
        make_table=functools.partial(_table, servers, release),
    )


def _step(
    key: Array, state: Array, accept: Array, released_cdf: Array
) -> tuple[Array, Array]:
    free, level = state >> 2, state & 3
    served = (accept == 1) & (free > 0)
    free -= served
    # The low bits give the next customer, and the high ones the servers' release.
    bits = jax.random.bits(key, dtype=jnp.uint32)
    busy = released_cdf.shape[1] - free
    free += draws.inverse_cdf(take(released_cdf, busy), (bits >> 8) * 2.0**-24)
    arriving = (bits & 3).astype(jnp.int32)
    return free * LEVELS + arriving, jnp.where(served, 1 << level, 0).astype(float)


def _table(servers: int, release: float) -> TabularMDP:
    after_release = np.zeros((servers + 1, servers + 1))
    law = np.ones(1)
    for free in range(servers, -1, -1):
        after_release[free, free:] = law
        law = np.convolve(law, [1 - release, release])
    free_now, level, accept = np.indices((servers + 1, LEVELS, 2)).reshape(3, -1, 2)
    served = np.minimum(accept, free_now)
    return tabular(
        np.repeat(after_release[free_now - served], LEVELS, axis=2) / LEVELS,
        served * 2.0**level,
        start=servers * LEVELS,
    )
