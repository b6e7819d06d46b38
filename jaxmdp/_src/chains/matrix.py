"""The sample matrix D of an `MDP`: a function, computed wherever it is read."""

import dataclasses
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxmdp._src.base import bits
from jaxmdp._src.base.bits import Purpose, Rows
from jaxmdp._src.base.loops import take
from jaxmdp._src.base.status import Status
from jaxmdp._src.chains import moves
from jaxmdp._src.chains.moves import Move
from jaxmdp._src.models import alias
from jaxmdp._src.models.alias import AliasTable
from jaxmdp._src.models.mdp import MDP
from jaxmdp._src.models.table import DrawTables


def compile_policies(mdp: MDP, batch: Array) -> Array | AliasTable:
    """A checked batch, in the form that `Matrix` reads: row `p * S + s` is a choice.

    Faulty choices, which are reported elsewhere, become harmless ones.
    """
    if batch.ndim == 2:
        narrow = jnp.uint8 if mdp.num_actions <= 256 else jnp.int32
        actions = jnp.clip(batch.astype(int), 0, mdp.num_actions - 1)
        return actions.astype(narrow).ravel()
    rows = batch.reshape(-1, mdp.num_actions).astype(float)
    usable = (rows >= 0).all(1) & (jnp.abs(rows.sum(1) - 1) < 0.5)
    return alias.from_dense(jnp.where(usable[:, None], rows, 1.0))


def choose(choices: Array | AliasTable, row: Array, random_bits: Array) -> Array:
    """The actions that rows of `compile_policies` take."""
    if isinstance(choices, AliasTable):
        return choices.draw(row, random_bits) - row * choices.width
    return take(choices, row).astype(jnp.int32)


def _own_rows(tables: DrawTables, actions: Array) -> DrawTables:
    """A table with one action, whose state `p * S + s` is policy p's row in state s."""
    width, states = tables.alias.width, actions.shape[1]
    rows = (jnp.arange(states) * tables.num_actions + actions).ravel()

    def select(slots: Array) -> Array:
        return take(slots.reshape(-1, width), rows).ravel()

    return dataclasses.replace(
        tables,
        alias=AliasTable(words=select(tables.alias.words), width=width),
        successors=select(tables.successors),
        rewards=select(tables.rewards),
        num_actions=1,
    )


def read_through(
    seed: Array, mdp: MDP, batch: Array, laziness: float, max_slots: int
) -> "Matrix":
    """D, as a checked batch of policies reads it.

    Deterministic policies get their own rows of a table, if those fit in `max_slots`.
    That saves one of the three gathers in a step.
    """
    choices, tables = compile_policies(mdp, batch), mdp.params
    slots = batch.size * tables.alias.width if isinstance(tables, DrawTables) else 0
    if isinstance(choices, Array) and 0 < slots <= max_slots:
        own = _own_rows(tables, choices.reshape(batch.shape))
        return Matrix(seed, dataclasses.replace(mdp, params=own), None, laziness)
    return Matrix(seed, mdp, choices, laziness)


@dataclasses.dataclass(frozen=True)
class Matrix:
    """D for one key, read through a batch of policies. Arguments are whole tiles."""

    seed: Array
    mdp: MDP
    choices: Array | AliasTable | None  # None if the table has the policies' own rows.
    laziness: float

    def past(self, copy: Array, policy: Array, row: Array, state: Array) -> Array:
        """The states at time `1 - row`. A fault becomes a state past the last."""
        states = self.mdp.num_states
        if isinstance(self.mdp.params, DrawTables):
            return self.lazy_move(Rows.PAST, copy, policy, row, state).state  # type: ignore[no-any-return]
        result = self.lazy_move(Rows.PAST, copy, policy, row, self.safe(state))
        return jnp.where(state < states, mark_faults(result, states), state)

    def future(
        self,
        copy: Array,
        policy: Array,
        row: Array,
        state: Array,
        rows: Rows = Rows.FUTURE,
    ) -> Move:
        """A step of a lone run, which never holds.

        It need not meet another run, so all states share its random numbers. Then
        two policies see the same luck, and their difference is less noisy.
        """
        return self._move(rows, copy, policy, row, state, 0)[0]

    def lazy_move(
        self, rows: Rows, copy: Array, policy: Array, row: Array, state: Array
    ) -> Move:
        """A step on each state's own random numbers, which lets any two runs meet."""
        result, words = self._move(rows, copy, policy, row, state, state)
        if not self.laziness:
            return result
        held = bits.holds(words, self.laziness)
        return result._replace(state=jnp.where(held, state, result.state))

    def safe(self, state: Array) -> Array:
        """Replaces the marks of faults by a state that the simulator accepts."""
        mask = self.mdp.state_mask
        some_state = 0 if mask is None else jnp.argmax(mask).astype(jnp.int32)
        return jnp.where(state < self.mdp.num_states, state, some_state)

    def _move(
        self,
        rows: Rows,
        copy: Array,
        policy: Array,
        row: Array,
        state: Array,
        column: ArrayLike,
    ) -> tuple[Move, moves.Words]:
        words = bits.entry_bits(self.seed, rows, Purpose.MOVE, copy, row, column)
        more = bits.entry_bits(self.seed, rows, Purpose.CHOICE, copy, row, column)
        restart = bits.entry_bits(self.seed, rows, Purpose.RESTART, copy, row, column)
        choice = policy * self.mdp.num_states + state
        if self.choices is None:
            state, action = choice, jnp.zeros_like(choice)
        else:
            action = choose(self.choices, choice, more[0])
        return moves.move(self.mdp, state, action, words, restart[0]), words


def mark_faults(result: Move, num_states: int) -> Array:
    """The next states, with each kind of fault as its own state past the last."""
    bad_state = result.status == Status.STATE_OUT_OF_RANGE
    return jnp.where(result.status == Status.OK, result.state, num_states + bad_state)


def status_of(lowest: Any, highest: Any, num_states: int) -> Array:
    """The status of lanes, from their least and greatest surviving states."""
    return jnp.select(
        [highest > num_states, highest == num_states, lowest != highest],
        [
            jnp.int32(Status.STATE_OUT_OF_RANGE),
            jnp.int32(Status.REWARD_OUT_OF_RANGE),
            jnp.int32(Status.DEPTH_EXCEEDED),
        ],
        jnp.int32(Status.OK),
    )
