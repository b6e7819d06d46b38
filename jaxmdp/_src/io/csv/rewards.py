"""Rewards that come in a CSV file of their own."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from jaxmdp._src.base.files import PathLike
from jaxmdp._src.io.csv.headers import role_of
from jaxmdp._src.io.csv.parsing import read_sheet
from jaxmdp._src.io.csv.sheets import Sheet
from jaxmdp._src.io.csv.state_tables import StateTable, check_once, state_table
from jaxmdp._src.io.listing import Listing
from jaxmdp._src.io.reading import CostWarning, listed, note, quoted


def reward_column(sheet: Sheet, reward: str | None) -> int | None:
    """The column that `reward` names, or else the first with a usual heading."""
    column = _find_reward(sheet, reward)
    if column is not None and "cost" in sheet.header[column].casefold():
        note(
            f"{quoted(sheet.header[column])} is a cost and is read as it stands, so "
            "rank policies with --minimize (minimize=True in Python)",
            CostWarning,
        )
    return column


def _find_reward(sheet: Sheet, reward: str | None) -> int | None:
    if reward is not None:
        for spelling in (str, str.casefold):
            if spelling(reward) in (header := list(map(spelling, sheet.header))):
                return header.index(spelling(reward))
        raise ValueError(
            f"no column is called {quoted(reward)}: {listed(sheet.header)}"
        )
    found = [name for name in sheet.header if role_of(name) == "reward"]
    if len(found) > 1:
        raise ValueError(f"{listed(found)} may each be the reward; set reward=NAME")
    return sheet.header.index(found[0]) if found else None


def add_rewards(listing: Listing, path: PathLike, reward: str | None) -> None:
    """Reads rewards by state, by state and action, or by transition."""
    sheet = read_sheet(path)
    if len(sheet) == 1 and sheet.width == listing.states.count and reward is None:
        listing.pair_rewards = sheet.block(range(sheet.width)).T
        return
    table = state_table(sheet, listing.states)
    sheet = table.sheet
    # In a grid the headings are names, which may well be "a" or "r".
    grid = table.columns_as(listing.actions) or table.columns_as(listing.states)
    column = None if grid and reward is None else reward_column(sheet, reward)
    if column is not None:
        _add_listed(listing, table, sheet.numbers(column))
    elif len(table.columns) == 1 or (not grid and sheet.find("action") is not None):
        table.take("action"), table.take("next_state")
        if len(table.columns) != 1:
            sheet.require("reward")
        _add_listed(listing, table, sheet.numbers(table.columns[0]))
    else:
        _add_grid(listing, table)


def _add_listed(listing: Listing, table: StateTable, values: NDArray[Any]) -> None:
    sheet = table.sheet
    action, successor = sheet.find("action"), sheet.find("next_state")
    width = 1 if action is None else listing.actions.count
    rows = table.states * width
    if action is not None:
        rows = rows + listing.actions.column(sheet, action)
    wanted = listing.sources if action is None else listing.pairs()
    if successor is None:
        check_once(sheet, rows)
        paid: Any = np.bincount(rows, values, listing.states.count * width)
        listing.pair_rewards = paid.reshape(-1, width)
        _note_missing(listing, np.isin(wanted, rows))
        return
    columns = listing.states.column(sheet, successor)
    check_once(sheet, rows, columns)
    shape = (listing.states.count * width, listing.states.count)
    matrix = sparse.csr_array((values, (rows, columns)), shape=shape)
    listing.rewards = matrix[wanted, listing.successors]
    keys = wanted * shape[1] + listing.successors
    _note_missing(listing, np.isin(keys, rows * shape[1] + columns))


def _add_grid(listing: Listing, table: StateTable) -> None:
    """A column for each action, or in a chain for each next state."""
    labels = listing.actions if listing.actions.count > 1 else listing.states
    order = table.columns_as(labels) if table.sheet.header else range(labels.count)
    if order is None or len(table.columns) != labels.count:
        raise ValueError(
            f"it needs a column called reward, or one for each of the {labels.count:,} "
            f"{labels.kind}s, but has {listed(table.headings() or table.columns)}"
        )
    check_once(table.sheet, table.states)
    grid = np.zeros((listing.states.count, labels.count))
    grid[table.states[:, None], order] = table.sheet.block(table.columns, blank=np.nan)
    columns = listing.choices if labels is listing.actions else listing.successors
    given = np.isin(listing.sources, table.states)
    _note_missing(listing, given & ~np.isnan(grid[listing.sources, columns]))
    grid = np.nan_to_num(grid)
    if labels is listing.actions:
        listing.pair_rewards = grid
    else:
        listing.rewards = grid[listing.sources, columns]


def _note_missing(listing: Listing, given: NDArray[np.bool_]) -> None:
    if (missing := ~given & (listing.weights > 0)).any():
        first = listing.states.describe(listing.sources[missing.argmax()])
        note(
            f"the rewards file has nothing for {missing.sum():,} transition(s), which "
            f"pay 0; the first leaves {first}"
        )
