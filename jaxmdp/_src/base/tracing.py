"""Users' functions as arguments of compiled programs.

JAX knows a function by its identity, and freezes whatever else it reads, so a changed
global would silently give the old model's answer. Here a function is traced afresh at
every call, and is known by what it computed.
"""

import dataclasses
import functools
import gc
import inspect
import itertools
import pickle
import random
from collections.abc import Callable, Hashable
from typing import Any

import jax
import numpy as np

from jaxmdp._src.base import internals
from jaxmdp._src.base.pytrees import STATIC, record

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
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_EPOCH = jax.make_user_context(0)
_epochs = itertools.count(1)


@dataclasses.dataclass(frozen=True)
class _Program:
    fingerprint: Hashable
    run: Callable[..., Any] = dataclasses.field(compare=False, repr=False)
    shapes: Any = dataclasses.field(compare=False)
    read: tuple[bool, ...] | None = None  # For each leaf of `given` and the arguments.


@record
class Traced:
    """A function as a pytree, whose leaves are the arrays that it read."""

    constants: list[Any]
    given: list[Any]
    program: _Program = dataclasses.field(metadata=STATIC)

    def __call__(self, *arguments: Any) -> Any:
        return self.program.run(self.constants, self.given, *arguments)

    @property
    def shapes(self) -> Any:
        """Those of its results."""
        return self.program.shapes

    def reads(self, leaf: int) -> bool:
        """Whether the function may use that leaf of its arguments."""
        return self.program.read is None or self.program.read[len(self.given) + leaf]

    def contents(self) -> tuple[str, list[Any]]:
        """Its operations and numbers, as one version of JAX traces them; its arrays."""
        return internals.as_text(self.program.fingerprint), self.constants

    def without_unread(self) -> "Traced":
        """With zeros for the `given` that it never uses, and which may be traced."""
        given = [
            x if self.reads(i - len(self.given)) else _blank(x)
            for i, x in enumerate(self.given)
        ]
        return dataclasses.replace(self, given=given)


def trace(
    function: Callable[..., Any], *examples: Any, given: Any = (), of: Any = None
) -> Traced:
    """`function(*arguments, *given)`, for arguments of the types of `examples`.

    New values in `given`, or in any array that the function reads, compile nothing.
    `of` is the user's own function, if `function` only wraps it.
    """
    leaves, tree = jax.tree.flatten(given)

    def call(leaves: list[Any], *arguments: Any) -> Any:
        return function(*arguments, *jax.tree.unflatten(tree, leaves))

    def once() -> Any:
        return jax.make_jaxpr(lambda *a: call(*a), return_shape=True)(leaves, *examples)

    def afresh() -> Any:
        """JAX remembers the functions given to `cond`, `scan` and `jit`. A new context
        makes it forget them, but its own too, which is slow."""
        if not internals.holds_foreign_trace((first := once())[0]):
            return first
        with _EPOCH(next(_epochs)):
            return once()

    try:
        closed, shapes = afresh()
    except tuple(_ADVICE) as error:
        error.add_note(next(v for k, v in _ADVICE.items() if isinstance(error, k)))
        raise
    shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), shapes)
    jaxpr, results = closed.jaxpr, jax.tree.structure(shapes)
    known_by = internals.fingerprint(jaxpr), results
    of = inspect.unwrap(of or function)
    of = getattr(of, "func", of)
    code: Any = getattr(of, "__code__", type(of))
    if not (cleared := _cleared(known_by, code)):
        _refuse_outside_draws(getattr(of, "__name__", "the function"), afresh)
        cleared.append(True)
    if jax.sharding.get_abstract_mesh().manual_axes:
        # Under a user's shard_map, a trace fits only arguments that vary alike.
        program = _Program(object(), lambda _, *rest: call(*rest), shapes)
        return Traced(constants=[], given=leaves, program=program)

    def run(constants: list[Any], *rest: Any) -> Any:
        faster = internals.streamlined(jaxpr)
        flat = internals.run(faster, constants, *jax.tree.leaves(rest))
        return jax.tree.unflatten(results, flat)

    program = _Program(known_by, run, shapes, internals.inputs_read(jaxpr))
    return Traced(constants=list(closed.consts), given=leaves, program=program)


def trace_partial(function: Callable[..., Any], *examples: Any) -> Traced:
    """`trace`, which keeps the arguments of a `jax.tree_util.Partial` traced."""
    if isinstance(function, jax.tree_util.Partial):
        return trace(
            lambda *a: a[-1](*a[:-1]), *examples, given=(function,), of=function
        )
    return trace(function, *examples)


def as_arrays(tree: Any) -> Any:
    """With Python's numbers as arrays, whose types a loop then keeps."""
    return jax.tree.map(lambda x: jax.numpy.array(x, jax.numpy.result_type(x)), tree)


def _blank(value: Any) -> Any:
    kind = jax.typeof(value)
    return jax.numpy.zeros(kind.shape, kind.dtype)


def like(tree: Any) -> Any:
    """The shapes and types of one member of a batch."""
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), tree)


@functools.lru_cache(maxsize=256)
def _cleared(known_by: Hashable, code: Any) -> list[bool]:
    return []


def _refuse_outside_draws(name: str, afresh: Callable[[], Any]) -> None:
    """One draw from NumPy, made while tracing, would stand for every step's."""
    generators = [x for x in gc.get_objects() if type(x) in _GENERATORS]

    def look() -> Hashable:
        return internals.value_of(afresh()[0]), pickle.dumps(generators)

    # Another thread may draw once by chance.
    if any(look() == look() for _ in range(2)):
        return
    raise ValueError(
        f"{name} draws from NumPy's or Python's generator, which JAX would freeze "
        "at one value; draw from its key with jax.random, or use a SampleMatrix"
    )
