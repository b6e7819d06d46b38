"""Exact samples from the stationary laws of a batch of policies."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxmdp._src.base import bits
from jaxmdp._src.base.pytrees import record
from jaxmdp._src.base.status import Status
from jaxmdp._src.base.tuning import Tuning, tuning_for
from jaxmdp._src.chains import checks, moves
from jaxmdp._src.models.mdp import MDP, MonotoneMDP
from jaxmdp._src.samplers.cftp import lanes


@record
class Samples:
    """One entry for each policy and copy, `[P, N]`; vector rewards add an axis F.

    Attributes:
        state: Drawn from the stationary law, or -1 unless `status` is OK. For a
            `MonotoneMDP`, a pytree of such arrays.
        reward: The mean over `horizon` steps from `state`, or NaN likewise.
        reward_low: `reward`, or the least reward where the depth ran out. Its
            expectation is never above the gain. NaN if the input was at fault.
        reward_high: The same from above.
        episode_end_rate: The share of those steps that ended an episode. None for a
            model without episodes.
        status: A `Status`.
    """

    state: Any
    reward: Array
    reward_low: Array
    reward_high: Array
    episode_end_rate: Array | None
    status: Array


def sample(
    key: Array,
    mdp: MDP | MonotoneMDP,
    policies: Any,
    *,
    num_copies: int,
    first_copy: ArrayLike = 0,
    horizon: ArrayLike = 1,
    laziness: float = checks.DEFAULT_LAZINESS,
    max_depth: ArrayLike = checks.DEFAULT_MAX_DEPTH,
) -> Samples:
    """Draws exact stationary states and rewards by coupling from the past. Traceable.

    Copies are independent, and policies share each copy's random numbers. For one
    key a sample depends on its copy and its policy alone. Never average only the
    copies that finished: that is biased. Use `reward_low` and `reward_high`.

    Args:
        key: Fixes the sample matrix D.
        mdp: The model.
        policies: Integer `[P, S]` or float `[P, S, A]`. Without the P axis, the
            results have none either.
        num_copies: N. Static.
        first_copy: The index of the first copy, to continue an earlier call.
        horizon: How many steps of reward each copy averages.
        laziness: The chance of holding still at each step in the past. It leaves the
            stationary law as it is, and lets periodic chains merge. Static. A
            `MonotoneMDP` ignores it.
        max_depth: How far into the past a copy may look.

    Example:
        >>> import jax, jaxmdp
        >>> mdp = jaxmdp.tabular([[[0.5, 0.5]], [[1.0, 0.0]]], [1.0, 0.0])
        >>> samples = jaxmdp.sample(jax.random.key(0), mdp, [0, 0], num_copies=9000)
        >>> round(float(samples.reward.mean()), 1)
        0.7
    """
    checks.check_key(key)
    mdp = checks.check_model(mdp)
    batch, count, batched = checks.check_batch(mdp, policies)
    num_copies = checks.check_count(
        "num_copies", num_copies, most=lanes.MAX_STEPS // count
    )
    samples = _sample(
        key,
        mdp,
        batch,
        checks.as_count("first_copy", first_copy, least=0, most=2**31 - num_copies),
        checks.as_count("horizon", horizon),
        checks.as_count("max_depth", max_depth),
        shape=(count, num_copies) if batched else (num_copies,),
        laziness=checks.check_laziness(laziness),
        tuning=tuning_for(),
    )
    return samples  # type: ignore[no-any-return]


@functools.partial(jax.jit, static_argnames=("shape", "laziness", "tuning"))
def _sample(
    key: Array,
    mdp: MDP | MonotoneMDP,
    batch: Any,
    first_copy: Array,
    horizon: Array,
    max_depth: Array,
    *,
    shape: tuple[int, ...],
    laziness: float,
    tuning: Tuning,
) -> Samples:
    policy, copy = jnp.indices((1, *shape)[-2:], jnp.int32).reshape(2, -1)
    request = lanes.Request(
        copy=first_copy + copy,
        policy=policy,
        wanted=jnp.ones(copy.size, bool),
        horizon=horizon,
        max_depth=max_depth,
        first_depth=jnp.int32(0),
    )
    draws = lanes.draw(
        bits.seed_of(key), mdp, batch, request, laziness=laziness, tuning=tuning
    )

    def choose(flags: Array, values: Array, otherwise: ArrayLike) -> Array:
        flags = jnp.expand_dims(flags, range(1, values.ndim))
        return jnp.where(flags, values, jnp.asarray(otherwise).astype(values.dtype))

    ok, sound = draws.status == Status.OK, draws.status < Status.INVALID_INPUT
    low, high = moves.reward_bounds(mdp)
    reward = jnp.clip(draws.reward, low, high)
    samples = Samples(
        state=jax.tree.map(lambda leaf: choose(ok, leaf, -1), draws.state),
        reward=choose(ok, reward, jnp.nan),
        reward_low=choose(sound, choose(ok, reward, low), jnp.nan),
        reward_high=choose(sound, choose(ok, reward, high), jnp.nan),
        episode_end_rate=jax.tree.map(lambda x: choose(ok, x, jnp.nan), draws.end_rate),
        status=draws.status,
    )
    return jax.tree.map(lambda x: x.reshape(*shape, *x.shape[1:]), samples)  # type: ignore[no-any-return]
