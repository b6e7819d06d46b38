"""The long-run share of each state, and absorption, as JSON and as tables."""

from typing import Any

import numpy as np

from jaxmdp._src.base import wording
from jaxmdp._src.cli import terminal
from jaxmdp._src.exact.absorption import absorption
from jaxmdp._src.io.labels import labels_of
from jaxmdp._src.models.table import TabularMDP

_MOST_ROWS, _MOST_ENDS = 40, 12


def has_no_rewards(table: TabularMDP) -> bool:
    """Whether every gain is 0, so that the questions must be about the states."""
    return not table.transitions.rewards.any()


def describe(
    table: TabularMDP, policy: Any, shares: Any, absorbing: bool
) -> dict[str, Any]:
    """The keys that a policy's JSON entry gains."""
    names = labels_of(table)[0].names or list(map(str, range(table.num_states)))
    facts: dict[str, Any] = {
        "stationary": dict(zip(names, shares.tolist(), strict=True))
    }
    if not absorbing or (found := absorption(table, policy, _MOST_ENDS)) is None:
        return facts
    _, firsts, sizes = np.unique(found.labels, return_index=True, return_counts=True)
    ends = [
        names[first] + (f" and {size - 1:,} more" if size > 1 else "")
        for first, size in zip(firsts[1:], sizes[1:], strict=True)
    ]

    def passage(time: Any, chances: Any) -> dict[str, Any]:
        by_end = (
            None if chances is None else dict(zip(ends, chances.tolist(), strict=True))
        )
        return {"time": float(time), "chances": by_end}

    started = table.start > 0
    facts["absorption"] = passage(
        table.start[started] @ found.time[started], found.from_start
    )
    facts["absorption"]["by_state"] = {
        names[s]: passage(
            found.time[s], None if found.chances is None else found.chances[s]
        )
        for s in np.flatnonzero(found.labels < 0)
    }
    return facts


def show(policies: dict[str, dict[str, Any]], *, every: bool, continuous: bool) -> None:
    """Prints what `describe` found for each named policy. Only `every` is uncut."""
    most = None if every else _MOST_ROWS
    shares = [facts["stationary"] for facts in policies.values()]
    names = list(shares[0])
    if most and len(names) > most:
        names.sort(key=lambda name: -max(by_name[name] for by_name in shares))
    terminal.paragraph("Long-run share of time in each state, from the start", "bold")
    rows = [
        [name, *(wording.exact_text(x[name]) for x in shares)] for name in names[:most]
    ]
    _table(["state", *(policies if len(policies) > 1 else ["share"])], rows, len(names))
    for policy, facts in policies.items():
        if (found := facts.get("absorption")) is None:
            continue
        under = f" under {policy}" if len(policies) > 1 else ""
        terminal.paragraph("")
        terminal.paragraph(
            f"Mean time to absorption{under}, and the chance of each end", "bold"
        )
        chances = found["chances"]
        ends = list(chances)
        if len(ends) > _MOST_ENDS:
            ends = sorted(ends, key=lambda end: -chances[end])[:_MOST_ENDS]
        passages = [("(the start)", found), *found["by_state"].items()]
        rows = [
            [
                name,
                *map(
                    wording.exact_text,
                    [
                        x["time"],
                        *((x["chances"] or {}).get(end, np.nan) for end in ends),
                    ],
                ),
            ]
            for name, x in passages[:most]
        ]
        _table(["from", "time" if continuous else "steps", *ends], rows, len(passages))
        if len(ends) < len(chances):
            terminal.paragraph(f"These are the likeliest of {len(chances):,} ends.")


def _table(header: list[str], rows: list[list[str]], total: int) -> None:
    terminal.table(header, rows)
    if len(rows) < total:
        terminal.paragraph(f"{total - len(rows):,} more; --states shows them all.")
