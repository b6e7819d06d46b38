"""CFTP as published, `F = F[f]` over all states, in JAX and in numba: the baselines.

Each takes one policy's `successors [S, K]` and `cdf [S, K - 1]`, and returns the rows
that each copy composed, which is at most `max_rows`.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numba
import numpy as np


@functools.partial(jax.jit, static_argnames="copies")
def in_jax(successors: Any, cdf: Any, copies: int, max_rows: int) -> Any:
    every = jnp.arange(len(successors))

    def one(key: jax.Array) -> Any:
        def apart(carry: Any) -> Any:
            image, rows = carry
            return (image != image[0]).any() & (rows < max_rows)

        def extend(carry: Any) -> Any:
            image, rows = carry
            level = jax.random.uniform(jax.random.fold_in(key, rows), (len(every), 1))
            return image[successors[every, (level >= cdf).sum(1)]], rows + 1

        return jax.lax.while_loop(apart, extend, (every, 0))[1]

    return jax.vmap(one)(jax.random.split(jax.random.key(0), copies))


@numba.njit
def in_numba(successors: Any, cdf: Any, copies: int, max_rows: int) -> Any:
    # A congruential generator, since numba's own would take most of the time.
    word, factor = np.uint64(1), np.uint64(6364136223846793005)
    rows = np.zeros(copies, np.int64)
    for copy in range(copies):
        image = np.arange(len(successors))
        older, apart = image.copy(), True
        while apart and rows[copy] < max_rows:
            apart = False
            for state in range(len(image)):
                word = word * factor + np.uint64(1)
                level, branch = np.float32(np.int32(word >> np.uint64(40)) / 2**24), 0
                for k in range(cdf.shape[1]):
                    branch += level >= cdf[state, k]
                older[state] = image[successors[state, branch]]
                apart |= older[state] != older[0]
            image, older = older, image
            rows[copy] += 1
    return rows
