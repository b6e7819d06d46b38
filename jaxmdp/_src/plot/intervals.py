"""Intervals by policy."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from jaxmdp._src.plot.figures import literal, new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_NAMES = 60
_LONGEST_NAME = 40


def interval_figure(
    names: Sequence[str],
    *,
    estimates: tuple[NDArray[Any], NDArray[Any], NDArray[Any]] | None,
    exact: NDArray[Any] | None,
    title: str,
    quantity: str,
    confidence: str,
    panel: Any = None,
) -> "Figure":
    """One row for each policy, from the top. `estimates` is (value, lower, upper).

    It is drawn on a new figure, or on `panel`, one of `panels`.
    """
    named = len(names) <= _MOST_NAMES
    figure: Figure = panel or new_figure(7.0, _height(len(names)))
    axes = figure.subplots()
    rows, size = np.arange(len(names)) + 1, 5 if named else 2
    if exact is not None:
        axes.plot(
            exact, rows, "|", c="C3", ms=2 * size, mew=1.5, zorder=3, label="exact"
        )
    if estimates is not None:
        values, lower, upper = estimates
        axes.plot(values, rows, "o", c="C0", ms=size - 1, label="estimate")
        _intervals(axes, rows, lower, upper, 1.6 * size, f"{confidence} interval")
    if named:
        axes.set_yticks(rows, [literal(_shortened(name)) for name in names])
    else:
        axes.set_ylabel("policy, by rank")
    axes.set_ylim(len(names) + 0.7, 0.3)
    axes.set(title=literal(_shortened(title)), xlabel=quantity, axisbelow=True)
    axes.grid(color="0.92")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def panels(count: int, rows: int) -> tuple["Figure", list[Any]]:
    """A figure, and its parts from the top, each with room for so many policies."""
    figure = new_figure(7.0, count * _height(rows))
    return figure, list(np.ravel(figure.subfigures(count)))


def _height(rows: int) -> float:
    return 1.6 + 0.24 * rows if rows <= _MOST_NAMES else 7.0


def _intervals(
    axes: "Axes",
    rows: NDArray[Any],
    lower: NDArray[Any],
    upper: NDArray[Any],
    width: float,
    label: str,
) -> None:
    """An unbounded end runs to the edge, where by default its bar would vanish."""
    ends = np.concatenate([lower, upper])
    axes.update_datalim([(end, 1) for end in ends[np.isfinite(ends)]])
    axes.autoscale_view()
    edges = axes.set_xlim(axes.get_xlim())
    lower, upper = np.clip([lower, upper], *edges)
    axes.hlines(rows, lower, upper, color="C0", alpha=0.35, lw=width, label=label)


def _shortened(name: str) -> str:
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[1 - half :]}"
