"""The eager loop: draw a round, update the intervals, stop the policies that are done.

Its rounds depend on the samples alone, never on devices or memory.
"""

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable, Sequence

import jax
import numpy as np

from jaxmdp._src.base.status import Status
from jaxmdp._src.chains import checks
from jaxmdp._src.evaluation import notes
from jaxmdp._src.evaluation.checkpoint import Checkpoint
from jaxmdp._src.evaluation.figures import as_fields
from jaxmdp._src.evaluation.goals import FIGURES, Precision
from jaxmdp._src.evaluation.metrics import labels_of
from jaxmdp._src.evaluation.progress import Clock, OutOfTime, bar
from jaxmdp._src.evaluation.results import Evaluation, IncompleteError, Labels
from jaxmdp._src.evaluation.tally import Tally
from jaxmdp._src.samplers.protocol import Indices, Layout, Plan, Sampler
from jaxmdp._src.stats.bounds import Guarantee

# Counts at which to look, 12% apart. A shared ladder lets a later evaluation on a
# SampleMatrix stop where an earlier one did.
_LADDER = np.unique(np.round(2 ** (np.arange(31 * 6) / 6))).astype(np.int64)
_ROUND_LANES = 2**21
_ROUND_STEPS = 2**31
_SECONDS_BETWEEN_UPDATES = 1.0
_REASONS_IN_A_MESSAGE = 5
_COPIES_FOR_A_DENOMINATOR = 2**16


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """The arguments that every goal shares, checked.

    Attributes:
        log_class_size: Of all the policies that `all_policies` covers, if it is set.
    """

    delta: float
    max_depth: int
    max_copies: int | None
    on_progress: Callable[[Evaluation], object] | None
    policy_names: Sequence[str] | None
    guarantee: Guarantee = "finite-sample"
    progress: bool = False
    clock: Clock = dataclasses.field(default_factory=lambda: Clock(None))
    log_class_size: float | None = None

    def __post_init__(self) -> None:
        if not 0 < self.delta < 1:
            raise ValueError(f"delta must lie between 0 and 1, not {self.delta}")
        checks.check_count("max_depth", self.max_depth, most=checks.MAX_STEPS)
        if self.max_copies is not None:
            checks.check_count("max_copies", self.max_copies)

    def name(self, policy: int) -> str:
        if self.policy_names is None:
            return f"policy {policy}"
        return f"policy {self.policy_names[policy]!r}"


class Driver:
    """Takes one sampler to one goal."""

    def __init__(
        self,
        sampler: Sampler,
        settings: Settings,
        goal: Precision,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        self.sampler, self.settings, self.goal = sampler, settings, goal
        self._checkpoint, self._plan = checkpoint, Plan(horizon=1, cost=1)
        self._out_of_copies = np.zeros(0, np.int64)
        self._chunk, self._pace = sampler.first_round, 0.0
        channels, count = sampler.channels, sampler.chain.num_policies
        if (names := settings.policy_names) is not None and len(names) != count:
            raise ValueError(f"there are {count} policies but {len(names)} names")
        size = settings.log_class_size
        level = math.log(count) if size is None else size
        level += math.log(2 * len(channels.low) / (goal.share * settings.delta))
        self.tally = Tally(channels, settings.guarantee, count, level)
        self._check_objective()

    def run(self) -> None:
        """Until the goal is met, or a budget runs out."""
        tally, goal, settings = self.tally, self.goal, self.settings
        with (
            bar(settings.progress, goal, settings.clock) as update,
            contextlib.suppress(OutOfTime),
        ):
            self._start()
            growth = goal.settle(tally)
            limit = settings.max_copies or checks.MAX_INDEX
            while len(policies := tally.running):
                if (done := int(tally.count[policies[0]])) >= limit:
                    break
                end = min(done + self._round_size(done, growth, len(policies)), limit)
                try:
                    while tally.count[policies[0]] < end:
                        self._draw(policies, end)
                        update(tally, self._pace)
                except OutOfTime:
                    self._finish_round()
                    raise
                growth = self._finish_round()
            update(tally, self._pace)
            self._out_of_copies = tally.running

    def _start(self) -> None:
        tally, saved = self.tally, None
        if self._checkpoint is not None and (saved := self._checkpoint.read()):
            self._adopt(self._checkpoint.plan_in(saved))
            self._checkpoint.restore(saved, self.sampler, tally, self.goal)
        self._report()
        if not saved:
            self._adopt(plan := self.sampler.plan())
            tally.endless |= plan.endless
            tally.status[plan.stuck] = Status.DEPTH_EXCEEDED
            tally.steps += np.asarray(plan.steps, np.int64)

    def _adopt(self, plan: Plan) -> None:
        self._plan, left = plan, 1 - plan.spent
        self.tally.level -= math.log(left)
        self.tally.widening += plan.widening
        self.goal.start(
            self.tally, plan, (1 - self.goal.share) * left * self.settings.delta
        )

    def _round_size(self, done: int, growth: float, policies: int) -> int:
        room = max(int(min(_ROUND_LANES, _ROUND_STEPS / self._plan.cost) / policies), 8)
        if done == 0:
            return min(self.sampler.first_round, room)
        if done < (least := self.tally.bound.least_count(self.tally.level)):
            return min(least - done, 2 * done, room)
        rung = np.searchsorted(_LADDER, [done, done * min(growth, 2)], "right")
        target = _LADDER[min(max(rung[0], rung[1] - 1), len(_LADDER) - 1)]
        return min(max(int(target) - done, 1), room)

    def _draw(self, policies: Indices, end: int) -> None:
        """The rest of a round or, if someone is waiting, about a second of it."""
        tally, started = self.tally, time.monotonic()
        first = int(tally.count[policies[0]])
        if self.settings.progress or self.settings.clock.limited:
            end = min(end, first + self._chunk)
        policy = np.repeat(policies, end - first)
        copy = np.tile(np.arange(first, end), len(policies))
        seen = self.sampler.draw(self._plan, policy, copy)
        values = seen.values.reshape(len(policies), end - first, -1)
        tally.add(policies, values)
        self.goal.observe(tally, policies, values)
        for total, more in ((tally.steps, seen.steps), (tally.cut, seen.cut)):
            if more is not None:
                total[policies] += (
                    more.reshape(len(policies), -1).sum(1, float).astype(int)
                )
        seconds = time.monotonic() - started
        self._pace = seconds / len(copy)
        # Every process must take the same rounds, so only one may go by its clock.
        if seconds < _SECONDS_BETWEEN_UPDATES / 2 and jax.process_count() == 1:
            self._chunk = max(self._chunk, 2 * (end - first))

    def _finish_round(self) -> float:
        tally, plan = self.tally, self._plan
        if self.goal.objective == "episode" and tally.channels.layout == Layout.RATES:
            steps = (tally.count - tally.unfinished) * plan.horizon
            unseen = (tally.mean[:, 0, -1] == 0) & (steps >= self.settings.max_depth)
            # A table may prove that they end, and they are then too long to sample.
            running = tally.status == Status.INTERRUPTED
            tally.status[unseen & plan.finishes & running] = Status.NOT_CONVERGED
            unseen |= tally.endless & (tally.mean[:, 0, -1] == 0)
            tally.endless[:] = plan.endless | (unseen & ~np.asarray(plan.finishes))
        growth = self.goal.settle(tally)
        self._check_resolution()
        if self._checkpoint is not None:
            self._checkpoint.save(tally, self.goal, plan)
        self._report()
        return growth

    def _report(self) -> None:
        if self.settings.on_progress is not None:
            self.settings.on_progress(self.result())

    def result(self) -> Evaluation:
        """The intervals as they stand."""
        tally, settings, status = self.tally, self.settings, self.tally.status.copy()
        status[self._out_of_copies] = Status.COPIES_EXCEEDED
        cut = None
        if tally.channels.layout != Layout.RATES:
            cut = tally.cut / np.maximum(tally.count, 1)
        result = Evaluation(
            num_copies=tally.count.copy(),
            num_unfinished=tally.unfinished.copy(),
            status=status,
            all_policies=settings.log_class_size is not None,
            _steps=None if self.sampler.name == "cftp" else tally.steps.copy(),
            truncated=cut,
            guarantee=settings.guarantee,
            _sampler=self.sampler.name,
            _certified=tally.widening > 0,
            **as_fields(tally.channels, tally.figures()),
        )
        figure, names = FIGURES[self.goal.objective], settings.policy_names
        labels = Labels(
            None if names is None else tuple(map(str, names)),
            figure,
            settings.delta,
            tuple(notes.of(tally, self.goal, settings.name)),
            minimize=getattr(self.goal, "minimize", False),
        )
        result, steps = self.sampler.chain.unbatched((result, tally.steps.copy()))
        return dataclasses.replace(result, _labels=labels._replace(steps=steps))

    def finished(self, excused: Sequence[bool] | None = None) -> Evaluation:
        """The result. Raises if a budget ran out on a policy that is not `excused`."""
        result, reasons = self.result(), dict[str, list[int]]()
        status = np.where(
            excused if excused is not None else False, Status.OK, result.status
        ).ravel()
        for policy in np.flatnonzero(status == Status.DEPTH_EXCEEDED).tolist():
            reasons.setdefault(self.sampler.shortfall(policy), []).append(policy)
        for kind, reason in _REASONS.items():
            for policy in np.flatnonzero(status == kind).tolist():
                reasons.setdefault(reason, []).append(policy)
        lines = [
            f"{notes.listed(own, self.settings.name)}: {reason}"
            for reason, own in reasons.items()
        ]
        if lines:
            raise IncompleteError("\n".join(lines[:_REASONS_IN_A_MESSAGE]), result)
        return result

    def _check_objective(self) -> None:
        channels, objective = self.sampler.channels, self.goal.objective
        if objective not in FIGURES:
            raise ValueError(
                f"objective must be 'step' or 'episode', not {objective!r}"
            )
        if FIGURES[objective] not in self.tally.figures():
            raise ValueError(
                "the objective 'episode' needs a model whose episodes end"
                if objective == "episode"
                else "a discount goes with the objective 'episode'"
            )
        unbounded = channels.layout == Layout.EPISODES and not channels.spec.time_limit
        if objective == "step" and unbounded and self.tally.bound.brackets:
            raise ValueError(
                "a finite-sample guarantee on the reward per step needs a bound on the "
                "length: give max_episode_steps, or pass guarantee='asymptotic'"
            )
        least = 2 * self.tally.allowance()[0, : channels.num_rewards]
        if self.goal.is_direct(channels) or channels.layout == Layout.RATES:
            for at in np.flatnonzero(self.goal.finest()[: len(least)] <= least):
                name = (
                    "epsilon"
                    if self.goal.epsilon[at] <= least[at]
                    else "half the tolerance"
                )
                raise ValueError(
                    f"{name} must exceed {least[at]:.2g}, the rounding of rewards "
                    "this large; shift them towards 0, or set JAX_ENABLE_X64=1"
                )

    def _check_resolution(self) -> None:
        """Refuses an epsilon that no number of copies would reach."""
        tally, channels = self.tally, self.tally.channels
        for name, _, below in channels.spec.ratios:
            zero = (tally.intervals()[0][tally.running, below] == 0) & (
                tally.count[tally.running] >= _COPIES_FOR_A_DENOMINATOR
            )
            if np.isfinite(self.goal.finest()[labels_of(channels.spec).index(name)]):
                for policy in tally.running[zero][:1]:
                    raise ValueError(
                        f"under {self.settings.name(policy)}, the denominator of "
                        f"{name!r} has been 0 in every copy; drop that policy, or "
                        "leave the ratio out of epsilon and the constraints"
                    )
        if self.goal.objective != "episode" or channels.layout != Layout.RATES:
            return
        _, shortest, longest = tally.figures()["episode_length"]
        count, policies = channels.num_rewards, self.goal.narrowing(tally)
        least = 2 * channels.slack[:count] * shortest[:, None]
        unreachable = np.isfinite(longest) & (least >= self.goal.epsilon[:count]).any(1)
        for policy in policies[unreachable[policies]][:1]:
            raise ValueError(
                f"epsilon must exceed {least[policy].max():.2g}, the rounding of "
                "rewards over episodes as long as those of "
                f"{self.settings.name(policy)}; raise it, or set JAX_ENABLE_X64=1"
            )


_REASONS = {
    Status.COPIES_EXCEEDED: Status.COPIES_EXCEEDED.message,
    Status.NOT_CONVERGED: (
        "episodes are sure to end, but none did in max_depth steps; use jaxmdp.exact"
    ),
}
