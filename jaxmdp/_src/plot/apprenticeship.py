"""An apprentice beside its expert: convergence, features and occupancy."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from jaxmdp._src.plot.figures import literal, new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Both = tuple[NDArray[Any], NDArray[Any]]
"""The expert's, then the apprentice's."""

_WHO = (("expert", "0.6"), ("apprentice", "C0"))
_MOST_NAMES = 25
_LONGEST_NAME = 24


def apprentice_figure(
    names: Sequence[str], *, means: Both, shares: Both, bounds: NDArray[Any]
) -> "Figure":
    """`bounds` is `[2, rounds]`. With no rounds, convergence is left out."""
    figure = new_figure(10.0, 7.0)
    top = ["rounds" if bounds.size else "features", "features"]
    mosaic: Any = [top, ["shares", "shares"]]
    panels = figure.subplot_mosaic(mosaic, height_ratios=[3, 2])
    if bounds.size:
        _convergence(panels["rounds"], bounds)
    _features(panels["features"], names, means)
    _occupancy(panels["shares"], shares)
    for axes in panels.values():
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def _convergence(axes: "Axes", bounds: NDArray[Any]) -> None:
    rounds = np.arange(bounds.shape[1]) + 1
    axes.fill_between(rounds, *bounds, color="0.93")
    axes.plot(rounds, bounds[1], ".-", c="C3", ms=3, label="no policy can exceed")
    axes.plot(rounds, bounds[0], ".-", c="C0", ms=3, label="the mixture so far")
    axes.set(title="Convergence", xlabel="round", ylabel="worst-case advantage")
    axes.set_xscale("log")
    axes.legend(frameon=False)


def _features(axes: "Axes", names: Sequence[str], means: Both) -> None:
    rows = np.arange(len(names)) + 1
    for (who, colour), values, shift in zip(_WHO, means, (-0.2, 0.2), strict=True):
        axes.barh(rows + shift, values, 0.4, color=colour, label=who)
    if len(names) <= _MOST_NAMES:
        axes.set_yticks(rows, [literal(name[:_LONGEST_NAME]) for name in names])
    axes.set(title="Features", xlabel="long-run mean", ylim=(len(names) + 0.6, 0.4))
    axes.legend(frameon=False)


def _occupancy(axes: "Axes", shares: Both) -> None:
    edges = np.arange(len(shares[0]) + 1) - 0.5
    for (who, colour), values, fill in zip(_WHO, shares, (True, False), strict=True):
        axes.stairs(values, edges, fill=fill, color=colour, label=who)
    axes.set(title="Occupancy", xlabel="state", ylabel="share of time")
    axes.locator_params(axis="x", integer=True)
    axes.legend(frameon=False)
