"""Loading and saving policies."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jaxmdp._src.base.files import PathLike, atomic_write
from jaxmdp._src.io.arrays import FORMAT_VERSION, read_npy
from jaxmdp._src.io.csv.parsing import read_sheet
from jaxmdp._src.io.csv.sheets import write_sheet
from jaxmdp._src.io.documents import read_json
from jaxmdp._src.io.labels import labels_of
from jaxmdp._src.io.policy_forms import from_array, from_document, from_sheet, joined
from jaxmdp._src.io.reading import SHEETS, naming, suffix_of
from jaxmdp._src.models.mdp import MDP
from jaxmdp._src.models.policies import acting_states, check_policies


def load_policies(path: PathLike, mdp: MDP) -> tuple[NDArray[Any], list[str]]:
    """Reads one or several policies for `mdp` from `.npy`, CSV or JSON. Eager.

    CSV and JSON may call states and actions by name or by number, and may leave out
    a state that has no choice to make. Where the model's names are themselves
    numbers, a number means the name.

    Returns:
        A checked batch, integer `[P, S]` or float `[P, S, A]`, and P names. Policies
        that the file does not name are called after the file.

    Raises:
        ValueError: Naming the file, the line or state, and the cause.
    """
    with naming(path):
        suffix = suffix_of(path, (".npy", *SHEETS, ".json"))
        if suffix == ".npy":
            policies, names = from_array(read_npy(path), mdp), None
        elif suffix == ".json":
            policies, names = from_document(read_json(path), mdp)
        else:
            policies, names = from_sheet(read_sheet(path), mdp)
        batch = joined(policies, mdp)
    stem = Path(path).stem
    numbered = [f"{stem}-{index + 1}" for index in range(len(batch))]
    return batch, names or ([stem] if len(batch) == 1 else numbered)


def save_policy(path: PathLike, policy: ArrayLike, mdp: MDP) -> None:
    """Writes one policy, `[S]` or `[S, A]`, as `.npy`, `.csv` or `.json`. Eager.

    The file is replaced atomically. CSV and JSON use the model's names.

    Raises:
        ValueError: If the extension is unknown, or the policy does not fit `mdp`.
    """
    with naming(path):
        suffix = suffix_of(path, (".npy", ".csv", ".json"))
        batch, _ = check_policies(mdp, policy)
        if len(batch) != 1:
            raise ValueError(f"give one policy, not {len(batch)}")
        if suffix == ".csv":
            _write_csv(path, batch[0], mdp)
            return
        with atomic_write(path) as file:
            if suffix == ".npy":
                np.save(file, batch[0])
            else:
                file.write(_as_json(batch[0], mdp).encode())


def _write_csv(path: PathLike, policy: NDArray[Any], mdp: MDP) -> None:
    states, actions = (labels.cells() for labels in labels_of(mdp))
    acting = np.flatnonzero(acting_states(mdp))
    if policy.ndim == 1:
        chosen = ((states[s], actions[policy[s]]) for s in acting)
        write_sheet(path, ("state", "action"), chosen)
        return
    rows = (
        (states[s], actions[a], float(policy[s, a]))
        for s in acting
        for a in np.flatnonzero(policy[s])
    )
    write_sheet(path, ("state", "action", "probability"), rows)


def _as_json(policy: NDArray[Any], mdp: MDP) -> str:
    states, actions = labels_of(mdp)

    def choice(row: Any) -> Any:
        if policy.ndim == 2:
            return {actions.name(a): float(row[a]) for a in np.flatnonzero(row)}
        return int(row) if actions.names is None else actions.name(row)

    acting = np.flatnonzero(acting_states(mdp))
    choices = {states.name(state): choice(policy[state]) for state in acting}
    document = {"format_version": FORMAT_VERSION, "policy": choices}
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"
