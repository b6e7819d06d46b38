"""The eager loop: draw a round, update the intervals, stop the policies that are done.

Its rounds depend on the samples alone, never on devices or memory.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxmdp._src.base.status import Status
from jaxmdp._src.chains import checks
from jaxmdp._src.evaluation.checkpoint import Checkpoint
from jaxmdp._src.evaluation.goals import Objective, Precision, Race
from jaxmdp._src.evaluation.results import Evaluation, IncompleteError, Selection
from jaxmdp._src.evaluation.tally import Tally
from jaxmdp._src.samplers.protocol import Indices, Sampler, Target
from jaxmdp._src.stats.bounds import Betting

# Counts at which to look, 12% apart. A shared ladder lets a later evaluation on a
# SampleMatrix stop where an earlier one did.
_LADDER = np.unique(np.round(2 ** (np.arange(31 * 6) / 6))).astype(np.int64)
_ROUND_LANES = 2**21
_ROUND_STEPS = 2**31
_NAMES_IN_A_MESSAGE = 5


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """The arguments that `evaluate` and `select_best` share, checked."""

    epsilon: float
    delta: float
    max_depth: int
    max_copies: int | None
    on_progress: Callable[[Evaluation], object] | None
    policy_names: Sequence[str] | None
    objective: Objective = "step"
    log_class_size: float | None = None  # Of all that `all_policies` covers.

    def __post_init__(self) -> None:
        if not 0 < self.epsilon < math.inf:
            raise ValueError(f"epsilon must be positive and finite, not {self.epsilon}")
        if not 0 < self.delta < 1:
            raise ValueError(f"delta must lie between 0 and 1, not {self.delta}")
        if self.objective not in ("step", "episode"):
            raise ValueError(
                f"objective must be 'step' or 'episode', not {self.objective!r}"
            )
        checks.check_count("max_depth", self.max_depth, most=checks.MAX_STEPS)
        if self.max_copies is not None:
            checks.check_count("max_copies", self.max_copies)

    @property
    def target(self) -> Target:
        return Target(
            epsilon=self.epsilon,
            by_episode=self.objective == "episode",
            max_depth=self.max_depth,
            name=self.name,
        )

    def name(self, policy: int) -> str:
        if self.policy_names is None:
            return f"policy {policy}"
        return f"policy {self.policy_names[policy]!r}"


def run_evaluation(
    sampler: Sampler, settings: Settings, checkpoint: Checkpoint | None = None
) -> Evaluation:
    """Samples until every interval is narrow enough."""
    goal = Precision(epsilon=settings.epsilon, objective=settings.objective)
    tally = _drive(sampler, settings, goal, settings.delta, checkpoint)
    result = _result(sampler, settings, tally)
    _raise_if_incomplete(settings, tally.status, result)
    return result


def run_selection(
    sampler: Sampler,
    settings: Settings,
    checkpoint: Checkpoint | None,
    minimize: bool,
) -> Selection:
    """Samples until one policy has won. The race and the intervals halve `delta`."""
    if sampler.chain.spec.reward_shape:
        raise ValueError("select_best needs a scalar reward")
    race = Race(
        epsilon=settings.epsilon,
        objective=settings.objective,
        minimize=minimize,
        level=math.log(2 * sampler.chain.num_policies / settings.delta),
    )
    tally = _drive(sampler, settings, race, settings.delta / 2, checkpoint)
    result = _result(sampler, settings, tally)
    status = tally.status.copy()
    if race.winner >= 0:
        # A policy whose depth ran out does no harm if it cannot be much better.
        status[race.outclassed(tally)] = Status.OK
    _raise_if_incomplete(settings, status, result)
    if race.winner < 0:
        raise ValueError(
            "no policy is sure to finish its episodes; use the objective 'step'"
        )
    return Selection(index=int(race.winner), evaluation=result)


def _drive(
    sampler: Sampler,
    settings: Settings,
    goal: Precision,
    delta: float,
    checkpoint: Checkpoint | None,
) -> Tally:
    tally = _empty_tally(sampler, settings, delta)

    def report() -> None:
        if settings.on_progress is not None:
            settings.on_progress(_result(sampler, settings, tally))

    plan = None if checkpoint is None else checkpoint.restore(tally, goal)
    report()
    if plan is None:
        plan = sampler.plan()
        tally.endless |= plan.endless
        tally.status[plan.stuck] = Status.DEPTH_EXCEEDED
    growth = goal.settle(tally)
    limit = settings.max_copies or checks.MAX_INDEX
    while len(policies := tally.running):
        done = int(tally.count[policies[0]])
        if done >= limit:
            tally.status[policies] = Status.COPIES_EXCEEDED
            break
        room = min(_ROUND_LANES, _ROUND_STEPS / plan.cost) / len(policies)
        count = min(_round_size(done, growth, sampler.first_round, room), limit - done)
        copy = np.tile(np.arange(done, done + count), len(policies))
        values = sampler.draw(plan, np.repeat(policies, count), copy).values
        values = values.reshape(len(policies), count, -1)
        tally.add(policies, values)
        goal.observe(tally, policies, values)
        if settings.objective == "episode":
            steps = (tally.count - tally.unfinished) * plan.horizon
            tally.endless |= (tally.mean[:, 0, -1] == 0) & (steps >= settings.max_depth)
        growth = goal.settle(tally)
        _check_resolution(settings, tally, goal.narrowing(tally))
        if checkpoint is not None:
            checkpoint.save(tally, goal, plan)
        report()
    return tally


def _empty_tally(sampler: Sampler, settings: Settings, delta: float) -> Tally:
    channels, names = sampler.channels, settings.policy_names
    if names is not None and len(names) != sampler.chain.num_policies:
        raise ValueError(
            f"there are {sampler.chain.num_policies} policies but {len(names)} names"
        )
    if settings.objective == "episode" and not channels.spec.episodic:
        raise ValueError("the objective 'episode' needs a model whose episodes end")
    if settings.epsilon <= (least := 2 * channels.slack.max()):
        raise ValueError(
            f"epsilon must exceed {least:.2g}, the rounding of rewards this large; "
            "shift them towards 0, or set JAX_ENABLE_X64=1"
        )
    count, log_size = sampler.chain.num_policies, settings.log_class_size
    level = math.log(count) if log_size is None else log_size
    level += math.log(2 * len(channels.low) / delta)
    return Tally(channels, Betting(channels.low, channels.high), count, level)


def _check_resolution(settings: Settings, tally: Tally, policies: Indices) -> None:
    """Refuses an epsilon that rounding, summed over an episode, puts out of reach."""
    if settings.objective != "episode":
        return
    result = tally.evaluation()
    least = 2 * tally.channels.slack.max() * result.episode_length_lower
    unreachable = np.isfinite(result.episode_length_upper) & (least >= settings.epsilon)
    for policy in policies[unreachable[policies]][:1]:
        raise ValueError(
            f"epsilon must exceed {least[policy]:.2g}, the rounding of rewards over "
            f"episodes as long as those of {settings.name(policy)}; raise it, or set "
            "JAX_ENABLE_X64=1"
        )


def _round_size(done: int, growth: float, first_round: int, room: float) -> int:
    if done == 0:
        return min(first_round, max(int(room), 8))
    rung = np.searchsorted(_LADDER, [done, done * min(growth, 2)], "right")
    target = _LADDER[min(max(rung[0], rung[1] - 1), len(_LADDER) - 1)]
    return min(max(int(target) - done, 1), max(int(room), 8))


def _result(sampler: Sampler, settings: Settings, tally: Tally) -> Evaluation:
    all_policies = settings.log_class_size is not None
    return sampler.chain.unbatched(tally.evaluation(all_policies))


def _raise_if_incomplete(settings: Settings, status: Any, result: Evaluation) -> None:
    reasons = []
    for kind in (Status.DEPTH_EXCEEDED, Status.COPIES_EXCEEDED):
        if len(policies := np.flatnonzero(status == kind)):
            names = ", ".join(map(settings.name, policies[:_NAMES_IN_A_MESSAGE]))
            if len(policies) > _NAMES_IN_A_MESSAGE:
                names += f" and {len(policies) - _NAMES_IN_A_MESSAGE} more"
            reasons.append(f"{names}: {kind.message}")
    if reasons:
        raise IncompleteError("\n".join(reasons), result)
