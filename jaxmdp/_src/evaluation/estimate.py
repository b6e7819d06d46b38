"""Gains with intervals at a fixed number of copies, inside a compiled program."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxmdp._src.base.status import Status, flag
from jaxmdp._src.chains import checks, moves
from jaxmdp._src.evaluation.results import Evaluation, episode_figures
from jaxmdp._src.models.mdp import MDP, MonotoneMDP
from jaxmdp._src.samplers.cftp.sample import Samples, sample
from jaxmdp._src.stats.intervals import bracket_interval

_SAMPLES_AT_ONCE = 2**22


def estimate(
    key: Array,
    mdp: MDP | MonotoneMDP,
    policies: Any,
    *,
    num_copies: int,
    delta: ArrayLike = 0.05,
    horizon: ArrayLike = 256,
    laziness: float = checks.DEFAULT_LAZINESS,
    max_depth: ArrayLike = checks.DEFAULT_MAX_DEPTH,
) -> Evaluation:
    """Unbiased gains from `num_copies` exact samples, with intervals. Traceable.

    With probability `1 - delta` all the intervals hold at once, provided that the
    policies and `num_copies` were chosen without looking at results from this key.
    The other arguments are those of `sample`. A policy with several closed classes
    runs to `max_depth` and gets DEPTH_EXCEEDED; for a table, `evaluate` handles it.

    Example:
        >>> import jax, jaxmdp
        >>> mdp = jaxmdp.tabular([[[0.5, 0.5]], [[1.0, 0.0]]], [1.0, 0.0])
        >>> result = jaxmdp.estimate(jax.random.key(0), mdp, [0, 0], num_copies=1000)
        >>> bool(result.lower < 2 / 3 < result.upper)
        True
    """
    checks.check_key(key)
    mdp = checks.check_model(mdp)
    batch, count, batched = checks.check_batch(mdp, policies)
    result: Evaluation = _estimate(
        key,
        mdp,
        batch,
        jnp.asarray(delta, float),
        checks.as_count("horizon", horizon),
        checks.as_count("max_depth", max_depth),
        num_policies=count,
        num_copies=checks.check_count("num_copies", num_copies),
        laziness=checks.check_laziness(laziness),
    )
    return result if batched else jax.tree.map(lambda x: x[0], result)


@functools.partial(jax.jit, static_argnames=("num_policies", "num_copies", "laziness"))
def _estimate(
    key: Array,
    mdp: MDP | MonotoneMDP,
    batch: Any,
    delta: Array,
    horizon: Array,
    max_depth: Array,
    *,
    num_policies: int,
    num_copies: int,
    laziness: float,
) -> Evaluation:
    def for_group(group: Any) -> Evaluation:
        samples = sample(
            key,
            mdp,
            group,
            num_copies=num_copies,
            horizon=horizon,
            laziness=laziness,
            max_depth=max_depth,
        )
        return _summarise(samples, *moves.reward_bounds(mdp), delta, num_policies)

    groups = min(num_policies, -(-num_policies * num_copies // _SAMPLES_AT_ONCE))
    size = -(-num_policies // groups)
    members = jnp.arange(groups * size).reshape(groups, size) % num_policies
    results = lax.map(
        lambda own: for_group(jax.tree.map(lambda x: x[own], batch)), members
    )
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[:num_policies], results)  # type: ignore[no-any-return]


def _summarise(
    samples: Samples, low: Array, high: Array, delta: Array, num_policies: int
) -> Evaluation:
    rate = samples.episode_end_rate
    share = delta / (num_policies * (samples.reward[0, 0].size + (rate is not None)))
    bad_delta = flag(~((delta > 0) & (delta < 1)), Status.INVALID_INPUT)
    status = jnp.maximum(samples.status.max(1), bad_delta)

    def figures(
        values: Array, below: Array, above: Array, low: Array, high: Array
    ) -> Any:
        below, above = jnp.moveaxis(below, 1, -1), jnp.moveaxis(above, 1, -1)
        bounds = bracket_interval(below, above, low, high, share)
        sound = jnp.expand_dims(
            status < Status.INVALID_INPUT, range(1, values.ndim - 1)
        )
        # Centred, since a long float32 sum of large rewards would drift.
        mean = values[:, 0] + (values - values[:, :1]).mean(1)
        return tuple(jnp.where(sound, x, jnp.nan) for x in (mean, *bounds))

    gain = figures(samples.reward, samples.reward_low, samples.reward_high, low, high)
    episodes = {}
    if rate is not None:
        below, above = jnp.nan_to_num(rate, nan=0), jnp.nan_to_num(rate, nan=1)
        end_rate = figures(rate, below, above, jnp.zeros(()), jnp.ones(()))
        episodes = episode_figures(jnp, gain, end_rate)
    return Evaluation(
        gain=gain[0],
        lower=gain[1],
        upper=gain[2],
        num_copies=jnp.full_like(status, samples.status.shape[1]),
        num_unfinished=(samples.status == Status.DEPTH_EXCEEDED).sum(1, jnp.int32),
        status=status,
        **episodes,
    )
