"""Models that are given by a simulator."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
from jax.typing import ArrayLike

from jaxmdp._src.base.pytrees import STATIC

Step = Callable[..., tuple[Any, ...]]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class MDP:
    """A finite Markov decision process, given by a simulator. It is a pytree.

    Attributes:
        step: `step(key, state, action, params)` gives `(next_state, reward)` or
            `(next_state, reward, episode_ended)` for one integer state and action.
            The reward is a scalar or a vector `[F]`. When an episode ends,
            `next_state` is the first state of the next one. Static.
        params: Any pytree of arrays. Traced, so new values do not recompile.
        num_states: S. Static.
        num_actions: A. Static.
        reward_range: `(low, high)`, scalars or `[F]`, holding every reward. The
            intervals rest on it, and a tight range makes them cheaper.
        action_mask: `[S, A]`, false where a policy may not take the action.
        state_mask: `[S]`, false for states that never occur, such as walls.
    """

    step: Step = dataclasses.field(metadata=STATIC)
    params: Any = None
    _: dataclasses.KW_ONLY
    num_states: int = dataclasses.field(metadata=STATIC)
    num_actions: int = dataclasses.field(metadata=STATIC)
    reward_range: tuple[ArrayLike, ArrayLike]
    action_mask: ArrayLike | None = None
    state_mask: ArrayLike | None = None


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class MonotoneMDP:
    """A simulator that keeps states in order, so two runs stand for them all.

    States are pytrees of arrays, ordered by component. The assumption is that
    `x <= y` implies `step(key, x, ...) <= step(key, y, ...)` for every key. It is
    yours to prove: the check made while sampling can only refute it.

    Attributes:
        step: `step(key, state, policy, params)`, with the results of `MDP.step`.
            A policy is any pytree; in a batch, every leaf has a leading axis P.
        params: Any pytree of arrays. Traced, so new values do not recompile.
        bottom: The least state.
        top: The greatest state.
        reward_range: As in `MDP`. Rewards need not be monotone.
    """

    step: Step = dataclasses.field(metadata=STATIC)
    params: Any = None
    _: dataclasses.KW_ONLY
    bottom: Any
    top: Any
    reward_range: tuple[ArrayLike, ArrayLike]
