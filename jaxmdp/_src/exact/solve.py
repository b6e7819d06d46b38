"""Optimal policies."""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from jaxmdp._src.base.pytrees import STATIC, record
from jaxmdp._src.chains import kinds
from jaxmdp._src.chains.boxed import Boxed
from jaxmdp._src.chains.chain import ChainSpec
from jaxmdp._src.chains.listed import INDEX
from jaxmdp._src.exact.best_gain import best_gain_policy
from jaxmdp._src.exact.best_return import best_return_policy
from jaxmdp._src.exact.choices import Choices, Policy
from jaxmdp._src.exact.environments import deterministic_chain, fields_of, horizon_of
from jaxmdp._src.exact.horizons import best_schedule, check_horizon, discounted
from jaxmdp._src.exact.listing import Listing
from jaxmdp._src.exact.values import Values, builder_for, values_of
from jaxmdp._src.models.env import Env, Events
from jaxmdp._src.models.functions import Policies
from jaxmdp._src.models.matrices import ChainBuilder
from jaxmdp._src.models.table import TabularMDP


@record
class Solution(Values):
    """An optimal policy, with all the fields of its `Values`.

    Attributes:
        policy: `[S]`, an action for each state. With `max_episode_steps=T` it is
            `[T, S]`, since the best action depends on the steps that are left. It is
            -1 in a state of an `Env` from which no policy can stay in the space.
    """

    policy: NDArray[np.int32]
    _number: Any = dataclasses.field(default=None, metadata=STATIC, repr=False)

    def as_policies(self) -> Policies:
        """The policy, to sample or to set beside others. It is named "optimal".

        If its actions depend on the step, it counts the steps in its memory.
        """
        schedule = jnp.atleast_2d(self.policy)

        def act(key: Any, seen: Any, weights: None, step: Any = 0) -> Any:
            number, inside = self._number(seen) if self._number else (seen, True)
            now = jnp.minimum(step, len(schedule) - 1)
            action = jnp.where(inside, schedule[now, number], -1)
            return action if self.policy.ndim == 1 else (action, now + 1)

        memory = None if self.policy.ndim == 1 else 0
        return Policies(act, None, names=["optimal"], memory=memory)


def solve(
    mdp: TabularMDP | Env,
    *,
    objective: str | None = None,
    minimize: bool = False,
    discount: float | None = None,
    max_episode_steps: int | None = None,
    metric: str | int | None = None,
) -> Solution:
    """Finds an optimal deterministic policy by policy iteration in float64. Eager.

    Args:
        mdp: A table with any chain structure, or an `Env.from_events` with a `space`
            and `num_actions`. The policy is then the best of those that are sure to
            stay in the space, so a larger Box may hold a better one.
        objective: "step" for the best gain, from every state at once. Such a policy
            need not finish an episode: see `finishes`. "episode" for the best mean
            return from the start, among the policies that are sure to finish. That
            is the default only for an `Env` with episodes.
        minimize: Whether the rewards are costs. Results keep the model's sign.
        discount: As for `evaluate`. With this or the next, the policy is the one
            with the best `episode_return`, whatever `objective` is.
        max_episode_steps: As for `evaluate`.
        metric: The name, or the index, of the one to optimise. Not a ratio.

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
    if objective not in (None, "step", "episode"):
        raise ValueError(f'objective must be "step" or "episode", not {objective!r}')
    steps = max_episode_steps
    if found := kinds.events_of(mdp):
        return _solve_env(*found, metric, objective, minimize, discount, steps)
    builder = builder_for(mdp)
    if metric is not None:
        raise ValueError(f"metric is {metric!r}, but a table has only one reward")
    factor = check_horizon(builder.mdp.episodic, builder.mdp.rate, discount, steps)
    by_step = objective != "episode" and discount is None
    policy = _best(builder, by_step, minimize, factor, steps)
    values = values_of(builder, policy[None], False, factor, steps)
    return Solution(policy=policy, **vars(values))


def _best(
    builder: ChainBuilder, by_step: bool, minimize: bool, factor: float, steps: Any
) -> Policy:
    mdp = builder.mdp
    with np.errstate(all="ignore"):
        if steps is not None:
            return best_schedule(builder, minimize, factor, steps)
        if factor < 1:
            # Starting anywhere makes the policy the best from every state.
            start = ~mdp.terminal / np.count_nonzero(~mdp.terminal)
            fading = dataclasses.replace(discounted(mdp, factor), start=start)
            return best_return_policy(Choices(ChainBuilder(fading), minimize))
        if by_step:
            return best_gain_policy(Choices(builder, minimize))
        if mdp.episodic:
            return best_return_policy(Choices(builder, minimize))
    raise ValueError('the objective "episode" needs a model with episodes')


def _solve_env(
    env: Env,
    events: Events,
    metric: Any,
    objective: str | None,
    minimize: bool,
    discount: Any,
    steps: Any,
) -> Solution:
    if (width := events.num_actions) is None:
        raise ValueError(
            "solve tries the actions 0 to num_actions - 1; give Env.from_events "
            "num_actions, or compare your own Policies with exact.evaluate"
        )
    idle = Policies(lambda key, seen, weights: 0, None)
    boxed = Boxed.of(env, deterministic_chain(env, idle).model)
    spec, index = boxed.spec, _index_of(boxed.spec, metric)
    listing = Listing(env, events, boxed, INDEX, width)
    factor, steps = horizon_of(listing, discount, steps)
    actions = np.tile(np.arange(width, dtype=np.int32), spec.num_states)
    tables = listing.tables(actions, np.zeros(len(actions), bool), "")
    objective = objective or ("episode" if spec.episodic else "step")
    by_step = objective == "step" and discount is None
    builder = ChainBuilder(tables.of_metric(index))
    policy = _best(builder, by_step, minimize, factor, steps)
    del builder
    return Solution(
        **fields_of(listing, tables, policy, factor, steps),
        policy=np.where(tables.stranded, np.int32(-1), policy),
        states=listing.states,
        _number=functools.partial(_number_in, boxed) if not env.observe else _unseen,
    )


def _index_of(spec: ChainSpec, metric: Any) -> int:
    labels: list[Any] = list(spec.metrics or range(math.prod(spec.reward_shape)))
    if metric is None and len(labels) == 1:
        return 0
    if metric not in labels:
        is_ratio = metric in [name for name, _, _ in spec.ratios]
        raise ValueError(
            f"solve needs a metric out of {labels}, not {'the ratio ' * is_ratio}"
            f"{metric!r}"
        )
    return labels.index(metric)


def _number_in(boxed: Boxed, state: Any) -> Any:
    number, inside = boxed.number(jax.tree.map(lambda x: jnp.asarray(x)[None], state))
    return number[0], inside[0]


def _unseen(observation: Any) -> Any:
    raise ValueError(
        "the optimal policy needs the state, which observe hides; run it on "
        "dataclasses.replace(env, observe=None)"
    )
