"""Where a chain ends up, and how long it takes to get there."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxmdp._src.exact.long_run import LongRun
from jaxmdp._src.exact.walks import Vector
from jaxmdp._src.models.matrices import ChainBuilder
from jaxmdp._src.models.table import TabularMDP


class Absorption(NamedTuple):
    """The passage from the transient states into the K closed classes.

    Attributes:
        labels: `[S]`, each state's closed class, or -1.
        time: `[S]`, the mean steps, or units of time, until one is entered.
        from_start: `[K]`, the chance of entering each from the model's start.
        chances: `[S, K]`, the same from each state. None if there are too many.
    """

    labels: NDArray[np.int32]
    time: Vector
    from_start: Vector
    chances: Vector | None


def absorption(mdp: TabularMDP, policy: NDArray[Any], most: int) -> Absorption | None:
    """For a model without episodes. None unless some state absorbs, or classes vie.

    Each column of `chances` takes a solve, so there are at most `most`.
    """
    builder = ChainBuilder(mdp)
    with np.errstate(all="ignore"):
        run = LongRun(builder.chains(policy[None])[0], builder.durations)
        labels, closed = run.labels, run.labels >= 0
        sizes = np.bincount(labels[closed])
        if closed.all() or (len(sizes) == 1 and sizes[0] > 1):
            return None
        shares = run.stationary(builder.start).astype(float)
        inside = ((labels == k).astype(float) for k in range(len(sizes)))
        chances = None
        if len(sizes) <= most:
            chances = np.stack([run.gain(x) for x in inside], 1).astype(float)
        time = run.until_closed().astype(float) / (mdp.rate or 1)
    return Absorption(
        labels, time, np.bincount(labels[closed], shares[closed]), chances
    )
