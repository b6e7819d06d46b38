"""Moving a flat Gaussian along the natural gradient of its expected cost.

Costs are taken in units of their spread within the batch, so the steps owe nothing to
`cost_bound`, and stay long as the costs shrink. They are not ranked, since a rare large
cost must count for all that it is.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array

from jaxmdp._src.search import gaussians
from jaxmdp._src.search.gaussians import Distribution, FullGaussian

_GROWTH = 0.2
"""The log spread grows by up to this in an iteration, while the steps agree."""


def mirrored(key: Array, flat: Distribution, count: int) -> tuple[Array, Array]:
    """Standard points `[M, D]` in opposite pairs, and run keys `[M]`, one to a pair.

    So the luck of a run cancels from the slope along which the mean moves.
    """
    draw_key, run_key = jax.random.split(key)
    pairs = -(-count // 2)
    noise = jax.random.normal(draw_key, (pairs, flat.mean.size), flat.mean.dtype)
    keys = jax.random.split(run_key, pairs)
    return jnp.vstack([noise, -noise])[:count], jnp.concatenate([keys, keys])[:count]


def step(
    flat: Distribution, noise: Array, costs: Array, trend: Array
) -> tuple[Distribution, Array]:
    """The next distribution, and the next `trend` `[D]`, a mean of recent steps."""
    count, size = noise.shape
    savings = costs.max() - costs
    savings = jnp.nan_to_num(savings / savings.max())
    merits = jnp.nan_to_num((savings - savings.mean()) / savings.std()) / count
    merits = merits.astype(noise.dtype)
    shift = jnp.matmul(merits, noise, precision="highest")
    # The fewer the samples for each number that is learnt, the slower it is learnt.
    rate = min(1, math.sqrt(count / size / 10))
    stretch = rate / 2 * jnp.matmul(merits, jnp.square(noise), precision="highest")
    # The gradient alone narrows the spread before a far optimum is reached.
    stretch += _GROWTH * (shift * trend).sum() / (1 + 2 * size / count)
    shear = None
    if isinstance(flat, FullGaussian):
        shear = jnp.matmul(merits * noise.T, noise, precision="highest")
        shear *= rate / math.sqrt(size)
    return gaussians.moved(flat, shift, stretch, shear), (trend + shift) / 2
