"""A model closed by a batch of policies: all that a sampler sees of either.

Every method takes a whole *tile* of runs at once, as arrays with a leading axis.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxmdp._src.base import bits
from jaxmdp._src.base.bits import Purpose, Rows, Words
from jaxmdp._src.base.loops import take_rows
from jaxmdp._src.base.pytrees import STATIC, record
from jaxmdp._src.base.status import Status, flag

T = TypeVar("T")


class Noise(NamedTuple):
    """The random words of one entry of D, by `Purpose`. Unread ones cost nothing."""

    move: Words
    choice: Words
    restart: Words

    @classmethod
    def at(
        cls, seed: Array, rows: Rows, copy: Array, row: ArrayLike, state: ArrayLike = 0
    ) -> Self:
        return cls(*(bits.entry_bits(seed, rows, p, copy, row, state) for p in Purpose))


class Move(NamedTuple):
    """Where `status` is not OK the rest means nothing, but is safe to go on with."""

    state: Any
    reward: Array
    ended: Array | None
    status: Array
    action: Any = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class ChainSpec:
    """What a model declares.

    Attributes:
        num_states: S if states are the integers below it, or else 0.
        ordered: Whether runs keep their order, between the model's `extremes`.
        tabular: Whether a step is a few lookups, which never meet a fault.
    """

    reward_shape: tuple[int, ...]
    episodic: bool
    num_states: int = 0
    ordered: bool = False
    tabular: bool = False


def reward_bounds(mdp: Any) -> tuple[Array, Array]:
    """`reward_range`, as two float arrays."""
    try:
        low, high = mdp.reward_range
    except (TypeError, ValueError):
        raise ValueError("reward_range must be a pair (low, high)") from None
    return jnp.asarray(low, float), jnp.asarray(high, float)


@record
class Model:
    """A kind of model. It defines `move`, and whatever its `spec` promises."""

    spec: ChainSpec = dataclasses.field(metadata=STATIC)
    reward_range: Any

    def move(self, noise: Noise, state: Any, action: Any) -> Move:
        """One checked step from valid states."""
        raise NotImplementedError

    def screen(self, state: Any, action: Any) -> tuple[Any, ArrayLike]:
        """Actions that are safe to take, and what was wrong with those given."""
        return action, Status.OK

    def bounds(self) -> tuple[Array, Array]:
        return reward_bounds(self)

    def status(self) -> Array:
        """The faults that show without a step being taken."""
        low, high = self.bounds()
        sound = jnp.isfinite(high - low) & (low <= high)
        return flag(~sound.all(), Status.INVALID_MODEL)

    def check(self) -> None:
        """Eager `status`, which raises."""
        if Model.status(self) != Status.OK:
            ends = "({}, {})".format(*self.bounds())
            raise ValueError(
                f"reward_range must be finite with low <= high, not {ends}"
            )
        if self.status() != Status.OK:
            raise ValueError(Status.INVALID_MODEL.message)

    def specialised(self, actor: "Actor", max_slots: int) -> tuple["Model", "Actor"]:
        """The pair in a form that steps faster, if it fits in `max_slots` words."""
        return self, actor


@record
class Actor:
    """A kind of policy. This one's policies are the actions themselves."""

    weights: Any
    may_fail: ClassVar[bool] = False

    def compiled(self, model: Any) -> tuple["Actor", ArrayLike]:
        """The form that `act` reads, and each policy's faults that show at once."""
        return self, Status.OK

    def select(self, policy: Array) -> Any:
        """What `act` needs of a tile's policies, fetched once for many steps."""
        return take_rows(self.weights, policy)

    def act(self, model: Any, chosen: Any, words: Words, state: Any) -> tuple[Any, Any]:
        """Actions that are safe to take, and their statuses."""
        return chosen, Status.OK


@record
class Chain:
    """Built by `kinds.chain_of`. A kernel calls `ready` before it takes a step.

    Attributes:
        batched: Whether the user gave the policies with their P axis.
        status: `[P]` once ready, the faults that show without a step.
    """

    model: Any
    actor: Actor
    num_policies: int = dataclasses.field(metadata=STATIC)
    batched: bool = dataclasses.field(metadata=STATIC)
    status: Any = None

    @property
    def spec(self) -> ChainSpec:
        return self.model.spec  # type: ignore[no-any-return]

    @property
    def faultless(self) -> bool:
        """Whether every step's status is sure to be OK."""
        return self.spec.tabular and not self.actor.may_fail

    def ready(self, max_slots: int = 0) -> Self:
        """Traceable. Checks the values, and builds the tables that steps read."""
        actor, fault = self.actor.compiled(self.model)
        status = jnp.maximum(self.model.status(), jnp.int32(fault))
        status = jnp.broadcast_to(status, self.num_policies)
        model, actor = self.model.specialised(actor, max_slots)
        return dataclasses.replace(self, model=model, actor=actor, status=status)

    def unbatched(self, result: T) -> T:
        """Drops the P axis of a result, if the policies came without one."""
        return result if self.batched else jax.tree.map(lambda x: x[0], result)

    def step(self, noise: Noise, chosen: Any, state: Any) -> Move:
        """Acts and moves, under the policies that `actor.select` chose."""
        action, fault = self.actor.act(self.model, chosen, noise.choice, state)
        move: Move = self.model.move(noise, state, action)
        status = jnp.maximum(move.status, jnp.int32(fault))
        return move._replace(status=status, action=action)

    def walk(
        self, seed: Array, rows: Rows, copy: Array, policy: Array
    ) -> Callable[[ArrayLike, Any], Move]:
        """`step(row, state)`, in which all states and policies share a row's luck."""
        chosen = self.actor.select(policy)
        return lambda row, s: self.step(Noise.at(seed, rows, copy, row), chosen, s)
