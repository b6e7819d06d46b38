"""The running totals of an eager evaluation, and the intervals that they give."""

from typing import Any

import numpy as np

from jaxmdp._src.base.status import Status
from jaxmdp._src.evaluation.figures import Triple, figures_of
from jaxmdp._src.samplers.protocol import Channels, Indices
from jaxmdp._src.stats import sequences
from jaxmdp._src.stats.bounds import Guarantee, Moments, bound_for
from jaxmdp._src.stats.sequences import Floats

TOTALS = (
    *("count", "unfinished", "mean", "variance", "status", "endless"),
    *("peak", "cut", "steps"),
)
"""The attributes that a checkpoint keeps."""


class Tally:
    """For each policy, the moments and the peak `[P, 2, C]` of the bound's sides.

    Attributes:
        level: The logarithm of one over the chance that each one-sided bound fails.
        status: INTERRUPTED for a policy that is still being sampled.
        endless: Known, or feared, to have episodes that never finish.
        widening: How far a copy's expectation may be off, as a share of its range.
    """

    def __init__(
        self, channels: Channels, guarantee: Guarantee, size: int, level: float
    ):
        self.channels, self.level = channels, level
        self.bound = bound_for(guarantee, channels.low, channels.high)
        self.count, self.unfinished, self.cut, self.steps = np.zeros(
            (4, size), np.int64
        )
        self.mean, self.variance = np.zeros((2, size, 2, len(channels.low)))
        self.peak = np.full_like(self.mean, -np.inf)
        self.status = np.full(size, Status.INTERRUPTED, np.int64)
        self.endless, self.widening = np.zeros(size, bool), np.zeros(size)

    @property
    def running(self) -> Indices:
        return np.flatnonzero(self.status == Status.INTERRUPTED)

    def add(self, policies: Indices, values: Floats) -> None:
        """Takes in `[len(policies), M, C]` new values."""
        sides = self.bound.sides(values)
        self.mean[policies], self.variance[policies] = sequences.pooled(
            self.count[policies, None, None],
            self.mean[policies],
            self.variance[policies],
            sides,
        )
        self.peak[policies] = np.maximum(self.peak[policies], sides.max(-1))
        self.count[policies] += values.shape[1]
        self.unfinished[policies] += np.isnan(values[..., 0]).sum(1)

    def spread(self) -> Floats:
        """`[P, C]`, the greatest value less the least, if sides are signed values."""
        return np.asarray(np.maximum(self.peak.sum(1), 0))

    def allowance(self) -> Floats:
        """`[P, C]`, for what is not noise: rounding, and an imperfect burn-in."""
        slack = self.channels.slack * self.bound.brackets
        span = np.where(self.widening[:, None] > 0, self.channels.span, 0)
        return np.asarray(slack + self.widening[:, None] * span)

    def intervals(self) -> Triple:
        """The estimate and both bounds, each `[P, C]`."""
        low, high, scale = self.bound.low, self.bound.high, self.bound.scale
        count, spread = self.count[:, None, None], self.spread()[:, None]
        moments = Moments(count, self.mean, self.variance, spread)
        bounds, more = scale * self.bound.lower(moments, self.level), self.allowance()
        lower, upper = low + bounds[:, 0] - more, high - bounds[:, 1] + more
        # Unfinished copies count half way, and only if the interval allows for them.
        middle = low + scale * (self.mean[:, 0] + 1 - self.mean[:, 1]) / 2
        partial = self.unfinished[:, None] > 0
        middle = np.where(partial, middle, low + scale * self.mean[:, 0])
        middle[(self.count == 0) | (self.status == Status.DEPTH_EXCEEDED)] = np.nan
        if self.bound.brackets:
            return middle, lower, upper
        least, most = self.channels.low, self.channels.high
        return (
            np.where(partial, np.nan, middle),
            np.where(partial, -np.inf, np.clip(lower, least, most)),
            np.where(partial, np.inf, np.clip(upper, least, most)),
        )

    def figures(self) -> dict[str, Triple]:
        means, brackets = self.intervals(), self.bound.brackets
        return figures_of(np, self.channels, means, self.endless, brackets)

    def state(self, prefix: str = "") -> dict[str, Any]:
        """The arrays themselves, which a checkpoint reads and fills in."""
        return {prefix + name: getattr(self, name) for name in TOTALS}
