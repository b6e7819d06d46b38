"""The search's start, one iteration, and end, for a scan or a host loop to drive."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jaxmdp._src.base.pytrees import STATIC, is_traced, record
from jaxmdp._src.base.status import Status, flag
from jaxmdp._src.chains.checks import check_count
from jaxmdp._src.search import descent, gaussians, natural, outcomes
from jaxmdp._src.search.batches import Batches
from jaxmdp._src.search.bound import catoni_bounds
from jaxmdp._src.search.certify import MAX_SAMPLES, certify
from jaxmdp._src.search.gaussians import Distribution
from jaxmdp._src.search.outcomes import CostFn, Outcomes, split_figures
from jaxmdp._src.search.results import History, SearchResult
from jaxmdp._src.stats.catoni import catoni_mean

DEFAULT_WINDOW = 5
DEFAULT_STEPS = 10
DEFAULT_FRESH_SAMPLES = 10_000
_DEFAULT_OPTIMIZER = optax.adam(0.1)
_TRAINING_TAG = 0x74726169

_Step = tuple[Distribution, Any, Array, Outcomes]
"""The next distribution and memory, the objective `[K]`, and the batch's outcomes."""


@record
class Search:
    """The arguments of `minimize`, checked."""

    key: Array
    cost_fn: CostFn
    initial: Distribution
    params: Any
    cost_bound: Array
    delta: Array
    penalty: Array
    normalize: Array
    method: str = dataclasses.field(metadata=STATIC)
    optimizer: optax.GradientTransformation = dataclasses.field(metadata=STATIC)
    num_iterations: int = dataclasses.field(metadata=STATIC)
    num_samples: int = dataclasses.field(metadata=STATIC)
    window: int = dataclasses.field(metadata=STATIC)
    num_steps: int = dataclasses.field(metadata=STATIC)
    num_fresh_samples: int = dataclasses.field(metadata=STATIC)


@record
class State:
    """What one iteration hands to the next. The distribution is flat."""

    distribution: Distribution
    memory: Any  # The method's own.
    status: Array


def make_search(
    key: Array,
    cost_fn: CostFn,
    initial: Distribution,
    params: Any,
    *,
    cost_bound: Any,
    delta: Any,
    penalty: Any,
    method: str | None = None,
    normalize: Any = True,
    optimizer: optax.GradientTransformation | None = None,
    **counts: int,
) -> Search:
    """Checks whatever is known while tracing. `counts` are the static integers."""
    cost_bound = outcomes.check_cost_bound(cost_bound)
    if not (penalty is None or is_traced(penalty)):
        known = np.asarray(penalty, np.float64)
        if not ((known >= 0) & (known < np.inf)).all():
            raise ValueError(f"penalty must be finite and not negative, not {penalty}")
    initial = gaussians.with_full_shapes(initial)
    flat, unravel = gaussians.flatten(initial)
    counts = {
        name: check_count(name, n, most=MAX_SAMPLES) for name, n in counts.items()
    }
    tuned = (
        optimizer is not None
        or is_traced(normalize)
        or not np.all(normalize)
        or (counts["window"], counts["num_steps"]) != (DEFAULT_WINDOW, DEFAULT_STEPS)
    )
    return Search(
        key=key,
        cost_fn=outcomes.traced_runs(cost_fn, key, unravel(flat.mean), params),
        initial=initial,
        params=params,
        cost_bound=cost_bound,
        delta=outcomes.check_positive("delta", delta, below=1),
        penalty=cost_bound if penalty is None else jnp.asarray(penalty, float),
        normalize=jnp.asarray(normalize, bool).reshape(()),
        optimizer=optimizer or _DEFAULT_OPTIMIZER,
        method=_method(method, tuned=tuned),
        **counts,
    )


def _method(method: str | None, *, tuned: bool) -> str:
    if method not in (None, *_METHODS):
        raise ValueError(f"method must be 'natural' or 'bound', not {method!r}")
    if tuned and method == "natural":
        raise ValueError(
            "optimizer, normalize, window and num_steps are for method='bound'"
        )
    return method or ("bound" if tuned else "natural")


def _run(search: Search, keys: Array, points: Array) -> Outcomes:
    _, unravel = gaussians.flatten(search.initial)

    def run(key: Array, point: Array) -> Any:
        return search.cost_fn(key, unravel(point), search.params)

    return outcomes.read_runs(jax.vmap(run)(keys, points), search.cost_bound)


def _run_batch(
    search: Search, key: Array, flat: Distribution
) -> tuple[Batches, Outcomes]:
    """One batch, without the L axis."""
    draw_key, run_key = jax.random.split(key)
    points = gaussians.draw(draw_key, flat, search.num_samples)
    results = _run(search, jax.random.split(run_key, search.num_samples), points)
    batch = Batches(
        behaviours=flat,
        points=points,
        log_kernels=gaussians.log_kernel(flat, points),
        outcomes=results.values,
        ranges=results.ranges,
        filled=jnp.bool_(True),
    )
    return batch, results


def start(search: Search) -> State:
    """The state before the first iteration."""
    flat, _ = gaussians.flatten(search.initial)
    memory: Any = jnp.zeros_like(flat.mean)
    if search.method == "bound":
        shapes, _ = jax.eval_shape(_run_batch, search, search.key, flat)
        empty = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), shapes)
        empty = dataclasses.replace(empty, behaviours=flat, ranges=empty.ranges + 1)
        slots = min(search.window, search.num_iterations)
        batches = jax.tree.map(lambda x: jnp.repeat(x[None], slots, 0), empty)
        memory = batches, descent.first_pace(flat, search.optimizer)
    valid = (
        gaussians.is_proper(flat)
        & outcomes.is_positive(search.delta, below=1)
        & ((search.penalty >= 0) & (search.penalty < jnp.inf)).all()
    )
    status = flag(~valid, Status.INVALID_INPUT)
    return State(distribution=flat, memory=memory, status=status)


def _weights(search: Search, constraints: tuple[int, ...] | None) -> Array:
    """`[K]`, in units of `cost_bound` so that the optimizer sees one scale."""
    if search.penalty.shape not in ((), constraints):
        raise ValueError(
            f"penalty has shape {search.penalty.shape}, but must be a scalar or have "
            f"the shape of the violations, {constraints}"
        )
    shape = (0,) if constraints is None else constraints
    penalties = jnp.broadcast_to(search.penalty, shape).ravel()
    return jnp.append(1.0, penalties) / search.cost_bound


def _follow_gradient(search: Search, state: State, key: Array, index: Array) -> _Step:
    flat, count = state.distribution, search.num_samples
    noise, keys = natural.mirrored(key, flat, count)
    results = _run(search, keys, gaussians.colour(flat, noise))
    weights = _weights(search, results.constraints)
    costs = (weights[:, None] * results.values).sum(0)
    moved, trend = natural.step(flat, noise, costs, state.memory)
    # What `catoni_bounds` comes to where every weight is 1.
    alpha = jnp.sqrt(2 * (math.log(weights.size) - jnp.log(search.delta)) / count)
    damped = catoni_mean(results.values / results.ranges[:, None], alpha=alpha)
    moved = descent.select(gaussians.is_proper(moved), moved, flat)
    return moved, trend, results.ranges * (damped + alpha), results


def _lower_bound(search: Search, state: State, key: Array, index: Array) -> _Step:
    batches, pace = state.memory
    batch, results = _run_batch(search, key, state.distribution)
    slot = index % len(batches.filled)
    batches = jax.tree.map(lambda old, new: old.at[slot].set(new), batches, batch)
    weights = _weights(search, results.constraints)
    confidence = math.log(weights.size) - jnp.log(search.delta)
    moved, bounds, pace = descent.descend(
        lambda to: catoni_bounds(to, batches, confidence, normalize=search.normalize),
        weights,
        state.distribution,
        pace,
        search.optimizer,
        search.num_steps,
    )
    return moved, (batches, pace), bounds, results


_METHODS = {"natural": _follow_gradient, "bound": _lower_bound}


def advance(search: Search, state: State, index: Array) -> tuple[State, History]:
    """Runs batch `index`, and moves the distribution."""
    key = jax.random.fold_in(jax.random.fold_in(search.key, _TRAINING_TAG), index)
    moved, memory, bounds, results = _METHODS[search.method](search, state, key, index)
    # The first fault stands, and stops the search where it happened.
    stopped = state.status >= Status.INVALID_INPUT
    status = jnp.where(stopped, state.status, jnp.maximum(state.status, results.status))
    sound = status < Status.INVALID_INPUT
    flat = descent.select(sound, moved, state.distribution)
    bounds, means = descent.select(
        sound, (bounds, results.values.mean(1)), (jnp.nan,) * 2
    )
    cost_objective, violation_objective = split_figures(bounds, results.constraints)
    mean_cost, violation_rate = split_figures(means, results.constraints)
    entry = History(
        distribution=gaussians.unflatten(flat, gaussians.flatten(search.initial)[1]),
        objective=cost_objective,
        violation_objective=violation_objective,
        mean_cost=mean_cost,
        violation_rate=violation_rate,
    )
    return State(distribution=flat, memory=memory, status=status), entry


def finish(search: Search, state: State, history: History) -> SearchResult:
    """Certifies the distribution reached, on samples that the search never saw."""
    _, unravel = gaussians.flatten(search.initial)
    distribution = gaussians.unflatten(state.distribution, unravel)
    certificate = certify(
        search.key,
        search.cost_fn,
        distribution,
        search.params,
        cost_bound=search.cost_bound,
        num_samples=search.num_fresh_samples,
        delta=search.delta,
    )
    # One bad cost in training refutes cost_bound, however clean the fresh ones are.
    withheld = dataclasses.replace(
        jax.tree.map(lambda x: jnp.full(x.shape, jnp.nan), certificate),
        delta=certificate.delta,
        status=state.status,
    )
    sound = state.status < Status.INVALID_INPUT
    certificate = descent.select(sound, certificate, withheld)
    return SearchResult(distribution=distribution, history=history, **vars(certificate))
