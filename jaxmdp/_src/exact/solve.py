"""Optimal policies."""

import numpy as np
from numpy.typing import NDArray

from jaxmdp._src.exact.evaluate import analyse, evaluate
from jaxmdp._src.models.chains import ChainBuilder
from jaxmdp._src.models.structure import search_from
from jaxmdp._src.models.table import TabularMDP
from jaxmdp._src.pytrees import record


@record
class Solution:
    """An optimal policy and its values."""

    policy: NDArray[np.int32]
    gain: NDArray[np.float64]
    episode_return: NDArray[np.float64] | None
    episode_length: NDArray[np.float64] | None


def solve(
    mdp: TabularMDP, *, objective: str = "step", minimize: bool = False
) -> Solution:
    """Eager. An optimal deterministic policy."""
    from scipy import sparse
    from scipy.sparse.linalg import spsolve

    builder = ChainBuilder(mdp)
    sign = -1 if minimize else 1
    mask, states = mdp.action_mask & ~mdp.terminal[:, None], mdp.num_states
    rows, rewards = builder.rows[:-2], sign * builder.rewards[:-2].reshape(mask.shape)
    policy, index = mask.argmax(1), np.arange(states)

    def improve(
        score: NDArray[np.float64], allowed: NDArray[np.bool_]
    ) -> NDArray[np.bool_]:
        tolerance = 1e-11 * np.abs(score).max()
        score = np.where(allowed, score, -np.inf)
        best = score >= score.max(1, keepdims=True) - tolerance
        policy[:] = np.where(best[index, policy], policy, score.argmax(1))
        return best & allowed

    if objective == "episode":
        uniform = builder.chains((mask / np.maximum(mask.sum(1), 1)[:, None])[None])[0]
        parent = search_from(uniform.T.tocsr(), np.array([states]))[1][:states]
        pair, to = rows.tocoo().coords
        hit = pair[parent[pair // mask.shape[1]] == to]
        policy[hit // mask.shape[1]] = hit % mask.shape[1]
    for _ in range(10000):
        before = policy.copy()
        if objective == "episode":
            matrix, paid = builder.chains(policy[None])
            system = sparse.eye_array(states) * (1 + 1e-15) - matrix[:-1, :-1]
            value = spsolve(system.tocsc(), sign * paid[:-1])
            improve(rewards + (rows[:, :-1] @ value).reshape(mask.shape), mask)
        else:
            values = analyse(builder, policy)
            best = improve(
                sign * (rows @ values["state_gain"]).reshape(mask.shape), mask
            )
            if (policy == before).all():
                improve(
                    rewards + sign * (rows @ values["bias"]).reshape(mask.shape), best
                )
        if (policy == before).all():
            break
    found = evaluate(mdp, policy)
    return Solution(
        policy=policy.astype(np.int32),
        gain=found.gain,
        episode_return=found.episode_return,
        episode_length=found.episode_length,
    )
