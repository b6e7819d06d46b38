"""Rewards that come in a CSV file of their own."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from jaxmdp._src.base.files import PathLike
from jaxmdp._src.io.csv.directions import without_directions
from jaxmdp._src.io.csv.headers import role_of
from jaxmdp._src.io.csv.parsing import read_sheet
from jaxmdp._src.io.csv.sheets import Sheet, is_number
from jaxmdp._src.io.csv.state_tables import StateTable, check_once, state_table
from jaxmdp._src.io.labels import as_integer
from jaxmdp._src.io.listing import Listing
from jaxmdp._src.io.reading import listed, note, note_if_cost, quoted


def reward_column(sheet: Sheet, reward: str | None) -> int | None:
    """The column that `reward` names, or else the first with a usual heading."""
    column = _find_reward(sheet, reward)
    if column is not None:
        note_if_cost(sheet.header[column])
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


def add_rewards(
    listing: Listing, path: PathLike, reward: str | None, state_column: bool | None
) -> None:
    """Reads rewards by state, by state and action, or by transition."""
    sheet, states = without_directions(read_sheet(path)), listing.states
    if len(sheet) == 1 and sheet.width == states.count and reward is None:
        sheet = Sheet(sheet.cells.T, sheet.lines.repeat(sheet.width), sheet.delimiter)
    table = state_table(sheet, states)
    if state_column is not False:
        table = _without_state_numbers(listing, table, reward, bool(state_column))
    sheet = table.sheet
    if table.by_name:
        listing.named[table.states] = True
    keys = {"state": table.states}
    # In a grid the headings are names, which may well be "a" or "r".
    grid = table.columns_as(listing.actions) or table.columns_as(states)
    if not grid and (column := table.take("action")) is not None:
        keys["action"] = listing.actions.column(sheet, column)
        named = sum(states.find(name) is not None for name in table.headings())
        if 1 < named == states.count < len(table.columns):
            table = table.without_remarks()
        grid = table.columns_as(states)
    column = None if grid and reward is None else reward_column(sheet, reward)
    listed_by = len(keys) > 1 or (not grid and sheet.find("next_state") is not None)
    if column is None and len(table.columns) > 1 and (grid or not listed_by):
        check_once(sheet, *keys.values())
        _add_grid(listing, table, keys)
        return
    if not grid and (successor := table.take("next_state")) is not None:
        keys["next_state"] = states.column(sheet, successor)
        listing.named[keys["next_state"]] = True
    if column is None:
        column = (
            table.columns[0] if len(table.columns) == 1 else sheet.require("reward")
        )
    check_once(sheet, *keys.values())
    _pay(listing, keys, sheet.numbers(column))


def _without_state_numbers(
    listing: Listing, table: StateTable, reward: str | None, sure: bool
) -> StateTable:
    """Keeps a column that numbers the states, unannounced, from being paid."""
    sheet, states, (column, *others) = table.sheet, listing.states, table.columns
    heading = sheet.header[column] if sheet.header else ""
    if not others or sheet.find("state") is not None or len(sheet) != states.count:
        return table
    if heading and not is_number(heading):
        names = (listing.actions.find(heading), states.find(heading))
        if names != (None, None) or column == _find_reward(sheet, reward):
            return table
    numbers = list(map(as_integer, sheet.cells[:, column]))
    found = list(map(states.find, numbers))
    if None in numbers or set(found) != set(range(states.count)):
        if numbers != list(range(1, states.count + 1)):
            if sure:
                raise ValueError(f"column {column + 1} does not number each state once")
            return table
        found = table.states.tolist()
    width = listing.actions.count if listing.actions.count > 1 else states.count
    if not sure and len(table.columns) == width and (not heading or is_number(heading)):
        raise ValueError(
            f"column {column + 1} may hold the state numbers, or rewards; say which "
            "with --set state_column=true or false (state_column=True in Python), or "
            "with a header"
        )
    note(f"column {column + 1} of the rewards is read as the state numbers")
    return StateTable(sheet, np.array(found), others, by_name=True)


def _add_grid(listing: Listing, table: StateTable, keys: dict[str, Any]) -> None:
    """A column for each action, or for each next state."""
    states, actions = listing.states, listing.actions
    by_action = "action" not in keys and actions.count > 1
    if by_action and table.columns_as(actions) is None and table.columns_as(states):
        by_action = False
    labels = actions if by_action else states
    order = table.columns_as(labels) if table.sheet.header else labels.in_order()
    if order is None or len(table.columns) != labels.count:
        raise ValueError(
            f"it needs a column called reward, or one for each of the {labels.count:,} "
            f"{labels.kind}s, but has {listed(table.headings() or table.columns)}"
        )
    grid = table.sheet.block(table.columns, blank=np.nan)
    rows, columns = np.nonzero(~np.isnan(grid))
    keys = {role: values[rows] for role, values in keys.items()}
    keys["action" if by_action else "next_state"] = np.array(order)[columns]
    if not by_action and table.sheet.header:
        listing.named[:] = True
    _pay(listing, keys, grid[rows, columns])


def _pay(listing: Listing, keys: dict[str, Any], values: NDArray[np.float64]) -> None:
    """`keys` holds each value's state, and perhaps its action and its next state."""
    count, sources = listing.states.count, keys["state"]
    width = listing.actions.count if "action" in keys else 1
    given = sources * width + keys.get("action", 0)
    wanted = listing.pairs() if "action" in keys else listing.sources
    paid = np.zeros((count, width))
    if "next_state" in keys:
        entries = (given, keys["next_state"])
        matrix = sparse.csr_array((values, entries), shape=(count * width, count))
        listing.rewards = matrix[wanted, listing.successors]
        given, wanted = given * count + entries[1], wanted * count + listing.successors
    else:
        paid.flat[given] = values
    # A state with no rows has neither actions nor successors to tell rewards apart.
    own = listing.dead_ends()[sources] & (values != 0)
    own &= keys.get("next_state", sources) == sources
    paid[sources[own]] = values[own, None]
    for state in sources[own & (paid[sources, 0] != values)][:1]:
        where = listing.states.describe(state)
        raise ValueError(f"{where} has no transitions, but several different rewards")
    listing.pair_rewards = paid
    if (missing := ~np.isin(wanted, given) & (listing.weights > 0)).any():
        first = listing.states.describe(listing.sources[missing.argmax()])
        note(
            f"the rewards file has nothing for {missing.sum():,} transition(s), which "
            f"pay 0; the first leaves {first}"
        )


def pay_on_arrival(listing: Listing, restart: bool) -> None:
    """No step leaves a state where episodes end, so its reward is for getting there."""
    if (paid := listing.pair_rewards) is None:
        return
    moving = (listing.sources != listing.successors) & (listing.weights != 0)
    final = np.bincount(listing.sources[moving], minlength=len(paid)) == 0
    if paid.shape[1] > 1:  # A reward for an action that exists is for taking it.
        final &= listing.dead_ends()
    arriving = moving & final[listing.successors] & (paid[listing.successors, 0] != 0)
    if not restart:
        arriving &= False if listing.episode_ends is None else listing.episode_ends
    if not arriving.any():
        return
    ends = listing.successors[arriving]
    if listing.rewards is None:
        listing.rewards = np.zeros(len(arriving))
    listing.rewards[arriving] += paid[ends, 0]
    if restart:
        paid[ends] = 0
    note(
        f"episodes end in {listing.states.describe(ends[0])}, so the reward of such a "
        "state is paid on arriving there"
    )
