"""The figure of an `Evaluation`, a `Selection` or a `Comparison`."""

import math
import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from jaxmdp._src.base.pytrees import is_traced
from jaxmdp._src.base.status import Status
from jaxmdp._src.evaluation import tables
from jaxmdp._src.plot import intervals
from jaxmdp._src.plot.figures import literal, new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_TICKS = 16
_MOST_PANELS = 16
_LETTERS_PER_INCH = 11


def figure_of(result: Any, *, title: str | None, sort: bool) -> "Figure":
    """A panel for each metric: ranked rows, or else a curve in the given order."""
    if is_traced(result):
        raise ValueError("plot is eager; return the result from jit or vmap first")
    compares = hasattr(result, "baseline")
    shown = "difference" if compares else tables.objective_of(result)
    panels = tables.by_metric(result, shown)
    if len(panels) > _MOST_PANELS:
        raise ValueError(
            f"{len(panels)} metrics are too many to plot, past {_MOST_PANELS}; "
            "to_dict() has them all"
        )
    names = tables.names_of(result)
    marked, role = _marked(result)
    order = _ranking(result, panels) if sort else np.arange(len(names))
    figure, all_axes = _layout(len(panels), len(names), sort)
    quantity = _quantity(result)
    notes = [] if None in panels else [f"each metric is a {quantity}, unless a ratio"]
    for axes, (metric, estimates) in zip(all_axes, panels.items(), strict=True):
        ordered = [np.asarray(values, float)[order] for values in estimates]
        if compares:
            (axes.axvline if sort else axes.axhline)(0, c="0.4", lw=0.8)
        intervals.draw_estimates(axes, ordered, "interval", as_curve=not sort)
        if marked is not None:
            place = list(order).index(marked)
            point = (ordered[0][place], place + 1)[:: 1 if sort else -1]
            style, size = ("D", 6) if compares else ("*", 12)
            axes.plot(*point, style, c="C1", ms=size, zorder=4, label=role)
        label = _label(metric, quantity)
        axes.set(**{"xlabel" if sort else "ylabel": label})
        intervals.tidy(axes)
    if sort:
        intervals.name_rows(all_axes[0], [names[index] for index in order])
    else:
        _name_columns(all_axes[-1], names)
    _caption(figure, all_axes[0], result, title, notes)
    return figure


def _marked(result: Any) -> tuple[int | None, str]:
    if hasattr(result, "baseline"):
        return result.baseline, "baseline"
    role = "best" if np.all(result.status == Status.OK) else "in the lead"
    return getattr(result, "index", None), role


def _ranking(result: Any, panels: dict[Any, list[Any]]) -> NDArray[Any]:
    """Best first."""
    metric = getattr(result, "metric", None)
    values = np.asarray(panels.get(metric, next(iter(panels.values())))[0], float)
    costs = tables.evaluation_in(result)._labels.minimize
    return np.argsort(values if costs else -values, kind="stable")


def _layout(num_panels: int, count: int, sort: bool) -> tuple["Figure", list["Axes"]]:
    if sort:
        width, height = max(7.0, 1.5 + 3.0 * num_panels), intervals.height_for(count)
        figure = new_figure(width, height + 0.8)
        grid = figure.subplots(1, num_panels, sharey=True, squeeze=False)
    else:
        figure = new_figure(7.0, 2.2 + 2.2 * num_panels)
        grid = figure.subplots(num_panels, 1, sharex=True, squeeze=False)
    return figure, list(grid.flat)


def _quantity(result: Any) -> str:
    if tables.objective_of(result) == "gain":
        name = "long-run average per step"
    elif tables.evaluation_in(result).episode_length is None:
        name = "discounted return"
    else:
        name = "return per episode"
    return f"difference in {name}" if hasattr(result, "baseline") else name


def _label(metric: str | int | None, quantity: str) -> str:
    if metric is None:
        return quantity
    name = metric if isinstance(metric, str) else f"reward {metric}"
    return literal(intervals.shortened(name))


def _name_columns(axes: "Axes", names: list[str]) -> None:
    places = range(0, len(names), math.ceil(len(names) / _MOST_TICKS))
    labels = [literal(intervals.shortened(names[place])) for place in places]
    crowded = len(labels) * (max(map(len, labels)) + 1) > 6 * _LETTERS_PER_INCH
    slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(np.add(places, 1), labels, **(slant if crowded else {}))
    axes.set(xlabel="policy", xlim=(0.5, len(names) + 0.5))


def _caption(
    figure: "Figure", axes: "Axes", result: Any, title: str | None, notes: list[str]
) -> None:
    """The title and the verdict above, and the guarantee with the legend below."""
    verdict = tables.verdict(result)
    if title is None and verdict is None:
        title = f"{_quantity(result).capitalize()}, by policy"
    heading = [title, verdict and verdict[0].upper() + verdict[1:]]
    statuses = set(tables.columns(result)["status"]) - {"ok"}
    notes = [
        tables.caption(result),
        *notes,
        *tables.evaluation_in(result)._labels.notes,
    ]
    if statuses:
        notes.append(f"some policies have the status {', '.join(sorted(statuses))}")

    def wrapped(lines: list[Any], letters_per_inch: int) -> str:
        width = int(letters_per_inch * figure.get_figwidth())
        return "\n".join(textwrap.fill(literal(line), width) for line in lines if line)

    figure.suptitle(wrapped(heading, _LETTERS_PER_INCH - 1))
    figure.legend(
        *axes.get_legend_handles_labels(),
        loc="outside lower center",
        ncols=3,
        frameon=False,
        title=wrapped(notes, _LETTERS_PER_INCH + 2),
        title_fontsize="small",
    )
