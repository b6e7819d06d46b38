"""The occupancies that a table allows, and the linear program over them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse
from scipy.sparse import csgraph

from jaxmdp._src.models.matrices import ChainBuilder, entry_rows
from jaxmdp._src.models.table import TabularMDP


def _moves(mdp: TabularMDP) -> tuple[NDArray[np.intp], Any, Any]:
    """The N pairs that can occur, and `[N, S]` the state they leave and the next."""
    pairs = np.flatnonzero(mdp.action_mask & (mdp.state_mask & ~mdp.terminal)[:, None])
    states = sparse.eye_array(mdp.num_states, format="csr")
    arriving = ChainBuilder(mdp).rows[pairs]
    if mdp.episodic:
        arriving = arriving @ sparse.vstack([states, mdp.start[None]])
    return pairs, states[pairs // mdp.num_actions], arriving


def _components(leaving: Any, arriving: Any) -> Any:
    return csgraph.connected_components(leaving.T @ arriving, connection="strong")[1]


def weakly_communicating(mdp: TabularMDP) -> bool:
    """Eager. Whether all states in which a policy can settle reach each other."""
    _, leaving, arriving = _moves(mdp)
    while True:
        component = _components(leaving, arriving)
        own, rows = component[leaving.indices], entry_rows(arriving)
        kept = np.ones(len(own), bool)
        kept[rows[component[arriving.indices] != own[rows]]] = False
        if kept.all():
            return bool(np.ptp(own) == 0)
        leaving, arriving = leaving[kept], arriving[kept]


def linear_program(
    mdp: TabularMDP, features: NDArray[np.float64], means: NDArray[np.float64]
) -> tuple[float, NDArray[np.float64], NDArray[np.float64]]:
    """v*, the worst weights, and `[2, S, A]`: the shares, and the visits on the way.

    Its variables are the shares x, then the visits y, and v. The visits tie x to the
    start, and are left out if every state can reach every other.
    """
    pairs, leaving, arriving = _moves(mdp)
    equalities, totals = _conservation(leaving, arriving, mdp.start)
    height, width = equalities.shape
    shortfalls = sparse.csr_array(-features[np.divmod(pairs, mdp.num_actions)].T)
    shortfalls.resize(len(means), width)
    result = optimize.linprog(
        np.append(np.zeros(width), -1),
        A_ub=sparse.hstack([shortfalls, np.ones((len(means), 1))]),
        b_ub=-means,
        A_eq=sparse.hstack([equalities, sparse.csr_array((height, 1))]),
        b_eq=totals,
        bounds=[(0, None)] * width + [(None, None)],
    )
    if not result.success:
        raise ValueError(f"the linear program failed: {result.message}; use mwal")
    amounts = np.zeros((2, mdp.action_mask.size))
    amounts[: width // len(pairs), pairs] = result.x[:-1].reshape(-1, len(pairs))
    weights = np.maximum(-result.ineqlin.marginals, 0)
    return (
        float(result.x[-1]) + 0.0,  # Never -0.0.
        weights / weights.sum(),
        np.maximum(amounts, 0).reshape(2, *mdp.action_mask.shape),
    )


def _conservation(leaving: Any, arriving: Any, start: Any) -> tuple[Any, Any]:
    """The equalities' matrix and their right-hand side."""
    # Dropping the self-loops first spares the subtraction 1 - 0.999999999.
    onward = arriving - arriving * leaving
    flow = (leaving * onward.sum(1)[:, None] - onward).T.tocsr()
    # Scaled, so that a state that is seldom left is not lost in the tolerance.
    scale = abs(flow).max(1).toarray()
    balance = sparse.diags_array(1 / np.where(scale > 0, scale, 1)) @ flow
    if np.ptp(_components(leaving, arriving)[leaving.indices]) == 0:
        rows, totals = [[balance], [np.ones((1, flow.shape[1]))]], [1]
    else:
        rows, totals = [[balance, None], [leaving.T, flow]], start
    return sparse.block_array(rows), np.append(np.zeros(len(start)), totals)
