"""Iteration, for large chains that mix fast and whose factors would fill in.

The error of a solution is at most its residual times the mean number of moves before
the walk stops. Both are computed, and an answer that they do not vouch for is refused.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import LinearOperator, bicgstab, splu

from jaxmdp._src.exact.walks import Vector, Walk

_WORST_ERROR = 1e-6
_ROUNDING = 1e-15
_REFINEMENTS = 6
_ITERATIONS = 1000
_SWEEPS = 300


class UnconvergedError(ValueError):
    """Iteration did not reach an answer that can be vouched for."""

    def __init__(self) -> None:
        super().__init__(
            "the chain is too widely connected to eliminate, and too stiff for "
            "iteration to give a reliable answer"
        )


class Iteration:
    """BiCGSTAB on the chain of moves, preconditioned by a Gauss-Seidel sweep.

    Raises:
        UnconvergedError: Here or from a solve.
    """

    def __init__(self, walk: Walk) -> None:
        # In this order a sweep is exact on the parts that have no cycles.
        labels = csgraph.connected_components(walk.moves, connection="strong")[1]
        self._order = np.argsort(labels, kind="stable")
        self._places = np.argsort(self._order)
        self._leaving = walk.leaving()
        system = sparse.diags_array(1 / self._leaving) @ walk.system()
        self._system = system[self._order][:, self._order]
        self._sweep = splu(
            sparse.tril(self._system, format="csc"),
            permc_spec="NATURAL",
            diag_pivot_thresh=0.0,
            relax=1,
            panel_size=1,
        )
        ones = np.ones(len(labels))
        moves = self._refined(ones, "N", 1e-3 * _ROUNDING / _WORST_ERROR)[0]
        # If A x >= c > 0 throughout, then x / c bounds the true number of moves.
        least = (self._system @ moves).min()
        if not (least > 0.5 and 0 < moves.max() < 0.1 * _WORST_ERROR / _ROUNDING):
            raise UnconvergedError
        self._most_moves = moves.max() / least

    def totals(self, rewards: Vector) -> Vector:
        per_move = (rewards / self._leaving)[self._order]
        return np.asarray(self._solve(per_move, "N")[self._places])

    def visits(self, start: Vector) -> Vector:
        start = start[self._order]
        flows = np.maximum(self._solve(start, "T"), 0)
        # Sweeps only add, so they mend the small entries that were mere noise.
        later = -sparse.triu(self._system, 1, format="csr").T
        for _ in range(_SWEEPS):
            before, flows = flows, self._sweep.solve(start + later @ flows, "T")
            if np.allclose(flows, before, rtol=1e-12, atol=0):
                break
        return np.asarray(flows[self._places] / self._leaving)

    def _solve(self, right: Vector, transpose: str) -> Vector:
        solution, residual = self._refined(right, transpose, _ROUNDING)
        if not residual * self._most_moves <= _WORST_ERROR:
            raise UnconvergedError
        return np.asarray(solution)

    def _refined(self, right: Vector, transpose: str, goal: float) -> tuple[Any, float]:
        """A solution, and the norm of its residual over its own."""
        system, norm = (
            (self._system.T, 1) if transpose == "T" else (self._system, np.inf)
        )
        sweep = LinearOperator(
            system.shape, lambda x: self._sweep.solve(x, transpose), dtype=np.float64
        )
        rng = np.random.default_rng(0)
        solution, residual, error = np.zeros(len(right)), right, np.inf
        if not right.any():
            return solution, 0.0
        for _ in range(_REFINEMENTS):
            scale = np.abs(residual).max()
            # From zero, a sparse right side often makes BiCGSTAB break down.
            guess = rng.random(len(right)) / len(right)
            rtol = np.clip(0.1 * goal / error, 1e-9, 0.01)
            step = bicgstab(
                system, residual / scale, guess, rtol=rtol, maxiter=_ITERATIONS, M=sweep
            )[0]
            better = solution + scale * step
            residual = right - system @ better
            left = float(np.linalg.norm(residual, norm) / np.linalg.norm(better, norm))
            if not left < error / 2:
                break
            solution, error = better, left
            if error <= goal:
                break
        return solution, error
