"""The Rényi divergence between Gaussians, in closed form."""

import math
import numbers

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

from jaxmdp._src.search import gaussians
from jaxmdp._src.search.gaussians import Distribution, Gaussian


def renyi_divergence(p: Distribution, q: Distribution, *, order: float = 2.0) -> Array:
    """The Rényi divergence of `p` from `q`. Traceable and differentiable.

    At order 2 it is the log of the second moment of the weight `p/q` under `q`. It is
    infinite, with gradient 0, unless `order Σq + (1 - order) Σp` is positive
    definite. It is NaN if either distribution is not finite or has no density.

    Args:
        p: The target, diagonal or full.
        q: The proposal, over the same parameters.
        order: Positive; 1 gives the Kullback-Leibler divergence. Static.

    Example:
        >>> from jaxmdp.search import Gaussian, renyi_divergence
        >>> float(renyi_divergence(Gaussian(2.0, 0.0), Gaussian(0.0, 0.0)))
        4.0
        >>> float(renyi_divergence(Gaussian(0.0, 1.0), Gaussian(0.0, 0.0)))
        inf
    """
    if not isinstance(order, numbers.Real) or not 0 < order < math.inf:
        raise ValueError(f"order must be a static positive number, not {order!r}")
    target, proposal = gaussians.flatten(p)[0], gaussians.flatten(q)[0]
    if gaussians.flatten_samples(p.mean, q.mean).ndim != 1:
        raise ValueError("p and q must be over parameters of the same shape")
    proper = gaussians.is_proper(target) & gaussians.is_proper(proposal)
    return jnp.where(proper, divergence(target, proposal, float(order)), jnp.nan)


def divergence(p: Distribution, q: Distribution, order: float) -> Array:
    """The same for flat distributions, in the coordinates that make `q` standard."""
    shift = gaussians.whiten(q, p.mean)
    log_ratios = gaussians.log_scales(p) - gaussians.log_scales(q)
    if isinstance(p, Gaussian) and isinstance(q, Gaussian):
        finite, distance, log_det = _diagonal_terms(shift, log_ratios, order)
    else:
        ratio = solve_triangular(
            gaussians.scale_matrix(q), gaussians.scale_matrix(p), lower=True
        )
        finite, distance, log_det = _full_terms(shift, ratio, order)
    value = order * distance / 2 + log_det / 2 - log_ratios.sum()
    return jnp.where(finite, jnp.maximum(value, 0), jnp.inf)


# With A = I + (1 - order)(Σp - I), both give: whether A is positive definite, the
# shift's squared length under A⁻¹, and log det A / (1 - order) or its limit at 1.


def _diagonal_terms(
    shift: Array, log_ratios: Array, order: float
) -> tuple[Array, Array, Array]:
    if order == 1:
        return jnp.bool_(True), jnp.square(shift).sum(), jnp.expm1(2 * log_ratios).sum()
    finite = ((1 - order) * jnp.expm1(2 * log_ratios) > -1).all()
    excess = (1 - order) * jnp.expm1(2 * jnp.where(finite, log_ratios, 0))
    distance = (jnp.square(shift) / (1 + excess)).sum()
    return finite, distance, jnp.log1p(excess).sum() / (1 - order)


def _full_terms(shift: Array, ratio: Array, order: float) -> tuple[Array, Array, Array]:
    identity = jnp.eye(shift.size, dtype=ratio.dtype)
    excess = jnp.matmul(ratio, ratio.T, precision="highest") - identity
    if order == 1:
        return jnp.bool_(True), jnp.square(shift).sum(), jnp.trace(excess)
    blend = identity + (1 - order) * excess
    # A determinant cannot tell: two negative eigenvalues make it positive.
    finite = (jnp.diagonal(jnp.linalg.cholesky(lax.stop_gradient(blend))) > 0).all()
    factor = jnp.linalg.cholesky(jnp.where(finite, blend, identity))
    distance = jnp.square(solve_triangular(factor, shift, lower=True)).sum()
    return finite, distance, 2 * jnp.log(jnp.diagonal(factor)).sum() / (1 - order)
