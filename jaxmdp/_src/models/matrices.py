"""The Markov chains that policies make of a table, side by side in one matrix.

A model with episodes gets one more node after its states, the restart. It takes no
time, every transition that ends an episode leads to it, and its row is the start
law. Folding that law into each row instead would multiply the entries.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from jaxmdp._src.models.table import TabularMDP

_CHUNK_ENTRIES = 2**21


class ChainBuilder:
    """A table's rows as a sparse matrix, from which policies pick or mix.

    Attributes:
        num_nodes: The states, and then the restart if there is one.
        rows: `[S * A + 2, num_nodes]`. After the pairs' rows come one that leads to
            the restart, which terminal states use, and the start law.
        rewards: `[S * A + 2]`, the mean reward of each row.
        durations: `[num_nodes]`, 0 for the restart and terminal states, else 1.
        start: `[num_nodes]`.
    """

    def __init__(self, mdp: TabularMDP) -> None:
        table, states = mdp.transitions, mdp.num_states
        self.mdp = mdp
        self.num_nodes = states + mdp.episodic
        self.start = np.zeros(self.num_nodes)
        self.start[:states] = mdp.start
        self.durations = np.zeros(self.num_nodes)
        self.durations[:states] = ~mdp.terminal
        successors = table.successors
        if table.episode_ends is not None:
            successors = np.where(table.episode_ends, np.int32(states), successors)
        first = np.flatnonzero(self.start).astype(np.int32)
        # Without episodes no terminal state is ever entered, so any node will do.
        ending = np.array([states if mdp.episodic else first[0]], np.int32)
        extra = len(successors) + np.array([1, 1 + len(first)])
        self.rows = sparse.csr_array(
            (
                np.concatenate([table.probabilities, [1.0], self.start[first]]),
                np.concatenate([successors, ending, first]),
                np.concatenate([table.row_starts, extra]).astype(np.int32),
            ),
            shape=(len(table.row_starts) + 1, self.num_nodes),
        )
        # SciPy's search for strong components can hang on a repeated successor.
        self.rows.sum_duplicates()
        self.rewards = np.zeros(self.rows.shape[0])
        filled = np.flatnonzero(np.diff(table.row_starts))
        self.rewards[filled] = np.add.reduceat(
            table.probabilities * table.rewards, table.row_starts[filled]
        )

    def chunks(
        self, batch: NDArray[Any], most_policies: int = _CHUNK_ENTRIES
    ) -> Iterator[NDArray[Any]]:
        """Slices of `batch` whose chains fit a fixed budget of entries, if one does."""
        pairs = self.mdp.action_mask.size
        counts = np.diff(self.rows.indptr)[:pairs].reshape(self.mdp.num_states, -1)
        most = counts.max(1).sum() if batch.ndim == 2 else counts.sum() + pairs
        size = max(1, min(most_policies, _CHUNK_ENTRIES // (most + 2 * self.num_nodes)))
        return (batch[first : first + size] for first in range(0, len(batch), size))

    def chains(self, batch: NDArray[Any]) -> tuple[Any, NDArray[np.float64]]:
        """The block-diagonal matrix `[P * N, P * N]` and mean rewards `[P * N]`."""
        if batch.ndim == 2:
            picked = self._picked(batch)
            rows, rewards = self.rows[picked], self.rewards[picked]
        else:
            weights = self._weights(batch)
            rows, rewards = weights @ self.rows, weights @ self.rewards
        size = rows.shape[0]
        offsets = np.arange(0, size, self.num_nodes, dtype=rows.indices.dtype)
        rows.indices += np.repeat(offsets, np.diff(rows.indptr[:: self.num_nodes]))
        matrix = sparse.csr_array((rows.data, rows.indices, rows.indptr), (size, size))
        return matrix, rewards

    def _picked(self, actions: NDArray[Any]) -> NDArray[np.int32]:
        states, pairs = self.mdp.num_states, self.mdp.action_mask.size
        picked = np.full((len(actions), self.num_nodes), pairs + 1, np.int32)
        own = np.arange(0, pairs, self.mdp.num_actions) + actions
        picked[:, :states] = np.where(self.mdp.terminal, pairs, own)
        return picked.ravel()

    def _weights(self, batch: NDArray[np.float64]) -> Any:
        count, states, actions = batch.shape
        by_node = np.zeros((count, self.num_nodes, actions))
        by_node[:, :, 0] = 1
        acting = np.flatnonzero(self.durations)
        by_node[:, acting] = batch[:, acting]
        weights = by_node.reshape(-1, actions)
        used = weights > 0
        first = self._picked(np.zeros((count, states), np.int32))
        columns = (first[:, None] + np.arange(actions, dtype=np.int32))[used]
        starts = np.concatenate([[0], np.cumsum(used.sum(1))]).astype(np.int32)
        shape = (len(weights), self.rows.shape[0])
        return sparse.csr_array((weights[used], columns, starts), shape)


def entry_rows(matrix: Any) -> NDArray[np.int32]:
    """The row of each entry of a CSR matrix."""
    rows = np.arange(matrix.shape[0], dtype=np.int32)
    return np.repeat(rows, np.diff(matrix.indptr))


def keep_entries(matrix: Any, kept: NDArray[np.bool_]) -> Any:
    """A CSR matrix with only the entries that `kept` marks, less any zeros."""
    arrays = (matrix.data * kept, matrix.indices.copy(), matrix.indptr.copy())
    result = sparse.csr_array(arrays, matrix.shape)
    result.eliminate_zeros()
    return result
