"""What evaluation returns."""

import dataclasses
from typing import Any

from jaxmdp._src.base.pytrees import STATIC, record


@record
class Evaluation:
    """Figures for each policy, `[P]`; a vector reward adds an axis F to its own.

    Traceable functions fill it with JAX arrays, and eager ones with NumPy's float64.
    With probability `1 - delta` all of its intervals hold at once.

    Attributes:
        gain: The estimated long-run reward per step. NaN if the status is
            DEPTH_EXCEEDED, since a mean of the finished copies would be biased. If
            the interval is narrow enough in spite of some unfinished copies, they
            count as the middle of the reward range.
        lower: A lower bound on the gain, which holds even if copies were unfinished.
        upper: An upper bound, likewise.
        num_copies: How many copies were drawn.
        num_unfinished: How many of those ran out of depth.
        status: A `Status`.
        episode_return: The mean total reward of an episode. This and the five fields
            after it are None for a model without episodes.
        episode_length: The mean number of steps. Its upper bound is infinite while
            episodes might never finish.
        all_policies: If false, the intervals hold only for policies that were chosen
            before any result from the same key or `SampleMatrix` was seen.
    """

    gain: Any
    lower: Any
    upper: Any
    num_copies: Any
    num_unfinished: Any
    status: Any
    episode_return: Any = None
    episode_return_lower: Any = None
    episode_return_upper: Any = None
    episode_length: Any = None
    episode_length_lower: Any = None
    episode_length_upper: Any = None
    all_policies: bool = dataclasses.field(default=False, metadata=STATIC)


@record
class Selection:
    """The `index` of the winner, and the `evaluation` of all P policies."""

    index: int
    evaluation: Evaluation


class IncompleteError(RuntimeError):
    """A budget ran out. `result` holds valid intervals, wider than was asked."""

    def __init__(self, message: str, result: Evaluation) -> None:
        super().__init__(message, result)
        self.result = result

    def __str__(self) -> str:
        return str(self.args[0])


def episode_figures(
    xp: Any, gain: tuple[Any, Any, Any], end_rate: tuple[Any, Any, Any]
) -> dict[str, Any]:
    """The episode fields, from (estimate, lower, upper) of the gain and the end rate.

    With restarts, the gain is the mean return over the mean length, and episodes end
    at the rate of one over the mean length. `xp` is NumPy or `jax.numpy`.
    """

    def inverse(rate: Any) -> Any:
        return xp.where(rate <= 0, xp.inf, 1 / xp.where(rate <= 0, 1, rate))

    def by_reward(steps: Any) -> Any:
        return xp.expand_dims(steps, tuple(range(steps.ndim, gain[0].ndim)))

    def least_return(reward: Any) -> Any:
        steps = xp.where(reward > 0, by_reward(shortest), by_reward(longest))
        # An episode that never ends may have any return while its gain is 0.
        unknown = xp.isinf(steps) & (reward <= 0)
        return xp.where(unknown, -xp.inf, reward * xp.where(unknown, 1, steps))

    length, longest = inverse(end_rate[0]), inverse(end_rate[1])
    shortest = xp.maximum(inverse(end_rate[2]), 1)
    return {
        "episode_return": gain[0]
        * by_reward(xp.where(xp.isinf(length), xp.nan, length)),
        "episode_return_lower": least_return(gain[1]),
        "episode_return_upper": -least_return(-gain[2]),
        "episode_length": length,
        "episode_length_lower": shortest,
        "episode_length_upper": longest,
    }
