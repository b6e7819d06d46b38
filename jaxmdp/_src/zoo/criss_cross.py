"""The criss-cross network of Harrison and Wein (1989), in continuous time.

The state counts the jobs of three classes. Classes 0 and 2 arrive from outside and
share a server. Class 2 then leaves, and class 0 becomes class 1, which has a server of
its own. Action 1 gives the shared server to class 0, and action 0 to class 2.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmdp._src.base.pytrees import record
from jaxmdp._src.models.env import Box, Env
from jaxmdp._src.models.functions import Policies
from jaxmdp._src.zoo import checks
from jaxmdp._src.zoo.problem import Problem

_NO_LIMIT = 2**30
# By event: the two arrivals, the shared server and the other. Last, class 2's exit.
_MOVES = np.array([[1, 0, 0], [0, 0, 1], [-1, 1, 0], [0, -1, 0], [0, 0, -1]], np.int8)


@record
class Network:
    """The simulator's parameters, in float64 for `exact`."""

    law: Any
    capacity: int


def make(
    *,
    arrival: float = 0.6,
    shared: float = 2.0,
    downstream: float = 1.0,
    capacity: int = 0,
) -> Problem:
    """Share a server between two classes, one of which feeds another queue."""
    rates = {"arrival": arrival, "shared": shared, "downstream": downstream}
    for name, rate in rates.items():
        checks.check_number(name, rate, 1e-3, 100)
    checks.check_whole("capacity", capacity, 0, 255)
    if not capacity and arrival >= min(shared / 2, downstream):
        raise ValueError(
            "the queues would grow without end: arrival must be below shared / 2 and "
            "downstream, unless there is a capacity"
        )
    law = np.array([arrival, arrival, shared, downstream], float)
    network = Network(law=law / law.sum(), capacity=int(capacity) or _NO_LIMIT)
    declared: dict[str, Any] = {}
    if capacity:
        declared = {"space": Box(0, capacity), "reward_range": (-3.0 * capacity, 0.0)}
    rules = {f"threshold-{n}": n for n in range(5)} | {"always-first": _NO_LIMIT}
    return Problem(
        mdp=Env.from_events(
            _transition, _init, range(4), _law, network, num_actions=2, **declared
        ),
        policies=Policies(_serve, np.array(list(rules.values())), names=list(rules)),
        policy_names=tuple(rules),
        continuous_time=True,
    )


def _serve(key: Array, jobs: Array, threshold: Array) -> Array:
    return ((jobs[0] > 0) & ((jobs[2] == 0) | (jobs[1] < threshold))).astype(jnp.int32)


def _init(key: Array, network: Network) -> Array:
    return jnp.zeros(3, jnp.int32)


def _law(jobs: Array, action: Array, network: Network) -> Any:
    return network.law


def _transition(jobs: Array, action: Array, event: Array, network: Network) -> Any:
    after = (
        jobs + jnp.asarray(_MOVES)[jnp.where((event == 2) & (action == 0), 4, event)]
    )
    possible = (after.min() >= 0) & (after.max() <= network.capacity)
    return jnp.where(possible, after, jobs), -jobs.sum()
