"""Models and policies in NumPy's files."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxmdp._src.base import archives
from jaxmdp._src.base.files import PathLike, atomic_write
from jaxmdp._src.io import limits
from jaxmdp._src.io.listing import Arguments
from jaxmdp._src.io.reading import listed, note, note_if_cost
from jaxmdp._src.models.table import TabularMDP

FORMAT_VERSION = 1
_REQUIRED = ("probabilities", "rewards")
_NAMES = ("state_names", "action_names")
_OPTIONAL = ("successors", "counts", "action_mask", "start", "terminal", "episode_ends")
_KNOWN = (*_REQUIRED, *_OPTIONAL, *_NAMES, "rate", "costs", "format_version")


def read_npy(path: PathLike) -> NDArray[Any]:
    """The one array of numbers in a file."""
    limits.check(Path(path).stat().st_size, limits.MAX_BYTES, "bytes")
    array: NDArray[Any] = archives.read_npy(path)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"it must hold real numbers, not {array.dtype}")
    return array


def read_npz(path: PathLike) -> Arguments:
    """The arrays that are named as `tabular`'s arguments."""
    arrays = archives.read_npz(path, FORMAT_VERSION, _KNOWN, limits.MAX_BYTES)
    del arrays["format_version"]
    if not set(_REQUIRED) <= set(arrays):
        raise ValueError(
            "a model needs arrays called probabilities, [S, A, S], and rewards, but "
            f"it has {listed(arrays)}"
        )
    if unused := [name for name in arrays if name not in _KNOWN]:
        note(f"these arrays are not used: {listed(unused)}")
    if np.any(arrays.pop("costs", False)):
        note_if_cost("cost")
    return _as_arguments({k: v for k, v in arrays.items() if k in _KNOWN})


def _as_arguments(arrays: Arguments) -> Arguments:
    for name in set(_NAMES) & set(arrays):
        if arrays[name].ndim != 1:
            raise ValueError(f"{name} must be a list of names")
        arrays[name] = tuple(arrays[name].astype(str).tolist())
    rate = arrays.get("rate")
    if rate is not None and (rate.ndim or rate.dtype.kind not in "iuf"):
        raise ValueError("rate must be one number")
    if "successors" not in arrays:
        _put_states_first(arrays)
    shape = arrays["probabilities"].shape
    if len(shape) == 2 and "counts" not in arrays:  # A chain.
        for name in ("probabilities", "rewards", "successors", "episode_ends"):
            if name in arrays and arrays[name].shape == shape:
                arrays[name] = arrays[name][:, None]
    pairs = arrays["counts" if "counts" in arrays else "probabilities"].shape[:2]
    entries = int(np.count_nonzero(arrays["probabilities"]))
    limits.check_model(math.prod(pairs), 1, entries)
    ends, paid = np.asarray(arrays.get("terminal", ())), arrays["rewards"]
    if (
        ends.shape == paid.shape == pairs[:1]
        and "counts" not in arrays
        and paid[ends != 0].any()
    ):
        note("the rewards of terminal states are never paid; pay the moves into them")
    return arrays


def _put_states_first(arrays: Arguments) -> None:
    """Undoes MDPtoolbox's order, in each array whose shape leaves no doubt."""
    shape = arrays["probabilities"].shape
    if len(shape) != 3 or shape[0] == shape[1] or shape[2] not in shape[:2]:
        return
    states = shape[2]
    actions = shape[0] + shape[1] - states
    for name in ("probabilities", "rewards", "episode_ends", "action_mask"):
        if name in arrays and arrays[name].shape[:2] == (actions, states):
            arrays[name] = arrays[name].swapaxes(0, 1)
            note(f"{name} is read with the actions first, as MDPtoolbox has them")


def arguments_of(mdp: TabularMDP) -> Arguments:
    """What `tabular` needs to build this model again."""
    table = mdp.transitions
    return {
        "probabilities": table.probabilities,
        "rewards": table.rewards,
        "successors": table.successors,
        "counts": np.diff(table.row_starts).reshape(mdp.action_mask.shape),
        "action_mask": mdp.action_mask,
        "start": mdp.start,
        "terminal": mdp.terminal,
        "episode_ends": table.episode_ends,
        "state_names": mdp.state_names,
        "action_names": mdp.action_names,
        "rate": mdp.rate,
    }


def write_npz(path: PathLike, mdp: TabularMDP, paid: str) -> None:
    """The table in its flat form, so that the file's size follows the entries."""
    arrays = {k: v for k, v in arguments_of(mdp).items() if v is not None}
    if paid == "cost":
        arrays["costs"] = True
    with atomic_write(path) as file:
        np.savez_compressed(file, format_version=FORMAT_VERSION, **arrays)
