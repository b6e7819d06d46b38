"""One queue with three speeds of service. The state is its length."""

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmdp._src.base.loops import take
from jaxmdp._src.base.pytrees import record
from jaxmdp._src.models.mdp import MDP
from jaxmdp._src.models.table import TabularMDP
from jaxmdp._src.models.tabular import tabular
from jaxmdp._src.zoo import checks, draws
from jaxmdp._src.zoo.problem import Problem

SPEEDS = ("slow", "medium", "fast")
SERVICE = (0.25, 0.4, 0.55)
COSTS = (0.0, 2.0, 6.0)
_THRESHOLDS = [(m, f) for m in (1, 2, 3) for f in (2, 4, 6, 8, 12) if m < f]


@record
class Queue:
    """The simulator's parameters; `service` and `costs` are `[A]`."""

    arrival: Array
    service: Array
    costs: Array
    capacity: Array


def make(*, states: int = 50, arrival: float = 0.35) -> Problem:
    """Pay for faster service, or let customers wait."""
    checks.check_whole("states", states, 2, 10**6)
    checks.check_number("arrival", arrival, 0, 0.45)
    length = np.arange(states)
    family = {speed: np.full(states, action) for action, speed in enumerate(SPEEDS)}
    for medium, fast in _THRESHOLDS:
        family[f"medium-{medium}-fast-{fast}"] = np.digitize(length, (medium, fast))
    queue = Queue(
        arrival=jnp.float32(arrival),
        service=jnp.array(SERVICE, jnp.float32),
        costs=jnp.array(COSTS),
        capacity=jnp.int32(states - 1),
    )
    return Problem(
        mdp=MDP(
            _step,
            queue,
            num_states=states,
            num_actions=len(SPEEDS),
            reward_range=(-float(states - 1) - max(COSTS), 0.0),
        ),
        policies=np.array(list(family.values()), np.int32),
        policy_names=tuple(family),
        make_table=functools.partial(_table, states, arrival),
    )


def _step(key: Array, length: Array, speed: Array, queue: Queue) -> tuple[Array, Array]:
    event = draws.uniform(key)
    arrives = event < queue.arrival
    leaves = ~arrives & (event < queue.arrival + take(queue.service, speed))
    successor = jnp.clip(length + arrives - leaves, 0, queue.capacity)
    return successor, -length - take(queue.costs, speed)


def _table(states: int, arrival: float) -> TabularMDP:
    length = np.arange(states)[:, None]
    laws = [(service, max(1 - service - arrival, 0), arrival) for service in SERVICE]
    successors = np.clip(length + np.array([-1, 0, 1]), 0, states - 1)
    shape = (states, len(SPEEDS), 3)
    return tabular(
        np.broadcast_to(laws, shape),
        -length - np.array(COSTS),
        successors=np.broadcast_to(successors[:, None], shape),
    )
