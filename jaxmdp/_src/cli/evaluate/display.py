"""A `Report` as people read it: a ranked table, its guarantee, and a figure."""

from pathlib import Path

import numpy as np

from jaxmdp._src.base import wording
from jaxmdp._src.cli import terminal
from jaxmdp._src.cli.evaluate import states
from jaxmdp._src.cli.evaluate.report import FIGURES, Report
from jaxmdp._src.plot import figures, intervals

_SAMPLED = "sampled by coupling from the past (cftp)"
_METHODS = {
    "exact": "solved from the table (exact)",
    "cftp": _SAMPLED,
    "both": f"{_SAMPLED} and solved from the table (exact)",
}


def show(report: Report) -> None:
    """Prints the report."""
    request = report.request
    if not report.rewarded:
        terminal.paragraph(f"{request.model} has no rewards, so every gain is 0.")
        _show_states(report)
        return
    order = "lowest" if request.minimize else "highest"
    terminal.paragraph(f"{request.model}: {_quantity(report)}, {order} first", "bold")
    terminal.paragraph("")
    _ranked_table(report)
    if report.sampled and _others(report):
        terminal.paragraph("")
        _other_intervals(report)
    _show_states(report)
    terminal.paragraph("")
    for sentence in _explanation(report):
        terminal.paragraph(sentence)


def _show_states(report: Report) -> None:
    if report.by_state is None:
        return
    policies = dict(zip(report.names, report.by_state, strict=True))
    if not report.rewarded and all(x == report.by_state[0] for x in report.by_state):
        policies = {report.names[0]: report.by_state[0]}
    terminal.paragraph("")
    states.show(
        policies, every=report.request.states, continuous=report.continuous_time
    )


def plot(report: Report, path: Path) -> None:
    """Saves the intervals by policy, with exact values where they are known."""
    order, figure = report.ranked(), report.figure
    columns = {key: column[order] for key, column in report.columns.items()}
    estimates = None
    if report.sampled:
        lower, upper = FIGURES[figure]
        estimates = (columns[figure], columns[lower], columns[upper])
    drawn = intervals.interval_figure(
        [report.names[index] for index in order],
        estimates=estimates,
        exact=columns.get(f"exact_{figure}") if report.sampled else columns[figure],
        title=report.request.model,
        quantity=_quantity(report),
        confidence=_confidence(report),
    )
    figures.save(drawn, path)


def _time(report: Report) -> str:
    return "unit time" if report.continuous_time else "step"


def _quantity(report: Report) -> str:
    if report.objective == "episode":
        discount, steps = report.request.discount, report.request.max_episode_steps
        name = f"return discounted by {discount}" if discount else "return per episode"
        return name + (f" within {wording.counted(steps, 'step')}" if steps else "")
    paid = "cost" if report.request.minimize else "reward"
    return f"long-run {paid} per {_time(report)}"


def _confidence(report: Report) -> str:
    delta = report.request.delta
    return f"{100 - 100 * delta:.10g}%" if delta >= 1e-6 else f"1 - {delta:g}"


def _heading(report: Report, figure: str) -> str:
    if figure == "gain":
        return "gain" if report.objective == "step" else f"per {_time(report)}"
    return figure.removeprefix("episode_")


def _others(report: Report) -> list[str]:
    return [key for key in FIGURES if key in report.columns and key != report.figure]


def _exact_cells(report: Report, key: str) -> list[str]:
    return [wording.exact_text(value) for value in report.columns[key]]


def _sampled_cells(report: Report, figure: str) -> dict[str, list[str]]:
    """A figure and its interval, with the decimals that the narrowest one needs."""
    values, lower, upper = (report.columns[key] for key in (figure, *FIGURES[figure]))
    known = np.isfinite(lower) & np.isfinite(upper) & (lower < upper)
    margins = (upper[known] - lower[known]) / 2
    if figure == report.figure and report.epsilon is not None:
        decimals = wording.decimals_for(report.epsilon)
    else:
        decimals = wording.decimals_for(np.median(margins)) - 1 if known.any() else 3
    ends = [
        wording.interval_text(*pair, decimals)
        for pair in zip(lower, upper, strict=True)
    ]
    return {
        _heading(report, figure): [wording.rounded(x, decimals) for x in values],
        "lower": [low for low, _ in ends],
        "upper": [high for _, high in ends],
    }


def _ranked_table(report: Report) -> None:
    cells = {"policy": report.names}
    if report.sampled:
        cells |= _sampled_cells(report, report.figure)
        if report.method == "both":
            cells["exact"] = _exact_cells(report, f"exact_{report.figure}")
        cells["copies"] = [f"{count:,}" for count in report.columns["num_copies"]]
    else:
        for figure in (report.figure, *_others(report)):
            cells[_heading(report, figure)] = _exact_cells(report, figure)
        if "truncated" in report.columns:
            cells["share cut"] = _exact_cells(report, "truncated")
    left = [1]
    if report.columns["status"].any():
        cells["status"] = [entry["status"] for entry in report.entries()]
        left.append(len(cells))
    rows = [
        [str(rank), *(column[index] for column in cells.values())]
        for rank, index in enumerate(report.ranked(), 1)
    ]
    terminal.table(["#", *cells], rows, left=left)


def _other_intervals(report: Report) -> None:
    columns = [("policy", report.names)]
    for figure in _others(report):
        columns += _sampled_cells(report, figure).items()
    rows = [[cells[index] for _, cells in columns] for index in report.ranked()]
    terminal.table([heading for heading, _ in columns], rows)


def _explanation(report: Report) -> list[str]:
    sentences = [f"Method: {_METHODS[report.method]}."]
    if report.sampled and report.by_state:
        sentences.append("The states' shares are solved from the table.")
    if "episode_length" in report.columns:
        sentences.append("Episodes: when one ends, the next starts in the same step.")
    if report.sampled:
        sentences.append(f"Guarantee: {_guarantee(report)}")
    if report.num_calls is not None:
        sentences.append(f"Simulator calls: {report.num_calls:,} in all.")
    if report.method == "both":
        sentences.append(_coverage(report))
    if report.request.selecting:
        sentences.append(_verdict(report))
    return sentences


def _guarantee(report: Report) -> str:
    holds = f"with probability {_confidence(report)}, all the intervals hold"
    width = 2 * (report.epsilon or 0)
    if report.request.selecting:
        holds += ", the winner's too"
    elif report.shortfall is None:
        holds += f". Each {_heading(report, report.figure)}'s is at most {width:g} wide"
    else:
        holds += f", though some are wider than the {width:g} that was asked for"
    if report.request.all_policies:
        return f"{holds}. They hold for every deterministic policy, however chosen."
    return f"{holds}. They hold only for policies chosen before seeing these samples."


def _coverage(report: Report) -> str:
    known = [agrees for agrees in report.agreement() if agrees is not None]
    return f"Check: {sum(known)} of {len(known)} exact values lie in their intervals."


def _verdict(report: Report) -> str:
    if report.best is None:
        return "Best: not decided."
    name = report.names[report.best]
    if not report.sampled:
        return f"Best: {name}."
    return (
        f"Best: {name}. No other policy here beats it by more than {report.epsilon:g}."
    )
