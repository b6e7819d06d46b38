"""Elimination that never subtracts, after Grassmann, Taksar and Heyman.

Each pivot is the sum of what leaves a node, so every visit count has a small relative
error however stiff the chain. Nodes that do not touch are eliminated together, in
rounds of sparse products. What is left is inverted as a dense matrix, or iterated on.
"""

import contextlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from jaxmdp._src.exact.krylov import Iteration, UnconvergedError
from jaxmdp._src.exact.walks import Inverse, TrappedError, Vector, Walk
from jaxmdp._src.models.matrices import entry_rows, keep_entries

_SMALL_CORE = 64
_QUICK_CORE = 1500
_LARGEST_CORE = 4000
_MOST_FILL = 10**7


class _Round(NamedTuple):
    gone: NDArray[np.bool_]
    pivots: Vector
    onward: Any  # Where each node that goes leads next.
    inward: Any  # The moves from the nodes that stay to those that go.


class Elimination:
    """The inverse of one chain's system, in the number type of its `leak`.

    Args:
        iterate: Whether to try iteration once elimination starts to fill in.

    Raises:
        TrappedError: If the visits to a node are beyond the number type.
        UnconvergedError: If the chain fills in too much, and iteration fails.
    """

    def __init__(self, walk: Walk, *, iterate: bool) -> None:
        self._rounds: list[_Round] = []
        self._nodes = np.arange(len(walk.leak))
        self._least = np.finfo(walk.leak.dtype).tiny ** 0.9
        self._core = self._reduce(walk, iterate)
        if not isinstance(self._core, Iteration):
            visits = np.nan_to_num(self.visits(np.ones_like(walk.leak)))
            if not 0 < visits.min() <= visits.max() < 1 / self._least:
                raise TrappedError(int(visits.argmax()))

    def totals(self, rewards: Vector) -> Vector:
        own = []
        for gone, pivots, _, inward in self._rounds:
            own.append(rewards[gone] / pivots)
            rewards = rewards[~gone] + inward @ own[-1]
        result = self._core.totals(rewards)
        for gone, _, onward, _ in reversed(self._rounds):
            result = _interleave(gone, own.pop() + onward @ result, result)
        return result

    def visits(self, start: Vector) -> Vector:
        own = []
        for gone, _, onward, _ in self._rounds:
            own.append(start[gone])
            start = start[~gone] + own[-1] @ onward
        result = self._core.visits(start)
        for gone, pivots, _, inward in reversed(self._rounds):
            result = _interleave(gone, (own.pop() + result @ inward) / pivots, result)
        return result

    def _reduce(self, walk: Walk, iterate: bool) -> Inverse:
        rng = np.random.default_rng(0)
        budget = _MOST_FILL + 4 * walk.moves.nnz
        while (size := len(walk.leak)) > _SMALL_CORE:
            if size <= _LARGEST_CORE and walk.moves.nnz * 20 > size * size:
                break
            fill = _fill(walk.moves)
            cheap = fill <= 0
            if cheap.sum() * 20 < size:
                if iterate and size > _QUICK_CORE:
                    with contextlib.suppress(UnconvergedError):
                        return Iteration(walk)
                iterate = False
                cheap = fill <= np.quantile(fill, 0.3)
            gone = _apart(walk.moves, cheap, rng)
            if walk.moves.nnz + fill[gone].sum() > budget:
                if size > _LARGEST_CORE:
                    raise UnconvergedError
                break
            walk = self._eliminate(walk, gone)
        return _DenseInverse(self._invert(walk.moves.toarray(), walk.leak, self._nodes))

    def _eliminate(self, walk: Walk, gone: NDArray[np.bool_]) -> Walk:
        pivots = walk.leaving()[gone]
        if pivots.min() < self._least:
            raise TrappedError(int(self._nodes[gone][pivots.argmin()]))
        staying = walk.moves[~gone]
        onward, inward = walk.moves[gone][:, ~gone], staying[:, gone]
        onward = sparse.diags_array(1 / pivots) @ onward
        self._rounds.append(_Round(gone, pivots, onward, inward))
        self._nodes = self._nodes[~gone]
        moves = staying[:, ~gone] + inward @ onward
        return Walk(
            keep_entries(moves, entry_rows(moves) != moves.indices),
            walk.leak[~gone] + inward @ (walk.leak[gone] / pivots),
        )

    def _invert(self, moves: Vector, leak: Vector, nodes: Vector) -> Vector:
        """The dense inverse, by halves. The diagonal of `moves` is never read."""
        if len(leak) == 1:
            if not leak[0] >= self._least:
                raise TrappedError(int(nodes[0]))
            return 1 / leak[:, None]
        a, b = slice(len(leak) // 2), slice(len(leak) // 2, None)
        first = self._invert(moves[a, a], leak[a] + moves[a, b].sum(1), nodes[a])
        onward, inward = first @ moves[a, b], moves[b, a] @ first
        second = self._invert(
            moves[b, b] + moves[b, a] @ onward, leak[b] + inward @ leak[a], nodes[b]
        )
        inverse = np.empty_like(moves)
        inverse[b, b] = second
        inverse[a, b], inverse[b, a] = onward @ second, second @ inward
        inverse[a, a] = first + onward @ inverse[b, a]
        return inverse


class _DenseInverse(NamedTuple):
    inverse: Vector

    def totals(self, rewards: Vector) -> Vector:
        return np.asarray(self.inverse @ rewards)

    def visits(self, start: Vector) -> Vector:
        return np.asarray(start @ self.inverse)


def _fill(moves: Any) -> Vector:
    """At most how many entries eliminating each node would add."""
    outward = np.diff(moves.indptr)
    inward = np.bincount(moves.indices, minlength=len(outward))
    return np.asarray(inward * outward - inward - outward)


def _apart(
    moves: Any, candidates: NDArray[np.bool_], rng: np.random.Generator
) -> NDArray[np.bool_]:
    """Many of the candidates, but not all the nodes, no two of which share a move."""
    rows, columns = entry_rows(moves), moves.indices
    rank = rng.permutation(len(candidates))
    chosen, candidates = np.zeros_like(candidates), candidates.copy()
    for _ in range(3):
        rivals = candidates[rows] & candidates[columns]
        rows, columns = rows[rivals], columns[rivals]
        winners = candidates.copy()
        winners[np.where(rank[rows] > rank[columns], rows, columns)] = False
        chosen |= winners
        candidates &= ~winners
        candidates[rows[winners[columns]]] = candidates[columns[winners[rows]]] = False
    chosen[0] &= not chosen.all()
    return chosen


def _interleave(mask: NDArray[np.bool_], inside: Vector, outside: Vector) -> Vector:
    result = np.empty(len(mask), inside.dtype)
    result[mask], result[~mask] = inside, outside
    return result
