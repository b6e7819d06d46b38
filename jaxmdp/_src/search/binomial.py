"""Clopper and Pearson's exact bound on a probability."""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxmdp._src.base.pytrees import varying_like

_BISECTIONS = 60
_LOGIT_LIMIT = 40.0


def binomial_upper_bound(count: Array, trials: int, delta: Array) -> Array:
    """The probability under which at most `count` of `trials` has chance `delta`.

    `betainc` subtracts log-gammas, which in float32 leaves no digits at a million
    trials. Ratios of neighbouring terms do not cancel, so the tail is built from them.
    """
    dtype = delta.dtype
    # Twelve standard deviations: the terms left out below `count` are under e⁻⁷²,
    # and leaving out those above it only raises the bound.
    steps = jnp.arange(1, min(6 * math.isqrt(trials) + 200, trials) + 1)

    def log_terms(these: Array, others: Array, logit: Array) -> Array:
        """Relative to the term at `count`, as `these` grow and `others` shrink."""
        ratios = jnp.maximum(others - steps + 1, 0).astype(dtype) / (these + steps)
        return jnp.cumsum(jnp.log(ratios) + logit)

    def bisect(_: int, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        logit = (ends[0] + ends[1]) / 2
        above = jax.nn.logsumexp(log_terms(count, trials - count, logit))
        below = jax.nn.logsumexp(log_terms(trials - count, count, -logit))
        rejected = jax.nn.log_sigmoid(jax.nn.softplus(below) - above) < jnp.log(delta)
        return jnp.where(rejected, ends[0], logit), jnp.where(rejected, logit, ends[1])

    limit = jnp.asarray(_LOGIT_LIMIT, dtype)
    ends = varying_like((-limit, limit), count, delta)
    _, logit = lax.fori_loop(0, _BISECTIONS, bisect, ends)
    return jax.nn.sigmoid(logit)
