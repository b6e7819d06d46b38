"""A `Report` as a figure."""

import math
from pathlib import Path

from jaxmdp._src.cli.evaluate import display
from jaxmdp._src.cli.evaluate.report import FIGURES, Report
from jaxmdp._src.plot import figures, intervals


def save(report: Report, path: Path) -> None:
    """Saves the intervals by policy, in a panel for each metric."""
    order, key, count = report.ranked(), report.figure, len(report.metrics) or 1
    names = [report.names[i] + " (best)" * (i == report.best) for i in order]
    exact = {"exact": key, "both": f"exact_{key}"}.get(report.method)
    metrics = sorted(range(count), key=lambda metric: metric != report.metric)
    figure = figures.new_figure(7.0, count * intervals.height_for(len(names)))
    panels = figure.subfigures(count, 1, squeeze=False)[:, 0]
    for metric, panel in zip(metrics, panels, strict=True):
        value, lower, upper = (
            report.column(name, metric)[order] for name in (key, *FIGURES[key])
        )
        intervals.interval_figure(
            names,
            estimates=(value, lower, upper) if report.sampled else None,
            exact=None if exact is None else report.column(exact, metric)[order],
            title=report.request.model if metric == report.metric else "",
            quantity=figures.literal(display.quantity(report, metric)),
            confidence=(
                f"{display.confidence(report)} {report.guarantee} ({report.sampler})"
            ),
            panel=panel,
        )
        marks = report.limits.get(metric, ()) if report.baseline is None else (0,)
        for mark in filter(math.isfinite, marks):
            panel.axes[0].axvline(mark, color="0.3", lw=1, ls="--")
    figures.save(figure, path)
