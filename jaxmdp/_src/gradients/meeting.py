"""Two runs that start with different actions, followed until they meet."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxmdp._src.base import bits, loops
from jaxmdp._src.base.bits import Rows
from jaxmdp._src.base.loops import take
from jaxmdp._src.base.pytrees import varying_like, where
from jaxmdp._src.base.status import Status, flag
from jaxmdp._src.base.transforms import call_in_turn
from jaxmdp._src.base.tuning import tuning_for
from jaxmdp._src.chains import checks
from jaxmdp._src.chains.chain import Actor, Chain, Move, Noise
from jaxmdp._src.models.policies import acting_states
from jaxmdp._src.samplers.rollout import Totals


class _Pair(NamedTuple):
    states: Array  # [N, 2]
    difference: Totals
    status: Array


def _screen_states(mdp: Any, state: Array) -> tuple[Array, Array]:
    acting = jnp.asarray(acting_states(mdp), bool)
    valid = (state >= 0) & (state < mdp.num_states) & acting[state]
    state = jnp.where(valid, state, acting.argmax()).astype(jnp.int32)
    return state, flag(~valid, Status.INVALID_INPUT)


def draw_actions(key: Array, chain: Chain, state: Array) -> tuple[Array, Array]:
    """Traceable. Independent actions `[N]` of a chain's one policy, and statuses."""
    chain = chain.ready()
    state, status = _screen_states(chain.model, state)
    first, second = jax.random.bits(key, (2, state.size), jnp.uint32)
    chosen = chain.actor.select(jnp.zeros_like(state))
    action, fault, _ = chain.actor.act(chain.model, chosen, (first, second), state)
    return action, jnp.maximum(jnp.maximum(status, chain.status), jnp.int32(fault))


def coupled_difference(
    key: Array,
    chain: Chain,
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
        chain: Under the one policy whose Q it is.
        state: `[N]`, as are the actions.
        payoff: `[S, A, F]`, to stand in for the rewards.

    Returns:
        The differences `[N]` or `[N, F]`, NaN unless OK, and the statuses `[N]`.
    """
    tuning = tuning_for()
    if not chain.faultless:
        tuning = dataclasses.replace(tuning, unroll=1)
    limit = checks.as_count("max_depth", max_depth)
    laziness = checks.check_laziness(laziness)

    def kernel() -> tuple[Array, Array]:
        runs = _Runs(bits.seed_of(key), chain.ready(), payoff, laziness)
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
        return where(status == Status.OK, total, jnp.nan), status

    return call_in_turn(
        kernel, side_by_side=tuning.sweep_particles // (16 * state.size)
    )


def _apart(pair: _Pair) -> Array:
    return (pair.states[:, 0] != pair.states[:, 1]) & (pair.status == Status.OK)


@dataclasses.dataclass(frozen=True)
class _Runs:
    """Both runs of a lane read one D, so they stay together once they have met."""

    seed: Array
    chain: Chain
    payoff: Array | None
    laziness: float

    def start(self, state: Array, action: Array, other: Array) -> tuple[Array, _Pair]:
        """The forced first step, which never holds: its difference, and the pair."""
        state, status = _screen_states(self.chain.model, state)
        states = jnp.repeat(state, 2)
        actions = jnp.stack([action, other], 1).ravel()
        actions, fault = self.chain.model.screen(states, actions)
        forced = dataclasses.replace(self.chain, actor=Actor(weights=None))
        lanes = jnp.arange(state.size, dtype=jnp.int32)
        move, _ = self._move(lanes, 0, states, forced, actions)
        status = jnp.maximum(status, fault.reshape(-1, 2).max(1))
        status = jnp.maximum(jnp.maximum(status, move.status), self.chain.status)
        zero = jnp.zeros_like(move.reward)
        return move.reward, _Pair(move.state, Totals(zero, zero), status)

    def advance(self, lane: Array, row: Array, pair: _Pair) -> _Pair:
        states = pair.states.ravel()
        chosen = self.chain.actor.select(jnp.zeros_like(states))
        move, held = self._move(lane, row, states, self.chain, chosen)
        apart = _apart(pair)
        return _Pair(
            jnp.where(held | ~apart[:, None], pair.states, move.state),
            pair.difference.add(where(apart, move.reward, 0)),
            jnp.where(apart, move.status, pair.status),
        )

    def _move(
        self, lane: Array, row: ArrayLike, states: Array, chain: Chain, chosen: Any
    ) -> tuple[Move, Array]:
        """Steps flat `[2N]` states. Gives states and hold coins `[N, 2]`."""
        noise = Noise.at(self.seed, Rows.PAIRS, jnp.repeat(lane, 2), row, states)
        move = chain.step(noise, chosen, states)
        reward = move.reward
        if self.payoff is not None:
            by_pair = jnp.asarray(self.payoff, float).reshape(-1, self.payoff.shape[-1])
            reward = take(by_pair, states * chain.model.num_actions + move.action)
        status = move.status.reshape(-1, 2).max(1)
        both = Move(
            move.state.reshape(-1, 2), reward[0::2] - reward[1::2], None, status
        )
        return both, bits.holds(noise.move, self.laziness).reshape(-1, 2)
