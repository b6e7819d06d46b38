"""The particle kernel on a D that the host holds.

The kernel runs in a second thread and asks for entries through a queue. So the
simulator is called in the caller's own thread, where Ctrl-C and debuggers reach it.
"""

import functools
import itertools
import queue
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from jaxmdp._src.base import bits
from jaxmdp._src.base.bits import Purpose, Rows
from jaxmdp._src.base.status import Status, flag
from jaxmdp._src.base.tuning import Tuning
from jaxmdp._src.chains.moves import Move
from jaxmdp._src.evaluation.tally import Indices
from jaxmdp._src.samplers.cftp import lanes, particles

_TUNING = Tuning(particles=2**18, lanes=2**12, steps=0, tiles=(2**15, 256), spill=4)
_ABANDONED = -1
_POLL_SECONDS = 0.05


class Question(NamedTuple):
    """Entries of one row. `chance`, in [0, 1), picks a stochastic policy's action."""

    row: int
    copy: Indices
    policy: Indices
    state: Indices
    chance: NDArray[np.float64]


Answer = Callable[[Question], tuple[NDArray[Any], NDArray[Any]]]
"""Gives the next states, and the rewards mapped into [0, 1]."""

# The compiled kernel finds its queue by a number, so that all matrices can share it.
_queues: dict[int, "queue.SimpleQueue[tuple[Question, Future[Any]] | None]"] = {}
_numbers = itertools.count()


def block_size(num_states: int) -> int:
    """The most lanes that `run` takes."""
    return max(1, min(_TUNING.lanes, _TUNING.particles // num_states))


def run(
    answer: Answer,
    seed: NDArray[np.uint32],
    origins: NDArray[np.int32],
    policy: Indices,
    copy: Indices,
    *,
    horizon: int,
    max_depth: int,
    laziness: float,
) -> lanes.Draws:
    """Samples a block of lanes. State s starts its particle at `origins[s]`."""
    padded = np.zeros((2, block_size(len(origins))), np.int32)
    padded[:, : len(copy)] = copy, policy
    request = lanes.Request(
        copy=jnp.asarray(padded[0]),
        policy=jnp.asarray(padded[1]),
        wanted=jnp.asarray(np.arange(padded.shape[1]) < len(copy)),
        horizon=jnp.int32(horizon),
        max_depth=jnp.int32(max_depth),
        first_depth=jnp.int32(0),
    )
    number = next(_numbers)

    def work() -> Any:
        draws = _kernel(np.int32(number), seed, origins, request, laziness=laziness)
        return jax.device_get(draws)

    with ThreadPoolExecutor(1) as worker:
        try:
            questions = _queues.setdefault(number, queue.SimpleQueue())
            result = worker.submit(work)
            result.add_done_callback(lambda _: questions.put(None))
            for question, reply in iter(questions.get, None):
                reply.set_result(answer(question))
        finally:
            _queues.pop(number, None)
    return jax.tree.map(lambda x: x[: len(copy)] if x.ndim else x, result.result())  # type: ignore[no-any-return]


def _ask_host(packed: Any) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """Once nobody is listening, every particle meets a fault, which ends the kernel."""
    number, row, needed, copy, policy, state, word = np.asarray(packed, np.int64)
    states = np.full(len(state), _ABANDONED, np.int32)
    rewards = np.zeros(len(state), np.float32)
    at = np.flatnonzero(needed)
    if len(at) and (questions := _queues.get(number[0])):
        chance = word[at] % 2**32 / 2**32
        reply: Future[Any] = Future()
        questions.put(
            (Question(int(row[0]), copy[at], policy[at], state[at], chance), reply)
        )
        while number[0] in _queues:
            try:
                states[at], rewards[at] = reply.result(_POLL_SECONDS)
                break
            except TimeoutError:
                continue
    return states, rewards


@functools.partial(jax.jit, static_argnames="laziness")
def _kernel(
    number: Array,
    seed: Array,
    origins: Array,
    request: lanes.Request,
    *,
    laziness: float,
) -> lanes.Draws:
    states = len(origins)

    def ask(lane: Array, row: Array, state: Array, needed: Array, word: Array) -> Any:
        copy, policy = request.copy[lane], request.policy[lane]
        parts = jnp.broadcast_arrays(number, row, needed, copy, policy, state, word)
        shapes = [jax.ShapeDtypeStruct(state.shape, t) for t in (np.int32, np.float32)]
        packed = jnp.stack([part.astype(jnp.int32) for part in parts])
        return jax.pure_callback(_ask_host, tuple(shapes), packed)

    def past(lane: Array, real: Array, row: Array, state: Array) -> Array:
        entry = (request.copy[lane], row, state)
        words = bits.entry_bits(seed, Rows.PAST, Purpose.MOVE, *entry)
        word = bits.entry_bits(seed, Rows.PAST, Purpose.CHOICE, *entry)[0]
        needed = real & (state < states) & ~bits.holds(words, laziness)
        moved, _ = ask(lane, -row, state, needed, word)
        return jnp.where(needed, jnp.where(moved == _ABANDONED, states, moved), state)

    def future(lane: Array, real: Array, row: Array, state: Array) -> Move:
        copy = request.copy[lane]
        word = bits.entry_bits(seed, Rows.FUTURE, Purpose.CHOICE, copy, row)[0]
        moved, reward = ask(lane, row, state, real, word)
        return Move(moved, reward, None, flag(moved == _ABANDONED, Status.INTERRUPTED))

    chains = particles.Chains(
        num_states=states,
        walk=lambda lane, real: functools.partial(past, lane, real),
        origin=lambda _, state: origins[state],
        merge_cost=1.0,
        adaptive=False,
    )
    return lanes.run_lanes(
        chains,
        lambda lane, real: functools.partial(future, lane, real),
        request,
        jnp.zeros_like(request.copy),
        _TUNING,
        safe=lambda state: origins[jnp.minimum(state, states - 1)],
    )
