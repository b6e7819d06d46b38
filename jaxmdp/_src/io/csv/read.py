"""Reading a model from a CSV file: a list of transitions, or a matrix."""

import dataclasses
import shlex
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxmdp._src.base.files import PathLike
from jaxmdp._src.io.csv.bare_lists import with_usual_header
from jaxmdp._src.io.csv.cells import from_cell
from jaxmdp._src.io.csv.headers import is_list, role_of
from jaxmdp._src.io.csv.matrix import read_matrix
from jaxmdp._src.io.csv.parsing import read_sheet
from jaxmdp._src.io.csv.rewards import add_rewards, pay_on_arrival, reward_column
from jaxmdp._src.io.csv.sheets import Sheet, is_number
from jaxmdp._src.io.labels import Labels, distinct
from jaxmdp._src.io.listing import Arguments, Listing
from jaxmdp._src.io.reading import listed, naming, note, quoted
from jaxmdp._src.models.table_inputs import ROUNDING_TOLERANCE

_NOT_OF_MODELS = (None, "count", "policy", "episode", "step")


def read_csv(
    path: PathLike,
    *,
    reward: str | None,
    rewards_file: PathLike | None,
    outcome: Any,
    rates: bool,
    counts: bool,
    state_column: bool | None,
    restart: bool,
) -> Arguments:
    """The model in a file, as `load` documents it."""
    sheet = read_sheet(path, of_model=True)
    if rates and counts:
        raise ValueError("its numbers are rates or counts, not both")
    if state_column is not None and rewards_file is None:
        raise ValueError("state_column describes a rewards_file, and there is none")
    found = (
        sheet.with_header()
        if is_list(sheet.cells[0].tolist())
        else _unheaded(sheet, rates, counts)
    )
    if isinstance(found, Sheet):
        sheet = _one_outcome(found, outcome)
        listing = _read_list(sheet, None if rewards_file else reward, rates, counts)
        if listing.rewards is None and rewards_file is None:
            _refuse_unread_numbers(sheet)
    elif outcome is not None or (reward is not None and rewards_file is None):
        raise ValueError("a matrix has no outcomes or rewards to choose from")
    else:
        listing = found
    if rewards_file is not None:
        if listing.rewards is not None:
            raise ValueError("it has rewards of its own, so it takes no rewards_file")
        with naming(rewards_file):
            add_rewards(listing, rewards_file, reward, state_column)
    if listing.continuous:
        _drop_diagonal(listing)
    else:
        _end_in_dead_ends(listing, restart)
        pay_on_arrival(listing, restart)
    return listing.arguments()


def _unheaded(sheet: Sheet, rates: bool, counts: bool) -> Listing | Sheet:
    """A matrix or, failing that, a list in the usual order with its header."""
    try:
        listing = read_matrix(sheet, rates)
    except ValueError:
        if (headed := with_usual_header(sheet, not (rates or counts))) is None:
            raise
        return headed
    if counts:
        _share_out(listing)
    sums = listing.total(listing.weights)
    if rates or (np.abs(sums[sums != 0] - 1) <= ROUNDING_TOLERANCE).all():
        return listing
    return with_usual_header(sheet, sums_to_one=True) or listing


def _share_out(listing: Listing) -> None:
    """Turns observed counts into probabilities."""
    for entry in np.flatnonzero(listing.weights < 0)[:1]:
        raise ValueError(f"line {listing.lines[entry]}: a count cannot be negative")
    sums = listing.total(listing.weights)[listing.sources, listing.choices]
    listing.weights = listing.weights / np.where(sums > 0, sums, 1)


def _one_outcome(sheet: Sheet, outcome: Any) -> Sheet:
    if outcome is None and sheet.find("outcome") is None:
        return sheet
    column = sheet.require("outcome")
    outcomes, (owners,) = Labels.read("outcome", sheet, column)
    if outcome is None and outcomes.count > 1:
        raise ValueError(
            f"it holds {outcomes.count:,} models, one for each value of "
            f"{quoted(sheet.header[column])}; choose one, as in outcome="
            f"{outcomes.name(0)}"
        )
    chosen = 0 if outcome is None else outcomes.index(outcome)
    return sheet.select(owners == chosen)


def _read_list(sheet: Sheet, reward: str | None, rates: bool, counts: bool) -> Listing:
    source, target = sheet.require("state"), sheet.require("next_state")
    kinds = ("count",) * bool(counts) + ("probability", "rate", "count")
    kind = next((k for k in kinds if sheet.find(k) is not None), "probability")
    weight = sheet.require(kind)
    if kind == "count" and not (counts or rates):
        note(f"{quoted(sheet.header[weight])} is read as observed counts")
    rates = not counts and (rates or kind == "rate")
    states, (sources, successors) = Labels.read("state", sheet, source, target)
    actions, choices = _actions(sheet)
    paid = reward_column(sheet, reward)
    listing = Listing(
        states=_named(states, sheet, sources),
        actions=_named(actions, sheet, choices),
        sources=sources,
        choices=choices,
        successors=successors,
        weights=sheet.numbers(weight),
        lines=sheet.lines,
        continuous=rates,
        rewards=None if paid is None else sheet.numbers(paid),
    )
    _read_optional_columns(listing, sheet)
    if counts or (kind == "count" and not rates):
        _share_out(listing)
    if rates and paid is not None:
        note(
            f"beside rates, {quoted(sheet.header[paid])} is paid for each jump; "
            "rewards per unit time go in a rewards_file"
        )
    if unused := [
        name
        for column, name in enumerate(sheet.header)
        if name and column not in (paid, weight) and role_of(name) in _NOT_OF_MODELS
    ]:
        note(f"these columns are not used: {listed(unused)}")
    return listing


def _refuse_unread_numbers(sheet: Sheet) -> None:
    """Rewards under a heading that we do not know would make every gain 0."""
    numeric = [
        name
        for name, cells in zip(sheet.header, sheet.cells.T, strict=True)
        if name
        and role_of(name) is None
        and any(cells)
        and all(map(is_number, filter(None, cells)))
    ]
    if numeric:
        raise ValueError(
            f"no column is called reward, but there are numbers under {listed(numeric)}"
            f"; choose the rewards with --set {shlex.quote(f'reward={numeric[0]}')} "
            f"(reward={numeric[0]!r} in Python), or remove what is not a reward"
        )


def _actions(sheet: Sheet) -> tuple[Labels, NDArray[np.int64]]:
    if (column := sheet.find("action")) is None:
        return Labels("action", 1), np.zeros(len(sheet), np.int64)
    actions, (choices,) = Labels.read("action", sheet, column)
    spellings: dict[str, str] = {}
    for name in actions.names or ():
        if (other := spellings.setdefault(name.casefold(), name)) != name:
            note(f"{quoted(other)} and {quoted(name)} are read as different actions")
    return actions, choices


def _named(labels: Labels, sheet: Sheet, positions: NDArray[np.int64]) -> Labels:
    """`labels`, with the names in the state_name or action_name column."""
    if (column := sheet.find(f"{labels.kind}_name")) is None:
        return labels
    texts, codes = distinct(sheet.cells[:, column])
    rows = np.flatnonzero(sheet.cells[:, column] != "")
    first = np.full(labels.count, len(sheet))
    np.minimum.at(first, positions[rows], rows)
    for row in rows[codes[rows] != codes[first[positions[rows]]]][:1]:
        what, name = (
            labels.describe(positions[row]),
            texts[codes[first[positions[row]]]],
        )
        raise sheet.fault(row, column, f"{what} was called {quoted(name)} above")
    every = (
        from_cell(texts[codes[row]] if row < len(sheet) else labels.name(index))
        for index, row in enumerate(first)
    )
    return dataclasses.replace(labels, names=tuple(every))


def _read_optional_columns(listing: Listing, sheet: Sheet) -> None:
    if (column := sheet.find("episode_ends")) is not None:
        listing.episode_ends = sheet.flags(column)
    if (column := sheet.find("start")) is not None:
        listing.start = _shared(sheet, column, listing.sources, listing.states.count)
    if (column := sheet.find("steps_per_unit_time")) is not None:
        listing.rate = _shared(sheet, column, np.zeros(len(sheet), np.int64), 1)[0]


def _shared(sheet: Sheet, column: int, groups: Any, count: int) -> NDArray[np.float64]:
    """The number that each group of rows gives once or repeats, or else 0."""
    values = sheet.numbers(column, blank=np.nan)
    given = ~np.isnan(values)
    shared = np.zeros(count)
    shared[groups[given]] = values[given]
    for row in np.flatnonzero(given & (shared[groups] != values))[:1]:
        cause = f"this is {values[row]:g}, but a later row has {shared[groups[row]]:g}"
        raise sheet.fault(row, column, cause)
    return shared


def _drop_diagonal(listing: Listing) -> None:
    """A generator's negative diagonal only repeats the rest of its row."""
    diagonal = (listing.sources == listing.successors) & (listing.weights < 0)
    rest = np.where(diagonal, 0.0, listing.weights)
    exits = listing.total(rest)[listing.sources, listing.choices]
    wrong = diagonal & ~np.isclose(-listing.weights, exits, rtol=0.01, atol=0)
    for entry in np.flatnonzero(wrong)[:1]:
        raise ValueError(
            f"line {listing.lines[entry]}: the diagonal is {listing.weights[entry]:g}, "
            f"but the other rates sum to {exits[entry]:g}; is the matrix transposed?"
        )
    listing.weights = rest


def _end_in_dead_ends(listing: Listing, restart: bool) -> None:
    """A state without rows ends episodes, absorbs, or is a slip of the keyboard."""
    dead = listing.dead_ends()
    entering = dead[listing.successors] & (listing.weights != 0)
    if listing.episode_ends is not None:
        entering &= ~listing.episode_ends
    if restart:
        entering[:] = False
    for entry in np.flatnonzero(entering & ~listing.named[listing.successors])[:1]:
        state = listing.states.describe(listing.successors[entry])
        raise ValueError(
            f"line {listing.lines[entry]}: {state} has no transitions of its own; "
            "correct it, give it some, or use --restart (restart=True in Python) to "
            "end episodes there"
        )
    dead[listing.successors[entering]] = False  # These absorb.
    listing.terminal = dead
