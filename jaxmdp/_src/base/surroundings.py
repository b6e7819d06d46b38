"""The values that a Python function can read besides its arguments."""

import dataclasses
import functools
import hashlib
import itertools
import pickle
import random
import sys
import types
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

Path = tuple[str, ...]

_LIBRARIES = sys.stdlib_module_names | {"jax", "jaxlib", "jaxmdp", "numpy", "scipy"}
_MOST_VALUES = 20_000
_DEEPEST = 12


@dataclasses.dataclass(frozen=True)
class RandomState:
    """Where a generator outside JAX stands."""

    position: Any


@dataclasses.dataclass(frozen=True, eq=False)
class _Itself:
    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Itself) and self.value is other.value


def surroundings(function: Any) -> dict[Path, Any]:
    """Comparable copies of its globals, closure and attributes, and of theirs in turn.

    This is a best effort: it stops at libraries, and at a size that keeps it quick.
    """
    found = dict(itertools.islice(_walk(function, (), (), set()), _MOST_VALUES))
    return found | {
        ("numpy.random",): RandomState(pickle.dumps(np.random.get_state(False))),  # noqa: NPY002
        ("random",): RandomState(random.getstate()),
    }


def _walk(
    value: Any, path: Path, names: tuple[str, ...], seen: set[int]
) -> Iterator[tuple[Path, Any]]:
    """`names` are those in the code that reads `value`."""
    if (copy := _comparable(value)) is not None:
        yield path, copy
    elif id(value) not in seen and len(path) < _DEEPEST:
        if not isinstance(value, types.ModuleType):
            seen.add(id(value))
        if isinstance(value, types.FunctionType):
            names = tuple(_names_in(value.__code__))
            yield path, value.__code__
        elif isinstance(value, list):
            yield path, len(value)
        for name, part in _parts(value, names):
            yield from _walk(part, (*path, name), names, seen)


def _comparable(value: Any) -> Any:
    """None for a value that has parts."""
    if isinstance(value, int | float | complex | str | np.generic | None):
        return repr(value)
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, jax.Array):
        return _Itself(value)
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return RandomState(pickle.dumps(value))
    return None


def _parts(value: Any, names: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        yield from ((repr(key), part) for key, part in value.items())
    elif isinstance(value, list | tuple):
        yield from ((str(index), part) for index, part in enumerate(value))
    elif isinstance(value, functools.partial):
        yield from {"": value.func, "*": value.args, "**": value.keywords}.items()
    elif isinstance(value, types.MethodType):
        yield from {"": value.__func__, "self": value.__self__}.items()
    elif isinstance(value, types.FunctionType):
        if not _is_library(value.__module__):
            yield from _variables(value, names)
    elif isinstance(value, types.ModuleType | type):
        if not _is_library(getattr(value, "__module__", value.__name__)):
            yield from ((n, vars(value)[n]) for n in names if n in vars(value))
    elif hasattr(value, "__dict__"):
        yield from vars(value).items()
        yield "type", type(value)
        if callable(value):
            yield "()", type(value).__call__


def _variables(function: Any, names: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    yield from (
        (n, function.__globals__[n]) for n in names if n in function.__globals__
    )
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    # A cell is empty until its variable is assigned.
    yield from (
        (n, cell.cell_contents) for n, cell in cells if cell != types.CellType()
    )


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES
