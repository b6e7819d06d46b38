"""The results of `evaluate` and `select`, and their forms as JSON and CSV."""

import csv
import dataclasses
import io
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxmdp._src.base.files import atomic_write
from jaxmdp._src.base.status import Status
from jaxmdp._src.cli import terminal
from jaxmdp._src.cli.evaluate.request import Request
from jaxmdp._src.io.csv.cells import as_cell

Columns = dict[str, NDArray[Any]]
"""One array `[P]` for each key of a policy's JSON entry, but its name."""

FIGURES = {
    "gain": ("lower", "upper"),
    "episode_return": ("episode_return_lower", "episode_return_upper"),
    "episode_length": ("episode_length_lower", "episode_length_upper"),
}
"""Each figure, with the ends of its interval."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Report:
    """Everything that is printed or saved. Policies are in the order given."""

    request: Request
    method: str
    objective: str
    continuous_time: bool
    names: list[str]
    columns: Columns
    by_state: list[dict[str, Any]] | None = None  # From `states.describe`.
    rewarded: bool = True
    epsilon: float | None = None
    best: int | None = None
    num_calls: int | None = None
    shortfall: str | None = None  # Why the run was cut short, if it was.

    @property
    def figure(self) -> str:
        """The column that policies are ranked by."""
        return "gain" if self.objective == "step" else "episode_return"

    @property
    def sampled(self) -> bool:
        """Whether the figures are estimates."""
        return self.method != "exact"

    def ranked(self) -> list[int]:
        """The policies, best first. Those without a finite figure come last."""
        values = self.columns[self.figure]
        costs = values if self.request.minimize else -values
        known = np.isfinite(costs) & (self.columns["status"] != Status.NEVER_FINISHES)
        order = np.argsort(np.where(known, costs, np.inf), kind="stable")
        return sorted(order.tolist(), key=lambda index: index != self.best)

    def agreement(self) -> list[bool | None]:
        """Whether each exact value lies in its interval. None if there is no value."""
        exact = self.columns[f"exact_{self.figure}"]
        lower, upper = (self.columns[key] for key in FIGURES[self.figure])
        # A solver's own rounding can put a value just outside the reward range.
        inside = np.isclose(np.clip(exact, lower, upper), exact, rtol=1e-12, atol=0)
        known = ~np.isnan(exact) & (self.columns["status"] != Status.NEVER_FINISHES)
        known &= ~(np.isnan(lower) | np.isnan(upper))
        return [
            bool(x) if sure else None for x, sure in zip(inside, known, strict=True)
        ]

    def entries(self) -> list[dict[str, Any]]:
        """One dictionary for each policy."""
        columns = {key: column.tolist() for key, column in self.columns.items()}
        columns["status"] = [Status(code).name.lower() for code in columns["status"]]
        if self.method == "both":
            columns["agrees"] = self.agreement()
        return [
            {"name": name}
            | {key: column[index] for key, column in columns.items()}
            | (self.by_state[index] if self.by_state else {})
            for index, name in enumerate(self.names)
        ]

    def as_json(self) -> str:
        """The document of `--json`."""
        request = self.request
        document: dict[str, Any] = {
            "schema": 1,
            "method": self.method,
            "model": request.model,
            "objective": self.objective,
            "minimize": request.minimize,
            "continuous_time": self.continuous_time,
            **request.horizon,
        }
        if self.method == "both":
            document["agrees"] = False not in self.agreement()
        if self.sampled:
            document |= {
                "epsilon": self.epsilon,
                "delta": request.delta,
                "seed": request.seed,
                "all_policies": request.all_policies,
            }
        if self.num_calls is not None:
            document["num_calls"] = self.num_calls
        if request.selecting:
            document["best"] = None if self.best is None else self.names[self.best]
        return terminal.strict_json(document | {"policies": self.entries()})

    def as_csv(self) -> str:
        """One row for each policy. A figure that is not defined is an empty cell."""
        entries = self.entries()
        text = io.StringIO()
        for index, entry in enumerate(entries):
            entry["name"] = as_cell(entry["name"])
            entry.pop("absorption", None)
            for state, share in entry.pop("stationary", {}).items():
                entry[f"stationary {state}"] = share
            entry |= {key: None for key, value in entry.items() if value != value}
            if self.request.selecting:
                entry["best"] = int(index == self.best)
        writer = csv.DictWriter(text, entries[0])
        writer.writeheader()
        writer.writerows(entries)
        return text.getvalue()

    def save(self, path: Path) -> None:
        """Writes CSV or JSON, by the extension."""
        text = self.as_csv() if path.suffix.lower() == ".csv" else self.as_json() + "\n"
        with atomic_write(path) as file:
            file.write(text.encode())


def exact_columns(values: Any, objective: str) -> Columns:
    """The columns of `exact.evaluate`'s result: each interval is one point."""
    columns: Columns = {}
    for figure, ends in FIGURES.items():
        if (column := getattr(values, figure)) is not None:
            columns |= dict.fromkeys((figure, *ends), np.asarray(column) + 0.0)
    status = np.full(len(values.gain), Status.OK)
    if objective == "episode":
        status[np.isnan(values.episode_return)] = Status.NEVER_FINISHES
    if values.truncated is not None:
        columns["truncated"] = values.truncated
    return columns | {"num_copies": np.zeros_like(status), "status": status}


def sampled_columns(evaluation: Any) -> Columns:
    """The columns of an `Evaluation`."""
    keys = [key for figure, ends in FIGURES.items() for key in (figure, *ends)]
    found = {key: getattr(evaluation, key) for key in (*keys, "num_copies", "status")}
    return {key: np.asarray(value) for key, value in found.items() if value is not None}
