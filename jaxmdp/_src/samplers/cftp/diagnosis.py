"""Finding out quickly what is wrong with a simulator."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmdp._src.base import bits
from jaxmdp._src.base.bits import Purpose, Rows
from jaxmdp._src.base.status import Status
from jaxmdp._src.chains import moves
from jaxmdp._src.chains.matrix import Matrix, choose, compile_policies
from jaxmdp._src.models.mdp import MDP

_WALKERS = 4096
_STEPS = 128
_FAULT_PROBES = 2**16


def are_trapped(
    seed: Any, mdp: MDP, policy: Any, first: int, second: int, max_depth: int
) -> bool:
    """Whether the two states seem to lie in closed sets that do not touch.

    Learning that from CFTP takes `max_depth` steps one after another. Here thousands
    of walkers share those steps, and each state that they find joins their set. A
    wrong "yes" costs no validity: the policy then gets the whole reward range.
    """
    seen = np.zeros((2, mdp.num_states), bool)
    seen[[0, 1], [first, second]] = True
    rng = np.random.default_rng(0)
    quiet = 0
    # A set that is still growing after this long is slow to cross, not closed.
    for turn in range(16 + 4 * max_depth // (_WALKERS * _STEPS)):
        starts = np.stack([rng.choice(np.flatnonzero(side), _WALKERS) for side in seen])
        grown = np.asarray(
            _explore(seed, mdp, policy, seen, starts.astype(np.int32), turn)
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
    seed: Array, mdp: MDP, policy: Array, seen: Array, starts: Array, turn: Array
) -> Array:
    matrix = Matrix(seed, mdp, compile_policies(mdp, policy[None]), 0.0)
    walker = jnp.arange(starts.size, dtype=jnp.int32)

    def step(i: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        state, seen = carry
        state = matrix.future(walker, 0 * walker, turn * _STEPS + i, state).state
        return state, seen.at[walker // _WALKERS, state].set(True)

    return lax.fori_loop(0, _STEPS, step, (starts.ravel(), seen))[1]  # type: ignore[no-any-return]


def example_of_fault(seed: Any, mdp: MDP, policy: Any, status: Status) -> str:
    """A step that shows the fault, to end a message with; empty if none turns up."""
    states = (
        np.arange(mdp.num_states)
        if mdp.state_mask is None
        else np.flatnonzero(mdp.state_mask)
    )
    state = np.resize(states, max(_FAULT_PROBES, len(states))).astype(np.int32)
    action, results, found = jax.device_get(_probe(seed, mdp, policy, state))
    for i in np.flatnonzero(found == status)[:1]:
        limits = f"num_states is {mdp.num_states}"
        if status == Status.REWARD_OUT_OF_RANGE:
            limits = "reward_range is ({}, {})".format(*mdp.reward_range)
        return (
            f": state {state[i]} and action {action[i]} gave next state "
            f"{results[0][i]} and reward {results[1][i]!s}, and {limits}"
        )
    return ""


@jax.jit
def _probe(seed: Array, mdp: MDP, policy: Array, state: Array) -> Any:
    copy = jnp.arange(state.size)
    words = bits.entry_bits(seed, Rows.PAST, Purpose.MOVE, copy, 0)
    more = bits.entry_bits(seed, Rows.PAST, Purpose.CHOICE, copy, 0)
    action = choose(compile_policies(mdp, policy[None]), state, more[0])
    raw = moves.simulate(mdp, bits.as_key(words), state, action)
    return action, raw[:2], moves.move(mdp, state, action, words, more[1]).status
