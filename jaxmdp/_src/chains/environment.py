"""An `Env`, whose states are whatever its own functions make."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmdp._src.base import bits, tracing
from jaxmdp._src.base.pytrees import STATIC, record
from jaxmdp._src.base.status import Status, flag
from jaxmdp._src.chains.chain import ChainSpec, Move, Noise
from jaxmdp._src.chains.checks import MAX_STEPS, check_count
from jaxmdp._src.chains.simulator import (
    Simulator,
    as_range,
    check_arguments,
    check_same,
    is_bounded,
    trace_step,
)
from jaxmdp._src.models.env import Env
from jaxmdp._src.models.policies import screen_actions


def trace_start(env: Env) -> tuple[tracing.Traced, tracing.Traced]:
    """`init(key)` and `observe(state)`, which tell a policy what it will see."""
    check_arguments("init", env.init, "key", "params")
    observe = env.observe or (lambda state, params: state)
    check_arguments("observe", observe, "state", "params")
    init = tracing.trace(env.init, bits.ONE_KEY, given=(env.params,))
    return init, tracing.trace(observe, init.shapes, given=(env.params,))


@record
class Environment(Simulator):
    """`num_actions` is 0 unless actions are the integers below it."""

    first: tracing.Traced
    seen: tracing.Traced
    return_range: Any
    num_actions: int = dataclasses.field(metadata=STATIC)
    action_mask = None

    @classmethod
    def of(cls, env: Env, start: tuple[Any, Any], action: Any) -> "Environment":
        init, observe = start
        if num_actions := getattr(env.step, "num_actions", None) or 0:
            check_count("num_actions", num_actions)
            action = jax.ShapeDtypeStruct((), jnp.int32)
        step, rewards, declared = trace_step(env, init.shapes, action)
        check_same("step", step.shapes[0], "state", init.shapes, "the one from init")
        if (limit := env.max_episode_steps) is not None:
            limit = check_count("max_episode_steps", limit, most=MAX_STEPS)
        shape, metrics = declared["reward_shape"], declared["metrics"]
        returns = as_range("return_range", env.return_range, shape, metrics)
        spec = ChainSpec(
            **declared,
            ratios=_ratios(env, metrics or ()),
            bounded=is_bounded(rewards),
            bounded_returns=is_bounded(returns),
            time_limit=limit,
            starts=True,
        )
        return cls(
            spec=spec,
            reward_range=rewards,
            return_range=returns,
            step=step,
            first=init,
            seen=observe,
            num_actions=num_actions,
        )

    def init(self, noise: Noise) -> Any:
        return jax.vmap(self.first)(bits.as_key(noise.restart))

    def observe(self, state: Any) -> Any:
        return jax.vmap(self.seen)(state)

    def screen(self, state: Any, action: Any) -> tuple[Any, Any]:
        if self.num_actions:
            return screen_actions(self, None, action)
        # A comparison with NaN is false, so a broken network could pass for a policy.
        leaves = [x for x in jax.tree.leaves(action) if x.dtype.kind not in "biu"]
        broken = [jnp.isnan(x).reshape(len(x), -1).any(1) for x in leaves]
        return action, flag(jnp.any(jnp.array(broken), 0), Status.INVALID_POLICY)

    def move(self, noise: Noise, state: Any, action: Any) -> Move:
        return self.simulate(bits.as_key(noise.move), state, action)

    def check(self) -> None:
        if not np.all(self.return_range[0] <= self.return_range[1]):
            ends = "({}, {})".format(*self.return_range)
            raise ValueError(f"return_range must have low <= high, not {ends}")
        Simulator.check(self)

    def status(self) -> Array:
        low, high = self.return_range
        empty = flag(~jnp.all(low <= high), Status.INVALID_MODEL)
        return jnp.maximum(Simulator.status(self), empty)


def _ratios(env: Env, metrics: tuple[str, ...]) -> tuple[tuple[str, int, int], ...]:
    ratios = []
    for name, pair in (env.ratios or {}).items():
        if name in metrics or len(pair) != 2 or not set(pair) <= set(metrics):
            raise ValueError(
                f"the ratio {name!r} must be a new name for a pair of step's metrics, "
                f"which are {list(metrics)}, not for {pair}"
            )
        ratios.append((name, metrics.index(pair[0]), metrics.index(pair[1])))
    return tuple(ratios)
