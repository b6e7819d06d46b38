"""The files beside a `.tra`: labels, state names and rewards."""

import array
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from jaxmdp._src.base.files import PathLike
from jaxmdp._src.io.choices import choose_reward, uniform_start
from jaxmdp._src.io.listing import Listing
from jaxmdp._src.io.numerals import number, whole
from jaxmdp._src.io.reading import lines_of, naming, quoted

Rows = Iterator[tuple[int, list[str]]]

# PRISM numbers its reward files, and Storm's users put a name in the middle.
_REWARD_FILE = r"(?:(\d+)|\.(.+?))??\.(srew|trew|state\.rew|trans\.rew|rew)"


def read_rows(path: PathLike) -> tuple[str, Rows]:
    """The comments at the top of a file, and the fields of its other lines."""
    lines = enumerate(map(str.strip, lines_of(path)), 1)
    comments, first = [], []
    for line, text in lines:
        if text and not text.startswith("#"):
            first.append((line, text))
            break
        comments.append(text)
    return "\n".join(comments), (
        (line, text.split())
        for line, text in itertools.chain(first, lines)
        if text and not text.startswith("#")
    )


def _beside(path: Path, pattern: str) -> dict[Path, re.Match[str]]:
    """The files whose names are the model's, followed by `pattern` in any case."""
    form = re.compile(f"{re.escape(path.stem)}(?i:{pattern})")
    matches = {
        file: form.fullmatch(file.name) for file in sorted(path.parent.iterdir())
    }
    return {file: match for file, match in matches.items() if match}


def read_start(path: Path, count: int) -> Any:
    """The law that is uniform over the states that the `.lab` file labels init."""
    initial = []
    for file in _beside(path, r"\.lab"):
        with naming(file.name):
            _, rows = read_rows(file)
            declared = " ".join(next(rows, (0, []))[1])
            code = re.search(r'(\d+)="init"', declared)
            for line, (state, *labels) in rows:
                if (code[1] if code else "init") in labels and state[0].isdecimal():
                    with naming(f"line {line}"):
                        initial.append(whole(state.rstrip(":"), "state", count))
    return uniform_start(initial, count)


def read_names(path: Path, count: int) -> tuple[str, ...] | None:
    """Names such as `x=1,y=0`, from the values of the variables in the `.sta` file."""
    for file in _beside(path, r"\.sta"):
        with naming(file.name):
            _, rows = read_rows(file)
            variables = "".join(next(rows, (0, []))[1]).strip("()").split(",")
            names = {}
            for line, fields in rows:
                state, _, values = "".join(fields).partition(":")
                with naming(f"line {line}"):
                    pairs = zip(variables, values.strip("()").split(","), strict=False)
                    names[whole(state, "state", count)] = ",".join(map("=".join, pairs))
            if len(set(names.values())) != count:
                raise ValueError(f"it must describe {count:,} different states")
            return tuple(names[state] for state in range(count))
    return None


def reward_files(path: Path, reward: str | None, given: PathLike | None) -> list[Path]:
    """The files of the wanted reward model: for states, for transitions, or both."""
    if given is not None:
        if reward is not None:
            raise ValueError("give reward or rewards_file, not both")
        return [Path(given)]
    others = {file.stem for file in _beside(path, r".+\.tra")}
    groups: dict[str, list[Path]] = {}
    for file, match in _beside(path, _REWARD_FILE).items():
        if not _belongs_to(others, file.name):
            groups.setdefault(match[1] or match[2] or "", []).append(file)
    tags = sorted(groups, key=lambda tag: (len(tag) * tag.isdecimal(), tag))
    names = [_reward_name(groups[tag][0]) or tag or "unnamed" for tag in tags]
    if reward in groups and reward not in names:
        return groups[reward]
    chosen = choose_reward(names, reward)
    return [] if chosen is None else groups[tags[chosen]]


def _belongs_to(stems: set[str], name: str) -> bool:
    """Whether a file is another model's, as poll2.srew is beside poll.tra."""
    return any(
        re.fullmatch(re.escape(stem) + _REWARD_FILE, name, re.I) for stem in stems
    )


def _reward_name(file: Path) -> str | None:
    with naming(file.name):
        match = re.search(r'Reward structure:? "(.*)"', read_rows(file)[0])
    return match[1] if match else None


def add_rewards(
    listing: Listing, files: list[Path], positions: NDArray[Any] | None, sized: bool
) -> None:
    """Reads rewards. `positions` is each transition's choice within its state."""
    count = listing.states.count
    for file in files:
        with naming(file.name):
            keys, values, lines = _read_rewards(file, count, sized)
            width = 2 if positions is None else 3
            if keys.shape[1] == 1:
                paid: Any = np.bincount(keys[:, 0], values, count)[:, None]
                earlier = listing.pair_rewards
                listing.pair_rewards = paid if earlier is None else paid + earlier
            elif keys.shape[1] == width:
                paid = _by_transition(listing, positions, keys, values, lines)
                before = listing.rewards
                listing.rewards = paid if before is None else paid + before
            else:
                raise ValueError(f"line {lines[0]} must have 2 or {width + 1} numbers")


def _read_rewards(file: Path, count: int, sized: bool) -> tuple[Any, Any, Any]:
    """The indices `[N, 1 to 3]` of each reward, the rewards, and their lines."""
    _, rows = read_rows(file)
    sizes = next(rows, (0, []))[1] if sized else None
    if sizes == []:
        raise ValueError("it is empty, but must begin with the number of states")
    if sizes is not None and sizes[0] != str(count):
        raise ValueError(f"it is for {quoted(sizes[0])} states, and not {count}")
    keys, values, lines, width = array.array("q"), array.array("d"), array.array("q"), 0
    for line, fields in rows:
        try:
            width = width or len(fields)
            if len(fields) != width or not 2 <= width <= 4:
                raise ValueError("each line must have the same 2, 3 or 4 numbers")
            keys.append(whole(fields[0], "state", count))
            keys.extend(whole(field, "number", 2**31) for field in fields[1:-1])
            values.append(number(fields[-1]))
        except ValueError as error:
            raise ValueError(f"line {line}: {error}") from None
        lines.append(line)
    if sizes is not None and sizes[-1] != str(len(values)):
        raise ValueError(f"it promises {sizes[-1]} rewards, but holds {len(values)}")
    indices = np.asarray(keys).reshape(len(values), max(width - 1, 1))
    if len(np.unique(indices, axis=0)) < len(indices):
        raise ValueError("it gives two rewards for the same state or transition")
    return indices, np.asarray(values), lines


def _by_transition(
    listing: Listing, positions: Any, keys: Any, values: Any, lines: Any
) -> NDArray[np.float64]:
    count, width = listing.shape
    rows, wanted = keys[:, 0] * width, listing.sources * width
    inside = keys[:, -1] < count
    if positions is not None:
        rows, wanted = rows + keys[:, 1], wanted + positions
        inside &= keys[:, 1] < width
    exists = np.isin(rows * count + keys[:, -1], wanted * count + listing.successors)
    for entry in np.flatnonzero(~(inside & exists))[:1]:
        raise ValueError(f"line {lines[entry]}: the model has no such transition")
    paid = sparse.csr_array((values, (rows, keys[:, -1])), shape=(count * width, count))
    return np.asarray(paid[wanted, listing.successors])
