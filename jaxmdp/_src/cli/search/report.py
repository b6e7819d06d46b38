"""What `jaxmdp search` prints."""

import decimal
import itertools
from typing import Any

import jax
import numpy as np

from jaxmdp._src.base import wording
from jaxmdp._src.base.status import Status
from jaxmdp._src.cli import terminal
from jaxmdp._src.cli.search.request import SearchRequest
from jaxmdp._src.search import gaussians
from jaxmdp._src.search.iteration import Search
from jaxmdp._src.search.policy_cost import PolicyCost
from jaxmdp._src.search.results import SearchResult
from jaxmdp._src.search.stationary import StationaryCost
from jaxmdp._src.search.task import Task

_MOST_SHOWN = 8
_VALUES = {"gain": "long-run average reward", "episode_return": "expected return"}
_SIDES = {
    "lower": ("at least", decimal.ROUND_FLOOR),
    "upper": ("at most", decimal.ROUND_CEILING),
}


def summarize(
    request: SearchRequest, task: Task, search: Search, result: SearchResult
) -> dict[str, Any]:
    """The JSON document, from which the text is made too."""
    done, status = len(result.history.objective), Status(int(result.status))
    if done < search.num_iterations:
        status = max(status, Status.INTERRUPTED)
    summary: dict[str, Any] = {
        "schema": 1,
        "task": request.task,
        "status": status.name.lower(),
        "delta": request.delta,
        "seed": request.seed,
        "num_iterations": done,
        "num_samples": search.num_samples,
        "num_fresh_samples": search.num_fresh_samples,
        "bound": float(result.bound),
        "mean_cost": float(result.mean_cost),
        "objective": float(result.history.objective[-1]),
        **_parameters(result.distribution),
        "constraints": [],
    }
    if result.violation_bound is not None and result.violation_rate is not None:
        pairs = zip(
            np.ravel(result.violation_bound).tolist(),
            np.ravel(result.violation_rate).tolist(),
            strict=True,
        )
        summary["constraints"] = [
            {"violation_bound": bound, "violation_rate": rate} for bound, rate in pairs
        ]
    if task.truth is not None:
        summary["truth"] = float(task.truth(result.distribution, task.params))
    if isinstance(task.cost_fn, StationaryCost):
        summary["gain_lower"] = float(task.cost_fn.gain_lower(result.bound))
    if isinstance(cost := task.cost_fn, PolicyCost):
        value = "episode_return" if cost.by_episode else "gain"
        side = "upper" if cost.minimize else "lower"
        summary[f"{value}_{side}"] = float(cost.value_bound(result.bound))
    return summary


def _parameters(distribution: gaussians.Distribution) -> dict[str, list[float]]:
    flat, _ = gaussians.flatten(distribution)
    if isinstance(flat, gaussians.Gaussian):
        std = np.exp(flat.log_std)
    else:
        std = np.linalg.norm(flat.scale_tril, axis=1)
    return {"mean": flat.mean.tolist(), "std": std.tolist()}


def _names(parameters: Any) -> list[str]:
    """Each number's path in the pytree, in the order of the flat vector."""
    return [
        jax.tree_util.keystr(path, simple=True, separator=".")
        + (str(list(index)) if index else "")
        or "x"
        for path, leaf in jax.tree.leaves_with_path(parameters)
        for index in np.ndindex(np.shape(leaf))
    ]


def show(summary: dict[str, Any], parameters: Any) -> None:
    """Prints the table, and the guarantee in words. `parameters` gives the names."""
    terminal.paragraph(
        f"{summary['task']}: {wording.counted(summary['num_iterations'], 'iteration')} "
        f"of {wording.counted(summary['num_samples'], 'run')}, then "
        f"{wording.counted(summary['num_fresh_samples'], 'fresh run')}"
    )
    terminal.paragraph("")
    if len(summary["mean"]) <= _MOST_SHOWN:
        entries = zip(_names(parameters), summary["mean"], summary["std"], strict=True)
        found = [(name, f"{mean:.5g}", f"{std:.3g}") for name, mean, std in entries]
        terminal.table(("parameter", "mean", "std"), found)
        terminal.paragraph("")
    rows = [_row("expected cost", summary["mean_cost"], summary["bound"])]
    for number, entry in enumerate(summary["constraints"], 1):
        name = f"chance of violation {number}"
        rows.append(_row(name, entry["violation_rate"], entry["violation_bound"]))
    terminal.table(("", "estimate", "at most"), rows)
    terminal.paragraph("")
    confidence = (100 * (1 - decimal.Decimal(repr(summary["delta"])))).normalize()
    claim = "the bounds hold together" if summary["constraints"] else "the bound holds"
    terminal.paragraph(
        f"With {confidence:f}% confidence {claim}, for parameters drawn anew in each "
        "run from the distribution found."
    )
    for value, side in itertools.product(_VALUES, _SIDES):
        if (figure := summary.get(f"{value}_{side}")) is not None:
            words, way = _SIDES[side]
            text = wording.rounded(figure, wording.decimals_for(summary["bound"]), way)
            terminal.paragraph(f"So the {_VALUES[value]} is {words} {text}.")
    if "truth" in summary:
        terminal.paragraph(f"The exact expected cost is {summary['truth']:.3g}.")


def shortfall(summary: dict[str, Any]) -> str:
    """Why the status is not ok."""
    status = Status[summary["status"].upper()]
    reason = "interrupted" if status == Status.INTERRUPTED else status.message
    return f"{reason}; the certificate is valid"


def _row(name: str, estimate: float, bound: float) -> tuple[str, str, str]:
    """The bound is rounded up, so that the printed one still holds."""
    decimals = wording.decimals_for(bound)
    upper = wording.rounded(bound, decimals, decimal.ROUND_CEILING)
    return name, wording.rounded(estimate, decimals), upper
