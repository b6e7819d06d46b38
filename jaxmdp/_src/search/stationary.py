"""A cost whose expectation is a policy's shortfall in long-run average reward."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxmdp._src.base.pytrees import STATIC, record
from jaxmdp._src.chains import checks, kinds
from jaxmdp._src.chains.chain import reward_bounds
from jaxmdp._src.models.mdp import MDP, MonotoneMDP
from jaxmdp._src.samplers.cftp.sample import sample
from jaxmdp._src.stats.intervals import rounding_slack


@record
class StationaryCost:
    """The cost function that `stationary_cost` makes. It is a pytree."""

    mdp: MDP | MonotoneMDP
    horizon: Array
    max_depth: Array
    policy_fn: Callable[[Any], Any] = dataclasses.field(metadata=STATIC)
    laziness: float = dataclasses.field(metadata=STATIC)

    @property
    def cost_bound(self) -> Array:
        """The width of the model's `reward_range`."""
        low, high = reward_bounds(self.mdp)
        return high - low

    def gain_lower(self, bound: ArrayLike) -> Array:
        """The lower bound on the gain that a certified `bound` on the cost gives."""
        low, high = reward_bounds(self.mdp)
        return jnp.maximum(high - bound - rounding_slack(low, high), low)

    def __call__(self, key: Array, x: Any, params: Any = None) -> Array:
        """The cost of one exact sample, or NaN if the model or policy is at fault."""
        return self.with_status(key, x)[0]

    def with_status(self, key: Array, x: Any) -> tuple[Array, Array]:
        """The cost, and the sample's `Status`."""
        samples = sample(
            key,
            self.mdp,
            kinds.as_batch_of_one(self.mdp, self.policy_fn(x)),
            num_copies=1,
            horizon=self.horizon,
            laziness=self.laziness,
            max_depth=self.max_depth,
        )
        if samples.reward.size != 1:
            raise ValueError("expected one policy from policy_fn, and a scalar reward")
        _, high = reward_bounds(self.mdp)
        return (high - samples.reward_low).reshape(()), samples.status.reshape(())


def stationary_cost(
    mdp: MDP | MonotoneMDP,
    policy_fn: Callable[[Any], Any],
    *,
    horizon: ArrayLike = 64,
    laziness: float = checks.DEFAULT_LAZINESS,
    max_depth: ArrayLike = 2**16,
) -> StationaryCost:
    """Makes a cost function that lets the search certify a gain. Traceable.

    A run draws an exact stationary state of `policy_fn(x)`. Its cost is the top of
    `reward_range` less the mean reward of the next `horizon` steps. So no mixing time
    is needed, and `cost.gain_lower(certificate.bound)` bounds from below the gain of
    drawing x once and following that policy for ever.

    A run whose depth runs out costs the most that it could: the status is then
    `DEPTH_EXCEEDED` and the bound still holds. A faulty model or policy gives its
    own status, and no bound.

    Args:
        mdp: A model with scalar rewards. The cost ignores `params`: vary `mdp.params`.
        policy_fn: Maps x to one policy, without a P axis. Static.
        horizon: As in `jaxmdp.sample`. More steps make the cost less noisy.
        laziness: As in `jaxmdp.sample`. Static.
        max_depth: As in `jaxmdp.sample`, but lower, as a search meets many policies
            that never merge.

    Example:
        >>> import jax, jax.numpy as jnp, jaxmdp
        >>> from jaxmdp import search
        >>> mdp = jaxmdp.tabular(jnp.full((2, 2, 2), 0.5), [[0.0, 1.0], [1.0, 0.0]])
        >>> cost = search.stationary_cost(mdp, jax.nn.softmax)
        >>> logits = search.Gaussian(jnp.array([[0.0, 9.0], [9.0, 0.0]]), 0.0)
        >>> certificate = search.certify(jax.random.key(0), cost, logits,
        ...                              cost_bound=cost.cost_bound, num_samples=500)
        >>> bool(cost.gain_lower(certificate.bound) > 0.98)
        True
    """
    kinds.check_model(mdp)
    if any(end.size != 1 for end in reward_bounds(mdp)):
        raise ValueError("a cost needs scalar rewards, but reward_range has vectors")
    return StationaryCost(
        mdp=mdp,
        horizon=checks.as_count("horizon", horizon),
        max_depth=checks.as_count("max_depth", max_depth),
        policy_fn=policy_fn,
        laziness=checks.check_laziness(laziness),
    )
