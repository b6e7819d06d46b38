"""What turns copies into intervals that hold at every count at once.

A bound reads each value from two *sides*, as its distances from below and from above.
It bounds the mean of either side from below, and so the value from both.
"""

import dataclasses
import math
from typing import Any, Literal, NamedTuple, Protocol

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import erfc
from scipy import special

from jaxmdp._src.base.pytrees import varying_like
from jaxmdp._src.stats import sequences
from jaxmdp._src.stats.sequences import Floats

Guarantee = Literal["finite-sample", "asymptotic"]

_COPIES_PER_LEVEL = 300
_PATIENCE_WITH_EQUAL_VALUES = 10


class Moments(NamedTuple):
    """Of one side. `spread` is at least its greatest value less its least."""

    size: Any
    mean: Any
    variance: Any
    spread: Any


class Bound(Protocol):
    """A value is `low + scale * side[0]`, and also `high - scale * side[1]`.

    Attributes:
        brackets: Whether its intervals survive copies that did not finish.
    """

    guarantee: Guarantee
    brackets: bool
    low: Floats
    high: Floats
    scale: Floats

    def sides(self, values: Floats) -> Floats:
        """`[P, M, C]`, in which an unfinished copy is NaN, to `[P, 2, C, M]`."""

    def lower(self, moments: Moments, level: float) -> Floats:
        """Bounds, each of which ever fails with a chance of at most `exp(-level)`."""

    def least_count(self, level: float) -> int:
        """Below this count, `lower` tells nothing."""


def bound_for(guarantee: Guarantee, low: Floats, high: Floats) -> Bound:
    """For values between `low` and `high`, which only a finite-sample bound reads."""
    if guarantee == "finite-sample":
        return Betting(low, high, high - low)
    return Asymptotic(np.zeros_like(low), np.zeros_like(low), np.ones_like(low))


@dataclasses.dataclass
class Betting:
    """The betting confidence sequence."""

    low: Floats
    high: Floats
    scale: Floats
    guarantee: Guarantee = "finite-sample"
    brackets: bool = True

    def sides(self, values: Floats) -> Floats:
        """An unfinished copy counts as the worst for both bounds."""
        # The kernels refuse values out of range, so this clips only their rounding.
        x = ((values - self.low) / np.where(self.scale > 0, self.scale, 1)).clip(0, 1)
        return _stacked(x, 1 - x)

    def lower(self, moments: Moments, level: float) -> Floats:
        return sequences.lower_bound(
            moments.size, moments.mean, moments.variance, level
        )

    def least_count(self, level: float) -> int:
        return 1


@dataclasses.dataclass
class Asymptotic:
    """A normal confidence sequence with a delayed start (Robbins and Siegmund 1970)."""

    low: Floats
    high: Floats
    scale: Floats
    guarantee: Guarantee = "asymptotic"
    brackets: bool = False

    def sides(self, values: Floats) -> Floats:
        return _stacked(values, -values)

    def lower(self, moments: Moments, level: float) -> Floats:
        first = self.least_count(level)
        count = np.maximum(moments.size, first)
        # The chance of ever crossing, on either side, is a chi-squared tail.
        height = special.chdtri(3, min(2 * math.exp(-level), 1)) + np.log(count / first)
        variance = moments.variance * count / (count - 1)
        least = np.where(moments.spread > 0, 1, _PATIENCE_WITH_EQUAL_VALUES) * first
        margin = _margin(count, variance, moments.spread, height)
        return np.where(moments.size >= least, moments.mean - margin, -np.inf)

    def least_count(self, level: float) -> int:
        return max(math.ceil(_COPIES_PER_LEVEL * level), 2)


def asymptotic_margin(values: Array, alpha: Array) -> Array:
    """Traceable. The sequence's half-width, were it to start at `values[..., N]`."""
    count = values.shape[-1]

    def halve(step: Array, below: Array) -> Array:
        a = below + 16 * 0.5**step
        tail = erfc(a / 2**0.5) + a * jnp.exp(-(a**2) / 2) * (2 / math.pi) ** 0.5
        return jnp.where(tail > alpha, a, below)

    height = lax.fori_loop(0, 24, halve, varying_like(jnp.zeros(()), alpha)) ** 2
    spread = values.max(-1) - values.min(-1)
    unit = jnp.where(spread > 0, spread, 1)  # So that no square overflows.
    variance = ((values - values[..., :1]) / unit[..., None]).var(-1, ddof=1)
    margin: Array = unit * _margin(count, variance, spread / unit, height)
    return margin if count > 1 else spread + jnp.inf


def _margin(count: Any, variance: Any, spread: Any, height: Any) -> Any:
    """The second term is a heuristic for skew, which only widens."""
    return (variance * height / count) ** 0.5 + spread * height / (3 * count)


def _stacked(below: Floats, above: Floats) -> Floats:
    both = np.nan_to_num(np.stack([below, above], 1), nan=0.0)
    return np.ascontiguousarray(both.swapaxes(2, 3))
