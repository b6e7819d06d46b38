"""Queues in series, in continuous time. The state is the vector of their lengths.

A policy is a vector of service rates. A customer who finds a queue full is lost.
An event moves one customer wherever there is one to move, which keeps any two
states in order: the model is monotone.
"""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from jaxmdp._src.base.pytrees import record
from jaxmdp._src.models.mdp import MonotoneMDP
from jaxmdp._src.models.table import TabularMDP
from jaxmdp._src.models.tabular import tabular
from jaxmdp._src.zoo import checks, draws
from jaxmdp._src.zoo.problem import Problem


@record
class Line:
    """The simulator's parameters."""

    arrival: Array
    capacity: Array


def make(*, queues: int = 4, capacity: int = 99, arrival: float = 0.7) -> Problem:
    """Share out service among queues in series; monotone, so of any size."""
    checks.check_whole("queues", queues, 1, 100)
    checks.check_whole("capacity", capacity, 1, 10**5)
    checks.check_number("arrival", arrival, 0, 100)
    shares = {
        "even": np.ones(queues),
        "faster-first": np.linspace(1.1, 0.9, queues),
        "faster-last": np.linspace(0.9, 1.1, queues),
        "alternating": np.resize([1.15, 0.85], queues),
    }
    rates = np.array([share / share.mean() for share in shares.values()])
    return Problem(
        mdp=MonotoneMDP(
            _step,
            Line(arrival=jnp.float32(arrival), capacity=jnp.int32(capacity)),
            bottom=jnp.zeros(queues, jnp.int32),
            top=jnp.full(queues, capacity, jnp.int32),
            reward_range=(-float(queues * capacity), 0.0),
        ),
        policies=rates,
        policy_names=tuple(shares),
        make_table=functools.partial(_table, int(capacity), arrival, rates),
        continuous_time=True,
    )


def _step(key: Array, lengths: Array, rates: Array, line: Line) -> tuple[Array, Array]:
    # Event 0 is an arrival, and event i a service at queue i - 1. Their total rate
    # is the same in every state, so the mean over events is the mean over time.
    ends = line.arrival + jnp.cumsum(rates)
    edges = jnp.append(line.arrival, ends[:-1])
    target = draws.inverse_cdf(edges, draws.uniform(key) * ends[-1])
    queue = jnp.arange(lengths.size)
    leaves = (queue == target - 1) & (lengths > 0)
    joins = (queue == target) & jnp.append(True, leaves[:-1])
    successor = jnp.minimum(lengths - leaves + joins, line.capacity)
    return successor, -lengths.sum().astype(float)


def _table(capacity: int, arrival: float, rates: NDArray[Any]) -> TabularMDP:
    actions, queues = rates.shape
    shape = (capacity + 1,) * queues
    checks.check_size("the table", (capacity + 1) ** queues * actions * (queues + 1))
    lengths = np.indices(shape).reshape(queues, -1)
    moves = np.eye(queues + 1, queues, dtype=int)
    moves -= np.eye(queues + 1, queues, k=-1, dtype=int)
    outcomes = []
    for move in moves:
        moved = lengths + move[:, None]
        moved = np.where((moved >= 0).all(0), moved, lengths)
        outcomes.append(np.ravel_multi_index(tuple(moved), shape, mode="clip"))
    total_rate = arrival + queues
    laws = np.column_stack([np.full(actions, arrival), rates]) / total_rate
    probabilities, successors = np.broadcast_arrays(
        laws, np.stack(outcomes, 1)[:, None]
    )
    return tabular(
        probabilities, -lengths.sum(0), successors=successors, rate=total_rate
    )
