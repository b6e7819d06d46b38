"""A small run on its own D, which finds stuck policies and chooses the horizon.

It reads only samples and whether they finished, which no device or chunk size can
change, so neither can they change its choices.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from jaxmdp._src.evaluation.devices import Observations
from jaxmdp._src.evaluation.tally import Channels, Indices
from jaxmdp._src.stats.sequences import Floats
from jaxmdp._src.status import Status

HORIZONS = 2 ** np.arange(21)

Draw = Callable[[Indices, Indices, int, int, int], Observations]
"""`draw(policy, copy, horizon, first_depth, max_depth)`."""

_DEPTH_COPIES = 8
_NOISE_COPIES = 16
_NOISE_POLICIES = 16


def typical_depths(
    draw: Draw,
    policies: Indices,
    max_depth: int,
    suspect_from: int,
    is_trapped: Callable[[int, NDArray[np.int32]], bool],
) -> Indices:
    """For each policy, a depth at which half its copies merge; 0 if none ever does.

    `is_trapped(policy, two_states)` is asked once, of those with no copy merged at
    the depth `suspect_from`.
    """
    depths = np.zeros(len(policies), np.int64)
    merged = np.zeros((len(policies), _DEPTH_COPIES), bool)
    open_ = np.ones(len(policies), bool)
    cap, asked = min(64, max_depth), False
    while open_.any():
        row, copy = np.nonzero(~merged & open_[:, None])
        seen = draw(policies[row], copy, 1, cap, cap)
        merged[row, copy] = seen.status == Status.OK
        enough = 1 if cap == max_depth else _DEPTH_COPIES // 2
        depths[open_ & (merged.sum(1) >= enough)] = cap
        open_ &= (depths == 0) & (cap < max_depth)
        if cap >= suspect_from and not asked and seen.survivors is not None:
            asked = True
            for lane in np.flatnonzero((copy == 0) & (open_ & ~merged.any(1))[row]):
                open_[row[lane]] = not is_trapped(
                    policies[row[lane]], seen.survivors[lane]
                )
        cap = min(4 * cap, max_depth)
    return depths


def steps_per_sample(depth: float, particles: int) -> float:
    """Roughly what one exact sample costs, when that many particles start."""
    return 3 * particles + depth * (1 + math.log(particles)) / 2


def choose_horizon(
    draw: Draw,
    policies: Indices,
    depths: Indices,
    channels: Channels,
    *,
    particles: int,
    max_depth: int,
    epsilon: float,
    by_episode: bool,
) -> int:
    """The horizon that should take `policies` to `epsilon` in the fewest steps."""
    # A spread of the policies that includes the slowest, which cost the most.
    some = np.argsort(-depths, kind="stable")[:: -(-len(policies) // _NOISE_POLICIES)]
    work = np.zeros(len(HORIZONS))
    for depth in np.unique(depths[some]).tolist():
        alike = policies[some[depths[some] == depth]]
        length, cap = min(max(depth, 256), 2**16), min(16 * depth, max_depth)
        mean, variance = _noise(draw, alike, channels, length, depth, cap)
        target = _targets(mean, channels, epsilon, by_episode, length)[..., None]
        # The two terms of a Bernstein bound, without the logarithm that they share.
        copies = (2 * variance / target**2 + 0.6 / target).max(1).sum(0)
        work += (steps_per_sample(depth, particles) + HORIZONS) * copies
    # A pilot may miss rare rewards, and a horizon this short is nearly free.
    free = steps_per_sample(float(depths.mean()), particles) / 8
    work[:-1][HORIZONS[:-1] < free] = np.inf
    return int(HORIZONS[work.argmin()])


def _noise(
    draw: Draw, policies: Indices, channels: Channels, length: int, depth: int, cap: int
) -> tuple[Floats, Floats]:
    """The mean `[P, C]`, and a copy's scaled variance at each of the `HORIZONS`.

    That variance is about `between + within / horizon`. The first part is the luck of
    the closed class that the copy fell in. The second shows in how much the mean of a
    run changes when the run is made twice as long.
    """
    policy = np.repeat(policies, _NOISE_COPIES)
    copy = np.tile(np.arange(_NOISE_COPIES), len(policies))
    short, long = (
        np.ma.masked_invalid(
            channels.scaled(draw(policy, copy, steps, depth, cap).values)
        ).reshape(len(policies), _NOISE_COPIES, -1)
        for steps in (length, 2 * length)
    )
    change = np.ma.filled(((long - short) ** 2).mean(1), 0.25)
    # Twice the change, so that noise alone is seldom taken for luck.
    between = np.maximum(np.ma.filled(long.var(1), 0.25) - 2 * change, 0)
    mean = channels.low + channels.span * np.ma.filled(long.mean(1), 0.5)
    return mean, between[..., None] + (2 * length * change)[..., None] / HORIZONS


def _targets(
    mean: Floats, channels: Channels, epsilon: float, by_episode: bool, length: int
) -> Floats:
    """The half-width `[P, C]` that each channel needs, as a share of its range."""
    needed = np.full(mean.shape, epsilon)
    if by_episode:
        rate = np.maximum(mean[:, -1:], 1 / length)
        size = np.abs(mean[:, :-1]).max(1, keepdims=True) / rate
        needed *= rate / 2
        needed[:, -1:] /= np.maximum(size, epsilon)
    elif channels.episodic:
        needed[:, -1] = 1
    return np.asarray(needed / np.maximum(channels.span, needed))
