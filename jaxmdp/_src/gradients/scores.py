"""Weighted sums of a policy's scores, in groups whose spread gives an error."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmdp._src.base import tracing
from jaxmdp._src.base.loops import take_rows
from jaxmdp._src.base.pytrees import record, varying_like
from jaxmdp._src.base.status import Status, flag
from jaxmdp._src.chains.chain import Chain
from jaxmdp._src.chains.simulator import check_arguments, layout

GROUPS = 32
"""A gradient for each sample would take a pass through the network each."""


def group_sizes(count: int) -> Any:
    """Sample i is in the group i modulo their number."""
    return np.bincount(np.arange(count) % GROUPS)


def mean_and_deviations(totals: Array, count: int) -> tuple[Array, Array]:
    """From groups' totals. The deviations' squares sum to the mean's variance."""
    sizes = np.expand_dims(group_sizes(count), tuple(range(1, totals.ndim)))
    mean = totals.sum(0) / count
    deviations = (
        (totals / sizes - mean) * jnp.sqrt(sizes / count) / (len(sizes) - 1) ** 0.5
    )
    return mean.astype(totals.dtype), deviations.astype(totals.dtype)


@record
class Scores:
    """`log_prob(observation, action, theta)`, and the `theta` to differentiate at."""

    log_prob: tracing.Traced
    theta: Any

    @classmethod
    def of(cls, chain: Chain, log_prob: Any, theta: Any) -> "Scores":
        check_arguments("log_prob", log_prob, "observation", "action", "theta")
        model: Any = chain.model
        index = jax.ShapeDtypeStruct((), jnp.int32)
        seen = model.seen.shapes if hasattr(model, "seen") else index
        action = chain.actor.action  # type: ignore[attr-defined]
        traced = tracing.trace(log_prob, seen, action, theta)
        shapes = traced.shapes
        if getattr(shapes, "shape", None) != () or shapes.dtype.kind in "biu":
            raise ValueError(
                f"log_prob must return one float, not {layout(shapes)}; sum it over "
                "the parts of an action"
            )
        return cls(log_prob=traced, theta=theta)

    def zeros(self, count: int) -> Any:
        """The totals of no terms."""
        groups = len(group_sizes(count))
        return jax.tree.map(
            lambda x: jnp.zeros((groups, *x.shape), x.dtype), self.theta
        )

    def totals(
        self, chain: Chain, state: Any, action: Any, weight: Array
    ) -> tuple[Any, Array]:
        """Each group's sum of weight times score, and a status.

        `weight` is `[K, N]`, for K terms in each sample. The rest are flat, `[K N]`.
        """
        (terms, count), kinds = weight.shape, chain.actor.action  # type: ignore[attr-defined]
        action = jax.tree.map(lambda x, kind: x.astype(kind.dtype), action, kinds)
        groups = len(group_sizes(count))
        sample = np.arange(-(-count // groups) * groups).reshape(-1, groups).T
        index = np.hstack([k * count + sample % count for k in range(terms)])
        real = np.tile(sample < count, terms)
        seen, action, weight = take_rows(
            (chain.model.observe(state), action, weight.ravel()), jnp.asarray(index)
        )

        def weighted(theta: Any, seen: Any, action: Any, weight: Array) -> Any:
            logs = jax.vmap(self.log_prob, (0, 0, None))(seen, action, theta)
            return (weight * logs).sum(), jnp.isfinite(logs).all()

        slope = jax.vmap(jax.grad(weighted, has_aux=True), (None, 0, 0, 0))
        # Under shard_map, a gradient in a shared theta would be summed over devices.
        theta = varying_like(self.theta, seen, action, weight, self.log_prob)
        totals, finite = slope(theta, seen, action, jnp.where(real, weight, 0))
        sound = jnp.array([jnp.isfinite(x).all() for x in jax.tree.leaves(totals)])
        status = flag(~(finite.all() & sound.all()), Status.LOG_PROB_NOT_FINITE)
        return totals, jnp.where(jnp.isfinite(weight).all(), status, Status.OVERFLOW)
