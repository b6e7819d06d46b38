"""Solving each chain of a batch by the fastest method that is accurate on it."""

import contextlib

import numpy as np

from jaxmdp._src.exact.elimination import Elimination
from jaxmdp._src.exact.fill import choose_method
from jaxmdp._src.exact.lu import DenseLU, SparseLU, accurate
from jaxmdp._src.exact.walks import Inverse, TrappedError, Vector, Walk

OUT_OF_RANGE = (
    "the chain leaves some of its states so rarely that floating point cannot hold "
    "the probability, and the answer depends on it"
)


class Systems:
    """The inverse for chains of `size` nodes side by side: LU, or else elimination.

    Results are float64, or long double where a chain needs its range.

    Raises:
        TrappedError: If even that range is too small.
    """

    def __init__(self, walk: Walk, size: int) -> None:
        method = choose_method(walk.moves, size)
        factors: DenseLU | SparseLU | None = None
        if method == "dense":
            factors = DenseLU(walk, size)
        elif method == "sparse":
            with contextlib.suppress(RuntimeError):
                factors = SparseLU(walk, size)
        trusted = np.zeros(len(walk.leak) // size, bool)
        if factors is not None:
            trusted = accurate(factors, walk, size)
        self._factors = factors if trusted.any() else None
        del factors
        parts = (slice(i * size, (i + 1) * size) for i in np.flatnonzero(~trusted))
        self._others = [
            (part, _eliminate(walk, part, method == "iterative")) for part in parts
        ]

    def totals(self, rewards: Vector) -> Vector:
        result = rewards if self._factors is None else self._factors.totals(rewards)
        return _patched(result, [(p, x.totals(rewards[p])) for p, x in self._others])

    def visits(self, start: Vector) -> Vector:
        result = start if self._factors is None else self._factors.visits(start)
        return _patched(result, [(p, x.visits(start[p])) for p, x in self._others])


def _eliminate(walk: Walk, part: slice, iterate: bool) -> Inverse:
    moves, leak = walk.part(part)
    with contextlib.suppress(TrappedError):
        return Elimination(Walk(moves, leak), iterate=iterate)
    wide = Walk(moves.astype(np.longdouble), leak.astype(np.longdouble))
    try:
        return Elimination(wide, iterate=False)
    except TrappedError as trap:
        raise TrappedError(part.start + trap.node) from None


def _patched(result: Vector, patches: list[tuple[slice, Vector]]) -> Vector:
    result = result.astype(np.result_type(result, *{x.dtype for _, x in patches}))
    for part, values in patches:
        result[part] = values
    return result
