"""Optimal policies."""

import dataclasses

import numpy as np
from numpy.typing import NDArray

from jaxmdp._src.base.pytrees import record
from jaxmdp._src.exact.best_gain import best_gain_policy
from jaxmdp._src.exact.best_return import best_return_policy
from jaxmdp._src.exact.choices import Choices
from jaxmdp._src.exact.evaluate import Values, builder_for, values_of
from jaxmdp._src.exact.horizons import best_schedule, check_horizon, discounted
from jaxmdp._src.models.matrices import ChainBuilder
from jaxmdp._src.models.table import TabularMDP


@record
class Solution(Values):
    """An optimal policy, with all the fields of its `Values`.

    Attributes:
        policy: `[S]`, an action for each state. With `max_episode_steps=T` it is
            `[T, S]`, since the best action depends on the steps that are left.
    """

    policy: NDArray[np.int32]


def solve(
    mdp: TabularMDP,
    *,
    objective: str = "step",
    minimize: bool = False,
    discount: float | None = None,
    max_episode_steps: int | None = None,
) -> Solution:
    """Finds an optimal deterministic policy by policy iteration in float64. Eager.

    Args:
        mdp: A table with any chain structure.
        objective: "step" for the best gain, from every state at once. Such a policy
            need not finish an episode: see `finishes`. "episode" for the best mean
            return from the start, among the policies that are sure to finish.
        minimize: Whether the rewards are costs. Results keep the model's sign.
        discount: As for `evaluate`. With this or the next, the policy is the one
            with the best `episode_return`, whatever `objective` is.
        max_episode_steps: As for `evaluate`.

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
    factor, steps = check_horizon(mdp, discount, max_episode_steps), max_episode_steps
    with np.errstate(all="ignore"):
        if steps is not None:
            policy = best_schedule(builder, minimize, factor, steps)
        elif factor < 1:
            # Starting anywhere makes the policy the best from every state.
            start = ~mdp.terminal / np.count_nonzero(~mdp.terminal)
            fading = dataclasses.replace(discounted(mdp, factor), start=start)
            policy = best_return_policy(Choices(ChainBuilder(fading), minimize))
        elif objective == "step" and discount is None:
            policy = best_gain_policy(Choices(builder, minimize))
        elif mdp.episodic:
            policy = best_return_policy(Choices(builder, minimize))
        else:
            raise ValueError('the objective "episode" needs a model with episodes')
    values = values_of(builder, policy[None], False, factor, steps)
    return Solution(policy=policy, **vars(values))
