"""Checks of the arguments that sampling functions share, made while tracing."""

import dataclasses
import inspect
import numbers
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmdp._src.base import bits
from jaxmdp._src.base.functions import watched
from jaxmdp._src.base.pytrees import is_traced
from jaxmdp._src.models.mdp import MDP, MonotoneMDP
from jaxmdp._src.models.policies import as_batch
from jaxmdp._src.models.table import TabularMDP
from jaxmdp._src.samplers.cftp import monotone
from jaxmdp._src.samplers.cftp.lanes import MAX_STEPS as MAX_STEPS

DEFAULT_MAX_DEPTH = 2**24
"""A chain that needs a million rows on average exceeds it once in ten million."""

DEFAULT_LAZINESS = 0.125
"""Enough to end periodicity, and it adds only a seventh to the depth."""

MAX_INDEX = 2**31 - 1


def check_count(name: str, value: Any, *, least: int = 1, most: int = MAX_INDEX) -> int:
    """A static whole number."""
    if not isinstance(value, numbers.Integral):
        raise ValueError(f"{name} must be a static integer, not {value!r}")
    if not least <= int(value) <= most:
        raise ValueError(f"{name} must be between {least} and {most:,}, not {value}")
    return int(value)


def as_count(name: str, value: Any, *, least: int = 1, most: int = MAX_STEPS) -> Array:
    """A whole number that may be traced, and is then checked by the kernel."""
    if isinstance(value, Array) and value.shape == () and value.dtype.kind in "iu":
        if is_traced(value):
            return value.astype(jnp.int32)
        value = int(value)
    return jnp.asarray(check_count(name, value, least=least, most=most), jnp.int32)


def check_key(key: Any) -> None:
    """Catches a seed that was given in place of a key."""
    if isinstance(key, numbers.Integral):
        raise ValueError(f"key must be a JAX key, such as jax.random.key({key})")


def check_laziness(laziness: Any) -> float:
    """A static probability below 1."""
    if is_traced(laziness) or not 0 <= laziness < 1:
        raise ValueError(f"laziness must be a static number in [0, 1), not {laziness}")
    return float(laziness)


def check_model(mdp: Any) -> Any:
    """The model as a compiled program takes it, less what only the host reads."""
    if not isinstance(mdp, MDP | MonotoneMDP):
        raise ValueError(f"expected an MDP or a MonotoneMDP, not {type(mdp).__name__}")
    try:
        inspect.signature(mdp.step, follow_wrapped=False).bind(*range(4))
    except TypeError as error:
        raise ValueError(
            f"step must be a function of (key, state, action, params): {error}"
        ) from None
    mdp = dataclasses.replace(mdp, step=watched(mdp.step))
    if isinstance(mdp, MonotoneMDP):
        return mdp
    states = check_count("num_states", mdp.num_states, most=bits.MAX_STATES)
    actions = check_count("num_actions", mdp.num_actions)
    changes: dict[str, Any] = {}
    for name, shape in (("action_mask", (states, actions)), ("state_mask", (states,))):
        if (mask := getattr(mdp, name)) is not None:
            changes[name] = mask = mask if isinstance(mask, Array) else np.asarray(mask)
            if mask.shape != shape:
                raise ValueError(f"{name} has shape {mask.shape}, but must be {shape}")
    if isinstance(mdp, TabularMDP):
        changes |= dict.fromkeys(
            ("transitions", "start", "state_names", "action_names", "rate")
        )
    return dataclasses.replace(mdp, **changes)


def check_batch(mdp: MDP | MonotoneMDP, policies: Any) -> tuple[Any, int, bool]:
    """The policies as a batch, their number, and whether they came as a batch."""
    if isinstance(mdp, MonotoneMDP):
        batch = monotone.as_policy_batch(policies)
        return batch, len(jax.tree.leaves(batch)[0]), True
    batch, batched = as_batch(mdp, policies)
    if batch.size * (2 if batch.ndim == 3 else 1) > MAX_INDEX:
        raise ValueError(f"policies of shape {batch.shape} are too many for one call")
    if isinstance(batch, np.ndarray) and batch.ndim == 2:
        # Narrowing to int32 would wrap a huge action into a valid one.
        batch = batch.astype(np.int64).clip(-1, mdp.num_actions).astype(np.int32)
    return batch, len(batch), batched
