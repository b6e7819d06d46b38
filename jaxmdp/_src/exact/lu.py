"""LU factors of chains that lie side by side, and a test of their accuracy.

Without row exchanges, LU of a walk's system subtracts only where it forms a pivot.
So if the pivots are right, every visit count is positive and has a small relative
error. They are right if the factors reproduce that the walk stops with probability 1.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack
from scipy.sparse.linalg import splu

from jaxmdp._src.exact.walks import Vector, Walk
from jaxmdp._src.models.matrices import entry_rows

_ERROR_PER_NODE = 1e-14
_MOST_STEPS = 1e250
_SMALL = 2048
_TIE_BREAK = 2.0**-30


class DenseLU:
    """LAPACK's factors, one for each chain of `size` nodes."""

    def __init__(self, walk: Walk, size: int) -> None:
        moves, count = walk.moves, len(walk.leak) // size
        blocks = np.zeros((count, size * size))
        corners = np.arange(0, count * size, size)
        columns = moves.indices - np.repeat(corners, np.diff(moves.indptr[::size]))
        # The transpose has dominant columns, so only rounding could exchange its
        # rows, at a tie. Weights that fall with the index settle those ties.
        self._weights = np.tile(1 - _TIE_BREAK * np.arange(size), count)
        weighted = moves.data * -self._weights.take(moves.indices)
        blocks.ravel()[columns + entry_rows(moves) * size] = weighted
        blocks[:, :: size + 1] = (walk.leaving() * self._weights).reshape(count, size)
        self._factors = [
            lapack.dgetrf(block.reshape(size, size).T, overwrite_a=True)[:2]
            for block in blocks
        ]
        self._size = size

    def totals(self, rewards: Vector) -> Vector:
        """Like `SparseLU.totals`, it takes several rewards along a leading axis."""
        return np.asarray(self._solve(rewards, 1) * self._weights)

    def visits(self, start: Vector) -> Vector:
        return self._solve(start * self._weights, 0)

    def _solve(self, right: Vector, transpose: int) -> Vector:
        result = np.array(right, np.float64)
        chains = result.reshape(-1, len(self._factors), self._size).swapaxes(0, 1)
        for (factors, order), parts in zip(self._factors, chains, strict=True):
            for part in parts:  # Solved in place, while the factors are in the cache.
                lapack.dgetrs(factors, order, part, transpose, True)
        return result

    def exchanged(self) -> NDArray[np.bool_]:
        """Whether each node's pivot was taken off the diagonal."""
        orders = np.array([order for _, order in self._factors])
        return np.asarray(orders != np.arange(self._size)).ravel()


class SparseLU:
    """SuperLU's factors of all the chains at once.

    Raises:
        RuntimeError: If a pivot cancels to zero.
    """

    def __init__(self, walk: Walk, size: int) -> None:
        # Small deterministic chains fill in too little for an ordering to pay.
        plain = size <= _SMALL and np.mean(np.diff(walk.moves.indptr) > 1) < 0.01
        self._factors = splu(
            walk.system().T,
            "NATURAL" if plain else "COLAMD",
            diag_pivot_thresh=0.0,
            relax=1,
            panel_size=2,
        )

    def totals(self, rewards: Vector) -> Vector:
        return np.asarray(self._factors.solve(rewards.astype(np.float64).T, "T").T)

    def visits(self, start: Vector) -> Vector:
        return np.asarray(self._factors.solve(start.astype(np.float64)))

    def exchanged(self) -> NDArray[np.bool_]:
        """Whether each node's pivot was taken off the diagonal."""
        return np.asarray(self._factors.perm_r != self._factors.perm_c)


def accurate(factors: DenseLU | SparseLU, walk: Walk, size: int) -> NDArray[np.bool_]:
    """For each chain of `size` nodes, whether its factors can be trusted."""
    certainty, steps = factors.totals(np.stack([walk.leak, np.ones_like(walk.leak)]))
    error = np.abs(certainty - 1)
    good = (error <= _ERROR_PER_NODE * max(size, 1000)) & (steps < _MOST_STEPS)
    return np.asarray((good & ~factors.exchanged()).reshape(-1, size).all(1))
