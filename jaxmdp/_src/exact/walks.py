"""The one linear system behind every value: a walk that is stopped at some nodes.

With `Q` the moves between different nodes, the matrix is `diag(Q 1 + leak) - Q`. Its
diagonal is a sum and not `1 - P[s, s]`, which would lose a small chance of leaving.
Its inverse counts the visits before the walk stops, so it has no negative entry.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from jaxmdp._src.models.matrices import entry_rows, keep_entries

Vector = NDArray[Any]


class Walk(NamedTuple):
    """`moves` is CSR with no diagonal. `leak` is each node's chance of stopping."""

    moves: Any
    leak: Vector

    def leaving(self) -> Vector:
        """The diagonal of the system."""
        return np.asarray(self.moves @ np.ones_like(self.leak) + self.leak)

    def system(self) -> Any:
        return sparse.diags_array(self.leaving(), format="csr") - self.moves

    def part(self, nodes: slice) -> "Walk":
        """One of the chains that lie side by side."""
        return Walk(self.moves[nodes, nodes], self.leak[nodes])


class Inverse(Protocol):
    """Solves a walk's system."""

    def totals(self, rewards: Vector) -> Vector:
        """What the walk collects from each node on: `A⁻¹ rewards`."""

    def visits(self, start: Vector) -> Vector:
        """The visits to each node, for a `start` that is not negative: `start A⁻¹`."""


class TrappedError(ArithmeticError):
    """The chance of getting away from `node` is too small for the number type."""

    def __init__(self, node: int) -> None:
        super().__init__(node)
        self.node = node


def stopped_walk(matrix: Any, stops: NDArray[np.bool_]) -> Walk:
    """The chain until it enters `stops`, whose own rows become the identity's."""
    rows, columns = entry_rows(matrix), matrix.indices
    moving = ~np.repeat(stops, np.diff(matrix.indptr)) & ~stops.take(columns)
    leak = np.where(stops, 1.0, matrix @ stops.astype(np.float64))
    return Walk(keep_entries(matrix, moving & (rows != columns)), leak)
