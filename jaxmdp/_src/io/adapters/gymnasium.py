"""Reading the table of a Gymnasium environment."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxmdp._src.models.table import TabularMDP
from jaxmdp._src.models.tabular import tabular

# Wrappers that leave the numbering, the rewards and the dynamics alone. The time
# limit is among them because it is documented as not applied.
_HARMLESS_WRAPPERS = frozenset(
    {
        "Autoreset",
        "HumanRendering",
        "OrderEnforcing",
        "PassiveEnvChecker",
        "RecordEpisodeStatistics",
        "RecordVideo",
        "RenderCollection",
        "TimeLimit",
    }
)


def from_gymnasium(env: Any, *, start: ArrayLike | None = None) -> TabularMDP:
    """Reads the table `env.unwrapped.P` of a toy-text environment. Eager.

    A transition marked as terminated ends the episode, and the next one starts in
    the same step. The time limit is not applied: episodes end only where the table
    ends them. Other wrappers are not applied either, and a warning names them.

    Args:
        env: An environment whose `P[state][action]` lists
            `(probability, next_state, reward, terminated)`.
        start: A state or a law `[S]`. The default is the environment's
            `initial_state_distrib`.

    Raises:
        ValueError: If there is no table, or it does not describe the environment.

    Example:
        >>> import gymnasium, jaxmdp
        >>> mdp = jaxmdp.io.from_gymnasium(gymnasium.make("FrozenLake8x8-v1"))
        >>> mdp.num_states, int(mdp.state_mask.sum()), mdp.episodic
        (64, 53, True)
    """
    inner = getattr(env, "unwrapped", env)
    name = getattr(getattr(env, "spec", None), "id", type(inner).__name__)
    table = getattr(inner, "P", None)
    if not isinstance(table, Mapping | list | tuple) or not table:
        raise ValueError(
            f"{name} has no transition table (env.unwrapped.P); FrozenLake, Taxi and "
            "CliffWalking have one. Give any other environment as a simulator"
        )
    if getattr(inner, "fickle_passenger", False):
        raise ValueError(f"{name}'s table does not describe its fickle passenger")
    if ignored := _ignored_wrappers(env, inner):
        warnings.warn(
            f"the table of {name} is read without its wrappers: {', '.join(ignored)}",
            stacklevel=2,
        )
    counts, entries = _entries(name, table)
    return tabular(
        entries[:, 0],
        entries[:, 2],
        successors=entries[:, 1].astype(np.int64),
        counts=counts,
        action_mask=counts > 0,
        terminal=~counts.any(1),
        episode_ends=entries[:, 3] != 0,
        start=_start(name, inner) if start is None else start,
    )


def _ignored_wrappers(env: Any, inner: Any) -> list[str]:
    names = []
    while env is not inner and hasattr(env, "env"):
        names.append(type(env).__name__)
        env = env.env
    return [name for name in names if name not in _HARMLESS_WRAPPERS]


def _by_index(items: Any) -> dict[Any, Any]:
    return dict(items if isinstance(items, Mapping) else enumerate(items))


def _entries(name: str, table: Any) -> tuple[Any, Any]:
    """How many entries each pair has `[S, A]`, and the entries in turn `[T, 4]`."""
    states = {state: _by_index(row) for state, row in _by_index(table).items()}
    actions = set().union(*states.values())
    for kind, keys in (("states", set(states)), ("actions", actions)):
        if keys != set(range(len(keys))):
            raise ValueError(f"the {kind} in {name}'s table must be numbered from 0")
    rows = [
        states[state].get(action, ())
        for state in range(len(states))
        for action in range(len(actions))
    ]
    expected = (
        f"each entry of {name}'s table must be "
        "(probability, next state's number, reward, terminated)"
    )
    try:
        entries = np.array([entry for row in rows for entry in row], np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(expected) from error
    if entries.shape[1:] != (4,) or not all(map(float.is_integer, entries[:, 1])):
        raise ValueError(expected)
    return np.reshape([len(row) for row in rows], (len(states), -1)), entries


def _start(name: str, inner: Any) -> Any:
    for attribute in ("initial_state_distrib", "isd"):  # Gym's name was isd.
        if (law := getattr(inner, attribute, None)) is not None:
            return law
    warnings.warn(
        f"{name} has no initial_state_distrib, so runs start in state 0", stacklevel=3
    )
    return 0
