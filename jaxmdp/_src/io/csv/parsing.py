"""Finding the table in a CSV file as people save it, and splitting it into cells."""

import array
import contextlib
import csv
import itertools
import statistics
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxmdp._src.base.files import PathLike
from jaxmdp._src.io import limits
from jaxmdp._src.io.csv.headers import LABELS, is_header, is_list, role_of
from jaxmdp._src.io.csv.sheets import Sheet, is_number
from jaxmdp._src.io.reading import lines_of

# Commas come late because they also occur inside numbers.
_DELIMITERS = "\t;|, "
_SAMPLE_LINES = 50
_CELLS_AT_ONCE = 10_000
_TEXT = np.dtypes.StringDType()

Row = tuple[int, list[str]]


def read_sheet(path: PathLike, *, of_model: bool = False) -> Sheet:
    """The table in a file, without its title, empty rows and empty columns."""
    lines = lines_of(path)
    sample = list(itertools.islice(lines, _SAMPLE_LINES))
    if sample and sample[0].startswith("sep="):  # Excel's hint.
        sample[0] = "\n"
    delimiter = _delimiter(sample)
    first = list(_rows(sample, delimiter))
    if not first:
        raise ValueError("there is no table in it")
    top, heading = _top(first)
    named = is_header(heading)
    # Between semicolons 1.234 may be a thousand, which NumPy would not suspect.
    if of_model and named and is_list(heading) and delimiter != ";":
        with contextlib.suppress(ValueError):
            return _regular_list(path, delimiter, top, heading)
    width = max(len(heading), *(len(cells) for line, cells in first if line >= top))
    width = len(heading) if named else width
    reader = _reader(itertools.chain(sample, lines), delimiter)
    next(row for row in reader if reader.line_num == top)
    blocks = [(np.array([_fitted(heading, width, top)], _TEXT), np.array([top]))]
    count = width
    for block, numbers in _blocks(reader, width):
        kept = (block != "").any(1)
        if named and (again := np.flatnonzero(block[:, -1] == heading[-1])).size:
            kept[again] &= (block[again] != blocks[0][0]).any(1)
        blocks.append((block, numbers) if kept.all() else (block[kept], numbers[kept]))
        limits.check(count := count + blocks[-1][0].size, limits.MAX_CELLS, "cells")
    cells, numbers = map(np.concatenate, zip(*blocks, strict=True))
    used = (cells != "").any(0)
    return Sheet(cells if used.all() else cells[:, used], numbers, delimiter)


def _regular_list(
    path: PathLike, delimiter: str, top: int, heading: list[str]
) -> Sheet:
    """`read_sheet` by NumPy's parser, which raises at anything that needs more care."""
    roles, width = list(map(role_of, heading)), len(heading)
    numeric = [i for i in range(width) if roles[i] in ("probability", "rate", "reward")]
    dtype = np.dtype(
        [(str(i), float if i in numeric else object) for i in range(width)]
    )
    lines, line = itertools.islice(lines_of(path), top, None), top + 1
    parts = [(np.array([heading], _TEXT), np.array([top]), np.zeros((1, len(numeric))))]
    while batch := list(itertools.islice(lines, _CELLS_AT_ONCE)):
        numbers = line + np.flatnonzero(~np.fromiter(map(str.isspace, batch), bool))
        limits.check((line := line + len(batch)) * width, limits.MAX_CELLS, "cells")
        if not len(numbers):
            continue
        table = np.loadtxt(batch, dtype, None, delimiter, ndmin=1, quotechar='"')
        cells: Any = np.zeros((len(table), width), _TEXT)
        values = np.zeros((len(table), len(numeric)))
        for column in range(width):
            if column in numeric:
                values[:, numeric.index(column)] = table[str(column)]
                continue
            texts = list(map(str.strip, table[str(column)].tolist()))
            whole = "".join(texts)
            if '"' in whole or ("," in whole and roles[column] not in LABELS):
                raise ValueError
            cells[:, column] = texts
        if len(table) != len(numbers) or not np.isfinite(values).all() or not numeric:
            raise ValueError
        parts.append((cells, numbers, values))
    cells, numbers, values = map(np.concatenate, zip(*parts, strict=True))
    return Sheet(
        cells, numbers, delimiter, parsed=dict(zip(numeric, values.T, strict=True))
    )


def _reader(lines: Iterable[str], delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _rows(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    reader = _reader(lines, delimiter)
    for row in reader:
        cells = list(map(str.strip, row))
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield reader.line_num, cells


def _delimiter(sample: list[str]) -> str:
    splits = {}
    for delimiter in _DELIMITERS:
        try:
            rows = _reader(sample, delimiter)
            splits[delimiter] = [row for row in rows if any(map(str.strip, row))]
        except csv.Error:  # With the wrong delimiter a long line is one huge cell.
            splits[delimiter] = []
    for delimiter in _DELIMITERS[:-1]:
        if any(map(is_header, splits[delimiter])):
            return delimiter
    for delimiter, split in splits.items():
        wide = [row for row in split if len(row) > 1]
        if delimiter == " ":  # Only between numbers, since names hold spaces.
            wide = [row for row in wide if all(map(is_number, filter(None, row)))]
        if wide and 2 * len(wide) >= len(split):
            return delimiter
    return ","


def _top(rows: list[Row]) -> Row:
    """The first row of the table: a known header, or else what is not a title."""
    for row in rows:
        if is_header(row[1]):
            return row
    usual = max(statistics.multimode(len(cells) for _, cells in rows))
    for (line, cells), (_, below) in itertools.pairwise([*rows, (0, [""])]):
        if cells[0].startswith("#"):
            if 1 < len(cells) == usual and cells[0] != "#" and not _is_text(below):
                return line, [cells[0].lstrip("# "), *cells[1:]]  # From numpy.savetxt.
            continue
        numbered = below[0] == "1" and rows[-1][1][0] == str(
            sum(n > line for n, _ in rows)
        )
        labelled = numbered or _is_labelled(below)
        if 1 < len(cells) == usual - 1 and labelled and _is_text(cells):
            return line, ["", *cells]  # R writes no cell above the rows' labels.
        if (
            1 < len(cells) == usual - 1
            and _is_labelled(below[::-1])
            and _is_text(cells)
        ):
            return line, [*cells, ""]  # The rows' labels come last.
        if len(cells) >= usual or all(map(is_number, filter(None, cells[1:] or cells))):
            return line, cells
    return rows[0]


def _is_text(cells: list[str]) -> bool:
    return not any(map(is_number, cells))


def _is_labelled(cells: list[str]) -> bool:
    return _is_text(cells[:1]) and all(map(is_number, cells[1:]))


def _blocks(reader: Any, width: int) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    """Packs rows a few at a time, since Python's strings take five times the room."""
    while True:
        cells: list[str] = []
        lines = array.array("q")
        for row in itertools.islice(reader, _CELLS_AT_ONCE // width + 1):
            cells += row if len(row) == width else _fitted(row, width, reader.line_num)
            lines.append(reader.line_num)
        if not lines:
            return
        block = np.array(list(map(str.strip, cells)), _TEXT)
        yield block.reshape(-1, width), np.asarray(lines)


def _fitted(row: list[str], width: int, line: int) -> list[str]:
    if any(map(str.strip, row[width:])):
        raise ValueError(
            f"line {line} has {len(row)} cells, but the table has {width} "
            "columns; a cell that holds the separator needs quotes"
        )
    return row[:width] + [""] * (width - len(row))
