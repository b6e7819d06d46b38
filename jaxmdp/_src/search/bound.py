"""Kobilarov's bound on the expected cost of a distribution, from others' samples."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxmdp._src.base.status import Status
from jaxmdp._src.search import gaussians, rounding
from jaxmdp._src.search.batches import Batches, is_sound, read_batches
from jaxmdp._src.search.divergence import divergence
from jaxmdp._src.search.gaussians import Distribution
from jaxmdp._src.search.outcomes import (
    check_cost_bound,
    check_positive,
    is_positive,
    read_outcomes,
)
from jaxmdp._src.stats.catoni import influence_from_log


def pac_bound(
    candidate: Distribution,
    behaviours: Any,
    samples: Any,
    costs: ArrayLike,
    *,
    cost_bound: ArrayLike,
    alpha: ArrayLike,
    delta: ArrayLike = 0.05,
) -> Array:
    """Proposition 2 of Kobilarov (2015). Traceable and differentiable.

    With weights w of the candidate against each batch's behaviour νᵢ, it is

        Σ ψ(α J w) / (αLM) + α/(2L) Σᵢ bᵢ² exp D₂(candidate ‖ νᵢ) + log(1/δ) / (αLM).

    It bounds the expected cost with probability `1 - delta` only if the candidate and
    `alpha` were chosen without seeing these batches. Its minimum over candidates is a
    training objective and no guarantee: for that, use `certify`. The weights are
    raised by whatever the rounding of the samples may have taken from them.

    Args:
        candidate: The distribution to bound.
        behaviours: The L distributions that drew the batches, as a list or stacked
            along a leading axis. Each may depend on the batches before it.
        samples: Like the mean, with leading axes `[L, M]`, or a list of L batches.
        costs: `[L, M]`. For one behaviour, this and `samples` may leave out L.
        cost_bound: bᵢ, a scalar or `[L]`. Declare it before the batch is drawn.
        alpha: A scalar, or `[K]` values, of which the best is taken at `delta / K`.
        delta: The chance of failure.

    Returns:
        A scalar. It is infinite, with gradient 0, where a divergence is. It is NaN if
        a cost is outside `[0, cost_bound]`, or another argument outside its range.

    Example:
        >>> import jax
        >>> from jaxmdp import search
        >>> behaviour = search.Gaussian(0.0, 0.0)
        >>> x = behaviour.sample(jax.random.key(0), 10_000)
        >>> bound = search.pac_bound(search.Gaussian(-0.5, 0.0), behaviour, x, x > 0,
        ...                          cost_bound=1.0, alpha=0.02)
        >>> bool(0.3085 < bound < 0.36)
        True
    """
    return _pac_bound(  # type: ignore[no-any-return]
        gaussians.with_full_shapes(candidate),
        behaviours,
        samples,
        jnp.asarray(costs),
        check_cost_bound(cost_bound, max_ndim=1),
        check_positive("alpha", alpha, max_ndim=1).ravel(),
        check_positive("delta", delta, below=1),
    )


@jax.jit
def _pac_bound(
    candidate: Distribution,
    behaviours: Any,
    samples: Any,
    costs: Array,
    cost_bound: Array,
    alpha: Array,
    delta: Array,
) -> Array:
    outcomes = read_outcomes(costs, None, cost_bound)
    batches = read_batches(
        candidate, behaviours, samples, outcomes.values, outcomes.ranges
    )
    flat, _ = gaussians.flatten(candidate)
    confidence = math.log(alpha.size) - jnp.log(delta)
    error, log_alpha = rounding.log_weight_error(flat, batches), jnp.log(alpha)[:, None]
    bounds = catoni_bounds(flat, batches, confidence, log_alpha, error=error)
    bound = rounding.unrounded(bounds.min(), costs)
    valid = is_sound(flat, batches) & is_positive(alpha) & is_positive(delta, below=1)
    return jnp.where(valid & (outcomes.status == Status.OK), bound, jnp.nan)


def catoni_bounds(
    candidate: Distribution,
    batches: Batches,
    confidence: Array,
    log_alpha: Array | None = None,
    *,
    order: float = 2.0,
    error: ArrayLike = 0.0,
    normalize: Array | None = None,
) -> Array:
    """The bound on each of K outcomes, for a flat candidate.

    Args:
        candidate: The distribution to bound.
        batches: The data.
        confidence: `log(1/δ)`.
        log_alpha: `[..., K]`, the shape of the result. None takes the α that balances
            the last two terms, which depends on the candidate.
        order: Of the divergence. Any order from 2 up gives a valid bound.
        error: `[L, M]`, how far each log weight may be too small.
        normalize: If true, weights whose mean is below 1 are scaled up to that mean,
            which only raises the bound.
    """
    num_batches = batches.filled.sum().astype(confidence.dtype)
    count = num_batches * batches.points.shape[1]
    finite, log_moment = _log_second_moment(candidate, batches, order)
    log_moment -= jnp.log(num_batches)
    if log_alpha is None:
        log_alpha = (jnp.log(2 * confidence / count) - log_moment) / 2
    # Far below overflow, so that the gradient's own factors have room too.
    log_spread, limit = log_alpha + log_moment, jnp.finfo(log_moment.dtype).maxexp / 2
    finite &= (log_spread < limit) & jnp.isfinite(error).all()
    spread = jnp.exp(jnp.where(finite, log_spread, 0)) / 2
    log_alpha = jnp.where(finite, log_alpha, 0)

    log_weights = _log_weights(candidate, batches, normalize)
    log_weights += jnp.nan_to_num(error, posinf=0)
    total = _damped_sum(batches, log_weights, log_alpha)
    bound = (total + confidence) * jnp.exp(-log_alpha) / count + spread
    return jnp.where(finite & ~jnp.isnan(bound), bound, jnp.inf)


def _log_weights(
    candidate: Distribution, batches: Batches, normalize: Array | None
) -> Array:
    """`[L, M]`."""
    kernels = lax.map(lambda x: gaussians.log_kernel(candidate, x), batches.points)
    ratios: Array = kernels - batches.log_kernels
    if normalize is None:
        return ratios
    log_sum = jax.nn.logsumexp(ratios, where=batches.filled[:, None])
    log_mean = log_sum - jnp.log(batches.filled.sum() * ratios.shape[1])
    return ratios - jnp.where(normalize & (log_mean < 0), log_mean, 0)


def _damped_sum(batches: Batches, log_weights: Array, log_alpha: Array) -> Array:
    """`Σ ψ(α J w)`, in the shape of `log_alpha`."""

    def one_batch(_: None, batch: tuple[Array, Array, Array]) -> tuple[None, Array]:
        outcomes, filled, log_w = batch
        # Zeros are masked before the logarithm, or their gradients would be NaN.
        counted = (outcomes > 0) & filled
        log_x = jnp.log(jnp.where(counted, outcomes, 1)) + log_w
        log_x = jnp.where(counted, log_x + log_alpha[..., None], 0)
        return None, jnp.where(counted, influence_from_log(log_x), 0).sum(-1)

    rows = batches.outcomes, batches.filled, log_weights
    return lax.scan(one_batch, None, rows)[1].sum(0)


def _log_second_moment(
    candidate: Distribution, batches: Batches, order: float
) -> tuple[Array, Array]:
    """Whether `log Σᵢ bᵢ² exp D₂` is finite, and if so its values `[K]`."""
    divergences = lax.map(lambda q: divergence(candidate, q, order), batches.behaviours)
    finite = (divergences < jnp.inf) | ~batches.filled
    used = finite & batches.filled
    terms = jnp.where(used, divergences, 0)[:, None] + 2 * jnp.log(batches.ranges)
    return finite.all(), jax.nn.logsumexp(terms, 0, where=batches.filled[:, None])
