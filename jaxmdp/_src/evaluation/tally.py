"""The running totals of an eager evaluation, and the intervals that they give."""

from typing import Any

import numpy as np

from jaxmdp._src.base.status import Status
from jaxmdp._src.evaluation.results import Evaluation, episode_figures
from jaxmdp._src.samplers.protocol import Channels, Indices
from jaxmdp._src.stats import sequences
from jaxmdp._src.stats.bounds import Bound
from jaxmdp._src.stats.sequences import Floats


class Tally:
    """For each policy, the moments `[P, 2, C]` of the bound's sides.

    A policy that is still being sampled has the status INTERRUPTED. `level` is the
    logarithm of one over the chance that each one-sided bound fails.
    """

    def __init__(self, channels: Channels, bound: Bound, size: int, level: float):
        self.channels, self.bound, self.level = channels, bound, level
        self.count, self.unfinished = np.zeros((2, size), np.int64)
        self.mean, self.variance = np.zeros((2, size, 2, len(channels.low)))
        self.status = np.full(size, Status.INTERRUPTED, np.int64)
        self.endless = np.zeros(size, bool)  # Known, or feared, never to finish.

    @property
    def running(self) -> Indices:
        return np.flatnonzero(self.status == Status.INTERRUPTED)

    def add(self, policies: Indices, values: Floats) -> None:
        """Takes in `[len(policies), M, C]` new values."""
        self.mean[policies], self.variance[policies] = sequences.pooled(
            self.count[policies, None, None],
            self.mean[policies],
            self.variance[policies],
            self.bound.sides(values),
        )
        self.count[policies] += values.shape[1]
        self.unfinished[policies] += np.isnan(values[..., 0]).sum(1)

    def intervals(self) -> tuple[Floats, Floats, Floats]:
        """The estimate and both bounds, each `[P, C]`."""
        low, high, slack = self.bound.low, self.bound.high, self.channels.slack
        span = self.bound.scale
        bounds = span * self.bound.lower(
            self.count[:, None, None], self.mean, self.variance, self.level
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
        shape, rewards = self.channels.spec.reward_shape, self.channels.num_rewards
        gain: Any = tuple(x[:, :rewards].reshape(-1, *shape) for x in figures)
        episodes = {}
        if self.channels.spec.episodic:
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
