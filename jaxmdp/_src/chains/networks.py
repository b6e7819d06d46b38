"""`Policies`, or a list of them, as one `Actor`."""

import dataclasses
import functools
import math
import numbers
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmdp._src.base import bits, tracing
from jaxmdp._src.base.bits import Words
from jaxmdp._src.base.loops import take_rows
from jaxmdp._src.base.pytrees import STATIC, record, where
from jaxmdp._src.chains.chain import Actor
from jaxmdp._src.chains.simulator import check_arguments, check_same, layout
from jaxmdp._src.models.functions import Policies, is_array
from jaxmdp._src.models.policies import as_stack

_LIGHT_WEIGHTS = 32


@record
class Networks(Actor):
    """Each tuple has an entry for each `Policies`, whose P is in `sizes`.

    `select` may be given G policies for a tile of G times W runs. Then W runs in a row
    share their weights, which makes a network's layers products of matrices.
    """

    acts: tuple[tracing.Traced, ...]
    memory: tuple[Any, ...]
    sizes: tuple[int, ...] = dataclasses.field(metadata=STATIC)
    may_fail = True

    @classmethod
    def of(cls, members: list[Policies], observation: Any) -> "Networks":
        acts, weights, memory, sizes = zip(
            *(_traced(member, observation) for member in members), strict=True
        )
        actions = [act.shapes[0] for act in acts]
        if len({str(jax.tree.map(jnp.shape, action)) for action in actions}) > 1:
            raise ValueError(
                "the Policies of one list must give actions of one structure and "
                f"shape, not {[layout(action) for action in actions]}"
            )
        return cls(weights=weights, acts=acts, memory=memory, sizes=sizes)

    @property
    def action(self) -> Any:
        """The shapes of one action, in types that hold every member's."""

        def common(*leaves: Any) -> Any:
            kind = jnp.result_type(*(leaf.dtype for leaf in leaves))
            return jax.ShapeDtypeStruct(leaves[0].shape, kind)

        return jax.tree.map(common, *(act.shapes[0] for act in self.acts))

    @property
    def size(self) -> int:
        return max(
            sum(math.prod(leaf.shape[1:]) for leaf in own) for own in self.weights
        )

    @property
    def heavy(self) -> bool:
        return len(self.sizes) > 1 or self.size > _LIGHT_WEIGHTS

    @property
    def deterministic(self) -> bool:
        """Whether an action depends on the observation and the weights alone."""
        return not self.remembers and not any(act.reads(0) for act in self.acts)

    def select(self, policy: Array) -> Any:
        ends = np.cumsum(self.sizes)
        own = [
            take_rows(weights, jnp.clip(policy - int(end) + size, 0, size - 1))
            for weights, end, size in zip(self.weights, ends, self.sizes, strict=True)
        ]
        return (policy[:, None] >= ends).sum(1, dtype=jnp.int32), own

    def act(
        self, model: Any, chosen: Any, words: Words, state: Any, memory: Any = None
    ) -> tuple[Any, Any, Any]:
        (member, weights), keys = chosen, bits.as_key(words)
        memory, seen = memory or self.memory, model.observe(state)

        def by(index: int) -> Any:
            action, own = _in_groups(
                self.acts[index], len(member), weights[index], keys, seen, memory[index]
            )
            action = jax.tree.map(lambda x, y: x.astype(y.dtype), action, self.action)
            return action, (*memory[:index], own, *memory[index + 1 :])

        branches = [functools.partial(by, index) for index in range(len(self.acts))]
        if len(member) == 1:
            result = lax.switch(member[0], branches)
        else:
            result, each = by(0), jnp.repeat(member, len(keys) // len(member))
            for index, branch in enumerate(branches[1:], 1):
                result = where(each == index, branch(), result)
        return *model.screen(state, result[0]), result[1]


def _in_groups(act: Any, groups: int, weights: Any, keys: Array, *rest: Any) -> Any:
    if groups == len(keys):
        return jax.vmap(act)(keys, *rest, weights)
    shared = jax.vmap(act, (0, 0, 0, None))
    if groups == 1:
        return shared(keys, *rest, [leaf[0] for leaf in weights])
    runs = jax.tree.map(lambda x: x.reshape(groups, -1, *x.shape[1:]), (keys, *rest))
    results = jax.vmap(shared)(*runs, weights)
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), results)


def _traced(policies: Policies, observation: Any) -> tuple[Any, Any, Any, int]:
    """`act(key, observation, memory, arrays)`, the arrays, the first memory, and P."""
    weights, remembers = policies.weights, policies.memory is not None
    if isinstance(weights, list | tuple | range) and weights:
        plain = all(isinstance(x, numbers.Number) for x in weights)
        weights = np.asarray(weights) if plain else weights
    leaves, tree = jax.tree.flatten(weights)
    arrays, count = [leaf for leaf in leaves if is_array(leaf)], 1
    if arrays:
        arrays, count = as_stack(arrays, "weights")
    elif any(isinstance(leaf, numbers.Number) for leaf in leaves):
        raise ValueError(
            "weights must hold arrays with a leading axis P, not plain numbers; use "
            "jnp.array, or Policies.stack for a list of each policy's own weights"
        )
    if policies.names is not None and len(policies.names) != count:
        raise ValueError(f"there are {count} policies but {len(policies.names)} names")
    names = ("key", "observation", "weights", "memory")
    check_arguments("act", policies.act, *names[: 3 + remembers])
    memory = tracing.as_arrays(policies.memory)

    def act(key: Array, seen: Any, memory: Any, arrays: list[Array]) -> Any:
        own = iter(arrays)
        weights = jax.tree.unflatten(
            tree, [next(own) if is_array(x) else x for x in leaves]
        )
        if not remembers:
            return policies.act(key, seen, weights), None
        result = policies.act(key, seen, weights, memory)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise ValueError("with memory, act must return (action, memory)")
        return tuple(result)

    traced = tracing.trace(
        act, bits.ONE_KEY, observation, memory, tracing.like(arrays), of=policies.act
    )
    check_same("act", traced.shapes[1], "memory", memory, "its first value")
    return traced, arrays, memory, count


@jax.jit
def tabulate(actor: Networks, model: Any) -> Any:
    """The actions `[P, S]` of deterministic policies on listed states."""
    states = jnp.arange(model.spec.num_states, dtype=jnp.int32)
    keys = bits.as_key((states.astype(jnp.uint32),) * 2)
    seen = model.observe(states)

    def table(act: Any, weights: Any, count: int) -> Any:
        def row(index: Array) -> Any:
            return _in_groups(act, 1, take_rows(weights, index[None]), keys, seen, None)

        return lax.map(row, jnp.arange(count))[0]

    parts = map(table, actor.acts, actor.weights, actor.sizes)
    return jax.tree.map(lambda *each: jnp.concatenate(each), *parts)
