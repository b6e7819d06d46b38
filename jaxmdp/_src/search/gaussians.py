"""Gaussian distributions over arrays or pytrees of parameters.

The arithmetic works on *flat* distributions, whose mean is one vector `[D]`.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.scipy.linalg import solve_triangular

Unravel = Callable[[Array], Any]


class _Normal:
    mean: Any

    def sample(self, key: Array, num_samples: int) -> Any:
        """Traceable. Draws like `mean`, each leaf with a leading axis `num_samples`."""
        flat, unravel = flatten(self)
        return jax.vmap(unravel)(draw(key, flat, num_samples))

    def log_prob(self, samples: Any) -> Array:
        """Traceable. The log density of samples, with any leading axes."""
        flat, _ = flatten(self)
        points = flatten_samples(samples, self.mean)
        constant: float = flat.mean.size / 2 * math.log(2 * math.pi)
        return log_kernel(flat, points) - constant


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Gaussian(_Normal):
    """Independent normal coordinates. It is a pytree.

    Attributes:
        mean: An array, or any pytree of arrays. Samples have its structure.
        log_std: Like `mean`. A scalar may stand for a leaf, or for the whole tree.

    Example:
        >>> import jax, jax.numpy as jnp
        >>> from jaxmdp import search
        >>> prior = search.Gaussian({"gain": jnp.zeros((2, 3)), "bias": 1.0}, 0.0)
        >>> prior.sample(jax.random.key(0), 5)["gain"].shape
        (5, 2, 3)
    """

    mean: Any
    log_std: Any


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class FullGaussian(_Normal):
    """Correlated normal coordinates. It is a pytree.

    Attributes:
        mean: An array, or any pytree of arrays, with D entries in all.
        scale_tril: `[D, D]`, the lower Cholesky factor of the covariance, in the
            order of `jax.flatten_util.ravel_pytree(mean)`. Unless it is lower
            triangular, whatever is computed from it is NaN.
    """

    mean: Any
    scale_tril: Any


Distribution = Gaussian | FullGaussian


def _floats(tree: Any) -> Any:
    def cast(leaf: Any) -> Array:
        array = jnp.asarray(leaf)
        return array.astype(array.dtype if array.dtype == jnp.float32 else float)

    return jax.tree.map(cast, tree)


def with_full_shapes(distribution: Any) -> Distribution:
    """Float leaves, and one `log_std` for each entry of the mean."""
    if not isinstance(distribution, Distribution):
        kind = type(distribution).__name__
        raise ValueError(f"expected a Gaussian or a FullGaussian, not {kind}")
    mean = _floats(distribution.mean)
    if not sum(leaf.size for leaf in jax.tree.leaves(mean)):
        raise ValueError("the mean has no entries")
    if isinstance(distribution, FullGaussian):
        return FullGaussian(mean, jnp.asarray(distribution.scale_tril))

    def spread(log_std: Any, leaf: Array) -> Array:
        if jnp.shape(log_std) not in ((), leaf.shape):
            raise ValueError(
                f"log_std has shape {jnp.shape(log_std)}, but must be a scalar or "
                f"have the shape of its mean, {leaf.shape}"
            )
        return jnp.broadcast_to(log_std, leaf.shape).astype(leaf.dtype)

    try:
        log_std = jax.tree.broadcast(distribution.log_std, mean)
    except ValueError as error:
        raise ValueError("log_std must be a scalar or a pytree like mean") from error
    return Gaussian(mean, jax.tree.map(spread, log_std, mean))


def flatten(distribution: Any) -> tuple[Distribution, Unravel]:
    """The flat distribution, and the map from its vectors back to pytrees."""
    distribution = with_full_shapes(distribution)
    mean, unravel = ravel_pytree(distribution.mean)
    if isinstance(distribution, Gaussian):
        return Gaussian(mean, ravel_pytree(distribution.log_std)[0]), unravel
    scale, square = distribution.scale_tril.astype(mean.dtype), (mean.size, mean.size)
    if scale.shape != square:
        raise ValueError(f"scale_tril has shape {scale.shape}, but must be {square}")
    # A covariance passed by mistake would otherwise be read as some other law.
    poison = jnp.where((jnp.triu(scale, 1) != 0).any(), jnp.nan, 0)
    return FullGaussian(mean, jnp.tril(scale) + poison), unravel


def unflatten(flat: Distribution, unravel: Unravel) -> Distribution:
    """The inverse of `flatten`."""
    if isinstance(flat, Gaussian):
        return Gaussian(unravel(flat.mean), unravel(flat.log_std))
    return FullGaussian(unravel(flat.mean), flat.scale_tril)


def flatten_samples(samples: Any, mean: Any) -> Array:
    """`[..., D]` from pytrees like `mean` that share some leading axes."""
    leaves, structure = jax.tree.flatten(_floats(samples))
    shapes = [jnp.shape(leaf) for leaf in jax.tree.leaves(mean)]
    expected: Any = jax.tree.structure(mean)
    if expected == structure:
        leading = leaves[0].shape[: leaves[0].ndim - len(shapes[0])]
        if [leaf.shape for leaf in leaves] == [leading + shape for shape in shapes]:
            return jnp.concatenate([x.reshape(*leading, -1) for x in leaves], -1)
    raise ValueError(
        f"samples of shape {jax.tree.map(jnp.shape, samples)} do not match a mean "
        f"of shape {jax.tree.map(jnp.shape, mean)}"
    )


def scale_matrix(flat: Distribution) -> Array:
    """`[D, D]`, lower triangular."""
    if isinstance(flat, Gaussian):
        return jnp.diag(jnp.exp(flat.log_std))
    return jnp.asarray(flat.scale_tril)


def log_scales(flat: Distribution) -> Array:
    """`[D]`, which sum to the log determinant of the scale."""
    if isinstance(flat, Gaussian):
        return jnp.asarray(flat.log_std)
    return jnp.log(jnp.abs(jnp.diagonal(flat.scale_tril)))


def is_proper(flat: Distribution) -> Array:
    """Whether it is finite, and has a density."""
    leaves = [*jax.tree.leaves(flat), log_scales(flat)]
    return jnp.stack([jnp.isfinite(leaf).all() for leaf in leaves]).all()


def colour(flat: Distribution, noise: Array) -> Array:
    """Standard coordinates `[..., D]` as points."""
    if isinstance(flat, Gaussian):
        return jnp.asarray(flat.mean + jnp.exp(flat.log_std) * noise)
    offset = jnp.matmul(noise, flat.scale_tril.T, precision="highest")
    return jnp.asarray(flat.mean + offset)


def moved(flat: Distribution, shift: Array, stretch: Array, shear: Any) -> Distribution:
    """After a move in standard coordinates. Only a full one reads `shear` `[D, D]`."""
    if isinstance(flat, Gaussian):
        return Gaussian(colour(flat, shift), flat.log_std + stretch)
    change = jnp.diag(jnp.exp(stretch)) + jnp.tril(shear, -1)
    scale = jnp.matmul(flat.scale_tril, change, precision="highest")
    return FullGaussian(colour(flat, shift), scale)


def whiten(flat: Distribution, points: Array) -> Array:
    """The inverse of `colour`."""
    offset = points - flat.mean
    if isinstance(flat, Gaussian):
        return jnp.asarray(offset * jnp.exp(-flat.log_std))
    columns = offset.reshape(-1, offset.shape[-1]).T
    solved = solve_triangular(flat.scale_tril, columns, lower=True)
    return solved.T.reshape(offset.shape)


def draw(key: Array, flat: Distribution, num_samples: int) -> Array:
    """`[num_samples, D]`."""
    shape = (num_samples, flat.mean.size)
    return colour(flat, jax.random.normal(key, shape, flat.mean.dtype))


def log_kernel(flat: Distribution, points: Array) -> Array:
    """The log density, less the constant that cancels in every ratio."""
    return -(jnp.square(whiten(flat, points)) / 2 + log_scales(flat)).sum(-1)


def log_kernel_error(flat: Distribution, points: Array) -> Array:
    """An allowance for the rounding in `log_kernel`."""
    eps, logs = jnp.finfo(flat.mean.dtype).eps, log_scales(flat)
    cancellation: Any = 1.0
    if isinstance(flat, FullGaussian):
        cancellation = jnp.abs(flat.scale_tril).sum(1) * jnp.exp(-logs)
    size = jnp.square(jnp.abs(whiten(flat, points)) + 1)
    return 4 * eps * (cancellation * size + jnp.abs(logs)).sum(-1)  # type: ignore[no-any-return]
