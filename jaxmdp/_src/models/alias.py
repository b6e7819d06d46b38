"""Constant-time draws from many discrete laws, by Walker's alias method.

A law is first rounded to whole multiples of 2⁻³², and the rest is exact integer
arithmetic. Each row has a power of two of slots, so that one 32-bit word holds a
slot's own share in its high bits and its alias in the low bits.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from jaxmdp._src.base.loops import take
from jaxmdp._src.base.pytrees import STATIC, record

# Rows of one width save two gathers a draw, which is worth this much padding.
_MAX_PADDING = 2
_SMALL_TABLE = 2**20


@record
class AliasTable:
    """Rows of slots: `width` each, or from `offsets[row]` to `offsets[row + 1]`."""

    words: Array
    offsets: Array | None = None
    width: int = dataclasses.field(default=0, metadata=STATIC)

    def draw(self, row: Array, bits: Array) -> Array:
        """The flat index of the slot that 32 random `bits` choose in `row`."""
        if self.offsets is None:
            first, mask = row * self.width, jnp.uint32(self.width - 1)
        else:
            first = take(self.offsets, row)
            mask = (take(self.offsets, row + 1) - first - 1).astype(jnp.uint32)
        word = take(self.words, first + (bits & mask).astype(jnp.int32))
        chosen: Array = jnp.where((bits | mask) < word, bits, word) & mask
        return first + chosen.astype(jnp.int32)


def width_for(count: int) -> int:
    """The number of slots in a row of `count` outcomes."""
    return max(2, 1 << (count - 1).bit_length())


def pad_rows(rows: Array) -> Array:
    """Pads `[R, K]` with zeros to the width of its alias table."""
    return jnp.pad(rows, ((0, 0), (0, width_for(rows.shape[1]) - rows.shape[1])))


def from_dense(probabilities: Array) -> AliasTable:
    """Traceable. The slots are those of `pad_rows(probabilities)`."""
    rows = pad_rows(probabilities / probabilities.sum(1, keepdims=True))
    likeliest = rows.argmax(1, keepdims=True).astype(jnp.uint32)
    # A float32 running sum would lose the small entries, so each is rounded on its
    # own and the likeliest takes what is left.
    is_likeliest = jnp.arange(rows.shape[1], dtype=jnp.uint32) == likeliest
    others = jnp.round(jnp.where(is_likeliest, 0, rows) * 2.0**32).astype(jnp.uint32)
    rest = -others.sum(1, keepdims=True, dtype=jnp.uint32)
    weights = jnp.where(is_likeliest, rest, others)
    method = "compare_all" if rows.shape[1] <= 16 else "scan"

    def search(edges: Array, values: Array, side: str) -> Array:
        in_row = functools.partial(jnp.searchsorted, side=side, method=method)
        return jax.vmap(in_row)(edges, values)

    words = _sweep(jnp, search, weights, likeliest)
    return AliasTable(words=words.ravel(), width=rows.shape[1])


def from_ragged(
    probabilities: NDArray[np.float64], row_starts: NDArray[np.int64]
) -> tuple[AliasTable, NDArray[np.int64]]:
    """Eager, in float64. Returns the table, and the entry behind each slot."""
    counts = np.diff(row_starts)
    widths = 1 << np.ceil(np.log2(np.maximum(counts, 2))).astype(np.int64)
    widest = int(widths.max())
    uniform = widest * len(widths) <= max(_MAX_PADDING * widths.sum(), _SMALL_TABLE)
    if uniform:
        widths[:] = widest
    offsets = np.concatenate([[0], np.cumsum(widths)])
    words = np.zeros(offsets[-1], np.uint32)
    entries = np.zeros(offsets[-1], np.int64)
    for width in np.unique(widths):
        rows = np.flatnonzero((widths == width) & (counts > 0))[:, None]
        used = np.arange(width) < counts[rows]
        entry = row_starts[rows] + np.arange(width) * used
        dense = probabilities[entry] * used
        edges = np.cumsum(dense, 1)
        edges = np.rint(edges / edges[:, -1:] * 2.0**32).astype(np.int64)
        weights = np.diff(edges, prepend=0).astype(np.uint32)
        likeliest = dense.argmax(1, keepdims=True).astype(np.uint32)
        slots = offsets[rows] + np.arange(width)
        words[slots] = _sweep(np, _search_rows, weights, likeliest)
        entries[slots] = entry
    if uniform:
        return AliasTable(words=jax.device_put(words), width=widest), entries
    words_and_offsets = jax.device_put((words, offsets.astype(np.int32)))
    return AliasTable(words=words_and_offsets[0], offsets=words_and_offsets[1]), entries


def _search_rows(edges: NDArray[Any], values: NDArray[Any], side: Any) -> NDArray[Any]:
    row = np.arange(len(edges))[:, None]
    found = np.searchsorted((edges + (row << 32)).ravel(), values + (row << 32), side)
    return np.asarray(found - row * edges.shape[1])


def _sweep(xp: Any, search: Callable[..., Any], weights: Any, likeliest: Any) -> Any:
    """Alias words for uint32 rows that sum to 2³², in NumPy or `jax.numpy`.

    Lay the deficits of the light slots end to end, and the excesses of the heavy
    ones beside them. A light slot is filled by the heavy one in which its deficit
    starts. That may overdraw the heavy slot, which the next heavy one then fills.
    """
    width = weights.shape[1]
    shift = width.bit_length() - 1
    full = xp.uint32(2**32 // width)
    light = weights < full
    deficit = xp.where(light, full - weights, 0)
    deficits = xp.cumsum(deficit, 1, dtype=xp.uint32)
    excesses = xp.cumsum(xp.where(light, 0, weights - full), 1, dtype=xp.uint32)
    last_filled = xp.minimum(search(deficits, excesses, "left"), width - 1)
    overdraft = xp.take_along_axis(deficits, last_filled, 1) - excesses
    share = xp.where(light, weights, full - xp.where(weights > full, overdraft, 0))
    donor = search(excesses, xp.where(light, deficits - deficit, excesses), "right")
    alias = xp.where(share == full, xp.arange(width), donor).astype(xp.uint32)
    # A certain outcome has weight 2³², which wraps to a row of zeros.
    return xp.where(weights.any(1, keepdims=True), share << shift | alias, likeliest)
