"""A progress bar, and a time limit."""

import contextlib
import datetime
import time
from collections.abc import Callable, Iterator

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from jaxmdp._src.evaluation.goals import Precision
from jaxmdp._src.evaluation.tally import Tally


class OutOfTime(Exception):
    """Ends the sampling between two calls of a kernel."""


class Clock:
    """It starts when it is made. Compiling counts, and is never cut short."""

    def __init__(self, max_seconds: float | None) -> None:
        if max_seconds is not None and not max_seconds > 0:
            raise ValueError(f"max_seconds must be positive, not {max_seconds}")
        self.limited = max_seconds is not None
        self._end = time.monotonic() + (max_seconds or np.inf)

    def left(self) -> float:
        return self._end - time.monotonic()

    def check(self) -> None:
        if self.left() <= 0:
            raise OutOfTime


@contextlib.contextmanager
def bar(
    shown: bool, goal: Precision, clock: Clock
) -> Iterator[Callable[[Tally, float], None]]:
    """Gives `update(tally, seconds_a_copy)`, which draws on standard error."""
    if not shown:
        yield lambda *_: None
        return
    columns = BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=Console(stderr=True)) as progress:
        task = progress.add_task("compiling", total=None)

        def update(tally: Tally, pace: float) -> None:
            running, done = tally.running, tally.count.sum()
            count, excess = tally.count[running], goal.excess(tally)[running]
            # A width shrinks as the root of the count. A race may end sooner.
            least = np.maximum(tally.bound.least_count(tally.level), 2 * count)
            needed = np.where(
                np.isfinite(excess), count * np.nan_to_num(excess, posinf=0) ** 2, least
            )
            more = float(np.maximum(needed - count, 0).sum())
            left = datetime.timedelta(
                seconds=round(np.clip(more * pace, 0, min(max(clock.left(), 0), 1e9)))
            )
            text = f"{len(running)} of {len(tally.count)} policies, about {left} left"
            text = text if len(running) else "done"
            progress.update(
                task, total=max(done + more, 1), completed=done, description=text
            )

        yield update
