"""A search problem in one object, as the command line takes it."""

import dataclasses
from collections.abc import Callable
from typing import Any

from jax import Array
from jax.typing import ArrayLike

from jaxmdp._src.search.gaussians import Distribution
from jaxmdp._src.search.outcomes import CostFn


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    """What `jaxmdp search` runs.

    Attributes:
        cost_fn: As in `minimize`, like the next five.
        initial: The distribution to start from.
        params: Passed to `cost_fn` and the functions below.
        cost_bound: The greatest cost.
        penalty: What a violation costs in the objective.
        num_iterations: The budget, unless a flag gives another.
        num_samples: Likewise.
        truth: Optional. `truth(distribution, params)` is the exact expected cost.
            Traceable, like the next.
        trajectory: Optional. `trajectory(key, x, params)` is the path `[steps, 2]` of
            the run that `cost_fn` makes with that key.
        obstacles: For the figure: each a polygon, or a wall's two ends, `[n, 2]`.
    """

    cost_fn: CostFn
    initial: Distribution
    params: Any = None
    _: dataclasses.KW_ONLY
    cost_bound: ArrayLike
    penalty: ArrayLike | None = None
    num_iterations: int = 100
    num_samples: int = 512
    truth: Callable[[Distribution, Any], Array] | None = None
    trajectory: Callable[[Array, Any, Any], Array] | None = None
    obstacles: tuple[Any, ...] = ()
