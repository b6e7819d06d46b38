"""Exact samples and their rewards for any list of (copy, policy) pairs."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxmdp._src.base import bits, loops
from jaxmdp._src.base.bits import Purpose, Rows
from jaxmdp._src.base.loops import take
from jaxmdp._src.base.pytrees import record, varying_like
from jaxmdp._src.base.status import Status, flag
from jaxmdp._src.base.transforms import call_in_turn
from jaxmdp._src.base.tuning import Tuning
from jaxmdp._src.chains import moves
from jaxmdp._src.chains.matrix import Matrix, read_through, status_of
from jaxmdp._src.models.mdp import MDP, MonotoneMDP
from jaxmdp._src.models.policies import policy_status
from jaxmdp._src.models.table import DrawTables
from jaxmdp._src.samplers import rollout
from jaxmdp._src.samplers.cftp import monotone, particles

MAX_STEPS = 2**30
"""The greatest depth and horizon, which leaves int32 room for their arithmetic."""

_MONOTONE_FIRST_DEPTH = 16
_MERGE_COST_IN_TABLE_STEPS = 5.0
_MERGE_COST_IN_SIMULATOR_STEPS = 0.8


@record
class Request:
    """Lanes `[L]` to sample, of which only the `wanted` cost anything.

    A `first_depth` of 0 leaves the choice to the kernel.
    """

    copy: Array
    policy: Array
    wanted: Array
    horizon: Array
    max_depth: Array
    first_depth: Array


@record
class Draws:
    """For each lane: the sample, and the means over the run that follows it.

    Where the depth ran out, `state` and `other_state` are two runs that did not meet.
    """

    state: Any
    other_state: Any
    reward: Array
    end_rate: Array | None
    status: Array
    first_depth: Array


@record
class ClosedClasses:
    """The structure of a table's chains, which lets CFTP end on every one of them.

    Attributes:
        labels: `[P, S]`, each state's closed class, or -1 if it is in none.
        anchor: `[P]`, a state of the only class that can be reached, or -1.
    """

    labels: Array
    anchor: Array


def draw(
    seed: Array,
    mdp: MDP | MonotoneMDP,
    batch: Any,
    request: Request,
    classes: ClosedClasses | None = None,
    *,
    laziness: float,
    tuning: Tuning,
) -> Draws:
    """Traceable. Samples the requested lanes of a batch of policies."""
    if not isinstance(mdp.params, DrawTables):
        tuning = dataclasses.replace(tuning, unroll=1)  # It would compile too slowly.

    def kernel() -> Draws:
        counts = jnp.stack([request.horizon, request.max_depth])
        status = jnp.maximum(
            flag(((counts < 1) | (counts > MAX_STEPS)).any(), Status.INVALID_INPUT),
            moves.model_status(mdp),
        )
        if isinstance(mdp, MonotoneMDP):
            return _draw_monotone(seed, mdp, batch, request, status, tuning)
        status = jnp.maximum(status, take(policy_status(mdp, batch), request.policy))
        matrix = read_through(seed, mdp, batch, laziness, 4 * tuning.particles)
        return _draw_particles(matrix, request, classes, status, tuning)

    size = request.copy.size * (mdp.num_states if isinstance(mdp, MDP) else 16)
    return call_in_turn(kernel, side_by_side=tuning.sweep_particles // size)


def bind(request: Request, step: Callable[..., Any]) -> Callable[[Array, Array], Any]:
    """Turns `step(copy, policy, row, state)` into a function of a tile's lanes."""

    def for_tile(lane: Array, real: Array) -> Any:
        copy, policy = take(request.copy, lane), take(request.policy, lane)
        return functools.partial(step, copy, policy)

    return for_tile


def _draw_particles(
    matrix: Matrix,
    request: Request,
    classes: ClosedClasses | None,
    status: Array,
    tuning: Tuning,
) -> Draws:
    mdp, states = matrix.mdp, matrix.mdp.num_states
    some_state = matrix.safe(jnp.full_like(request.copy, states))
    probe = matrix.future(request.copy, request.policy, request.horizon, some_state)
    request, status = varying_like((request, status), request, status, probe, classes)
    origin: Callable[[Array, Array], Array] | None = None
    if classes is not None:
        origin, status = _within_class(matrix, request, classes, status, tuning)
    elif mdp.state_mask is not None:
        mask = jnp.asarray(mdp.state_mask, bool)

        def origin(lane: Array, state: Array) -> Array:
            return matrix.safe(jnp.where(take(mask, state), state, states))

    is_table = isinstance(mdp.params, DrawTables)
    chains = particles.Chains(
        num_states=states,
        walk=bind(request, matrix.past),
        origin=origin,
        merge_cost=_MERGE_COST_IN_TABLE_STEPS
        if is_table
        else _MERGE_COST_IN_SIMULATOR_STEPS,
    )
    forward = bind(request, matrix.future)
    return run_lanes(chains, forward, request, status, tuning, matrix.safe)


def run_lanes(
    chains: particles.Chains,
    forward: rollout.Forward,
    request: Request,
    status: Array,
    tuning: Tuning,
    safe: Callable[[Array], Array],
) -> Draws:
    """CFTP, then the run that follows, for the wanted lanes whose `status` is OK."""
    todo = request.wanted & (status == Status.OK)
    # A chain that mixes fast needs about twice as many rows as it has states.
    usual = min(3 * chains.num_states + 8, MAX_STEPS)
    depth = jnp.where(request.first_depth > 0, request.first_depth, usual)
    found = particles.coalesce(chains, todo, depth, request.max_depth, tuning)
    status = jnp.maximum(
        status, status_of(found.lowest, found.highest, chains.num_states)
    )
    state = safe(jnp.where(todo, found.lowest, chains.num_states))
    return _finish(forward, request, state, found.highest, status, found.depth, tuning)


def _finish(
    forward: rollout.Forward,
    request: Request,
    state: Any,
    other_state: Any,
    status: Array,
    depth: Array,
    tuning: Tuning,
) -> Draws:
    todo = request.wanted & (status == Status.OK)
    reward, end_rate, fault = rollout.average_rewards(
        forward, state, todo, request.horizon, tuning
    )
    return Draws(
        state=state,
        other_state=other_state,
        reward=reward,
        end_rate=end_rate,
        status=jnp.maximum(status, fault),
        first_depth=depth,
    )


def _within_class(
    matrix: Matrix,
    request: Request,
    classes: ClosedClasses,
    status: Array,
    tuning: Tuning,
) -> tuple[Callable[[Array, Array], Array], Array]:
    """Walks from the start until a closed class is entered, and confines CFTP to it."""
    states, labels = matrix.mdp.num_states, classes.labels.ravel()

    def label(lane: Array, state: Array) -> Array:
        return take(labels, take(request.policy, lane) * states + state)

    every = jnp.arange(request.copy.size, dtype=jnp.int32)
    todo = request.wanted & (status == Status.OK)

    def outside(state: Array) -> Array:
        return todo & (label(every, state) < 0)

    def walk_on(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        state, row = carry
        steps = jnp.minimum(row + 4, request.max_depth - row)

        def update(lane: Array, real: Array, state: Array) -> Array:
            step = bind(request, matrix.future)(lane, real)
            return loops.repeat(
                steps,
                tuning,
                lambda i, s: step(row + i + 1, s, Rows.ENTRY).state,
                state,
            )

        return loops.update_where(outside(state), tuning, update, state), row + steps

    words = bits.entry_bits(matrix.seed, Rows.ENTRY, Purpose.MOVE, request.copy, 0)
    anchor = take(classes.anchor, request.policy)
    first = jnp.where(anchor >= 0, anchor, matrix.mdp.params.draw_start(words[0]))
    entered, _ = lax.while_loop(
        lambda carry: outside(carry[0]).any() & (carry[1] < request.max_depth),
        walk_on,
        (first, jnp.zeros_like(request.max_depth)),
    )

    def origin(lane: Array, state: Array) -> Array:
        member = take(entered, lane)
        return jnp.where(label(lane, state) == label(lane, member), state, member)

    return origin, jnp.maximum(status, flag(outside(entered), Status.DEPTH_EXCEEDED))


def _draw_monotone(
    seed: Array,
    mdp: MonotoneMDP,
    batch: Any,
    request: Request,
    status: Array,
    tuning: Tuning,
) -> Draws:
    def walk(rows: Rows, lane: Array, real: Array | None = None) -> Any:
        copy, policy = take(request.copy, lane), take(request.policy, lane)
        return monotone.stepper(seed, mdp, batch, rows, copy, policy)

    first = jnp.zeros(1, jnp.int32)
    probe = walk(Rows.FUTURE, first)(first[0], monotone.extremes(mdp, 1)[0])
    request, status = varying_like((request, status), request, status, probe)
    depth = jnp.where(
        request.first_depth > 0, request.first_depth, _MONOTONE_FIRST_DEPTH
    )
    todo = request.wanted & (status == Status.OK)
    state, outcome, depth = monotone.coalesce(
        functools.partial(walk, Rows.PAST), mdp, todo, depth, request.max_depth, tuning
    )
    forward = functools.partial(walk, Rows.FUTURE)
    return _finish(
        forward, request, state, None, jnp.maximum(status, outcome), depth, tuning
    )
