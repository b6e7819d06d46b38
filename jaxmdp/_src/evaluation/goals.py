"""When each policy has been sampled enough."""

import dataclasses
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from jaxmdp._src.base.status import Status
from jaxmdp._src.evaluation.tally import Tally
from jaxmdp._src.samplers.protocol import Indices
from jaxmdp._src.stats.sequences import Floats

Objective = Literal["step", "episode"]

_RACE_GROWTH = 1.3


@dataclasses.dataclass(kw_only=True)
class Precision:
    """Every interval for the objective is at most `2 * epsilon` wide."""

    epsilon: float
    objective: Objective

    def observe(self, tally: Tally, policies: Indices, values: Floats) -> None:
        """Sees each round's values. The tally is all that this goal needs."""

    def state(self) -> dict[str, Any]:
        """What a checkpoint must keep, as the values of fields."""
        return {}

    def settle(self, tally: Tally) -> float:
        """Ends the policies that are done. Returns how much the copies may grow."""
        excess = self._excess(tally)
        self._end(tally, excess <= 1)
        self._give_up(tally)
        # A width shrinks no faster than one over the count.
        return float(excess[tally.running].min(initial=np.inf))

    def narrowing(self, tally: Tally) -> Indices:
        """The policies that will be sampled until their intervals are narrow."""
        return tally.running

    def bounds(self, tally: Tally) -> tuple[Floats, Floats, Floats]:
        """The objective's estimate and bounds, or the gain's for endless episodes."""
        result = tally.evaluation()
        gain = result.gain, result.lower, result.upper
        if self.objective == "step":
            return gain
        returns = (
            result.episode_return,
            result.episode_return_lower,
            result.episode_return_upper,
        )
        endless = tally.endless.reshape(
            -1, *(1,) * len(tally.channels.spec.reward_shape)
        )
        return tuple(np.where(endless, gain, returns))

    def _excess(self, tally: Tally) -> Floats:
        """Each policy's width over the width that was asked for."""
        _, lower, upper = self.bounds(tally)
        width = (upper - lower).reshape(len(lower), -1).max(1)
        # Even a wide epsilon needs a copy, which gives the estimate and shows faults.
        return np.where(tally.count > 0, width / (2 * self.epsilon), np.inf)

    def _end(self, tally: Tally, done: NDArray[np.bool_]) -> None:
        endless = tally.endless & (self.objective == "episode")
        done = done & (tally.status == Status.INTERRUPTED)
        tally.status[done] = np.where(endless, Status.NEVER_FINISHES, Status.OK)[done]

    def _give_up(self, tally: Tally) -> None:
        """Ends policies whose unfinished copies leave a width that more cannot mend."""
        _, lower, upper = tally.intervals()
        span = tally.channels.span
        width = ((upper - lower) / np.where(span > 0, span, np.inf)).max(1)
        floor = tally.unfinished / np.maximum(tally.count, 1)
        far_off = floor * span[: tally.channels.num_rewards].max() > 3 * self.epsilon
        hopeless = (floor > 0) & (width <= np.where(far_off, 2, 1.25) * floor)
        tally.status[hopeless & (tally.status == Status.INTERRUPTED)] = (
            Status.DEPTH_EXCEEDED
        )


@dataclasses.dataclass(kw_only=True)
class Race(Precision):
    """One policy is within `epsilon` of the best, and its interval is narrow.

    A policy drops out once the leader is surely better. That is wrong only if some
    policy's bound against the true best fails, so P bounds share `delta`, not P².

    Attributes:
        rivals: The policies still in the race, which have all had the same copies.
        history: `[len(rivals), 2, K]`, their sides less ½, to pair with any
            new leader. Only its inner products are read, so a long history is
            replaced by a square factor that has the same ones.
        winner: -1 until the race is decided.
    """

    minimize: bool
    level: float
    channel: int = 0
    rivals: Indices = dataclasses.field(default_factory=lambda: np.zeros(0, np.int64))
    history: Floats = dataclasses.field(default_factory=lambda: np.zeros(0))
    winner: int = -1

    def observe(self, tally: Tally, policies: Indices, values: Floats) -> None:
        if self.winner >= 0 or self.objective == "episode":
            return
        history = tally.bound.sides(values)[:, :, self.channel] - 0.5
        if self.history.size:
            earlier = self.history[np.isin(self.rivals, policies)]
            history = np.concatenate([earlier, history], 2)
        rows = history.reshape(2 * len(policies), -1)
        if rows.shape[1] > 2 * len(rows):
            factor = np.transpose(np.linalg.qr(rows.T, "r"))
            history = factor.reshape(len(policies), 2, -1)
        self.rivals, self.history = policies, np.ascontiguousarray(history)

    def state(self) -> dict[str, Any]:
        return {"rivals": self.rivals, "history": self.history, "winner": self.winner}

    def settle(self, tally: Tally) -> float:
        if self.objective == "episode":
            self._end(tally, tally.endless & (tally.count > 0))
        if self.winner < 0:
            self._compare(tally)
        excess = self._excess(tally)
        if self.winner >= 0:
            self._end(tally, excess <= 1)
        self._give_up(tally)
        return _RACE_GROWTH if self.winner < 0 else float(excess[self.winner])

    def narrowing(self, tally: Tally) -> Indices:
        return np.intersect1d(tally.running, [self.winner])

    def outclassed(self, tally: Tally) -> NDArray[np.bool_]:
        """The policies that surely do not beat the winner by more than `epsilon`."""
        _, lower, upper = self._merits(tally)
        beaten = np.asarray(lower[self.winner] - upper >= -self.epsilon)
        beaten |= tally.endless & (self.objective == "episode")
        beaten[self.winner] = False
        return beaten

    def _merits(self, tally: Tally) -> tuple[Floats, Floats, Floats]:
        """`bounds`, turned so that more is better."""
        estimate, lower, upper = self.bounds(tally)
        if self.minimize:
            return -estimate, -upper, -lower
        return estimate, lower, upper

    def _compare(self, tally: Tally) -> None:
        estimate, lower, upper = self._merits(tally)
        # With no copy yet, or no episode seen to end, a policy cannot lead.
        known = tally.running[~np.isnan(estimate[tally.running])]
        if not len(known):
            return
        leader = known[estimate[known].argmax()]
        margin = lower[leader] - upper  # By how much the leader is surely ahead.
        if self.history.size:
            margin[self.rivals] = np.maximum(
                margin[self.rivals], self._paired(tally, leader)
            )
        margin[leader] = 0
        self._end(tally, margin > 0)
        # Sampling more cannot help against a policy whose depth ran out.
        if (margin[tally.running] >= -self.epsilon).all():
            self.winner, self.history = int(leader), np.zeros(0)
            self._end(tally, np.arange(len(margin)) != leader)

    def _paired(self, tally: Tally, leader: int) -> Floats:
        """Lower bounds on the leader's lead over each rival, from shared copies.

        A copy's lead, scaled to [0, 1], is the mean of the leader's distance from the
        worst reward and the rival's from the best.
        """
        own, other = (1, 0) if self.minimize else (0, 1)
        count, means = tally.count[leader], tally.mean[..., self.channel]
        mean = (means[leader, own] + means[self.rivals, other]) / 2
        centred = (
            self.history[self.rivals == leader, own] + self.history[:, other]
        ) / 2
        variance = np.maximum((centred**2).sum(1) / count - (mean - 0.5) ** 2, 0)
        bound = tally.bound.lower(count, mean, variance, self.level)
        span, slack = tally.channels.span, tally.channels.slack
        return np.asarray(
            (2 * bound - 1) * span[self.channel] - 2 * slack[self.channel]
        )
