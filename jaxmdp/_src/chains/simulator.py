"""What every model that calls a user's `step` checks of it."""

import inspect
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxmdp._src.base import bits, tracing
from jaxmdp._src.base.pytrees import record
from jaxmdp._src.base.status import Status, flag
from jaxmdp._src.chains.chain import Model, Move, reward_bounds
from jaxmdp._src.stats.intervals import rounding_slack


@record
class Simulator(Model):
    """A model whose `step(key, state, action)` has its `params` inside."""

    step: tracing.Traced

    def simulate(self, keys: Array, state: Any, action: Any) -> Move:
        """Checks the rewards, and leaves the states to each kind of model."""
        after, reward, *ended = jax.vmap(self.step)(keys, state, action)
        reward, (low, high) = jnp.asarray(reward, float), self.bounds()
        slack = rounding_slack(low, high)
        inside = (reward >= low - slack) & (reward <= high + slack)
        fault = flag(~inside.reshape(len(keys), -1).all(1), Status.REWARD_OUT_OF_RANGE)
        return Move(
            after, reward, jnp.asarray(ended[0], bool) if ended else None, fault
        )


def trace_step(mdp: Any, state: Any, action: Any) -> tuple[Any, dict[str, Any]]:
    """`Simulator.step` for one such state and action, and what it tells the spec."""
    try:
        inspect.signature(mdp.step, follow_wrapped=False).bind(*range(4))
    except TypeError as error:
        raise ValueError(
            f"step must be a function of (key, state, action, params): {error}"
        ) from None
    step = tracing.trace(mdp.step, bits.ONE_KEY, state, action, given=(mdp.params,))
    if not isinstance(step.shapes, tuple | list) or len(step.shapes) not in (2, 3):
        raise ValueError(
            "step must return (next_state, reward), or those and episode_ended"
        )
    reward, *ended = (jax.eval_shape(jnp.asarray, x).shape for x in step.shapes[1:])
    ends = [end.shape for end in reward_bounds(mdp)]
    if len(reward) > 1 or not set(ends) <= {(), reward}:
        raise ValueError(
            f"step returned a reward of shape {reward}, which must be a scalar or a "
            f"vector that matches reward_range, of shapes {ends[0]} and {ends[1]}"
        )
    if any(ended):
        raise ValueError("step must return episode_ended as one boolean")
    return step, {"reward_shape": reward, "episodic": bool(ended)}


def layout(tree: Any) -> Any:
    """A state's structure, types and shapes, to compare and to print."""
    return jax.tree.map(lambda x: f"{x.dtype}{list(x.shape)}", tree)
