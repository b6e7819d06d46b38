"""A transition matrix in a CSV file, with or without labels."""

import numpy as np

from jaxmdp._src.io.cells import from_cell
from jaxmdp._src.io.headers import role_of
from jaxmdp._src.io.labels import Labels
from jaxmdp._src.io.listing import Listing
from jaxmdp._src.io.reading import listed
from jaxmdp._src.io.sheets import Sheet, is_number
from jaxmdp._src.io.state_tables import check_once


def read_matrix(sheet: Sheet, rates: bool) -> Listing:
    """A row for each state, or each state and action, and a column for each state."""
    sheet, state, action = _layout(sheet)
    columns = [i for i in range(sheet.width) if i not in (state, action)]
    headings = [sheet.header[i] for i in columns] if sheet.header else []
    if state is not None:
        states = Labels.collect("state", [*sheet.texts(state), *headings])
    elif headings:
        states = Labels.collect("state", headings)
    else:
        states = Labels("state", len(columns))
    targets = np.array(
        [states.index(from_cell(name)) for name in headings] or range(len(columns))
    )
    if not len(columns) == len(set(targets)) == states.count:
        raise ValueError(
            f"its rows and columns must name the same states, once each, but it has "
            f"{len(columns)} columns for {listed(states.names or range(states.count))}"
        )
    sources = targets if state is None else states.column(sheet, state)
    actions, choices = Labels("action", 1), np.zeros(len(sheet), np.int64)
    if action is not None:
        actions = Labels.collect("action", sheet.texts(action))
        choices = actions.column(sheet, action)
    check_once(sheet, sources, choices)
    matrix = sheet.block(columns, blank=0.0)
    rows, entries = np.nonzero(matrix)
    return Listing(
        states=states,
        actions=actions,
        sources=sources[rows],
        choices=choices[rows],
        successors=(targets if headings or state is None else sources)[entries],
        weights=matrix[rows, entries],
        lines=sheet.lines[rows],
        continuous=rates,
    )


def _layout(sheet: Sheet) -> tuple[Sheet, int | None, int | None]:
    """The sheet with its header, if any, and its columns of states and of actions."""
    first = sheet.cells[0].tolist()
    rows, width = len(sheet), sheet.width
    roles = [role_of(cell) for cell in first[:2]]
    names_below = [from_cell(cell) for cell in sheet.cells[1:, 0]]
    chain = sorted(names_below) == sorted(map(from_cell, first[1:])) and rows > 1
    if set(roles) == {"state", "action"} and not chain:
        return sheet.with_header(), roles.index("state"), roles.index("action")
    counting = (range(width), range(1, width + 1))
    numbered = any(first == list(map(str, numbers)) for numbers in counting)
    if rows == width + 1 and (numbered or not any(map(is_number, first))):
        return sheet.with_header(), None, None
    if rows + 1 == width and not any(map(is_number, sheet.cells[:, 0])):
        if not all(map(is_number, filter(None, first[1:]))):
            raise ValueError("its rows and columns must name the same states")
        return sheet, 0, None
    if rows == width:
        # A blank corner is either above the labels, or a probability of 0.
        if is_number(first[0]) or not (first[0] or chain or _has_text(first)):
            return sheet, None, None
        return sheet.with_header(), 0, None
    raise ValueError(
        f"it has {rows:,} rows of {width:,} cells from line {sheet.lines[0]}, so it is "
        "not a square matrix; a list of transitions needs a header such as "
        "state,action,next_state,probability,reward"
    )


def _has_text(cells: list[str]) -> bool:
    return not all(map(is_number, filter(None, cells)))
