"""Gains with intervals at a fixed number of copies, inside a compiled program."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxmdp._src.base import bits
from jaxmdp._src.base.pytrees import where
from jaxmdp._src.base.status import Status, flag
from jaxmdp._src.base.tuning import Tuning, tuning_for
from jaxmdp._src.chains import checks, kinds
from jaxmdp._src.chains.chain import Chain
from jaxmdp._src.evaluation.results import Evaluation, episode_figures
from jaxmdp._src.models.mdp import MDP, MonotoneMDP
from jaxmdp._src.samplers.cftp.kernel import ExactCopies
from jaxmdp._src.samplers.protocol import Channels, Draws, Kernel, draw_traced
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
    return _estimate(  # type: ignore[no-any-return]
        key,
        kinds.chain_of(mdp, policies),
        ExactCopies.checked(horizon, max_depth, laziness),
        jnp.asarray(delta, float),
        checks.check_count("num_copies", num_copies, most=checks.MAX_STEPS),
        tuning_for(),
    )


@functools.partial(jax.jit, static_argnums=(4, 5))
def _estimate(
    key: Array, chain: Chain, kernel: Kernel, delta: Array, count: int, tuning: Tuning
) -> Evaluation:
    channels, total = (
        Channels.of(chain.spec, *chain.model.bounds(), xp=jnp),
        chain.num_policies,
    )

    def for_group(group: Array) -> Evaluation:
        draws = draw_traced(kernel, bits.seed_of(key), chain, group, 0, count, tuning)
        return _summarise(draws, channels, delta, total)

    groups = min(total, -(-total * count // _SAMPLES_AT_ONCE))
    members = jnp.arange(groups * -(-total // groups), dtype=jnp.int32) % total
    results = lax.map(for_group, members.reshape(groups, -1))
    results = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[:total], results)
    return chain.unbatched(results)  # type: ignore[no-any-return]


def _summarise(
    draws: Draws, channels: Channels, delta: Array, total: int
) -> Evaluation:
    low, high, spec = channels.low, channels.high, channels.spec
    bad_delta = flag(~((delta > 0) & (delta < 1)), Status.INVALID_INPUT)
    status = jnp.maximum(draws.status.max(1), bad_delta)
    ok, values = draws.status == Status.OK, jnp.clip(draws.values, low, high)
    below, above = (where(ok, values, end).swapaxes(1, 2) for end in (low, high))
    bounds = bracket_interval(below, above, low, high, delta / (total * len(low)))
    values = where(ok, values, jnp.nan)
    # Centred, since a long float32 sum of large rewards would drift.
    mean = values[:, 0] + (values - values[:, :1]).mean(1)
    figures = where(status < Status.INVALID_INPUT, (mean, *bounds), jnp.nan)
    gain: Any = [
        x[:, : channels.num_rewards].reshape(-1, *spec.reward_shape) for x in figures
    ]
    end_rate: Any = [x[:, -1] for x in figures]
    return Evaluation(
        gain=gain[0],
        lower=gain[1],
        upper=gain[2],
        num_copies=jnp.full_like(status, ok.shape[1]),
        num_unfinished=(draws.status == Status.DEPTH_EXCEEDED).sum(1, jnp.int32),
        status=status,
        **(episode_figures(jnp, gain, end_rate) if spec.episodic else {}),
    )
