"""A Brax environment as an `Env`."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxmdp._src.base.extras import import_extra
from jaxmdp._src.io.adapters.episodic import class_name, settled, widened
from jaxmdp._src.models.env import Env

_WRAPPERS = "brax.envs.wrappers.training."


def from_brax(env: Any, **keywords: Any) -> Env:
    """An `Env` with Brax's own state, whose policies see its `obs`.

    The time limit is that of `brax.envs.create`, unless `max_episode_steps` is given.
    A step is one action, however often `action_repeat` applies it. An environment from
    `get_environment`, or from MuJoCo Playground, has no limit and needs that keyword.

    Args:
        env: An unbatched environment, or its name.
        **keywords: As for `Env`.
    """
    if isinstance(env, str):
        env = import_extra("brax.envs", extra="brax").create(env)
    if not hasattr(env, "action_size"):
        raise ValueError(
            f"expected a Brax environment or its name, not {type(env).__name__}"
        )
    layers = [env]
    while "env" in vars(layers[-1]):
        layers.append(layers[-1].env)
    if any(class_name(layer).endswith("VmapWrapper") for layer in layers):
        raise ValueError(
            "jaxmdp batches episodes itself; leave out batch_size and the Vmap wrapper"
        )
    if class_name(env) == _WRAPPERS + "AutoResetWrapper":
        env = env.env
    timed = class_name(env) == _WRAPPERS + "EpisodeWrapper"
    if timed:
        limit = math.ceil(env.episode_length / env.action_repeat)
        keywords.setdefault("max_episode_steps", limit)
    elif "max_episode_steps" not in keywords:
        raise ValueError(
            "this environment's time limit is not known; pass max_episode_steps, such "
            "as Brax's usual 1000, or None if its episodes end by themselves"
        )

    def first(key: Array) -> Any:
        return env.reset(jax.random.key_data(key))

    types = settled(
        lambda: first(jax.random.key(0)),
        lambda state: env.step(state, jnp.zeros(env.action_size)),
    )

    def init(key: Array, params: Any) -> Any:
        return widened(first(key), types)

    def step(key: Array, state: Any, action: Any, params: Any) -> Any:
        state = env.step(state.replace(done=jnp.zeros_like(state.done)), action)
        # The sampler applies the time limit, and counts the episodes that it cuts.
        cut = state.info["truncation"] if timed else 0
        return widened(state, types), state.reward, (state.done != 0) & (cut == 0)

    return Env(step, init, **{"observe": lambda state, params: state.obs} | keywords)
