"""Users' functions as static arguments of compiled programs.

JAX knows a function by its identity, and freezes whatever else it reads. Left at that,
a changed global would silently give the old model's answer, and one draw from NumPy
would stand for every step's.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
from jax.tree_util import Partial

from jaxmdp._src.base.surroundings import Path, RandomState, surroundings

_ADVICE: dict[type[Exception], str] = {
    jax.errors.ConcretizationTypeError: (
        "The arguments are JAX arrays: use jnp.where in place of if, jnp.minimum in "
        "place of min, and .astype in place of int or float."
    ),
    jax.errors.TracerArrayConversionError: (
        "Use jax.numpy in place of NumPy, as in jnp.asarray(table)[state]."
    ),
    jax.errors.TracerIntegerConversionError: (
        "Index an array, not a list: jnp.asarray(table)[state]."
    ),
}


@dataclasses.dataclass(frozen=True)
class _Equal:
    """Compares functions as JAX does, even those that cannot be hashed."""

    function: Callable[..., Any]

    def __hash__(self) -> int:
        return hash(getattr(self.function, "__code__", type(self.function)))


class _Watched:
    """A function, with the values that it read when it was first traced."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self._read: dict[Path, Any] | None = None
        self._written: set[Path] = set()

    def is_stale(self) -> bool:
        """Whether anything has changed, apart from what the function itself writes."""
        return self._read is not None and any(
            self._written.isdisjoint(path[:end] for end in range(len(path) + 1))
            for path in _changes(self._read, surroundings(self.function))
        )

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        call = functools.partial(self.function, *arguments, **keywords)
        try:
            return call() if self._read is not None else self._first_call(call)
        except tuple(_ADVICE) as error:
            error.add_note(next(v for k, v in _ADVICE.items() if isinstance(error, k)))
            raise

    def _first_call(self, call: Callable[[], Any]) -> Any:
        for _ in range(2):  # An import, or another thread, may draw once by chance.
            before = surroundings(self.function)
            result = call()
            after = surroundings(self.function)
            written = _changes(before, after)
            if not any(isinstance(before.get(path), RandomState) for path in written):
                generators = {p for p, x in after.items() if isinstance(x, RandomState)}
                self._read, self._written = after, written | generators
                return result
        name = getattr(self.function, "__name__", "the function")
        raise ValueError(
            f"{name} draws from NumPy's or Python's generator, which JAX would freeze "
            "at one value; draw from its key with jax.random, or use a SampleMatrix"
        )


def _changes(before: dict[Path, Any], after: dict[Path, Any]) -> set[Path]:
    return {p for p in before.keys() | after.keys() if before.get(p) != after.get(p)}


@functools.lru_cache(maxsize=256)
def _latest(key: _Equal) -> list[_Watched]:
    return [_Watched(key.function)]


def watched(function: Callable[..., Any]) -> Callable[..., Any]:
    """A stand-in that JAX finds equal to the last, unless what it reads has changed."""
    if isinstance(function, _Watched):
        function = function.function
    latest = _latest(_Equal(function))
    if latest[0].is_stale():
        latest[0] = _Watched(function)
    return latest[0]


def as_pytree(function: Callable[..., Any]) -> Any:
    """Lets a function through `jit`. A `Partial` keeps its arguments traced."""
    if isinstance(function, Partial):
        return Partial(watched(function.func), *function.args, **function.keywords)
    return Partial(watched(function))
