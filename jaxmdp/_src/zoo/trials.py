"""A small task with a known answer for each sampler, to try a new machine with."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmdp._src.exact.evaluate import evaluate
from jaxmdp._src.models.env import Env
from jaxmdp._src.models.functions import Policies
from jaxmdp._src.zoo import catalogue

_LIMIT = 200
_WIDTH = 64


class Trial(NamedTuple):
    """`options` are those of `evaluate`, and `truth` is the objective's value."""

    name: str
    model: Any
    policies: Any
    options: dict[str, Any]
    truth: Any


def _survive(key: Array, age: Array, hazard: Array, params: None) -> tuple[Any, ...]:
    return age + 1, 1.0, jax.random.bernoulli(key, hazard)


def _hazard(key: Array, age: Array, layers: tuple[Array, Array]) -> Array:
    """A network whose hidden units all saturate, so that its output is known."""
    return jnp.sign((age + jnp.ones(_WIDTH)) @ layers[0]) @ layers[1]


def _queue(key: Array, length: Array, load: Array, params: None) -> tuple[Array, Array]:
    arrives = jax.random.bernoulli(key, load / (1 + load))
    return jnp.maximum(length + 2 * arrives - 1, 0), length


def trials(effort: float) -> Iterator[Trial]:
    """The work grows about in proportion to `effort`."""
    scale = effort**-0.5
    garnet = catalogue.make("garnet", states=128)
    stock = catalogue.make("inventory", shelf_life=3)
    for name, problem, model, sampler in (
        ("table", garnet, garnet.table(), "cftp"),
        ("simulator", garnet, garnet.mdp, "cftp"),
        ("simulator", stock, stock.mdp, "certified"),
    ):
        epsilon = 0.01 * scale * float(np.ptp(np.asarray(model.reward_range)))
        options, policies = (
            {"epsilon": epsilon, "sampler": sampler},
            problem.policies[-8:],
        )
        yield Trial(
            name, model, policies, options, evaluate(problem.table(), policies).gain
        )
    hazards = 2.0 ** -np.arange(1, 9)
    layers = np.ones((8, _WIDTH, _WIDTH)), np.outer(hazards, np.ones(_WIDTH) / _WIDTH)
    yield Trial(
        "networks",
        Env(_survive, lambda *_: 0, reward_range=(1, 1), max_episode_steps=_LIMIT),
        Policies(_hazard, layers),
        {"epsilon": 2 * scale},
        (1 - (1 - hazards) ** _LIMIT) / hazards,
    )
    loads = np.linspace(0.1, 0.8, 8)
    yield Trial(
        "queue",
        Env(_queue, lambda *_: 0),
        Policies(lambda key, length, load: load, loads),
        {"epsilon": 0.05 * scale, "guarantee": "asymptotic"},
        loads / (1 - loads),
    )
