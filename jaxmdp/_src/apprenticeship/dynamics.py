"""A table, in the form that the planner and the elimination read."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse
from scipy.sparse import csgraph

from jaxmdp._src.base.pytrees import STATIC, is_traced, record
from jaxmdp._src.models.table import TabularMDP, require_table

MAX_WORK = 2**34
"""The most that states times bandwidth squared may be: a minute or so a round."""


@record
class Dynamics:
    """The transitions as flat entries `[T]`, sorted by pair.

    Attributes:
        pairs: `state * A + action` of each entry.
        successors: The next state, or S where the episode ends.
        probabilities: Each entry's chance.
        start: `[S]`, the law of the first state.
        allowed: `[S, A]`, with at least one action in every state.
        live: `[S]`, the states that can occur.
        rank: `[S]`, each state's place in an order that keeps moves short.
        window: One more than the longest move in that order.
    """

    pairs: Array
    successors: Array
    probabilities: Array
    start: Array
    allowed: Array
    live: Array
    rank: Array
    window: int = dataclasses.field(metadata=STATIC)

    @property
    def sources(self) -> Array:
        return self.pairs // self.allowed.shape[1]

    @property
    def usable(self) -> Array:
        """`[S, A]`, the pairs that can occur."""
        return self.allowed & self.live[:, None]

    @property
    def roundoff(self) -> float:
        """The spacing at 1 of the floats in use."""
        return float(np.finfo(self.start.dtype).eps)

    def expect(self, values: Array) -> Array:
        """The mean `[S, A]` over each pair's entries of `values` `[T]`."""
        sums = jax.ops.segment_sum(
            self.probabilities * values,
            self.pairs,
            self.allowed.size,
            indices_are_sorted=True,
            mode="promise_in_bounds",
        )
        return sums.reshape(self.allowed.shape)

    def greatest(self, values: Array) -> Array:
        """The greatest `[S, A]` among each pair's entries of `values` `[T]`."""
        size, shape = self.allowed.size, self.allowed.shape
        return jax.ops.segment_max(values, self.pairs, size, True).reshape(shape)

    def terms(self) -> Array:
        """`[S, A]`, how many entries each pair has."""
        counts = jnp.bincount(self.pairs, length=self.allowed.size)
        return counts.reshape(self.allowed.shape)

    def uniform_policy(self) -> Array:
        return self.allowed / self.allowed.sum(1, keepdims=True)


def check_table(mdp: Any) -> None:
    require_table(
        mdp,
        "apprenticeship learning plans with the transition table, so it needs a "
        "model from jaxmdp.tabular, not {}",
    )


def dynamics_of(mdp: TabularMDP) -> Dynamics:
    """Traceable, but only a table that the host can read gets a narrow window."""
    check_table(mdp)
    table, states = mdp.transitions, mdp.num_states
    traced = is_traced((table.row_starts, table.successors, table.episode_ends))
    xp: Any = jnp if traced or is_traced((mdp.action_mask, mdp.terminal)) else np
    entries = xp.arange(table.successors.size)
    pairs = xp.searchsorted(table.row_starts, entries, side="right") - 1
    successors = table.successors
    if table.episode_ends is not None:
        successors = xp.where(table.episode_ends, states, successors)
    rank, window = np.arange(states), states
    if xp is np:
        rank, window = _short_order(pairs // mdp.num_actions, successors, states)
    if states * window**2 > MAX_WORK:
        hint = "; pass the table from outside jit, or use" if xp is jnp else "; use"
        raise ValueError(
            f"the table has {states:,} states and a bandwidth of {window:,}, but "
            f"states times bandwidth squared may be at most {MAX_WORK:,}{hint} "
            "solve_game"
        )
    arrays = {
        "pairs": pairs.astype(np.int32),
        "successors": successors.astype(np.int32),
        "probabilities": table.probabilities,
        "start": mdp.start,
        "allowed": mdp.action_mask | ~mdp.action_mask.any(1, keepdims=True),
        "live": mdp.state_mask & ~mdp.terminal,
        "rank": rank.astype(np.int32),
    }
    return Dynamics(**jax.tree.map(jnp.asarray, arrays), window=window)


def _short_order(sources: Any, successors: Any, states: int) -> tuple[Any, int]:
    """The given order or the Cuthill-McKee one, whichever has the shorter moves."""
    onward = successors < states
    edges = sources[onward], successors[onward]
    graph = sparse.csr_array((np.ones(len(edges[0])), edges), shape=(states, states))
    ranks = np.arange(states), np.argsort(csgraph.reverse_cuthill_mckee(graph))
    longest = [np.abs(rank[edges[0]] - rank[edges[1]]).max(initial=0) for rank in ranks]
    return ranks[np.argmin(longest)], int(min(longest)) + 1
