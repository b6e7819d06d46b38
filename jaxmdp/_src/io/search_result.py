"""A search's result in a versioned `.npz` file."""

import dataclasses
import json
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxmdp._src.base import archives
from jaxmdp._src.base.files import PathLike
from jaxmdp._src.search import gaussians
from jaxmdp._src.search.gaussians import Distribution, FullGaussian, Gaussian
from jaxmdp._src.search.results import Certificate, History, SearchResult

_KIND = "search result"
_VERSION = 1
_HISTORY = "history_"


def save_result(path: PathLike, result: SearchResult) -> None:
    """Writes the result of one search, replacing `path` atomically. Eager.

    NumPy reads the file too: arrays are named as the fields, with `history_` before
    those of the history, and each distribution is flattened to vectors.

    Raises:
        ValueError: For the stacked results of a `vmap`.
    """
    if np.ndim(result.bound):
        raise ValueError(
            f"this holds results of shape {np.shape(result.bound)}; save one at a "
            "time, as in jax.tree.map(lambda leaf: leaf[0], result)"
        )
    flat, _ = gaussians.flatten(result.distribution)
    steps = jax.vmap(lambda step: gaussians.flatten(step)[0])(
        result.history.distribution
    )
    arrays = vars(flat) | {name: getattr(result, name) for name in _names(Certificate)}
    past = vars(steps) | {
        name: getattr(result.history, name) for name in _names(History)
    }
    arrays |= {_HISTORY + name: value for name, value in past.items()}
    arrays["layout"] = json.dumps(_layout(result.distribution.mean))
    present = {name: value for name, value in arrays.items() if value is not None}
    archives.write(path, _KIND, _VERSION, present)


def load_result(path: PathLike, like: Any = None) -> SearchResult:
    """Reads what `save_result` or `jaxmdp search --output` wrote. Eager.

    Args:
        path: The file.
        like: Parameters of the same structure and shapes, such as `initial.mean`.
            Needed unless they are one array, since a file holds no Python classes.

    Raises:
        ValueError: If the file is of another kind, damaged, or does not match `like`.
    """
    arrays = archives.read(path, _KIND, _VERSION)
    layout = json.loads(str(arrays["layout"]))
    if like is None:
        if layout[0][0]:
            raise ValueError(
                f"the parameters in {path} are a pytree, {_describe(layout)}; pass "
                "like=initial.mean to give their structure"
            )
        like = np.zeros(layout[0][1])
    if _layout(like) != layout:
        raise ValueError(
            f"the parameters in {path} are {_describe(layout)}, but "
            f"{_describe(_layout(like))} were expected"
        )
    dtype = jnp.asarray(arrays["mean"]).dtype
    blank = jax.tree.map(lambda leaf: jnp.zeros(np.shape(leaf), dtype), like)
    _, unravel = gaussians.flatten(Gaussian(blank, 0.0))

    def shaped(flat: Distribution) -> Distribution:
        return gaussians.unflatten(flat, unravel)

    steps = jax.vmap(shaped)(_distribution(arrays, _HISTORY))
    return SearchResult(
        distribution=shaped(_distribution(arrays, "")),
        history=History(distribution=steps, **_figures(arrays, _HISTORY, History)),
        **_figures(arrays, "", Certificate),
    )


def _names(kind: Any) -> list[str]:
    return [f.name for f in dataclasses.fields(kind) if f.name != "distribution"]


def _figures(arrays: dict[str, Any], prefix: str, kind: Any) -> dict[str, Any]:
    constrained = "violation_bound" in arrays
    return {
        name: jnp.asarray(arrays[prefix + name])
        if constrained or not name.startswith("violation")
        else None
        for name in _names(kind)
    }


def _distribution(arrays: dict[str, Any], prefix: str) -> Distribution:
    kind = FullGaussian if "scale_tril" in arrays else Gaussian
    return kind(*(jnp.asarray(arrays[prefix + name]) for name in _names(kind)))


def _layout(mean: Any) -> list[list[Any]]:
    """Each leaf's path and shape, in the order of the flat vector."""
    return [
        [jax.tree_util.keystr(keys), list(np.shape(leaf))]
        for keys, leaf in jax.tree.leaves_with_path(mean)
    ]


def _describe(layout: list[list[Any]]) -> str:
    return ", ".join(f"x{keys} of shape {tuple(shape)}" for keys, shape in layout)
