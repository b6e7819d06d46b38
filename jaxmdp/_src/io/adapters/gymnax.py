"""A gymnax environment as an `Env`."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxmdp._src.base.extras import import_extra
from jaxmdp._src.base.pytrees import is_traced
from jaxmdp._src.io.adapters.episodic import (
    Carried,
    class_name,
    observation_in,
    settled,
    widened,
)
from jaxmdp._src.models.env import Env

_HOME = "gymnax.environments."
# No params change these.
_REWARD_RANGES = {
    _HOME + "classic_control.acrobot.Acrobot": (-1, 0),
    _HOME + "classic_control.cartpole.CartPole": (0, 1),
    _HOME + "classic_control.mountain_car.MountainCar": (-1, -1),
}
# Its own `step` only keeps statistics across a reset.
_DEEP_SEA = _HOME + "bsuite.deep_sea.DeepSea"
# These pass on the rewards and the ends of episodes as they are.
_PLAIN_WRAPPERS = {
    f"gymnax.wrappers.purerl.{name}Wrapper"
    for name in ("FlattenObservation", "Log", "StickyAction")
}
_NEVER = 2**31 - 1


def from_gymnax(env: Any, params: Any = None, **keywords: Any) -> Env:
    """An `Env` whose policies see gymnax's observations, and whose params are its own.

    The time limit is `params.max_steps_in_episode` unless `max_episode_steps` is given.
    To raise it, call this again: an episode that the old limit would cut too soon
    gets a NaN reward, which is an error. CartPole, Acrobot and MountainCar come with
    their `reward_range`. A wrapper's or subclass's own `step` is respected, at the cost
    of its reset in every step. An own `is_truncated` ends episodes, and sets no limit.

    Args:
        env: An environment, or its ID.
        params: By default, `env.default_params`.
        **keywords: As for `Env`. Its state has the fields `observation` and `state`.

    Example:
        >>> import jaxmdp
        >>> env = jaxmdp.io.from_gymnax("CartPole-v1")
        >>> env.max_episode_steps, env.reward_range, env.params.gravity
        (500, (0, 1), 9.8)
    """
    gymnax = import_extra("gymnax", extra="gymnax")
    if isinstance(env, str):
        env, _ = gymnax.make(env)
    if not hasattr(env, "step_env"):
        raise ValueError(
            f"expected a gymnax environment or its ID, not {type(env).__name__}; "
            "gymnax.make gives a pair, so write from_gymnax(*gymnax.make(ID))"
        )
    params = env.default_params if params is None else params
    base = gymnax.environments.environment.Environment
    bare = _without_resets(env, base)
    timed = _inherits(env, base, "is_truncated")
    overridden = timed and "max_episode_steps" in keywords
    if "max_episode_steps" not in keywords:
        keywords["max_episode_steps"] = _time_limit(params) if timed else None
    limit = keywords["max_episode_steps"]
    task = _Task(bare or env, params, limit, overridden, timed, resets=bare is None)
    known = None if bare is None else _REWARD_RANGES.get(bare.kind)
    defaults = {"observe": observation_in, "reward_range": known}
    return Env(task, task.init, params, **defaults | keywords)


def _time_limit(params: Any) -> int:
    if is_traced(limit := params.max_steps_in_episode):
        raise ValueError(
            "params.max_steps_in_episode is traced, but a time limit must be known; "
            "pass max_episode_steps, or call from_gymnax outside jit and vmap"
        )
    return math.ceil(limit)  # The bandits' limit is a float.


def _inherits(env: Any, base: type, name: str) -> bool:
    method = getattr(env, name)
    return getattr(method, "__func__", None) is getattr(base, name)


def _without_resets(env: Any, base: type) -> Any:
    """A twin of `env` that never resets in a step, or None if it has its own ways."""
    if class_name(env) in _PLAIN_WRAPPERS:
        if (inner := _without_resets(env._env, base)) is None:
            return None
        twin = object.__new__(type(env))
        vars(twin).update(vars(env), _env=inner)
        return twin
    usual = _inherits(env, base, "step") or class_name(env) == _DEEP_SEA
    return _Bare(env) if usual and _inherits(env, base, "reset") else None


class _Bare:
    """gymnax's `reset` and `step`, key for key, less the reset that a step computes."""

    def __init__(self, env: Any) -> None:
        self._env, self.kind = env, class_name(env)
        self.reset, self.action_space = env.reset_env, env.action_space

    def step(self, key: Array, state: Any, action: Any, params: Any) -> Any:
        seen, state, reward, terminated, info = self._env.step_env(
            jax.random.split(key)[0], state, action, params
        )
        truncated = self._env.is_truncated(state, params)
        info = {**info, "final_observation": seen}
        return seen, state, reward, terminated, truncated, info


class _Task:
    """The `step` of the `Env`. With `num_actions`, other actions are refused."""

    def __init__(
        self,
        env: Any,
        params: Any,
        limit: int | None,
        overridden: bool,
        timed: bool,
        resets: bool,
    ) -> None:
        self._env, self._limit = env, _NEVER if limit is None else limit
        self._overridden, self._timed, self._resets = overridden, timed, resets
        space, key = env.action_space(params), jax.random.key(0)
        discrete = class_name(space) == _HOME + "spaces.Discrete"
        self.num_actions = int(space.n) if discrete else None
        self._types = settled(
            lambda: self._env.reset(key, params),
            lambda first: self._env.step(key, first[1], space.sample(key), params)[:2],
        )

    def _limited(self, params: Any) -> Any:
        if self._overridden and self._resets:
            return params.replace(max_steps_in_episode=self._limit)
        return params

    def init(self, key: Array, params: Any) -> Carried:
        seen, state = widened(self._env.reset(key, self._limited(params)), self._types)
        return Carried(seen, state, jnp.int32(0))

    def __call__(self, key: Array, carried: Carried, action: Any, params: Any) -> Any:
        seen, state, reward, ended, truncated, _ = self._env.step(
            key, carried.state, action, self._limited(params)
        )
        seen, state = widened((seen, state), self._types)
        steps, ended = carried.steps + 1, jnp.asarray(ended, bool)
        if self._resets or not self._overridden:
            # At the limit the sampler cuts the episode, and counts it as truncated.
            at_limit = (steps == self._limit) & self._timed
            wrong = at_limit & ~(ended | truncated | self._overridden)
            if self._resets and self._timed:
                wrong |= steps > self._limit
            ended |= truncated & (steps < self._limit if self._timed else True)
            reward = jnp.where(wrong, jnp.nan, reward)
        return Carried(seen, state, steps), jnp.reshape(reward, ()), ended
