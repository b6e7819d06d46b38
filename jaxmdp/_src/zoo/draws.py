"""The random draws of the built-in simulators: one for each call."""

import jax
import jax.numpy as jnp
from jax import Array


def uniform(key: Array) -> Array:
    """A multiple of 2⁻²³ in [0, 1), the same with or without x64."""
    return jax.random.uniform(key, dtype=jnp.float32)


def inverse_cdf(cdf: Array, level: Array) -> Array:
    """The outcome, 0 to K, at a uniform `level`. `cdf` `[K]` omits the final 1."""
    return jnp.sum(cdf <= level, dtype=jnp.int32)
