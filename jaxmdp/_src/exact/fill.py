"""Foreseeing, from a chain's graph, how much LU would fill in."""

from typing import Any, Literal

import numpy as np
from scipy.sparse import csgraph

from jaxmdp._src.models.matrices import entry_rows, keep_entries

ALWAYS_DENSE = 128
_MOST_DENSE = 2048
_MOST_FILL = 2 * 10**7
_MOST_WORK = 10**9
_WIDEST_SHEET = 2000
# Six steps reach about 100 to 300 nodes of a plane grid, and thousands of an expander.
_RADIUS, _LARGEST_FLAT_BALL = 6, 400


def choose_method(moves: Any, size: int) -> Literal["dense", "sparse", "iterative"]:
    """How to solve chains of `size` nodes side by side, judging by the first."""
    first = moves.indptr[size]
    if size <= ALWAYS_DENSE or (size <= _MOST_DENSE and first * 32 > size * size):
        return "dense"
    if size <= _MOST_DENSE and first <= 2 * size:
        return "sparse"
    graph, width = _graph_and_width(moves[:size, :size])
    if size <= _MOST_DENSE:
        return "dense" if width * 4 > size else "sparse"
    if width**2 * size <= _MOST_WORK and width * size <= _MOST_FILL:
        return "sparse"
    return "sparse" if width <= _WIDEST_SHEET and _is_flat(graph) else "iterative"


def _graph_and_width(moves: Any) -> tuple[Any, int]:
    """The undirected graph without its hubs, and the size of a cut through it all."""
    graph = moves + moves.T
    hubs = np.diff(graph.indptr) > 10 * np.sqrt(graph.shape[0])
    graph = keep_entries(graph, ~hubs[entry_rows(graph)] & ~hubs[graph.indices])
    place = np.argsort(csgraph.reverse_cuthill_mckee(graph, symmetric_mode=True))
    band = np.abs(place[entry_rows(graph)] - place[graph.indices]).max(initial=0)
    return graph, int(band + hubs.sum())


def _is_flat(graph: Any) -> bool:
    """Whether neighbourhoods grow as in a plane, where LU fills in little."""
    centres = np.linspace(0, graph.shape[0] - 1, 8).astype(np.int32)
    distances = csgraph.dijkstra(graph, indices=centres, unweighted=True, limit=_RADIUS)
    return bool(np.isfinite(distances).sum(1).max() <= _LARGEST_FLAT_BALL)
