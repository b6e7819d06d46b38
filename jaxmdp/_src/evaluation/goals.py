"""When each policy has been sampled enough."""

import dataclasses
import math
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from jaxmdp._src.evaluation.tally import Indices, Tally
from jaxmdp._src.stats import sequences
from jaxmdp._src.stats.sequences import Floats
from jaxmdp._src.status import Status

Objective = Literal["step", "episode"]


@dataclasses.dataclass(kw_only=True)
class Precision:
    """Every interval for the objective is at most `2 * epsilon` wide."""

    epsilon: float
    objective: Objective

    def observe(self, policies: Indices, scaled: Floats) -> None:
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

    def bounds(self, tally: Tally) -> tuple[Floats, Floats, Floats]:
        """The objective's estimate and bounds. Endless episodes fall back on the gain."""
        result = tally.evaluation()
        gain = result.gain, result.lower, result.upper
        if self.objective == "step":
            return gain
        returns = (
            result.episode_return,
            result.episode_return_lower,
            result.episode_return_upper,
        )
        endless = tally.endless.reshape(-1, *(1,) * len(tally.channels.reward_shape))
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
        """Ends policies whose unfinished copies leave a width that copies cannot mend."""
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
        history: Their scaled gains `[len(rivals), N]`, to pair with any new leader.
        winner: -1 until the race is decided.
    """

    minimize: bool
    log_inverse_delta: float
    rivals: Indices = dataclasses.field(default_factory=lambda: np.zeros(0, np.int64))
    history: Floats = dataclasses.field(default_factory=lambda: np.zeros((0, 0)))
    winner: int = -1

    def observe(self, policies: Indices, scaled: Floats) -> None:
        if self.winner >= 0 or self.objective == "episode":
            return
        gains = scaled[..., 0]
        if self.history.size:
            gains = np.hstack([self.history[np.isin(self.rivals, policies)], gains])
        self.rivals, self.history = policies, gains

    def state(self) -> dict[str, Any]:
        return {"rivals": self.rivals, "history": self.history, "winner": self.winner}

    def settle(self, tally: Tally) -> float:
        if self.objective == "episode":
            self._end(tally, tally.endless & (tally.count > 0))
        if self.winner < 0 and len(tally.running) and tally.count.any():
            self._compare(tally)
        excess = self._excess(tally)
        if self.winner >= 0:
            self._end(tally, excess <= 1)
        self._give_up(tally)
        return 1.3 if self.winner < 0 else float(excess[self.winner])

    def _compare(self, tally: Tally) -> None:
        estimate, lower, upper = self.bounds(tally)
        if self.minimize:
            estimate, lower, upper = -estimate, -upper, -lower
        running = tally.running
        leader = running[np.nan_to_num(estimate[running], nan=-math.inf).argmax()]
        margin = lower[leader] - upper  # By how much the leader is surely ahead.
        if self.history.size:
            margin[self.rivals] = np.maximum(
                margin[self.rivals], self._paired(tally, leader)
            )
        margin[leader] = 0
        self._end(tally, margin > 0)
        if (margin[tally.running] < -self.epsilon).any():
            return
        # Sampling more cannot help against a policy whose depth ran out.
        self.winner, self.history = int(leader), np.zeros((0, 0))
        self._end(tally, np.arange(len(margin)) != leader)

    def _paired(self, tally: Tally, leader: int) -> Floats:
        gains = 1 - self.history if self.minimize else self.history
        own = np.nan_to_num(gains[self.rivals == leader], nan=0.0)
        lead = (1 + own - np.nan_to_num(gains, nan=1.0)) / 2
        bound = sequences.lower_bound(
            lead.shape[1], lead.mean(1), lead.var(1), self.log_inverse_delta
        )
        return (2 * bound - 1) * tally.channels.span[0] - 2 * tally.channels.slack[0]  # type: ignore[no-any-return]
