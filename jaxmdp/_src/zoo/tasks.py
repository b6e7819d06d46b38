"""The built-in search tasks, by name."""

import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtr

from jaxmdp._src.search.gaussians import Distribution, FullGaussian, Gaussian
from jaxmdp._src.search.task import Task
from jaxmdp._src.zoo.checks import check_number, check_whole
from jaxmdp._src.zoo.tasks_bicycle import bicycle

_MAX_DIMENSION = 4096
_HALF_GAP = 0.5
_WALL_REACH = 3.0


def _centred(dimension: int, std: float) -> Gaussian:
    check_number("std", std, 1e-6, 1e6)
    return Gaussian(jnp.zeros(dimension), jnp.full(dimension, jnp.log(std), float))


def _bowl_cost(key: Array, x: Array, goal: Array) -> Array:
    return -jnp.expm1(-jnp.square(x - goal).sum() / 2)


def _bowl_truth(distribution: Distribution, goal: Array) -> Array:
    offset = distribution.mean - goal
    if isinstance(distribution, FullGaussian):
        scale = distribution.scale_tril
        spread = jnp.eye(goal.size) + jnp.matmul(scale, scale.T, precision="highest")
        distance = (offset * jnp.linalg.solve(spread, offset)).sum()
        return -jnp.expm1(-(distance + jnp.linalg.slogdet(spread)[1]) / 2)
    variance = jnp.exp(2 * distribution.log_std)
    return -jnp.expm1(-(offset**2 / (1 + variance) + jnp.log1p(variance)).sum() / 2)


def _bowl(dimension: int = 2, std: float | None = None) -> Task:
    """A smooth bowl, 1 - exp(-|x - goal|²/2), whose goal is at distance 1."""
    check_whole("dimension", dimension, 1, _MAX_DIMENSION)
    # Any wider, and in many dimensions every sample would land on the flat rim.
    initial = _centred(dimension, min(0.5, dimension**-0.5) if std is None else std)
    goal = jnp.full(dimension, dimension**-0.5, float)
    return Task(_bowl_cost, initial, goal, cost_bound=1.0, truth=_bowl_truth)


def _crossings(key: Array, x: Array, params: dict[str, Array]) -> Array:
    return x + params["noise"] * jax.random.normal(key, x.shape)


def _gates_cost(key: Array, x: Array, params: dict[str, Array]) -> Array:
    return (jnp.abs(_crossings(key, x, params) - params["centres"]) > _HALF_GAP).any()


def _gates_path(key: Array, x: Array, params: dict[str, Array]) -> Array:
    across = jnp.pad(_crossings(key, x, params), 1)
    return jnp.stack([jnp.arange(across.size), across], 1)


def _gates_truth(distribution: Distribution, params: dict[str, Array]) -> Array:
    if isinstance(distribution, FullGaussian):
        raise ValueError("the gates have a closed form only for a diagonal Gaussian")
    spread = jnp.hypot(jnp.exp(distribution.log_std), params["noise"])
    offset = distribution.mean - params["centres"]
    hit = ndtr((offset - _HALF_GAP) / spread) + ndtr((-offset - _HALF_GAP) / spread)
    return -jnp.expm1(jnp.log1p(-jnp.minimum(hit, 1)).sum())


def _gates(walls: int = 5, noise: float = 0.1, std: float = 0.5) -> Task:
    """A robot crosses walls with staggered gaps; the cost is whether it collides."""
    check_whole("walls", walls, 1, _MAX_DIMENSION)
    check_number("noise", noise, 0, 1e6)
    centres = [0.5 * (-1) ** wall for wall in range(walls)]
    return Task(
        _gates_cost,
        _centred(walls, std),
        {"centres": jnp.array(centres), "noise": jnp.asarray(noise, float)},
        cost_bound=1.0,
        truth=_gates_truth,
        trajectory=_gates_path,
        obstacles=tuple(
            [(wall, centre + side * _HALF_GAP), (wall, side * _WALL_REACH)]
            for wall, centre in enumerate(centres, 1)
            for side in (-1, 1)
        ),
    )


MAKERS: dict[str, Callable[..., Task]] = {
    "bowl": _bowl,
    "gates": _gates,
    "bicycle": bicycle,
}


def make_task(name: str, **options: Any) -> Task:
    """Makes a built-in search task. Eager.

    Args:
        name: "bowl", "gates" or "bicycle".
        **options: `dimension` and `std` for the bowl; `walls`, `noise` and `std` for
            the gates; `radius` for the bicycle. `std` is the initial spread.

    Raises:
        ValueError: For an unknown name or option, or a value out of range.

    Example:
        >>> from jaxmdp import search
        >>> task = search.make_task("gates")
        >>> round(float(task.truth(task.initial, task.params)), 2)
        0.98
    """
    if name not in MAKERS:
        raise ValueError(
            f"there is no built-in task {name!r}; there are {', '.join(MAKERS)}"
        )
    known = inspect.signature(MAKERS[name]).parameters
    if unknown := [option for option in options if option not in known]:
        raise ValueError(
            f"{name} has no option {unknown[0]!r}; it has {', '.join(known)}"
        )
    return MAKERS[name](**options)
