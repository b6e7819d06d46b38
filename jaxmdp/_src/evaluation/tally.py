"""The running totals of an eager evaluation, and the intervals that they give."""

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxmdp._src.base.status import Status
from jaxmdp._src.evaluation.results import Evaluation, episode_figures
from jaxmdp._src.stats import sequences
from jaxmdp._src.stats.sequences import Floats

Indices = NDArray[np.int64]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Channels:
    """The C means that each copy gives: its rewards, then its rate of episode ends.

    Attributes:
        low: `[C]`, the least value of each.
        high: `[C]`, the greatest.
        slack: `[C]`, what rounding on the device may add.
    """

    low: Floats
    high: Floats
    slack: Floats
    reward_shape: tuple[int, ...]
    episodic: bool

    @classmethod
    def of(
        cls, low: Any, high: Any, slack: Any, shape: tuple[int, ...], episodic: bool
    ) -> "Channels":
        """From a reward's bounds, which broadcast to its `shape`."""

        def joined(reward: Any, end_rate: float) -> Floats:
            rewards = np.broadcast_to(np.asarray(reward, np.float64), shape).ravel()
            return np.append(rewards, [end_rate] * episodic)

        # A count over a horizon rounds only relatively, which `intervals` allows for.
        return cls(
            low=joined(low, 0),
            high=joined(high, 1),
            slack=joined(slack, 0),
            reward_shape=shape,
            episodic=episodic,
        )

    @property
    def span(self) -> Floats:
        return self.high - self.low

    @property
    def num_rewards(self) -> int:
        return math.prod(self.reward_shape)

    def scaled(self, values: Floats) -> Floats:
        """Maps `[..., C]` into [0, 1]."""
        return ((values - self.low) / np.where(self.span > 0, self.span, 1)).clip(0, 1)


def distances(scaled: Floats) -> Floats:
    """`[P, M, C]` to `[P, 2, C, M]`: how far each value surely is from either end.

    An unfinished copy, which is NaN, counts as the worst for both bounds.
    """
    both = np.nan_to_num(np.stack([scaled, 1 - scaled], 1), nan=0.0)
    return np.ascontiguousarray(both.swapaxes(2, 3))


@dataclasses.dataclass(kw_only=True)
class Tally:
    """For each policy, the moments `[P, 2, C]` of its `distances`.

    A policy that is still being sampled has the status INTERRUPTED.
    """

    channels: Channels
    log_inverse_delta: float  # Of each one-sided bound.
    count: Indices
    unfinished: Indices
    mean: Floats
    variance: Floats
    status: Indices
    endless: NDArray[np.bool_]  # Known, or feared, to have episodes that never finish.

    @classmethod
    def empty(cls, channels: Channels, size: int, log_inverse_delta: float) -> "Tally":
        return cls(
            channels=channels,
            log_inverse_delta=log_inverse_delta,
            count=np.zeros(size, np.int64),
            unfinished=np.zeros(size, np.int64),
            mean=np.zeros((size, 2, len(channels.low))),
            variance=np.zeros((size, 2, len(channels.low))),
            status=np.full(size, Status.INTERRUPTED, np.int64),
            endless=np.zeros(size, bool),
        )

    @property
    def running(self) -> Indices:
        return np.flatnonzero(self.status == Status.INTERRUPTED)

    def add(self, policies: Indices, scaled: Floats) -> None:
        """Takes in `[len(policies), M, C]` new values."""
        self.mean[policies], self.variance[policies] = sequences.pooled(
            self.count[policies, None, None],
            self.mean[policies],
            self.variance[policies],
            distances(scaled),
        )
        self.count[policies] += scaled.shape[1]
        self.unfinished[policies] += np.isnan(scaled[..., 0]).sum(1)

    def intervals(self) -> tuple[Floats, Floats, Floats]:
        """The estimate and both bounds, each `[P, C]`."""
        low, high, slack = self.channels.low, self.channels.high, self.channels.slack
        span = self.channels.span
        bounds = span * sequences.lower_bound(
            self.count[:, None, None], self.mean, self.variance, self.log_inverse_delta
        )
        # Unfinished copies count half way, and only if the interval allows for them.
        middle = low + span * (self.mean[:, 0] + 1 - self.mean[:, 1]) / 2
        exact = low + span * self.mean[:, 0]
        middle = np.where(self.unfinished[:, None] > 0, middle, exact)
        unknown = (self.count == 0) | (self.status == Status.DEPTH_EXCEEDED)
        middle[unknown] = np.nan
        return middle, low + bounds[:, 0] - slack, high - bounds[:, 1] + slack

    def evaluation(self, all_policies: bool = False) -> Evaluation:
        figures = self.intervals()
        shape, rewards = self.channels.reward_shape, self.channels.num_rewards
        gain: Any = tuple(x[:, :rewards].reshape(-1, *shape) for x in figures)
        episodes = {}
        if self.channels.episodic:
            rate, lower, upper = (x[:, -1] for x in figures)
            rounding = float(np.finfo(np.float32).eps)
            end_rate = (
                np.where(self.endless, 0, rate),
                np.where(self.endless, 0, lower * (1 - rounding)),
                upper * (1 + rounding),
            )
            episodes = episode_figures(np, gain, end_rate)
        return Evaluation(
            gain=gain[0],
            lower=gain[1],
            upper=gain[2],
            num_copies=self.count.copy(),
            num_unfinished=self.unfinished.copy(),
            status=self.status.copy(),
            all_policies=all_policies,
            **episodes,
        )
