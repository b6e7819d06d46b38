"""The gradient of an episode's return: each score times the reward still to come."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxmdp._src.base import bits
from jaxmdp._src.base.bits import Rows
from jaxmdp._src.base.pytrees import varying_like, where
from jaxmdp._src.base.status import Status, flag
from jaxmdp._src.chains.chain import Chain, Noise
from jaxmdp._src.chains.checks import MAX_INDEX
from jaxmdp._src.gradients.scores import Scores
from jaxmdp._src.samplers.rollout import Totals


class _Runs(NamedTuple):
    time: Array
    state: Any  # The last that was acted in, once a run is over.
    earned: Totals
    going: Array
    totals: Any
    fault: Array
    score_fault: Array


def episode_terms(
    key: Array, chain: Chain, scores: Scores, count: int, max_depth: Array
) -> tuple[Any, Array, Array]:
    """The groups' totals, the returns `[N]`, and the status.

    The episodes run twice, for their returns and then for their scores, so memory does
    not grow with their length. One compiled loop serves both, so that they round alike.
    """
    chain, seed = chain.ready(), bits.seed_of(key, bits.Tag.EPISODES)
    copy, zero = jnp.arange(count, dtype=jnp.int32), jnp.zeros(count)
    step = chain.walk(seed, Rows.FUTURE, copy, jnp.zeros(1, jnp.int32))
    limit = chain.spec.time_limit or MAX_INDEX
    start = _Runs(
        jnp.int32(0),
        chain.init(Noise.at(seed, Rows.ENTRY, copy, 0)),
        Totals(zero, zero),
        copy >= 0,
        scores.zeros(count),
        chain.status[0],
        jnp.int32(Status.OK),
    )
    start = varying_like(start, seed, chain, scores)

    def unfinished(runs: _Runs) -> Array:
        sound = (runs.fault == Status.OK) & (runs.score_fault == Status.OK)
        return runs.going.any() & sound & (runs.time < max_depth)

    def run_all(turn: Array, before: _Runs) -> _Runs:
        def score(runs: _Runs, action: Any) -> tuple[Any, Array]:
            weight = _less_baseline(before.earned.value - runs.earned.value, runs.going)
            new, fault = scores.totals(chain, runs.state, action, weight[None])
            return jax.tree.map(jnp.add, runs.totals, new), fault

        def advance(runs: _Runs) -> _Runs:
            move = step(runs.time, runs.state)
            going = runs.going & (runs.time + 1 < limit)
            going &= True if move.ended is None else ~move.ended
            totals, score_fault = lax.cond(
                turn > 0,
                score,
                lambda x, _: (x.totals, x.score_fault),
                runs,
                move.action,
            )
            return _Runs(
                runs.time + 1,
                where(going, move.state, runs.state),
                runs.earned.add(jnp.where(runs.going, move.reward, 0)),
                going,
                totals,
                jnp.where(runs.going, move.status, Status.OK).max(),
                score_fault,
            )

        # A first turn that failed is not repeated.
        late = flag((turn > 0) & before.going.any(), Status.DEPTH_EXCEEDED)
        first = start._replace(fault=jnp.maximum(before.fault, late))
        return lax.while_loop(unfinished, advance, first)

    runs = lax.fori_loop(0, 2, run_all, start)
    status = jnp.where(runs.fault == Status.OK, runs.score_fault, runs.fault)
    return runs.totals, runs.earned.value, status


def _less_baseline(to_come: Array, going: Array) -> Array:
    """Less the mean of the *other* runs still going, which no own action can move."""
    to_come = jnp.where(going, to_come, 0)
    others = (to_come.sum() - to_come) / jnp.maximum(going.sum() - 1, 1)
    return jnp.where(going, to_come - others, 0)
