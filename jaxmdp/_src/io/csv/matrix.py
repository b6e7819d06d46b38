"""A transition matrix in a CSV file, with or without labels."""

import dataclasses

import numpy as np
from numpy.typing import NDArray

from jaxmdp._src.io.csv.cells import from_cell
from jaxmdp._src.io.csv.directions import without_directions
from jaxmdp._src.io.csv.headers import role_of
from jaxmdp._src.io.csv.sheets import Sheet, is_number
from jaxmdp._src.io.csv.state_tables import check_once
from jaxmdp._src.io.labels import Labels
from jaxmdp._src.io.listing import Listing
from jaxmdp._src.io.reading import listed, note, quoted

_LIST_HEADER = (
    "a list of transitions needs a header such as "
    "state,action,next_state,probability,reward"
)


def read_matrix(sheet: Sheet, rates: bool) -> Listing:
    """A row for each state, or each state and action, and a column for each state."""
    sheet, state, action = _layout(without_directions(_tidied(sheet)))
    columns = [i for i in range(sheet.width) if i not in (state, action)]
    headings = [sheet.header[i] for i in columns] if sheet.header else []
    rows = [] if state is None else sheet.texts(state).tolist()
    states = (
        _states(rows, headings) if rows or headings else Labels("state", len(columns))
    )
    targets = _targets(states, headings) if headings else np.arange(len(columns))
    sources = targets if state is None else states.column(sheet, state)
    actions, choices = Labels("action", 1), np.zeros(len(sheet), np.int64)
    if action is not None:
        actions = Labels.collect("action", sheet.texts(action))
        choices = actions.column(sheet, action)
    check_once(sheet, sources, choices)
    matrix = sheet.block(columns, blank=0.0)
    filled, entries = np.nonzero(matrix)
    listing = Listing(
        states=states,
        actions=actions,
        sources=sources[filled],
        choices=choices[filled],
        successors=(targets if headings or state is None else sources)[entries],
        weights=matrix[filled, entries],
        lines=sheet.lines[filled],
        continuous=rates,
    )
    listing.named[:] = bool(headings)
    if states.order and action is not None:
        note(
            "its states are put in rising order, which a policy without states follows"
        )
    return listing


def _states(rows: list[str], headings: list[str]) -> Labels:
    """The rows' labels, or the columns' if some state has only a column."""
    across = Labels.collect("state", headings)
    found = {across.find(from_cell(label)) for label in rows}
    labels = headings if None not in found and len(found) < across.count else rows
    states = Labels.collect("state", labels)
    order = tuple(dict.fromkeys(states.index(from_cell(label)) for label in labels))
    in_place = order == tuple(range(states.count))
    return states if in_place else dataclasses.replace(states, order=order)


def _targets(states: Labels, headings: list[str]) -> NDArray[np.int64]:
    """The state of each column."""
    found = [states.find(from_cell(name)) for name in headings]
    if set(found) == {None}:
        raise ValueError(
            f"it is neither a matrix nor a list of transitions: none of the headings "
            f"{listed(headings)} labels a row, and {_LIST_HEADER}"
        )
    if None in found:
        name = quoted(headings[found.index(None)])
        raise ValueError(f"the matrix has a column {name}, but no such row")
    counts = np.bincount(np.array(found), minlength=states.count)
    for state in np.flatnonzero(counts != 1)[:1]:
        raise ValueError(
            f"the matrix has {counts[state]} columns for {states.describe(state)}"
        )
    return np.array(found)


def _tidied(sheet: Sheet) -> Sheet:
    """Under a header of names: the rows' labels first, and no column of remarks."""
    first, order = sheet.cells[0].tolist(), list(range(sheet.width))
    if len(sheet) < 2 or not _are_names(first):
        return sheet
    if first.count("") == 1 and (sheet.cells[1:, first.index("")] != "").all():
        order.insert(0, order.pop(first.index("")))
    remarks = [i for i in order[2:] if _are_names(sheet.cells[1:, i].tolist())]
    # A state's column may be all faults, such as n/a, which are not to be skipped.
    if remarks := [
        i
        for i in remarks
        if role_of(first[i]) is None and first[i] not in sheet.cells[1:, order[:2]]
    ]:
        names = listed([first[column] for column in remarks])
        note(f"these columns hold no numbers, and are not used: {names}")
    kept = [column for column in order if column not in remarks]
    return (
        sheet
        if kept == list(range(sheet.width))
        else dataclasses.replace(sheet, cells=sheet.cells[:, kept])
    )


def _layout(sheet: Sheet) -> tuple[Sheet, int | None, int | None]:
    """The sheet with its header, if any, and its columns of states and of actions."""
    first, left = sheet.cells[0].tolist(), sheet.cells[:, 0].tolist()
    rows, width = len(sheet), sheet.width
    roles = [role_of(cell) for cell in first[:2]]
    same_labels = set(left[1:]) == set(first[1:]) and len(set(left[1:])) == width - 1
    if set(roles) == {"state", "action"} and not same_labels:
        return sheet.with_header(), roles.index("state"), roles.index("action")
    if same_labels and not is_number(first[0]) and "" not in first[1:]:
        return sheet.with_header(), 0, None
    some_labels = {*left[1:]} < {*first[1:]} and len({*first[1:]}) == width - 1 >= rows
    if rows > 1 and some_labels and not is_number(first[0]) and "" not in first[1:]:
        return sheet.with_header(), 0, None
    if _are_names(first[1:]) and _are_names(left[1:]):
        return sheet.with_header(), 0, None
    counting = (range(width), range(1, width + 1))
    numbered = any(first == list(map(str, numbers)) for numbers in counting)
    if rows == width + 1 and (numbered or _are_names(first)):
        return sheet.with_header(), None, None
    if rows + 1 == width and _are_names(left):
        return sheet, 0, None
    counted = any(left[1:] == list(map(str, range(n, rows - 1 + n))) for n in (0, 1))
    if counted and rows > 1 and not is_number(first[0]) and _are_names(first[1:]):
        # The row numbers that pandas and R write.
        return _layout(dataclasses.replace(sheet, cells=sheet.cells[:, 1:]))
    if rows == width:
        return sheet, None, None
    raise ValueError(
        f"it has {rows:,} row(s) of {width:,} cell(s) from line {sheet.lines[0]}, so "
        f"it is not a square matrix; {_LIST_HEADER}"
    )


def _are_names(cells: list[str]) -> bool:
    return any(cells) and not any(map(is_number, cells))
