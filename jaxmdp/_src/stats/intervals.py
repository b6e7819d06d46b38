"""Confidence intervals for the mean of a fixed number of bounded observations."""

import functools
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxmdp._src.base.pytrees import record, varying_like
from jaxmdp._src.base.status import Status, flag

Method = Literal["betting", "hoeffding", "bernstein"]

_MAX_STAKE = 0.9  # The share of its wealth that the gambler may lose on one bet.
_BISECTIONS = 28


@record
class Interval:
    """The sample mean and bounds on the true one; NaN unless `status` is OK."""

    mean: Array
    lower: Array
    upper: Array
    status: Array


def rounding_slack(low: Any, high: Any, xp: Any = jnp) -> Any:
    """How far float rounding may carry a value in `[low, high]`, or a mean of them."""
    return 4 * float(np.finfo(low.dtype).eps) * xp.maximum(abs(low), abs(high))


def mean_interval(
    values: ArrayLike,
    *,
    value_range: tuple[ArrayLike, ArrayLike],
    delta: ArrayLike = 0.05,
    method: Method = "betting",
) -> Interval:
    """An interval that holds the true mean with probability `1 - delta`. Traceable.

    The values must be independent draws from one law, unsorted, and their number
    fixed beforehand. To stop once an interval is narrow enough, use `evaluate`.

    Args:
        values: `[..., N]`. Each leading index gets its own interval.
        value_range: `(low, high)`, known before the values were seen. A value
            outside it, or NaN, gives `Status.INVALID_INPUT`.
        delta: The chance of a miss, on both sides together. Like the range's ends,
            it broadcasts against the leading axes.
        method: "betting" (Waudby-Smith and Ramdas), usually the narrowest;
            "bernstein" (Maurer and Pontil); or "hoeffding". Static.

    Example:
        >>> import jax, jaxmdp
        >>> coins = jax.random.bernoulli(jax.random.key(0), 0.3, (1000,))
        >>> interval = jaxmdp.stats.mean_interval(coins, value_range=(0, 1))
        >>> bool(interval.lower < 0.3 < interval.upper)
        True
    """
    if method not in _LOWER_BOUNDS:
        raise ValueError(f"method must be one of {list(_LOWER_BOUNDS)}, not {method!r}")
    values = jnp.asarray(values, float)
    if values.ndim == 0 or values.shape[-1] == 0:
        raise ValueError(
            f"values must have shape [..., N] with N > 0, not {values.shape}"
        )
    low, high = (jnp.asarray(bound, float) for bound in value_range)
    return _mean_interval(values, low, high, jnp.asarray(delta, float), method)  # type: ignore[no-any-return]


@functools.partial(jax.jit, static_argnames="method")
def _mean_interval(
    values: Array, low: Array, high: Array, delta: Array, method: Method
) -> Interval:
    lower, upper = bracket_interval(values, values, low, high, delta, method)
    slack = rounding_slack(low, high)[..., None]
    inside = (low[..., None] - values <= slack) & (values - high[..., None] <= slack)
    valid = inside.all(-1) & jnp.isfinite(high - low) & (delta > 0) & (delta < 1)
    mean = values.mean(-1)
    mean = jnp.where(jnp.isfinite(mean), mean, (values / values.shape[-1]).sum(-1))
    return Interval(
        mean=jnp.where(valid, mean, jnp.nan),
        lower=jnp.where(valid, lower, jnp.nan),
        upper=jnp.where(valid, upper, jnp.nan),
        status=flag(~valid, Status.INVALID_INPUT),
    )


def bracket_interval(
    below: Array,
    above: Array,
    low: Array,
    high: Array,
    delta: ArrayLike,
    method: Method = "betting",
) -> tuple[Array, Array]:
    """A lower bound on the mean of `below` and an upper one on that of `above`."""
    # Or a vector of deltas would line up with the two sides.
    low, high, delta = jnp.broadcast_arrays(low, high, delta)
    span = high - low
    distances = jnp.stack([below - low[..., None], high[..., None] - above])
    scaled = jnp.clip(distances / jnp.where(span > 0, span, 1)[..., None], 0, 1)
    bound = _LOWER_BOUNDS[method](scaled, delta / 2)
    bound = jnp.minimum(jnp.fmax(bound, 0), scaled.mean(-1)) * span
    # XLA takes subnormal numbers for 0.
    slack = rounding_slack(low, high) + 4 * float(np.finfo(span.dtype).tiny)
    return low + bound[0] - slack, high - bound[1] + slack


def betting_lower_bound(values: Array, delta: ArrayLike) -> Array:
    """A lower bound on a mean in [0, 1], from nonnegative i.i.d. `values[..., N]`.

    A gambler bets that each value exceeds m, sizing the bet from earlier values
    alone. If m is at least the mean, its wealth ever reaches `1 / delta` with
    probability at most `delta`. Wealth falls with m, so bisection finds the bound.
    """
    count = values.shape[-1]
    threshold = -jnp.log(delta)[..., None]
    seen = jnp.arange(1, count + 1, dtype=values.dtype)
    running_mean = (0.5 + jnp.cumsum(values, -1)) / (seen + 1)
    squares = jnp.cumsum((values - running_mean) ** 2, -1)
    earlier = jnp.concatenate([jnp.zeros_like(squares[..., :1]), squares[..., :-1]], -1)
    bets = jnp.sqrt(2 * threshold * seen / (count * (0.25 + earlier)))

    def halve(step: Array, refuted: Array) -> Array:
        mean = (refuted + 0.5 ** (step + 1))[..., None]
        gains = jnp.log1p(jnp.minimum(bets, _MAX_STAKE / mean) * (values - mean))
        rich = (jnp.cumsum(gains, -1) >= threshold).any(-1)
        return jnp.where(rich, mean[..., 0], refuted)

    start = varying_like(jnp.zeros(bets.shape[:-1], values.dtype), bets)
    return lax.fori_loop(0, _BISECTIONS, halve, start)  # type: ignore[no-any-return]


def _hoeffding_lower_bound(values: Array, delta: Array) -> Array:
    return values.mean(-1) - jnp.sqrt(-jnp.log(delta) / (2 * values.shape[-1]))


def _bernstein_lower_bound(values: Array, delta: Array) -> Array:
    count, threshold = values.shape[-1], jnp.log(2 / delta)
    if count == 1:
        return jnp.zeros_like(values[..., 0])
    spread = jnp.sqrt(2 * values.var(-1, ddof=1) * threshold / count)
    return values.mean(-1) - spread - 7 * threshold / (3 * (count - 1))


_LOWER_BOUNDS = {
    "betting": betting_lower_bound,
    "hoeffding": _hoeffding_lower_bound,
    "bernstein": _bernstein_lower_bound,
}
