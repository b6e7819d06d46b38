"""Catoni's robust mean."""

import math

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


def influence_from_log(log_x: Array) -> Array:
    """`log(1 + x + x²/2)` from `log x`, with neither overflow nor cancellation."""
    return jax.nn.softplus(jnp.logaddexp(log_x, 2 * log_x - math.log(2)))


def catoni_mean(values: ArrayLike, *, alpha: ArrayLike) -> Array:
    """The mean over the last axis, with large values damped. Traceable.

    It is `mean(ψ(α x)) / α`, where `ψ(x) = log(1 + x + x²/2)` for `x >= 0` and
    `ψ(-x) = -ψ(x)`. Take N independent values whose second moment is at most V, and
    fix α before seeing them. With probability `1 - δ` their expectation is at most
    this plus `α V / 2 + log(1/δ) / (α N)`, and likewise from below.

    Args:
        values: `[..., N]`.
        alpha: Positive: a scalar, or one for each row. Elsewhere the result is NaN.

    Example:
        >>> from jaxmdp import stats
        >>> round(float(stats.catoni_mean([1.0] * 99 + [1e6], alpha=0.2)), 1)
        2.2
    """
    values, alpha = jnp.asarray(values, float), jnp.asarray(alpha, float)
    if values.ndim == 0 or values.shape[-1] == 0:
        raise ValueError(f"values must have shape [..., N], N > 0, not {values.shape}")
    sign = jnp.where(values < 0, -1, 1)
    size, scale = sign * values, alpha[..., None]
    large = scale * size > 1
    # Each branch sees only its own values, or the other's would make gradients NaN.
    x = scale * jnp.where(large, 0, size)
    log_x = jnp.log(scale) + jnp.log(jnp.where(large, size, 1))
    damped = jnp.where(large, influence_from_log(log_x), jnp.log1p(x + x * x / 2))
    return jnp.where(alpha > 0, (sign * damped).mean(-1) / alpha, jnp.nan)
