"""What the rounding of a log can do to a bound that is computed from it."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxmdp._src.search import gaussians
from jaxmdp._src.search.batches import Batches
from jaxmdp._src.search.gaussians import Distribution, Gaussian


def unrounded(bounds: Array, costs: Array) -> Array:
    """Bounds on costs that were logged in a narrower type, raised to hold before."""
    if jnp.issubdtype(costs.dtype, jnp.floating) and costs.itemsize < 4:
        info = jnp.finfo(costs.dtype)
        return bounds * (1 + float(info.eps)) + float(info.smallest_subnormal)
    return bounds


def log_weight_error(candidate: Distribution, batches: Batches) -> Array:
    """`[L, M]`, how far each log weight may be from that of the point really drawn.

    A log weight is quadratic in the point, so its slope and curvature bound that.
    """
    candidate, batches = lax.stop_gradient((candidate, batches))

    def of_batch(behaviour: Distribution, points: Array, spacing: Array) -> Array:
        pair = candidate, behaviour
        if isinstance(candidate, Gaussian) and isinstance(behaviour, Gaussian):
            times: Any = jnp.multiply
            whiteners = [jnp.exp(-candidate.log_std), jnp.exp(-behaviour.log_std)]
        else:
            times = functools.partial(jnp.matmul, precision="highest")
            whiteners = [jnp.linalg.inv(gaussians.scale_matrix(p)).T for p in pair]
        slopes, curvatures, error = [], [], jnp.zeros_like(points)
        for flat, whitener in zip(pair, whiteners, strict=True):
            standard = gaussians.whiten(flat, points)
            slopes.append(times(standard, whitener.T))
            curvatures.append(times(whitener, whitener.T))
            # A mean is rounded too, which tells once the spread nears its spacing.
            blur = jnp.finfo(flat.mean.dtype).eps * jnp.abs(flat.mean)
            error += 4 * (times(blur, jnp.abs(whitener)) * (jnp.abs(standard) + 1)) ** 2
        bend: Array = times(spacing, jnp.abs(curvatures[0] - curvatures[1])) / 2
        return jnp.sum(error + spacing * (jnp.abs(slopes[0] - slopes[1]) + bend), -1)

    points = batches.points
    error = jax.vmap(of_batch)(batches.behaviours, points, _spacing(points))
    return jnp.fmin(error, jnp.inf)


def _spacing(points: Array) -> Array:
    """The most by which each entry `[L, M, D]` may have been rounded.

    It is read from the values, since a log may have changed its type on the way.
    """
    info = jnp.finfo(points.dtype)
    rows = points.reshape(-1, points.shape[-1])
    # A narrower float leaves the last bits of every mantissa empty.
    bits = lax.bitcast_convert_type(rows, f"int{info.bits}")
    used = jnp.bitwise_or.reduce(bits, axis=0) | 1 << info.nmant
    relative = (used & -used).astype(points.dtype) * info.eps
    # Repeats show a grid, as of two decimals, which is no wider than any step.
    steps = jnp.abs(jnp.diff(rows, axis=0))
    grid = steps.min(0, where=steps > 0, initial=info.max)
    grid = jnp.where((steps == 0).any(0), grid, 0)
    return jnp.maximum(relative * jnp.abs(points), grid)
