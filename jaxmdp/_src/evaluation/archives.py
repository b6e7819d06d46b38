"""Versioned `.npz` files, for checkpoints and stored sample matrices."""

import zipfile
import zlib
from typing import Any

import numpy as np

from jaxmdp._src.files import PathLike, atomic_write


class _Arrays(dict[str, Any]):
    def __init__(self, path: PathLike, arrays: Any) -> None:
        super().__init__(arrays)
        self.path = path

    def __missing__(self, name: str) -> Any:
        raise ValueError(f"{self.path} is damaged: it has no array {name!r}")


def write(path: PathLike, kind: str, version: int, arrays: dict[str, Any]) -> None:
    """Replaces `path` atomically."""
    with atomic_write(path) as file:
        np.savez(file, kind=kind, format_version=version, **arrays)


def read(path: PathLike, kind: str, version: int) -> dict[str, Any]:
    """The arrays of a file of this `kind`, from this `version` or an earlier one."""
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                arrays = _Arrays(path, archive)
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
            raise ValueError(
                f"{path} is not a {kind}, or is damaged: {error}"
            ) from None
    if str(arrays.get("kind")) != kind:
        raise ValueError(f"{path} is not a {kind}")
    if arrays["format_version"] > version:
        raise ValueError(
            f"{path} has format version {arrays['format_version']}, and this release "
            f"reads up to {version}; upgrade jaxmdp"
        )
    return arrays
