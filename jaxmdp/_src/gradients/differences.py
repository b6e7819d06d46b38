"""Unbiased differences and gradients, from two runs followed until they meet."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxmdp._src.base.pytrees import record
from jaxmdp._src.base.status import Status
from jaxmdp._src.base.tuning import tuning_for
from jaxmdp._src.chains import checks, kinds
from jaxmdp._src.chains.chain import Chain
from jaxmdp._src.gradients.meeting import coupled_difference, draw_actions
from jaxmdp._src.models.mdp import MDP
from jaxmdp._src.samplers.cftp.kernel import ExactCopies
from jaxmdp._src.samplers.cftp.sample import sample_chain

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
    options = _checked(key, mdp, num_samples, laziness, max_depth)
    chain = kinds.chain_of(mdp, policy)
    queries = jnp.broadcast_arrays(*map(jnp.asarray, (state, action, other_action)))
    if any(query.dtype.kind not in "iu" for query in queries):
        raise ValueError("state, action and other_action must be integers")
    return _q_difference(key, chain, queries, **options)  # type: ignore[no-any-return]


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
    options = _checked(key, mdp, num_samples, laziness, max_depth)
    chain = kinds.chain_of(mdp, policy)
    if (other := kinds.chain_of(mdp, baseline)).batched:
        shape = other.actor.weights.shape
        raise ValueError(f"baseline must be one policy, but has shape {shape}")
    return _gain_difference(key, chain, other, **options)  # type: ignore[no-any-return]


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
    options = _checked(key, mdp, num_samples, laziness, max_depth)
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
    chain = kinds.chain_of(mdp, policy)
    slope, deviations, status = _slope_in_probabilities(key, chain, **options)
    # Outside the jit, since each call's `pull_back` is new and would recompile it.
    (mean,), (spread,) = pull_back(slope), jax.vmap(pull_back)(deviations)
    error = jax.tree.map(lambda x: jnp.sqrt((x**2).sum(0)), spread)
    mean, error = jax.tree.map(
        lambda x: jnp.where(status == Status.OK, x, jnp.nan), (mean, error)
    )
    return Estimate(mean=mean, standard_error=error, status=status)


def _checked(
    key: Array, mdp: MDP, num_samples: int, laziness: float, max_depth: ArrayLike
) -> dict[str, Any]:
    checks.check_key(key)
    kinds.require_listed(mdp)
    return {
        "num_samples": checks.check_count("num_samples", num_samples),
        "laziness": checks.check_laziness(laziness),
        "max_depth": checks.as_count("max_depth", max_depth),
    }


def _for_each(function: Callable[[Chain], Estimate], chain: Chain) -> Estimate:
    def for_policy(weights: Array) -> Estimate:
        actor = dataclasses.replace(chain.actor, weights=weights[None])
        return function(
            dataclasses.replace(chain, actor=actor, num_policies=1, batched=False)
        )

    return chain.unbatched(lax.map(for_policy, chain.actor.weights))  # type: ignore[no-any-return]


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
    key: Array, chain: Chain, queries: list[Array], *, num_samples: int, **limits: Any
) -> Estimate:
    shape = (*queries[0].shape, num_samples)
    repeated = [jnp.repeat(query.ravel(), num_samples) for query in queries]

    def for_policy(chain: Chain) -> Estimate:
        values, status = coupled_difference(key, chain, *repeated, **limits)
        return _average(values.reshape(shape + values.shape[1:]), status.reshape(shape))

    return _for_each(for_policy, chain)


def _advantages(
    key: Array, chain: Chain, follow: Chain, num_samples: int, **limits: Any
) -> tuple[tuple[Array, Array, Array, Array], Array]:
    """Stationary states of `chain`, its and `follow`'s actions, and their Q gap."""
    keys, kernel = jax.random.split(key, 4), ExactCopies(horizon=jnp.int32(1), **limits)
    samples = sample_chain(keys[0], chain, kernel, 0, num_samples, tuning_for())
    action, fault = draw_actions(keys[1], chain, samples.state)
    other, other_fault = draw_actions(keys[2], follow, samples.state)
    values, status = coupled_difference(
        keys[3], follow, samples.state, action, other, **limits
    )
    status = jnp.maximum(status, jnp.maximum(fault, other_fault))
    # A sample that failed has state -1, which the later steps call invalid.
    status = jnp.where(samples.status == Status.OK, status, samples.status)
    return (samples.state, action, other, values), status


@_compiled
def _gain_difference(
    key: Array, chain: Chain, baseline: Chain, **options: Any
) -> Estimate:
    def for_policy(chain: Chain) -> Estimate:
        (*_, values), status = _advantages(key, chain, baseline, **options)
        return _average(values, status)

    return _for_each(for_policy, chain)


@_compiled
def _slope_in_probabilities(
    key: Array, chain: Chain, *, num_samples: int, **limits: Any
) -> tuple[Array, Array, Array]:
    """The mean `[S, A]` of ½(∇log π(a|s) - ∇log π(a'|s)) times the difference in Q.

    Also gives the deviations `[G, S, A]` of a few groups' means, scaled so that their
    squares sum to the squared standard error, and the status. A gradient for each
    sample would take a pass through the network each.
    """
    (state, action, other, difference), status = _advantages(
        key, chain, chain, num_samples, **limits
    )
    policy = chain.actor.weights[0]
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
