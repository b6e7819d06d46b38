"""Saving an evaluation after each round, so that it can go on from there."""

import hashlib
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxmdp._src.base import archives
from jaxmdp._src.base.files import PathLike
from jaxmdp._src.evaluation.goals import Precision
from jaxmdp._src.evaluation.tally import Tally
from jaxmdp._src.samplers.protocol import Plan

_KIND = "checkpoint"
_VERSION = 1
_TOTALS = ("count", "unfinished", "mean", "variance", "status", "endless")


def _digest(tree: Any) -> str:
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(tree):
        if isinstance(leaf, jax.Array) and jnp.issubdtype(
            leaf.dtype, jax.dtypes.prng_key
        ):
            leaf = jax.random.key_data(leaf)
        array = np.asarray(leaf)
        array = array if array.dtype.kind == "U" else array.astype("<f8")
        digest.update(repr(array.shape).encode() + array.tobytes())
    return digest.hexdigest()


class Checkpoint:
    """A file that belongs to one evaluation, and is refused by any other.

    Args:
        inputs: What the evaluation depends on, by the names that messages use.
        behaviour: Some of the simulator's results, which stand in for its code.
    """

    def __init__(self, path: PathLike, inputs: dict[str, Any], behaviour: Any) -> None:
        self._path = Path(path)
        self._digests = {name: _digest(value) for name, value in inputs.items()}
        self._behaviour = behaviour
        if not self._path.resolve().parent.is_dir():
            raise FileNotFoundError(f"cannot write {path}: its folder does not exist")

    def restore(self, tally: Tally, goal: Precision) -> Plan | None:
        """Fills in the tally and the goal, and returns the plan; None with no file."""
        if not self._path.exists():
            return None
        saved = archives.read(self._path, _KIND, _VERSION)
        changed = [
            n for n, digest in self._digests.items() if saved[f"digest_{n}"] != digest
        ]
        if not changed and not (
            saved["behaviour"].shape == self._behaviour.shape
            and np.allclose(
                saved["behaviour"], self._behaviour, rtol=1e-4, equal_nan=True
            )
        ):
            changed = ["model"]
        if changed:
            raise ValueError(
                f"{self._path} is the checkpoint of another evaluation, which differs "
                f"in its {', '.join(changed)}; give another file or delete this one"
            )
        for name in _TOTALS:
            setattr(tally, name, saved[name])
        for name in goal.state():
            setattr(goal, name, saved[name][()])
        return Plan(horizon=int(saved["horizon"]), cost=float(saved["cost"]))

    def save(self, tally: Tally, goal: Precision, plan: Plan) -> None:
        """Of several processes, which all hold the same totals, the first writes."""
        if jax.process_index() > 0:
            return
        arrays = {
            **{f"digest_{name}": digest for name, digest in self._digests.items()},
            **{name: getattr(tally, name) for name in _TOTALS},
            **goal.state(),
            "behaviour": self._behaviour,
            "horizon": plan.horizon,
            "cost": plan.cost,
        }
        archives.write(self._path, _KIND, _VERSION, arrays)
