"""Optimal policies."""

import numpy as np
from numpy.typing import NDArray

from jaxmdp._src.base.pytrees import record
from jaxmdp._src.exact.best_gain import best_gain_policy
from jaxmdp._src.exact.best_return import best_return_policy
from jaxmdp._src.exact.choices import Choices
from jaxmdp._src.exact.evaluate import Values, builder_for, values_of
from jaxmdp._src.models.table import TabularMDP


@record
class Solution(Values):
    """An optimal policy, with all the fields of its `Values`.

    Attributes:
        policy: `[S]`, an action for each state.
    """

    policy: NDArray[np.int32]


def solve(
    mdp: TabularMDP, *, objective: str = "step", minimize: bool = False
) -> Solution:
    """Finds an optimal deterministic policy by policy iteration in float64. Eager.

    Args:
        mdp: A table with any chain structure.
        objective: "step" for the best gain, from every state at once. Such a policy
            need not finish an episode: see `finishes`. "episode" for the best mean
            return from the start, among the policies that are sure to finish.
        minimize: Whether the rewards are costs. Results keep the model's sign.

    Raises:
        ValueError: As `evaluate` does. For "episode", also if the model has no
            episodes, no policy is sure to finish, or the return has no bound.

    Warns:
        UserWarning: If rounding could hide more than a millionth of the largest
            reward in each step. The message gives the bound.

    Example:
        >>> import jaxmdp
        >>> costs = jaxmdp.tabular([[[1.0], [1.0]]], [[2.0, 5.0]])
        >>> best = jaxmdp.exact.solve(costs, minimize=True)
        >>> best.policy.tolist(), float(best.gain)
        ([0], 2.0)
    """
    if objective not in ("step", "episode"):
        raise ValueError(f'objective must be "step" or "episode", not {objective!r}')
    builder = builder_for(mdp)
    if objective == "episode" and not mdp.episodic:
        raise ValueError('the objective "episode" needs a model with episodes')
    search = best_gain_policy if objective == "step" else best_return_policy
    with np.errstate(all="ignore"):
        policy = search(Choices(builder, minimize))
    return Solution(policy=policy, **vars(values_of(builder, policy[None], False)))
