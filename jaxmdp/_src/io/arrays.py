"""NumPy's files. Nothing is ever unpickled."""

import math
import tokenize
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from jaxmdp._src.files import PathLike, atomic_write
from jaxmdp._src.io import limits
from jaxmdp._src.io.listing import Arguments
from jaxmdp._src.io.reading import listed, naming, note
from jaxmdp._src.models.table import TabularMDP

FORMAT_VERSION = 1
_REQUIRED = ("probabilities", "rewards")
_NAMES = ("state_names", "action_names")
_OPTIONAL = ("successors", "counts", "action_mask", "start", "terminal", "episode_ends")
_KNOWN = (*_REQUIRED, *_OPTIONAL, *_NAMES, "rate", "format_version")


def check_version(version: Any) -> None:
    """Raises unless this release reads files of that `format_version`."""
    if version != FORMAT_VERSION:
        raise ValueError(
            f"its format_version is {version}, and this release reads "
            f"{FORMAT_VERSION}; upgrade jaxmdp"
        )


def read_npy(path: PathLike) -> NDArray[Any]:
    """The one array of numbers in a file."""
    size = Path(path).stat().st_size
    limits.check(size, limits.MAX_BYTES, "bytes")
    with open(path, "rb") as file:
        array = _read_array(file, size)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"it must hold real numbers, not {array.dtype}")
    return array


def _read_array(file: IO[bytes], size: int) -> NDArray[Any]:
    try:
        old = npy.read_magic(file) == (1, 0)
        read = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
        shape, _, dtype = read(file)
    except (ValueError, SyntaxError, tokenize.TokenError):
        raise ValueError("this is not an array that numpy.save wrote") from None
    if dtype.hasobject:
        raise ValueError(
            "it holds Python objects, which are never unpickled; save plain arrays"
        )
    if math.prod(shape) * max(dtype.itemsize, 1) > size:
        raise ValueError(f"it is too short for its stated shape, {shape}")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def read_npz(path: PathLike) -> Arguments:
    """The arrays that are named as `tabular`'s arguments."""
    with zipfile.ZipFile(path) as archive:
        members = {m.filename.removesuffix(".npy"): m for m in archive.infolist()}
        known = {name: members[name] for name in _KNOWN if name in members}
        size = sum(member.file_size for member in known.values())
        limits.check(size, limits.MAX_BYTES, "bytes of arrays")
        arrays: Arguments = {}
        for name, member in known.items():
            try:
                file = archive.open(member)
            except (OSError, RuntimeError) as error:  # Damaged, or encrypted.
                raise ValueError(f"{name} cannot be opened: {error}") from None
            with naming(name), file:
                arrays[name] = _read_array(file, member.file_size)
    check_version(arrays.pop("format_version", np.array(FORMAT_VERSION)).tolist())
    if not set(_REQUIRED) <= set(arrays):
        raise ValueError(
            "a model needs arrays called probabilities, [S, A, S], and rewards, but "
            f"it has {listed(members)}"
        )
    if unused := [name for name in members if name not in known]:
        note(f"these arrays are not used: {listed(unused)}")
    return _as_arguments(arrays)


def _as_arguments(arrays: Arguments) -> Arguments:
    for name in set(_NAMES) & set(arrays):
        if arrays[name].ndim != 1:
            raise ValueError(f"{name} must be a list of names")
        arrays[name] = tuple(arrays[name].astype(str).tolist())
    rate = arrays.get("rate")
    if rate is not None and (rate.ndim or rate.dtype.kind not in "iuf"):
        raise ValueError("rate must be one number")
    shape = arrays["probabilities"].shape
    if len(shape) == 2 and "counts" not in arrays:  # A chain.
        for name in ("probabilities", "rewards", "successors", "episode_ends"):
            if name in arrays and arrays[name].shape == shape:
                arrays[name] = arrays[name][:, None]
    pairs = arrays["counts" if "counts" in arrays else "probabilities"].shape[:2]
    entries = int(np.count_nonzero(arrays["probabilities"]))
    limits.check_model(math.prod(pairs), 1, entries)
    return arrays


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


def write_npz(path: PathLike, mdp: TabularMDP) -> None:
    """The table in its flat form, so that the file's size follows the entries."""
    arrays = {k: v for k, v in arguments_of(mdp).items() if v is not None}
    with atomic_write(path) as file:
        np.savez_compressed(file, format_version=FORMAT_VERSION, **arrays)
