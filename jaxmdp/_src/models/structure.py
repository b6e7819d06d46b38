"""Which states a policy reaches, where it settles, and with what period."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph

from jaxmdp._src.base.pytrees import record
from jaxmdp._src.models.matrices import ChainBuilder, entry_rows
from jaxmdp._src.models.table import TabularMDP


@record
class Structure:
    """The chain of each policy, restarts included, as seen from the start.

    Attributes:
        reachable: `[P, S]`, the states that a run can occupy.
        labels: `[P, S]`, the index of a state's closed class among those that a run
            can reach, in the order of their first states. -1 for every other state.
        num_classes: `[P]`, how many closed classes a run can reach.
        finishes: `[P]`, whether every episode ends with probability 1. False for a
            model without episodes.
    """

    reachable: NDArray[np.bool_]
    labels: NDArray[np.int32]
    num_classes: NDArray[np.int32]
    finishes: NDArray[np.bool_]


def closed_classes(matrix: Any) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Each node's closed class, or -1, and the classes' first nodes, ascending."""
    count, component = csgraph.connected_components(matrix, connection="strong")
    own = np.repeat(component, np.diff(matrix.indptr))
    closed = np.ones(count, bool)
    closed[own[own != component[matrix.indices]]] = False
    first = np.full(count, len(component))
    np.minimum.at(first, component, np.arange(len(component)))
    roots = np.sort(first[closed])
    index = np.full(count, -1, np.int32)
    index[component[roots]] = np.arange(len(roots))
    return index[component], roots


def search_from(matrix: Any, sources: NDArray[Any]) -> tuple[NDArray[Any], Any]:
    """Breadth-first search: the nodes found, in order, and each node's parent.

    The parent of a source is the number of nodes; that of a node not found is negative.
    """
    size = matrix.shape[0]
    indices = np.concatenate([matrix.indices, sources], dtype=np.int32)
    starts = np.concatenate([matrix.indptr, [len(indices)]], dtype=np.int32)
    graph = sparse.csr_array((np.ones(len(indices)), indices, starts), (size + 1,) * 2)
    order, parents = csgraph.breadth_first_order(graph, size)
    return order[1:], parents[:size]


def reachable_from(matrix: Any, sources: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The nodes to which some path leads from `sources`, themselves included."""
    return np.asarray(search_from(matrix, np.flatnonzero(sources))[1] >= 0)


def chain_structure(mdp: TabularMDP, batch: NDArray[Any]) -> Structure:
    """Eager. The structure of each policy in a batch from `check_policies`."""
    builder, states = ChainBuilder(mdp), mdp.num_states
    parts = [
        _reached_classes(builder, builder.chains(chunk)[0])
        for chunk in builder.chunks(batch)
    ]
    reachable, labels = (np.concatenate(part) for part in zip(*parts, strict=True))
    return Structure(
        reachable=reachable[:, :states],
        labels=labels[:, :states],
        num_classes=labels.max(1) + 1,
        finishes=np.asarray((labels[:, states:] >= 0).any(1)),
    )


def _reached_classes(
    builder: ChainBuilder, matrix: Any
) -> tuple[NDArray[np.bool_], NDArray[np.int32]]:
    """`Structure.reachable` and `Structure.labels`, with the restart's column."""
    nodes = builder.num_nodes
    count = matrix.shape[0] // nodes
    reachable = reachable_from(matrix, np.tile(builder.start > 0, count))
    labels, roots = closed_classes(matrix)
    reached = np.zeros(len(labels), bool)
    reached[roots] = reachable[roots]
    rank = np.cumsum(reached.reshape(count, nodes), 1, np.int32).ravel() - 1
    labels = np.where(reachable & (labels >= 0), rank[roots[labels]], np.int32(-1))
    return reachable.reshape(count, nodes), labels.reshape(count, nodes)


def class_periods(mdp: TabularMDP, batch: NDArray[Any]) -> list[list[int]]:
    """Eager. For each policy, the period of each class of `chain_structure`."""
    builder = ChainBuilder(mdp)
    periods: list[list[int]] = []
    for chunk in builder.chunks(batch):
        matrix = builder.chains(chunk)[0]
        labels, roots = closed_classes(matrix)
        every = _periods(matrix, np.tile(builder.durations, len(chunk)), labels, roots)
        reached = reachable_from(matrix, np.tile(builder.start > 0, len(chunk)))[roots]
        counts = np.bincount(roots[reached] // builder.num_nodes)
        periods += [p.tolist() for p in np.split(every[reached], counts.cumsum()[:-1])]
    return periods


def _periods(
    matrix: Any, durations: NDArray[Any], labels: NDArray[Any], roots: NDArray[Any]
) -> NDArray[np.int64]:
    """The gcd, over a class's edges, of how far each disagrees with the depths."""
    rows = entry_rows(matrix)
    # Depths along any one spanning tree will do; these double their way up it.
    above = search_from(matrix, roots)[1]
    top = (above < 0) | (above == len(above))
    above = np.where(top, np.arange(len(above)), above)
    depth = np.where(top, 0, durations[above]).astype(np.int64)
    while not top[above].all():
        depth, above = depth + depth[above], above[above]
    slack = depth[rows] + durations[rows].astype(np.int64) - depth[matrix.indices]
    inside = labels[rows] >= 0
    periods = np.zeros(len(roots), np.int64)
    np.gcd.at(periods, labels[rows[inside]], slack[inside])
    return periods
