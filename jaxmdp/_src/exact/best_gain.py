"""Multichain policy iteration: first improve the gain, and then the bias."""

import warnings
from typing import NamedTuple

import numpy as np

from jaxmdp._src.exact.choices import ROUNDING, Choices, Mask, Policy, improved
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


def _assess(choices: Choices, policy: Policy) -> _Standing:
    matrix, rewards = choices.chain(policy)
    run = LongRun(matrix, choices.builder.durations)
    gain = run.gain(rewards)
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
        uneven = np.abs(rises) > error
        advantages = choices.sum_over_moves(rises * uneven)
        errors = choices.sum_over_moves(uneven)
        policy = improved(now.policy, advantages, error * errors, usable)
        if (policy != now.policy).any():
            return policy, 0.0
        # A closed class has one gain, so only these pairs can be in a better one.
        level = level & (errors == 0)
    if not np.isfinite(now.bias).all():
        raise ValueError(OUT_OF_RANGE)
    advantages, errors = choices.advantages(now.bias, now.sizes, now.gain)
    policy = improved(now.policy, advantages, caution * errors, level & usable)
    if (policy == now.policy).all():
        policy = _with_long_shots(choices, now, level, error)
    others = level & (np.arange(level.shape[1]) != now.policy[:, None])
    return policy, (advantages + errors)[others].max(initial=0)


def _with_long_shots(
    choices: Choices, now: _Standing, level: Mask, error: float
) -> Policy:
    """Tries for the best class by way of the pairs that seem to change nothing.

    A try that costs no gain can be repeated until it works, even if its chance is
    too small to show in one step.
    """
    goal = now.gain >= now.gain.max() - error
    usable = level | (np.arange(level.shape[1]) == now.policy[:, None])
    trial = choices.head_for(goal, usable & choices.allowed, now.policy)[0]
    if (trial == now.policy).all():
        return now.policy
    better = _assess(choices, trial).gain > now.gain + 100 * error
    return np.where(better[: len(trial)], trial, now.policy)
