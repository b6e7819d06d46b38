"""What a sampler is: a way to turn a chain into independent copies.

A *lane* is one (copy, policy) pair. Each gives C numbers, its *channels*.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from jaxmdp._src.base.pytrees import record
from jaxmdp._src.base.status import Status
from jaxmdp._src.base.transforms import call_in_turn
from jaxmdp._src.base.tuning import Tuning
from jaxmdp._src.chains.chain import Chain, ChainSpec
from jaxmdp._src.stats.intervals import rounding_slack
from jaxmdp._src.stats.sequences import Floats

Indices = NDArray[np.int64]


@record
class Lanes:
    """Lanes `[L]`, of which only the `wanted` cost anything.

    `hint` is a kernel's note to its next call, or 0. It may change only the speed.
    """

    copy: Array
    policy: Array
    wanted: Array
    hint: Array


class Draws(NamedTuple):
    """For each lane: `values [L, C]`, a status, and whatever else the kernel tells."""

    values: Any
    status: Any
    detail: Any = None

    def on_host(self) -> "Draws":
        """With values in float64, and NaN unless OK."""
        values = np.array(self.values, np.float64)
        values[self.status != Status.OK] = np.nan
        return self._replace(values=values)


class Kernel(Protocol):
    """A sampler's compiled part: a pytree, which gives draws and the next hint."""

    def __call__(
        self, seed: Array, chain: Chain, lanes: Lanes, tuning: Tuning
    ) -> tuple[Draws, Array]: ...


Runner = Callable[[Kernel, Any, Indices, Indices, float, int | None], Draws]
"""`run(kernel, seed, policy, copy, steps_a_lane, hint)`, on the devices."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Channels:
    """A copy's mean rewards, then its rate of episode ends.

    Attributes:
        low: `[C]`, the least value of each.
        high: `[C]`, the greatest.
        slack: `[C]`, what rounding on the device may add.
    """

    spec: ChainSpec
    low: Any
    high: Any
    slack: Any

    @classmethod
    def of(cls, spec: ChainSpec, low: Any, high: Any, *, xp: Any = np) -> "Channels":
        """From a reward's bounds. `xp` is NumPy, or `jax.numpy` while tracing."""

        def joined(reward: Any, end_rate: float) -> Any:
            rewards = xp.broadcast_to(xp.asarray(reward, float), spec.reward_shape)
            return xp.append(rewards, xp.full(int(spec.episodic), end_rate))

        # A count over a horizon rounds only relatively, which the tally allows for.
        slack = joined(rounding_slack(low, high), 0)
        return cls(spec=spec, low=joined(low, 0), high=joined(high, 1), slack=slack)

    @property
    def span(self) -> Any:
        return self.high - self.low

    @property
    def num_rewards(self) -> int:
        return math.prod(self.spec.reward_shape)

    def scaled(self, values: Floats) -> Floats:
        """Maps `[..., C]` into [0, 1]."""
        return ((values - self.low) / np.where(self.span > 0, self.span, 1)).clip(0, 1)  # type: ignore[no-any-return]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Target:
    """What is asked, as far as a sampler plans for it."""

    epsilon: float
    by_episode: bool
    max_depth: int
    name: Callable[[int], str]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    """What a pilot found. A checkpoint keeps it.

    Attributes:
        cost: The steps that a copy is expected to take with this `horizon`.
        stuck: `[P]`, the policies whose copies would not finish.
        endless: `[P]`, those that are known to have episodes that never finish.
    """

    horizon: int
    cost: float
    stuck: Any = False
    endless: Any = False


class Sampler(Protocol):
    """A batch of policies on one D."""

    chain: Chain
    channels: Channels
    first_round: int

    def plan(self) -> Plan:
        """Runs the pilot, on random numbers of its own."""

    def draw(self, plan: Plan, policy: Indices, copy: Indices) -> Draws:
        """Independent copies, as `Draws.on_host`. Raises if the model is at fault."""


def draw_traced(
    kernel: Kernel,
    seed: Array,
    chain: Chain,
    policies: Array,
    first_copy: Any,
    count: int,
    tuning: Tuning,
) -> Draws:
    """Draws `[len(policies), count]`, inside a user's own program."""
    copy = first_copy + jnp.tile(jnp.arange(count, dtype=jnp.int32), len(policies))
    policy, wanted = jnp.repeat(policies, count), jnp.ones(copy.size, bool)
    lanes = Lanes(copy=copy, policy=policy, wanted=wanted, hint=jnp.int32(0))
    size = copy.size * (chain.spec.num_states or 16)
    draws = call_in_turn(
        lambda: kernel(seed, chain, lanes, tuning)[0],
        side_by_side=tuning.sweep_particles // size,
    )
    return jax.tree.map(lambda x: x.reshape(-1, count, *x.shape[1:]), draws)  # type: ignore[no-any-return]


def in_blocks(
    run: Callable[[Indices, Indices], Draws], policy: Indices, copy: Indices, most: int
) -> Draws:
    """Calls `run` on equal blocks of at most `most` lanes, and joins the results."""
    blocks = np.array_split(np.arange(len(copy)), -(-len(copy) // most))
    parts = [run(policy[block], copy[block]) for block in blocks]
    return jax.tree.map(lambda *xs: np.concatenate(xs), *parts)  # type: ignore[no-any-return]
