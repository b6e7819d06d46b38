"""Finding out quickly what is wrong with a simulator."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmdp._src.base import bits
from jaxmdp._src.base.bits import Rows
from jaxmdp._src.base.status import Status
from jaxmdp._src.chains.chain import Chain, Noise
from jaxmdp._src.models.policies import acting_states

_WALKERS = 4096
_STEPS = 128
_FAULT_PROBES = 2**16


def are_trapped(
    seed: Any, chain: Chain, policy: int, states: list[int], max_depth: int
) -> bool:
    """Whether the two states seem to lie in closed sets that do not touch.

    Learning that from CFTP takes `max_depth` steps one after another. Here thousands
    of walkers share those steps, and each state that they find joins their set. A
    wrong "yes" costs no validity: the policy then gets the whole reward range.
    """
    seen = np.zeros((2, chain.spec.num_states), bool)
    seen[[0, 1], states] = True
    rng = np.random.default_rng(0)
    quiet = 0
    # A set that is still growing after this long is slow to cross, not closed.
    for turn in range(16 + 4 * max_depth // (_WALKERS * _STEPS)):
        starts = np.stack([rng.choice(np.flatnonzero(side), _WALKERS) for side in seen])
        grown = np.asarray(
            _explore(seed, chain, policy, seen, starts.astype(np.int32), turn)
        )
        if grown.all(0).any():
            return False
        quiet = quiet + _WALKERS * _STEPS if (grown == seen).all() else 0
        if quiet >= max_depth:
            return True
        seen = grown
    return False


@jax.jit
def _explore(
    seed: Array, chain: Chain, policy: Array, seen: Array, starts: Array, turn: Array
) -> Array:
    walker = jnp.arange(starts.size, dtype=jnp.int32)
    walk = chain.ready().walk(seed, Rows.FUTURE, walker, jnp.full_like(walker, policy))

    def step(i: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        state, seen = carry
        state = walk(turn * _STEPS + i, state).state
        return state, seen.at[walker // _WALKERS, state].set(True)

    return lax.fori_loop(0, _STEPS, step, (starts.ravel(), seen))[1]  # type: ignore[no-any-return]


def example_of_fault(seed: Any, chain: Chain, policy: int, status: Status) -> str:
    """A step that shows the fault, to end a message with; empty if none turns up."""
    if not chain.spec.num_states or chain.spec.tabular:
        return ""
    states = np.flatnonzero(acting_states(chain.model))
    state = np.resize(states, max(_FAULT_PROBES, len(states))).astype(np.int32)
    move, raw = jax.device_get(_probe(seed, chain, policy, state))
    for i in np.flatnonzero(move.status == status)[:1]:
        limits = f"num_states is {chain.spec.num_states}"
        if status == Status.REWARD_OUT_OF_RANGE:
            limits = "reward_range is ({}, {})".format(*chain.model.reward_range)
        return (
            f": state {state[i]} and action {move.action[i]} gave next state "
            f"{raw.state[i]} and reward {raw.reward[i]!s}, and {limits}"
        )
    return ""


@jax.jit
def _probe(seed: Array, chain: Chain, policy: Array, state: Array) -> Any:
    chain, noise = chain.ready(), Noise.at(seed, Rows.PAST, jnp.arange(state.size), 0)
    move = chain.step(noise, chain.actor.select(jnp.full_like(state, policy)), state)
    return move, chain.model.simulate(bits.as_key(noise.move), state, move.action)
