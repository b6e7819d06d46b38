"""Unbiased differences and gradients, from two runs followed until they meet."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxmdp._src.base.pytrees import record
from jaxmdp._src.base.status import Status
from jaxmdp._src.chains import checks
from jaxmdp._src.gradients.meeting import coupled_difference, draw_actions
from jaxmdp._src.models.mdp import MDP
from jaxmdp._src.samplers.cftp.sample import sample

_GRADIENT_GROUPS = 32


@record
class Estimate:
    """An unbiased `mean` and its `standard_error`, both NaN unless `status` is OK.

    The terms are unbounded, so no interval is offered. If any pair of runs fails to
    meet within `max_depth` steps the status is DEPTH_EXCEEDED.
    """

    mean: Any
    standard_error: Any
    status: Array


def q_difference(
    key: Array,
    mdp: MDP,
    policy: Any,
    state: ArrayLike,
    action: ArrayLike,
    other_action: ArrayLike,
    *,
    num_samples: int,
    laziness: float = checks.DEFAULT_LAZINESS,
    max_depth: ArrayLike = checks.DEFAULT_MAX_DEPTH,
) -> Estimate:
    """Estimates `Q(state, action) - Q(state, other_action)` of a policy. Traceable.

    The state and the actions broadcast together, and the result has their shape,
    after an axis P if `policy` is a batch. `num_samples` and `laziness` are static.

    Example:
        >>> import jax, jaxmdp
        >>> mdp = jaxmdp.tabular([[[1.0], [1.0]]], [[5.0, 2.0]])
        >>> key = jax.random.key(0)
        >>> float(jaxmdp.q_difference(key, mdp, [0], 0, 0, 1, num_samples=8).mean)
        3.0
    """
    mdp, options = _checked(key, mdp, num_samples, laziness, max_depth)
    batch, _, batched = checks.check_batch(mdp, policy)
    queries = jnp.broadcast_arrays(*map(jnp.asarray, (state, action, other_action)))
    if any(query.dtype.kind not in "iu" for query in queries):
        raise ValueError("state, action and other_action must be integers")
    return _unbatch(_q_difference(key, mdp, batch, queries, **options), batched)


def gain_difference(
    key: Array,
    mdp: MDP,
    policy: Any,
    baseline: Any,
    *,
    num_samples: int,
    laziness: float = checks.DEFAULT_LAZINESS,
    max_depth: ArrayLike = checks.DEFAULT_MAX_DEPTH,
) -> Estimate:
    """Estimates `gain(policy) - gain(baseline)`. Traceable.

    States come from the stationary law of `policy`, which may be a batch. Samples in
    which the two agree cost nothing and add no noise, so it suits close policies.
    """
    mdp, options = _checked(key, mdp, num_samples, laziness, max_depth)
    batch, _, batched = checks.check_batch(mdp, policy)
    other, _, other_batched = checks.check_batch(mdp, baseline)
    if other_batched:
        raise ValueError(f"baseline must be one policy, but has shape {other.shape}")
    return _unbatch(_gain_difference(key, mdp, batch, other[0], **options), batched)


def policy_gradient(
    key: Array,
    mdp: MDP,
    policy_fn: Callable[[Any], Array],
    theta: Any,
    *,
    num_samples: int,
    laziness: float = checks.DEFAULT_LAZINESS,
    max_depth: ArrayLike = checks.DEFAULT_MAX_DEPTH,
) -> Estimate:
    """Estimates the gradient of the gain with respect to `theta`. Traceable.

    `policy_fn(theta)` gives probabilities `[S, A]`, and `theta` is any pytree of
    floats. The mean and the standard error have its structure. The mean points
    uphill, so chain `optax.scale(-1)` before a minimiser to maximise the gain.
    An action of probability 0 is never tried, and adds nothing to the gradient.
    """
    mdp, options = _checked(key, mdp, num_samples, laziness, max_depth)
    for leaf in jax.tree.leaves(theta):
        if not jnp.issubdtype(kind := jnp.result_type(leaf), jnp.floating):
            raise ValueError(f"theta must hold floats, not {kind}")
    policy, pull_back = jax.vjp(policy_fn, theta)
    shape = (mdp.num_states, mdp.num_actions)
    if jnp.shape(policy) != shape or not jnp.issubdtype(policy.dtype, jnp.floating):
        raise ValueError(
            f"policy_fn must give probabilities of shape {shape}, "
            f"not {jnp.shape(policy)}"
        )
    slope, deviations, status = _slope_in_probabilities(key, mdp, policy, **options)
    # Outside the jit, since each call's `pull_back` is new and would recompile it.
    (mean,), (spread,) = pull_back(slope), jax.vmap(pull_back)(deviations)
    error = jax.tree.map(lambda x: jnp.sqrt((x**2).sum(0)), spread)
    mean, error = jax.tree.map(
        lambda x: jnp.where(status == Status.OK, x, jnp.nan), (mean, error)
    )
    return Estimate(mean=mean, standard_error=error, status=status)


def _checked(
    key: Array, mdp: MDP, num_samples: int, laziness: float, max_depth: ArrayLike
) -> tuple[MDP, dict[str, Any]]:
    checks.check_key(key)
    if not isinstance(mdp, MDP):
        raise ValueError(f"expected an MDP, not {type(mdp).__name__}")
    return checks.check_model(mdp), {
        "num_samples": checks.check_count("num_samples", num_samples),
        "laziness": checks.check_laziness(laziness),
        "max_depth": checks.as_count("max_depth", max_depth),
    }


def _unbatch(result: Estimate, batched: bool) -> Estimate:
    return result if batched else jax.tree.map(lambda x: x[0], result)


def _average(values: Array, status: Array) -> Estimate:
    """Over the last axis of `status`, which vector rewards follow with one more."""
    axis, worst = status.ndim - 1, status.max(-1)
    ok = jnp.expand_dims(worst == Status.OK, range(axis, values.ndim - 1))
    error = values.std(axis, ddof=1) / status.shape[-1] ** 0.5
    return Estimate(
        mean=jnp.where(ok, values.mean(axis), jnp.nan),
        standard_error=jnp.where(ok, error, jnp.nan),
        status=worst,
    )


_compiled = functools.partial(jax.jit, static_argnames=("num_samples", "laziness"))


@_compiled
def _q_difference(
    key: Array,
    mdp: MDP,
    batch: Array,
    queries: list[Array],
    *,
    num_samples: int,
    laziness: float,
    max_depth: Array,
) -> Estimate:
    shape = (*queries[0].shape, num_samples)
    repeated = [jnp.repeat(query.ravel(), num_samples) for query in queries]

    def for_policy(policy: Array) -> Estimate:
        values, status = coupled_difference(
            key, mdp, policy, *repeated, laziness=laziness, max_depth=max_depth
        )
        return _average(values.reshape(shape + values.shape[1:]), status.reshape(shape))

    return lax.map(for_policy, batch)  # type: ignore[no-any-return]


def _advantages(
    key: Array, mdp: MDP, policy: Array, follow: Array, count: int, **limits: Any
) -> tuple[tuple[Array, Array, Array, Array], Array]:
    """Stationary states of `policy`, its and `follow`'s actions, and their Q gap."""
    keys = jax.random.split(key, 4)
    samples = sample(keys[0], mdp, policy, num_copies=count, **limits)
    action, fault = draw_actions(keys[1], mdp, policy, samples.state)
    other, other_fault = draw_actions(keys[2], mdp, follow, samples.state)
    values, status = coupled_difference(
        keys[3], mdp, follow, samples.state, action, other, **limits
    )
    status = jnp.maximum(status, jnp.maximum(fault, other_fault))
    # A sample that failed has state -1, which the later steps call invalid.
    status = jnp.where(samples.status == Status.OK, status, samples.status)
    return (samples.state, action, other, values), status


@_compiled
def _gain_difference(
    key: Array,
    mdp: MDP,
    batch: Array,
    baseline: Array,
    *,
    num_samples: int,
    laziness: float,
    max_depth: Array,
) -> Estimate:
    def for_policy(policy: Array) -> Estimate:
        (*_, values), status = _advantages(
            key,
            mdp,
            policy,
            baseline,
            num_samples,
            laziness=laziness,
            max_depth=max_depth,
        )
        return _average(values, status)

    return lax.map(for_policy, batch)  # type: ignore[no-any-return]


@_compiled
def _slope_in_probabilities(
    key: Array,
    mdp: MDP,
    policy: Array,
    *,
    num_samples: int,
    laziness: float,
    max_depth: Array,
) -> tuple[Array, Array, Array]:
    """The mean `[S, A]` of ½(∇log π(a|s) - ∇log π(a'|s)) times the difference in Q.

    Also gives the deviations `[G, S, A]` of a few groups' means, scaled so that their
    squares sum to the squared standard error, and the status. A gradient for each
    sample would take a pass through the network each.
    """
    (state, action, other, difference), status = _advantages(
        key, mdp, policy, policy, num_samples, laziness=laziness, max_depth=max_depth
    )
    if difference.ndim > 1:
        raise ValueError("policy_gradient needs a scalar reward")
    groups = min(_GRADIENT_GROUPS, num_samples)
    group = jnp.arange(num_samples) % groups
    sizes = jnp.bincount(group, length=groups)[:, None, None]
    totals = jnp.zeros((groups, *policy.shape))
    totals = totals.at[group, state, action].add(difference / 2)
    totals = totals.at[group, state, other].add(-difference / 2)
    totals /= jnp.where(policy > 0, policy, 1)
    slope = totals.sum(0) / num_samples
    deviations = (totals / sizes - slope) * jnp.sqrt(sizes / num_samples / (groups - 1))
    return slope.astype(policy.dtype), deviations.astype(policy.dtype), status.max()
