"""What the adapters of JAX environments share."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp


class Carried(NamedTuple):
    """An adapted `Env`'s state. An observation may depend on a key and an action."""

    observation: Any
    state: Any
    steps: Any = None


def observation_in(carried: Carried, params: Any) -> Any:
    return carried.observation


def class_name(value: Any) -> str:
    """In full. A subclass, which may behave otherwise, has another."""
    return f"{type(value).__module__}.{type(value).__qualname__}"


def widened(tree: Any, like: Any) -> Any:
    """`tree`, in types that also hold the leaves of `like`. Nothing is narrowed."""

    def widen(leaf: Any, other: Any) -> Any:
        if jnp.issubdtype(other.dtype, jax.dtypes.prng_key):
            return leaf
        return jnp.asarray(leaf, jnp.promote_types(jnp.result_type(leaf), other.dtype))

    return jax.tree.map(widen, tree, like)


def settled(first: Callable[[], Any], after: Callable[[Any], Any]) -> Any:
    """The types that a state reaches, where a reset writes 0 and a step 0.5."""
    types = jax.eval_shape(first)
    while True:
        later = jax.eval_shape(lambda state: widened(after(state), state), types)
        if all(jax.tree.leaves(jax.tree.map(_same_type, types, later))):
            return types
        types = later


def _same_type(one: Any, other: Any) -> bool:
    return bool(one.dtype == other.dtype)
