"""The long-run behaviour of chains that lie side by side.

One node of each closed class is its root. The walk that stops at the roots gives
everything: the visits between two stays at a root are the class's stationary law, the
root at which it stops decides the gain, and what it collects on the way is the bias.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxmdp._src.exact.systems import OUT_OF_RANGE, Systems
from jaxmdp._src.exact.walks import TrappedError, Vector, stopped_walk
from jaxmdp._src.models.structure import closed_classes

# The bias loses as many digits as its root is rarer than the class's commonest node.
_RAREST_ROOT = 1e-3
_ROOT_ATTEMPTS = 12


class LongRun:
    """Gain, bias and stationary law, for any rewards. Call under `np.errstate`.

    Attributes:
        labels: Each node's closed class, or -1.
        rates: Visits per unit time to each node, once in its class. Otherwise 0.
    """

    def __init__(self, matrix: Any, durations: Vector) -> None:
        """`matrix` is block-diagonal, and `durations` belongs to each of its chains."""
        self._matrix, self._size = matrix, len(durations)
        self._durations = np.tile(durations, matrix.shape[0] // self._size)
        self.labels, self._roots = closed_classes(matrix)
        self._closed = np.flatnonzero(self.labels >= 0)
        self._classes = self.labels[self._closed]
        counts = np.bincount(self._roots // self._size)
        self._several = np.repeat(counts > 1, self._size)
        self._first_class = np.repeat(counts.cumsum() - counts, self._size)
        self._skipped = np.zeros(len(self.labels), bool)
        visits = self._visits_between_roots()
        self.rates = visits / self._class_sums(visits * self._durations)[self.labels]

    def gain(self, rewards: Vector) -> Vector:
        """The mean reward per unit time from each node."""
        return self._expected(self._class_sums(self.rates * rewards))

    def bias(self, rewards: Vector, gain: Vector) -> Vector:
        """The total of reward less gain, of stationary mean 0; NaN if too large."""
        bias = self.until_root(rewards - gain * self._durations)
        bias = bias - self.gain(np.where(self.labels < 0, 0, bias * self._durations))
        return np.where(self._skipped, np.nan, bias)

    def until_root(self, rewards: Vector) -> Vector:
        """The total collected from each node before a root is reached."""
        return self._systems.totals(np.where(self._stops, 0, rewards))

    def until_closed(self) -> Vector:
        """The mean time from each node to a closed class; NaN if too large."""
        time = self.until_root(self._durations * (self.labels < 0))
        return np.where(self._skipped, np.nan, np.where(self.labels < 0, time, 0))

    def stationary(self, start: Vector) -> Vector:
        """The long-run share of time in each node, with each chain's `start` law."""
        shares = np.ones(len(self._roots))
        if self._several.any():
            passing = self._systems.visits(start) * (self.labels < 0)
            arrivals = self._class_sums(start + passing @ self._matrix)
            chains = self._roots // self._size
            arrivals = np.where(self._several[self._roots], arrivals, 1).astype(float)
            shares = arrivals / np.bincount(chains, arrivals)[chains]
        return np.asarray(self.rates * self._durations * shares[self.labels])

    def _expected(self, class_values: Vector) -> Vector:
        """From each node, the mean value of the class in which the chain ends."""
        values = class_values[np.where(self.labels < 0, self._first_class, self.labels)]
        undecided = self._several & (self.labels < 0)
        if not undecided.any():
            return np.asarray(values)
        mixed = self.until_root(self._matrix @ np.where(self._stops, values, 0))
        # Dividing by what should be 1 cancels the error that the two solves share.
        certainty = self.until_root(self._matrix @ self._stops.astype(float))
        return np.where(undecided, mixed / certainty, values)

    def _class_sums(self, values: Vector) -> Vector:
        sums = np.zeros(len(self._roots), values.dtype)
        np.add.at(sums, self._classes, values[self._closed])
        return sums

    def _heaviest(self, weights: Vector) -> NDArray[np.int64]:
        """The node of greatest weight in each class."""
        weights = weights[self._closed]
        most = np.zeros(len(self._roots), weights.dtype)
        np.maximum.at(most, self._classes, weights)
        best = weights == most[self._classes]
        nodes = self._roots.copy()
        nodes[self._classes[best]] = self._closed[best]
        return nodes

    def _visits_between_roots(self) -> Vector:
        """Finds roots that are often visited, and factors the walk that they stop."""
        weights, backward = (self.labels >= 0).astype(float), self._matrix.T
        for _ in range(6 if self._size < 2000 else 60):
            weights += backward @ weights
        self._roots = self._heaviest(weights)
        for _ in range(_ROOT_ATTEMPTS):
            is_root = np.zeros(len(weights))
            is_root[self._roots] = 1
            self._stops = self._skipped | (is_root > 0)
            try:
                walk = stopped_walk(self._matrix, self._stops)
                self._systems = Systems(walk, self._size)
            except TrappedError as trap:
                self._avoid(trap.node)
                continue
            visits = self._systems.visits(backward @ is_root)
            visits = np.where(self._stops | (self.labels < 0), is_root, visits)
            if visits.max() * _RAREST_ROOT <= 1:
                return visits
            del self._systems
            self._roots = self._heaviest(visits)
        raise ValueError(OUT_OF_RANGE)

    def _avoid(self, trap: int) -> None:
        if self.labels[trap] >= 0:
            self._roots[self.labels[trap]] = trap
        elif self._several[trap]:
            raise ValueError(OUT_OF_RANGE)
        else:
            # With one class to end in, only the bias needs the transient nodes.
            chain = np.arange(len(self.labels)) // self._size == trap // self._size
            self._skipped |= chain & (self.labels < 0)
