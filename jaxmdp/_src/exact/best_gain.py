"""Multichain policy iteration: first improve the gain, and then the bias."""

import contextlib
import warnings
from typing import NamedTuple

import numpy as np

from jaxmdp._src.exact.choices import ROUNDING, Choices, Mask, Policy, improved, taken
from jaxmdp._src.exact.long_run import LongRun
from jaxmdp._src.exact.systems import OUT_OF_RANGE
from jaxmdp._src.exact.walks import Vector

_SAME_GAIN = 1e-11
_WORTH_A_WARNING = 1e-6


class _Standing(NamedTuple):
    policy: Policy
    gain: Vector
    bias: Vector
    sizes: Vector  # Of the terms that were summed to get the bias.

    def gain_error(self) -> float:
        return _SAME_GAIN * float(np.abs(self.gain).max())


def best_gain_policy(choices: Choices) -> Policy:
    """A policy with the greatest gain from every state."""
    now, usable, caution = _first(choices), choices.allowed.copy(), 1.0
    seen = {hash(now.policy.tobytes())}
    while True:
        policy, doubt = _step(choices, now, usable, caution)
        if (policy == now.policy).all():
            break
        after = _assess(choices, policy)
        error = 100 * caution * max(now.gain_error(), after.gain_error())
        worse = (after.gain < now.gain - error)[: len(policy)] & (policy != now.policy)
        if worse.any() and (after.gain < now.gain - 1e-9 * _scale(choices)).any():
            # A leak too rare to show in one step has drained these states.
            usable[worse, policy[worse]] = False
            continue
        if hash(policy.tobytes()) in seen or not _progressed(now, after):
            caution *= 4  # The step followed rounding errors.
        seen.add(hash(policy.tobytes()))
        now = after
    doubt = min(doubt, choices.rewards[choices.allowed].max() - now.gain.min())
    if doubt > _WORTH_A_WARNING * _scale(choices):
        warnings.warn(
            "the model is so stiff that float64 cannot tell some actions apart; the "
            f"policy's gain may miss the optimum by up to {float(doubt):.2g}",
            stacklevel=3,
        )
    return now.policy


def _scale(choices: Choices) -> float:
    return float(np.abs(choices.rewards).max())


def _long_run(choices: Choices, policy: Policy) -> tuple[LongRun, Vector, Vector]:
    """A policy's chain, its rewards and its gain."""
    matrix, rewards = choices.chain(policy)
    run = LongRun(matrix, choices.builder.durations)
    return run, rewards, run.gain(rewards)


def _assess(choices: Choices, policy: Policy) -> _Standing:
    run, rewards, gain = _long_run(choices, policy)
    bias = run.bias(rewards, gain)
    sizes = run.until_root(np.abs(rewards) + np.abs(gain)) + np.abs(bias)
    return _Standing(policy, gain, bias, sizes)


def _progressed(before: _Standing, after: _Standing) -> bool:
    rose = after.gain > before.gain + before.gain_error()
    return bool((rose | (after.bias > before.bias + ROUNDING * after.sizes)).any())


def _first(choices: Choices) -> _Standing:
    """The greedy policy, or one that heads for the best reward if that gains more.

    From the greedy one, news of a far reward would travel one state an iteration.
    """
    rewards = np.where(choices.allowed, choices.rewards, -np.inf)
    greedy = rewards.argmax(1).astype(np.int32)
    goal = np.zeros(choices.builder.num_nodes, bool)
    goal[: len(greedy)] = rewards.max(1) == rewards.max()
    heading = choices.head_for(goal, choices.allowed, greedy)[0]
    starts = [greedy] if (heading == greedy).all() else [heading, greedy]
    return max((_assess(choices, p) for p in starts), key=lambda x: float(x.gain.sum()))


def _step(
    choices: Choices, now: _Standing, usable: Mask, caution: float
) -> tuple[Policy, float]:
    """The next policy, and how much gain the actions too close to call could add."""
    level = choices.allowed
    if np.ptp(now.gain) > (error := caution * now.gain_error()):
        rises = now.gain[choices.moves.indices] - now.gain[choices.sources]
        rises[np.abs(rises) <= error] = 0
        policy = _towards_more_gain(choices, now, usable, rises, error)
        if (policy != now.policy).any():
            return policy, 0.0
        # A closed class has one gain, so only these pairs can be in a better one.
        level = level & (choices.sum_over_moves(rises != 0) == 0)
    if not np.isfinite(now.bias).all():
        raise ValueError(OUT_OF_RANGE)
    advantages, errors = choices.advantages(now.bias, now.sizes, now.gain)
    policy = improved(now.policy, advantages, caution * errors, level & usable)
    if caution == 1 and (policy != now.policy).any():
        further = choices.look_ahead(policy, now.bias, now.gain, errors, level & usable)
        policy = further if (further != now.policy).any() else policy
    others = level & ~taken(now.policy, level)
    return policy, (advantages + errors)[others].max(initial=0)


def _towards_more_gain(
    choices: Choices, now: _Standing, usable: Mask, rises: Vector, error: float
) -> Policy:
    """The usual step on the gain, and two trials that see further than one step.

    Heading for the best class spares an iteration for each state on the way. Heading
    for any pair that may raise the gain finds the long shots that can be repeated at
    no cost until they work, although their chance is too small to show in one step.
    """
    present = taken(now.policy, usable)
    advantages = choices.sum_over_moves(rises)
    errors = error * choices.sum_over_moves(rises != 0)
    bar = errors + np.maximum(advantages[present], 0)[:, None]
    policy = improved(now.policy, advantages, bar, usable)
    harmless = usable & (present | (advantages >= -errors))
    rising = harmless & (choices.sum_over_moves(rises > 0) > 0)
    goal = np.zeros(len(now.gain), bool)
    goal[: len(policy)] = rising.any(1)
    settled = rising[taken(policy, usable)] | ~rising.any(1)
    long_shots = np.where(settled, policy, rising.argmax(1))
    trials = [choices.head_for(goal, harmless, long_shots)[0]]
    if (policy != now.policy).any():
        best_class = now.gain >= now.gain.max() - error
        trials.append(choices.head_for(best_class, usable, now.policy)[0])
    best = now.gain[: len(policy)]
    for trial in trials:
        if (trial == now.policy).all():
            continue
        # A trial that is too stiff to evaluate is no loss.
        with contextlib.suppress(ValueError):
            gain = _long_run(choices, trial)[2][: len(policy)]
            better = gain > best + 100 * error
            policy, best = np.where(better, trial, policy), np.where(better, gain, best)
    return policy
