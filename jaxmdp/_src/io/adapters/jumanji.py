"""A Jumanji environment as an `Env`."""

from typing import Any

import jax
from jax import Array

from jaxmdp._src.base.extras import import_extra
from jaxmdp._src.io.adapters.episodic import (
    Carried,
    class_name,
    observation_in,
    settled,
    widened,
)
from jaxmdp._src.models.env import Env


def from_jumanji(env: Any, **keywords: Any) -> Env:
    """An `Env` whose policies see Jumanji's observations, action masks included.

    An episode ends at its last timestep, so `max_episode_steps` can only shorten it.
    By default that is a built-in environment's `time_limit`, if it has one. Several
    agents give a vector reward. All chance flows from the key that `reset` stores.

    Args:
        env: An environment, or its ID.
        **keywords: As for `Env`. Its state has the fields `observation` and `state`.
    """
    jumanji = import_extra("jumanji", extra="jumanji")
    if isinstance(env, str):
        env = jumanji.make(env)
    if not isinstance(env, jumanji.Environment):
        raise ValueError(
            f"expected a Jumanji environment or its ID, not {type(env).__name__}"
        )
    layers = [env]
    while "_env" in vars(layers[-1]):
        layers.append(layers[-1]._env)
    names = list(map(class_name, layers))
    if any(name.startswith("jumanji.wrappers.Vmap") for name in names):
        raise ValueError("jaxmdp batches episodes itself; leave out the Vmap wrapper")
    built_in = all(name.startswith("jumanji.") for name in names)
    limit = getattr(env, "time_limit", None) if built_in else None
    task = _Task(env)
    defaults = {"observe": observation_in, "max_episode_steps": limit}
    return Env(task, task.init, **defaults | keywords)


class _Task:
    """The `step` of the `Env`. With `num_actions`, other actions are refused."""

    def __init__(self, env: Any) -> None:
        self._env, spec = env, env.action_spec
        discrete = class_name(spec) == "jumanji.specs.DiscreteArray"
        self.num_actions = int(spec.num_values) if discrete else None
        self._types = settled(
            lambda: self._first(jax.random.key(0)),
            lambda carried: self._next(carried, spec.generate_value())[0],
        )

    def _first(self, key: Array) -> Carried:
        state, timestep = self._env.reset(jax.random.key_data(key))
        return Carried(timestep.observation, state)

    def _next(self, carried: Carried, action: Any) -> tuple[Carried, Any]:
        state, timestep = self._env.step(carried.state, action)
        return Carried(timestep.observation, state), timestep

    def init(self, key: Array, params: Any) -> Any:
        return widened(self._first(key), self._types)

    def __call__(self, key: Array, carried: Carried, action: Any, params: Any) -> Any:
        carried, timestep = self._next(carried, action)
        return widened(carried, self._types), timestep.reward, timestep.last()
