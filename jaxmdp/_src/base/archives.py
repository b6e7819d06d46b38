"""NumPy's `.npy` and `.npz` files. Nothing is ever unpickled."""

import contextlib
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxmdp._src.base.files import PathLike, atomic_write

# What NumPy and zipfile raise at a file that is cut short, encrypted or mangled.
_DAMAGE = (
    *(ValueError, EOFError, OSError, RuntimeError, SyntaxError, MemoryError),
    *(zipfile.BadZipFile, zlib.error, tokenize.TokenError),
)


class Arrays(dict[str, Any]):
    """An archive's arrays, by name."""

    path: PathLike

    def __missing__(self, name: str) -> Any:
        raise ValueError(f"{self.path} is damaged: it has no array {name!r}")


@contextlib.contextmanager
def _opened(path: PathLike) -> Iterator[Any]:
    with open(path, "rb") as file:
        try:
            yield file
        except _DAMAGE as error:
            raise ValueError(
                f"it is damaged, or is not plain arrays that NumPy saved ({error})"
            ) from None


def read_npy(path: PathLike) -> Any:
    """The one array in a file."""
    with _opened(path) as file:
        return np.lib.format.read_array(file, allow_pickle=False)


def read_npz(
    path: PathLike, version: int, only: Any = None, max_bytes: float = math.inf
) -> Arrays:
    """The arrays of an archive of this `format_version`, or of any earlier one.

    If `only` lists some names, the other arrays are left unread, as None.
    """
    with _opened(path) as file, np.lib.npyio.NpzFile(file) as archive:
        members = archive.zip.filelist  # type: ignore[union-attr]
        sizes = {m.filename.removesuffix(".npy"): m.file_size for m in members}
        wanted = [name for name in sizes if only is None or name in only]
        arrays = Arrays(dict.fromkeys(sizes))
        if (size := sum(sizes[name] for name in wanted)) <= max_bytes:
            arrays.update((name, np.asarray(archive[name])) for name in wanted)
    if size > max_bytes:
        raise ValueError(
            f"{size:,} bytes of arrays are more than the limit of {max_bytes:,}"
        )
    arrays.path = path
    check_version(np.asarray(arrays.setdefault("format_version", 1)).tolist(), version)
    return arrays


def check_version(found: Any, newest: int) -> None:
    """Raises unless this release reads that `format_version`."""
    if found not in range(1, newest + 1):
        raise ValueError(
            f"its format_version is {found}, and this release reads up to {newest}; "
            "upgrade jaxmdp"
        )


def read(path: PathLike, kind: str, version: int) -> Arrays:
    """The arrays of a file that `write` wrote."""
    try:
        arrays = read_npz(path, version)
    except ValueError as error:
        raise ValueError(f"{path} is not a {kind} that can be read: {error}") from None
    if str(arrays.get("kind")) != kind:
        raise ValueError(f"{path} is not a {kind}")
    return arrays


def write(path: PathLike, kind: str, version: int, arrays: dict[str, Any]) -> None:
    """Replaces `path` atomically."""
    with atomic_write(path) as file:
        np.savez(file, kind=kind, format_version=version, **arrays)
