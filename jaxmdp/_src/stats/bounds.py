"""What turns copies into intervals that hold at every count at once.

A bound reads each value from two *sides*, as its distances from below and from above.
It bounds the mean of either side from below, and so the value from both.
"""

import dataclasses
from typing import Any, Protocol

import numpy as np

from jaxmdp._src.stats import sequences
from jaxmdp._src.stats.sequences import Floats


class Bound(Protocol):
    """A value is `low + scale * side[0]`, and also `high - scale * side[1]`."""

    low: Floats
    high: Floats
    scale: Floats

    def sides(self, values: Floats) -> Floats:
        """`[P, M, C]`, in which an unfinished copy is NaN, to `[P, 2, C, M]`."""

    def lower(self, count: Any, mean: Any, variance: Any, level: float) -> Floats:
        """Bounds, each of which ever fails with a chance of at most `exp(-level)`."""


@dataclasses.dataclass
class Betting:
    """The finite-sample `Bound`, for values between `low` and `high`."""

    low: Floats
    high: Floats

    def __post_init__(self) -> None:
        self.scale = self.high - self.low

    def sides(self, values: Floats) -> Floats:
        """An unfinished copy counts as the worst for both bounds."""
        # The kernels refuse values out of range, so this clips only their rounding.
        x = ((values - self.low) / np.where(self.scale > 0, self.scale, 1)).clip(0, 1)
        both = np.nan_to_num(np.stack([x, 1 - x], 1), nan=0.0)
        return np.ascontiguousarray(both.swapaxes(2, 3))

    def lower(self, count: Any, mean: Any, variance: Any, level: float) -> Floats:
        return sequences.lower_bound(count, mean, variance, level)
