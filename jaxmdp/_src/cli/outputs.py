"""Checking, before the long work, the files that a command will write."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from jaxmdp._src.cli.user_code import parse_settings


def input_files(
    specs: Sequence[str | Path | None], settings: Sequence[str] | None = None
) -> list[Path]:
    """The files that models, policies and `--set` options may name."""
    values = [*specs, *parse_settings(settings).values()]
    texts = [str(value) for value in values if isinstance(value, str | Path)]
    # A file may be followed by a name in it, or by how to read it.
    return [
        Path(name) for text in texts for name in (text, text.rpartition(":")[0]) if name
    ]


def check_suffix(flag: str, path: Path | None, suffixes: Sequence[str]) -> None:
    """Raises unless `path`, if given, has one of `suffixes` in any letter case."""
    if path is not None and path.suffix.lower() not in suffixes:
        raise ValueError(f"{flag} {path}: the name must end in {' or '.join(suffixes)}")


def check_targets(targets: Mapping[str, Path | None], inputs: Sequence[Path]) -> None:
    """Raises if a target, keyed by its flag, cannot be written or would lose a file."""
    taken = [(path, "an input of this command") for path in inputs]
    for flag, path in targets.items():
        if path is None:
            continue
        folder = path.resolve().parent
        if not folder.is_dir():
            raise ValueError(f"{flag} {path}: its folder does not exist")
        if path.exists() and not path.is_file():
            raise ValueError(f"{flag} {path}: that exists, and is not a regular file")
        if not all(os.access(p, os.W_OK) for p in (folder, path) if p.exists()):
            raise ValueError(f"{flag} {path}: there is no permission to write it")
        for other, role in taken:
            if _same(path, other):
                raise ValueError(f"{flag} {path} would overwrite {role}")
        taken.append((path, f"the file of {flag}"))


def _same(path: Path, other: Path) -> bool:
    if os.path.exists(path) and os.path.exists(other):
        return path.samefile(other)
    return os.path.realpath(path) == os.path.realpath(other)
