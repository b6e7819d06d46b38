"""The values of given policies."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.sparse.linalg import splu

from jaxmdp._src.models.chains import ChainBuilder
from jaxmdp._src.models.policies import check_policies
from jaxmdp._src.models.structure import closed_classes
from jaxmdp._src.models.table import TabularMDP
from jaxmdp._src.pytrees import record


@record
class Values:
    """Exact values of policies."""

    gain: NDArray[np.float64]
    state_gain: NDArray[np.float64]
    bias: NDArray[np.float64]
    stationary: NDArray[np.float64]
    episode_return: NDArray[np.float64] | None
    episode_length: NDArray[np.float64] | None
    finishes: NDArray[np.bool_] | None


def analyse(builder: ChainBuilder, policy: NDArray[Any]) -> dict[str, Any]:
    matrix, rewards = builder.chains(policy[None])
    labels, roots = closed_classes(matrix)
    time, size = builder.durations, len(labels)
    free = np.ones(size)
    free[roots] = 0
    moves = matrix - sparse.diags_array(matrix.diagonal())
    keep = sparse.diags_array(free)
    system = sparse.diags_array(moves.sum(1) * free + 1 - free) - keep @ moves
    lu = splu(system.tocsc())
    closed = labels >= 0
    law = lu.solve((1 - free) @ moves, "T") * free + 1 - free
    law = np.maximum(law, 0) * closed

    def total(x: Any) -> Any:
        return np.bincount(labels[closed], x[closed])[labels]

    mass = total(law * time)
    gain = lu.solve(total(law * rewards) / mass * (1 - free))
    bias = lu.solve((rewards - gain * time) * free)
    bias -= lu.solve(total(law * time * bias) / mass * (1 - free))
    arrive = np.maximum(lu.solve(builder.start, "T"), 0) * (1 - free)
    stationary = law * time / mass * total(arrive)
    out = {"gain": builder.start @ gain, "state_gain": gain, "bias": bias}
    done = closed[-1]
    length = mass[-1] / law[-1] if done else np.inf
    return out | {
        "stationary": stationary,
        "finishes": done,
        "episode_length": length,
        "episode_return": gain[-1] * length if done else np.nan,
    }


def evaluate(mdp: TabularMDP, policies: ArrayLike) -> Values:
    """Eager. The exact values of each policy."""
    batch, batched = check_policies(mdp, policies)
    builder = ChainBuilder(mdp)
    parts = [analyse(builder, policy) for policy in batch]
    fields: dict[str, Any] = {}
    for name in parts[0]:
        value = np.array([part[name] for part in parts])
        value = value[:, : mdp.num_states] if value.ndim == 2 else value
        fields[name] = value if batched else value[0]
    if not mdp.episodic:
        fields |= dict.fromkeys(["episode_return", "episode_length", "finishes"])
    return Values(**fields)
