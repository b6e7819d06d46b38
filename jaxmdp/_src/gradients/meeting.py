"""Two runs that start with different actions, followed until they meet."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxmdp._src.base import bits, loops
from jaxmdp._src.base.bits import Purpose, Rows
from jaxmdp._src.base.loops import take
from jaxmdp._src.base.pytrees import varying_like
from jaxmdp._src.base.status import Status, flag
from jaxmdp._src.base.transforms import call_in_turn
from jaxmdp._src.base.tuning import tuning_for
from jaxmdp._src.chains import checks, moves
from jaxmdp._src.chains.matrix import choose, compile_policies
from jaxmdp._src.chains.moves import Move, Words
from jaxmdp._src.models.mdp import MDP
from jaxmdp._src.models.policies import acting_states, policy_status
from jaxmdp._src.models.table import DrawTables
from jaxmdp._src.samplers.rollout import Totals

Actor = Callable[[Words, Array], tuple[Array, Array]]
"""Takes random words and states. Gives valid actions, and the status of each."""


class _Pair(NamedTuple):
    states: Array  # [N, 2]
    difference: Totals
    status: Array


def _screen(mdp: MDP, state: Array, action: Array) -> tuple[Array, Array]:
    """Actions that are safe to take, and what was wrong with those given."""
    if jnp.issubdtype(action.dtype, jnp.inexact) or action.shape != state.shape:
        raise ValueError("an action must be one integer")
    action = action.astype(int)
    valid = (action >= 0) & (action < mdp.num_actions)
    action = jnp.where(valid, action, 0).astype(jnp.int32)
    status = flag(~valid, Status.INVALID_POLICY)
    if mdp.action_mask is not None:
        allowed = jnp.asarray(mdp.action_mask, bool)[state, action]
        status = jnp.maximum(status, flag(~allowed, Status.MASKED_ACTION))
    return action, status


def _actor(mdp: MDP, policy: Any) -> Actor:
    if callable(policy):
        return lambda words, state: _screen(
            mdp, state, jax.vmap(policy)(bits.as_key(words), state)
        )
    batch, _, batched = checks.check_batch(mdp, policy)
    if batched:
        raise ValueError(f"expected one policy, but got a batch of shape {batch.shape}")
    batch = jnp.asarray(batch)
    status, choices = policy_status(mdp, batch), compile_policies(mdp, batch)
    return lambda words, state: (
        choose(choices, state, words[0]),
        jnp.broadcast_to(status, state.shape),
    )


def _screen_states(mdp: MDP, state: Array) -> tuple[Array, Array]:
    acting = jnp.asarray(acting_states(mdp), bool)
    valid = (state >= 0) & (state < mdp.num_states) & acting[state]
    state = jnp.where(valid, state, acting.argmax()).astype(jnp.int32)
    return state, flag(~valid, Status.INVALID_INPUT)


def draw_actions(
    key: Array, mdp: MDP, policy: Any, state: Array
) -> tuple[Array, Array]:
    """Traceable. Independent actions `[N]` of a policy, and their statuses.

    `policy` is one policy's array, or a function `(key, state) -> action`.
    """
    state, status = _screen_states(mdp, state)
    words = jax.random.bits(key, (2, state.size), jnp.uint32)
    action, fault = _actor(mdp, policy)((words[0], words[1]), state)
    return action, jnp.maximum(status, fault)


def coupled_difference(
    key: Array,
    mdp: MDP,
    follow: Any,
    state: Array,
    action: Array,
    other_action: Array,
    *,
    payoff: Array | None = None,
    laziness: float = checks.DEFAULT_LAZINESS,
    max_depth: ArrayLike = checks.DEFAULT_MAX_DEPTH,
) -> tuple[Array, Array]:
    """Traceable. Unbiased draws of `Q(state, action) - Q(state, other_action)`.

    Args:
        follow: The policy whose Q it is, as in `draw_actions`.
        state: `[N]`, as are the actions.
        payoff: `[S, A, F]`, to stand in for the rewards.

    Returns:
        The differences `[N]` or `[N, F]`, NaN unless OK, and the statuses `[N]`.
    """
    tuning = tuning_for()
    if not isinstance(mdp.params, DrawTables) or callable(follow):
        tuning = dataclasses.replace(tuning, unroll=1)
    limit = checks.as_count("max_depth", max_depth)
    laziness = checks.check_laziness(laziness)

    def kernel() -> tuple[Array, Array]:
        runs = _Runs(bits.seed_of(key), mdp, _actor(mdp, follow), payoff, laziness)
        first, pair = runs.start(state, action, other_action)
        every = jnp.arange(state.size, dtype=jnp.int32)
        pair, row = varying_like((pair, jnp.int32(1)), runs.advance(every, limit, pair))

        def go_on(carry: tuple[_Pair, Array]) -> tuple[_Pair, Array]:
            pair, row = carry
            steps = jnp.minimum(2 + row // 2, limit - row)

            def update(lane: Array, _: Array, tile: _Pair) -> _Pair:
                return loops.repeat(
                    steps, tuning, lambda i, t: runs.advance(lane, row + i, t), tile
                )

            return loops.update_where(_apart(pair), tuning, update, pair), row + steps

        pair, _ = lax.while_loop(
            lambda carry: _apart(carry[0]).any() & (carry[1] < limit),
            go_on,
            (pair, row),
        )
        status = jnp.maximum(pair.status, flag(_apart(pair), Status.DEPTH_EXCEEDED))
        # Holding stretches every visit, and so the sum, by 1 / (1 - laziness).
        total = first + pair.difference.value * (
            1 - bits.holding_odds(laziness) / 2**16
        )
        return _where(status == Status.OK, total, jnp.nan), status

    return call_in_turn(
        kernel, side_by_side=tuning.sweep_particles // (16 * state.size)
    )


def _apart(pair: _Pair) -> Array:
    return (pair.states[:, 0] != pair.states[:, 1]) & (pair.status == Status.OK)


def _where(flags: Array, values: Array, otherwise: ArrayLike) -> Array:
    return jnp.where(jnp.expand_dims(flags, range(1, values.ndim)), values, otherwise)


@dataclasses.dataclass(frozen=True)
class _Runs:
    """Both runs of a lane read one D, so they stay together once they have met."""

    seed: Array
    mdp: MDP
    act: Actor
    payoff: Array | None
    laziness: float

    def start(self, state: Array, action: Array, other: Array) -> tuple[Array, _Pair]:
        """The forced first step, which never holds: its difference, and the pair."""
        state, status = _screen_states(self.mdp, state)
        states = jnp.repeat(state, 2)
        screened = _screen(self.mdp, states, jnp.stack([action, other], 1).ravel())
        lanes = jnp.arange(state.size, dtype=jnp.int32)
        move, _ = self._move(lanes, 0, states, lambda *_: screened)
        status = jnp.maximum(
            jnp.maximum(status, move.status), moves.model_status(self.mdp)
        )
        zero = jnp.zeros_like(move.reward)
        return move.reward, _Pair(move.state, Totals(zero, zero), status)

    def advance(self, lane: Array, row: Array, pair: _Pair) -> _Pair:
        move, held = self._move(lane, row, pair.states.ravel(), self.act)
        apart = _apart(pair)
        return _Pair(
            jnp.where(held | ~apart[:, None], pair.states, move.state),
            pair.difference.add(_where(apart, move.reward, 0)),
            jnp.where(apart, move.status, pair.status),
        )

    def _move(
        self, lane: Array, row: ArrayLike, states: Array, act: Actor
    ) -> tuple[Move, Array]:
        """Steps flat `[2N]` states. Gives states and hold coins `[N, 2]`."""
        entry = (jnp.repeat(lane, 2), row, states)
        words = bits.entry_bits(self.seed, Rows.PAIRS, Purpose.MOVE, *entry)
        action, fault = act(
            bits.entry_bits(self.seed, Rows.PAIRS, Purpose.CHOICE, *entry), states
        )
        restart = bits.entry_bits(self.seed, Rows.PAIRS, Purpose.RESTART, *entry)[0]
        move = moves.move(self.mdp, states, action, words, restart)
        reward = move.reward
        if self.payoff is not None:
            by_pair = jnp.asarray(self.payoff, float).reshape(-1, self.payoff.shape[-1])
            reward = take(by_pair, states * self.mdp.num_actions + action)
        status = jnp.maximum(move.status, fault).reshape(-1, 2).max(1)
        both = Move(
            move.state.reshape(-1, 2), reward[0::2] - reward[1::2], None, status
        )
        return both, bits.holds(words, self.laziness).reshape(-1, 2)
