"""Batches of samples, with the distributions that drew them."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxmdp._src.base.pytrees import record
from jaxmdp._src.search import gaussians
from jaxmdp._src.search.gaussians import Distribution, FullGaussian


@record
class Batches:
    """L batches of M samples, each with K outcomes: the cost, then any violations.

    Attributes:
        behaviours: Flat distributions, stacked `[L]`.
        points: `[L, M, D]`.
        log_kernels: `[L, M]`, of each point under its own behaviour.
        outcomes: `[L, K, M]`.
        ranges: `[L, K]`, the declared greatest outcomes.
        filled: `[L]`, false for a slot that counts for nothing.
    """

    behaviours: Distribution
    points: Array
    log_kernels: Array
    outcomes: Array
    ranges: Array
    filled: Array


def read_batches(
    candidate: Distribution,
    behaviours: Any,
    samples: Any,
    outcomes: Array,
    ranges: Array,
) -> Batches:
    """Checks and flattens a user's logs.

    Args:
        candidate: Gives the shape of one sample.
        behaviours: One distribution, a stacked one, or a sequence of them.
        samples: With leading axes `[L, M]`, or `[M]` beside one distribution.
        outcomes: `[K, L, M]` or `[K, M]` likewise.
        ranges: `[K]` or `[K, L]`.
    """
    structure: Any = jax.tree.structure(candidate.mean)
    if isinstance(samples, list | tuple) and structure != jax.tree.structure(samples):
        samples = _stack(samples, "batches of samples")
    points = gaussians.flatten_samples(samples, candidate.mean)
    if points.shape[:-1] != outcomes.shape[1:] or points.ndim not in (2, 3):
        raise ValueError(
            f"samples have leading axes {points.shape[:-1]} and costs have shape "
            f"{outcomes.shape[1:]}, but both must be (batches, samples in a batch)"
        )
    if points.ndim == 2:
        points, outcomes = points[None], outcomes[:, None]
    flat, count = _flatten_behaviours(behaviours, candidate), len(points)
    if len(flat.mean) != count:
        raise ValueError(f"there are {len(flat.mean)} behaviours for {count} batches")
    if ranges.shape[1:] not in ((), (count,)):
        raise ValueError(f"cost_bound must be a scalar or have shape ({count},)")
    return Batches(
        behaviours=flat,
        points=points,
        log_kernels=jax.vmap(gaussians.log_kernel)(flat, points),
        outcomes=outcomes.swapaxes(0, 1),
        ranges=jnp.broadcast_to(ranges.T, (count, len(outcomes))),
        filled=jnp.ones(count, bool),
    )


def is_sound(candidate: Distribution, batches: Batches) -> Array:
    """Whether the weights of a flat candidate are defined."""
    proper = jax.vmap(gaussians.is_proper)(batches.behaviours).all()
    finite = jnp.isfinite(batches.log_kernels).all()
    return gaussians.is_proper(candidate) & proper & finite


def _stack(trees: Any, name: str) -> Any:
    shapes = [jax.tree.map(jnp.shape, tree) for tree in trees]
    if not shapes or any(shape != shapes[0] for shape in shapes):
        raise ValueError(f"expected {name} of one shape, but found {shapes}")
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *trees)


def _flatten_behaviours(behaviours: Any, candidate: Distribution) -> Distribution:
    flatten = functools.partial(_flatten_like, candidate)
    if not isinstance(behaviours, list | tuple):
        behaviours = gaussians.with_full_shapes(behaviours)
        if gaussians.flatten_samples(behaviours.mean, candidate.mean).ndim == 2:
            return jax.vmap(flatten)(behaviours)
        behaviours = [behaviours]
    flats = [flatten(behaviour) for behaviour in behaviours]
    if not flats:
        raise ValueError("there are no behaviours")
    if any(isinstance(flat, FullGaussian) for flat in flats):
        flats = [FullGaussian(x.mean, gaussians.scale_matrix(x)) for x in flats]
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *flats)  # type: ignore[no-any-return]


def _flatten_like(candidate: Distribution, behaviour: Any) -> Distribution:
    flat, _ = gaussians.flatten(behaviour)
    if gaussians.flatten_samples(behaviour.mean, candidate.mean).ndim != 1:
        raise ValueError("each behaviour's mean must have the candidate's shape")
    return flat
