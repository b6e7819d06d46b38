"""Writing a model as a list of transitions."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxmdp._src.base.files import PathLike
from jaxmdp._src.io.csv.sheets import write_sheet
from jaxmdp._src.io.labels import labels_of
from jaxmdp._src.models.table import TabularMDP

_ROWS_AT_ONCE = 20_000


def write_csv(path: PathLike, mdp: TabularMDP, paid: str) -> None:
    """Five columns, and then those that this model needs."""
    columns = _entries(mdp)
    sources = columns["state"]
    if mdp.start[0] != 1 or mdp.state_names is not None:
        columns["start"] = mdp.start[sources]
    if mdp.rate is not None:
        columns["steps_per_unit_time"] = np.full(len(sources), mdp.rate)
    for labels in labels_of(mdp):
        if labels.names is not None:
            cells = np.array(labels.cells(), object)
            columns[f"{labels.kind}_name"] = cells[columns[labels.kind]]

    def rows() -> Iterator[tuple[Any, ...]]:
        for first in range(0, len(sources), _ROWS_AT_ONCE):
            part = slice(first, first + _ROWS_AT_ONCE)
            values = (column[part].tolist() for column in columns.values())
            yield from zip(*values, strict=True)

    header = [paid if name == "reward" else name for name in columns]
    write_sheet(path, header, rows())


def _entries(mdp: TabularMDP) -> dict[str, Any]:
    """The transitions, and rows of probability 0 for states and actions with none."""
    table, width = mdp.transitions, mdp.num_actions
    rows = table.rows()
    unused = np.flatnonzero(np.bincount(rows % width, minlength=width) == 0)
    extra = np.union1d(np.flatnonzero(mdp.terminal) * width, unused)
    places = np.searchsorted(rows, extra)
    states, actions = np.divmod(np.insert(rows, places, extra), width)
    columns = {
        "state": states,
        "action": actions,
        "next_state": np.insert(table.successors, places, extra // width),
        "probability": np.insert(table.probabilities, places, 0),
        "reward": np.insert(table.rewards, places, 0),
    }
    if table.episode_ends is not None:
        columns["episode_ends"] = np.insert(table.episode_ends, places, 0).astype(int)
    return columns
