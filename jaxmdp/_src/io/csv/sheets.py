"""CSV files as people save them, read into a rectangle of text."""

import array
import contextlib
import csv
import dataclasses
import functools
import io
import itertools
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxmdp._src.base.files import PathLike, atomic_write
from jaxmdp._src.io import limits, numerals
from jaxmdp._src.io.csv.headers import LABELS, is_header, role_of
from jaxmdp._src.io.reading import lines_of, listed, quoted

# Commas come late because they also occur inside numbers.
_DELIMITERS = "\t;|, "
_SAMPLE_LINES = 50
_CELLS_AT_ONCE = 10_000
_TEXT = np.dtypes.StringDType()
_FLAGS = dict.fromkeys(("1", "1.0", "true", "yes", "y"), True) | dict.fromkeys(
    ("", "0", "0.0", "false", "no", "n"), False
)

Row = tuple[int, list[str]]


@dataclasses.dataclass(frozen=True)
class Sheet:
    """The rows of a file that hold anything, from the top of its table down.

    Attributes:
        cells: `[rows, columns]` of text, without outer spaces.
        lines: The line of the file on which each row ends.
        header: Empty until `with_header` takes the first row for it.
    """

    cells: NDArray[Any]
    lines: NDArray[np.int64]
    delimiter: str
    header: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        return int(self.cells.shape[1])

    def __len__(self) -> int:
        return len(self.lines)

    def with_header(self) -> "Sheet":
        """The rows below the first, which becomes the header."""
        if len(self) < 2:
            raise ValueError(f"there is nothing below line {self.lines[0]}")
        header = tuple(self.cells[0].tolist())
        return dataclasses.replace(self.select(slice(1, None)), header=header)

    def select(self, rows: Any) -> "Sheet":
        """Some of the rows."""
        return dataclasses.replace(self, cells=self.cells[rows], lines=self.lines[rows])

    def find(self, role: str) -> int | None:
        """The column that has this role, if one has."""
        found = [i for i, name in enumerate(self.header) if role_of(name) == role]
        if len(found) > 1:
            names = listed([self.header[column] for column in found])
            raise ValueError(f"the columns {names} all mean {role}; rename all but one")
        return found[0] if found else None

    def require(self, role: str) -> int:
        """The column that has this role."""
        if (column := self.find(role)) is None:
            raise ValueError(f"no column is called {role}, among {listed(self.header)}")
        return column

    def fault(self, row: Any, column: int, cause: Any) -> ValueError:
        """An error that names a cell."""
        name = self.header and self.header[column]
        where = quoted(name) if name else column + 1
        return ValueError(f"line {self.lines[row]}, column {where}: {cause}")

    def texts(self, column: int) -> NDArray[Any]:
        """A column in which no cell may be empty."""
        for row in np.flatnonzero(self.cells[:, column] == "")[:1]:
            raise self.fault(row, column, "the cell is empty")
        return self.cells[:, column]

    def numbers(self, column: int, blank: float | None = None) -> NDArray[np.float64]:
        """A column of finite numbers. Empty cells are `blank`, if that is given."""
        cells = self.texts(column) if blank is None else self.cells[:, column]
        values, given = np.full(len(self), np.nan), cells != ""
        with contextlib.suppress(ValueError), np.errstate(over="ignore"):
            values[given] = cells[given].astype(np.float64)
        # What NumPy refuses, or may read as it was not meant, is read cell by cell.
        doubtful = ~np.isfinite(values) | (np.strings.find(cells, "_") >= 0)
        if self.delimiter == ";" or self._has_commas:
            doubtful |= np.strings.rfind(cells, ".") == np.strings.str_len(cells) - 4
        rows = np.flatnonzero(doubtful & given)
        read = functools.lru_cache(_CELLS_AT_ONCE)(self._number)
        for row, cell in zip(rows, cells[rows], strict=True):
            try:
                values[row] = read(cell)
            except ValueError as error:
                raise self.fault(row, column, error) from None
        values[~given] = blank
        return values

    def block(self, columns: Iterable[int], blank: float | None = None) -> NDArray[Any]:
        """Several columns of numbers, `[rows, columns]`."""
        return np.stack([self.numbers(column, blank) for column in columns], 1)

    def flags(self, column: int) -> NDArray[np.bool_]:
        """A column of true and false."""
        cells = self.cells[:, column].tolist()
        meanings = {cell: _FLAGS.get(cell.casefold()) for cell in dict.fromkeys(cells)}
        for cell, meaning in meanings.items():
            if meaning is None:
                cause = f"{quoted(cell)} is not true, false, 1 or 0"
                raise self.fault(cells.index(cell), column, cause)
        return np.array([meanings[cell] for cell in cells])

    def _number(self, cell: str) -> float:
        if not (marks := numerals.marks_of(cell)):
            raise ValueError(numerals.not_a_number(cell))
        if not numerals.is_ambiguous(cell):
            return numerals.cell_number(cell, marks[0])
        shown = self._marks_shown
        if "." in cell and self.delimiter != ";" and shown != ",":
            return numerals.cell_number(cell, ".")
        if len(shown) == 1 and not ("." in cell and self.delimiter == ","):
            return numerals.cell_number(cell, shown)
        raise ValueError(
            f"{quoted(cell)} may have a decimal mark or a thousands separator; "
            "remove the separator, or add a 0 at the end"
        )

    @functools.cached_property
    def _has_commas(self) -> bool:
        return bool((np.strings.find(self.cells, ",") >= 0).any())

    @functools.cached_property
    def _marks_shown(self) -> str:
        """The decimal marks of the cells that can be read in only one way."""
        # A label such as 0,1 says nothing about numbers.
        labels = [i for i, name in enumerate(self.header) if role_of(name) in LABELS]
        columns = (self.cells[:, i] for i in range(self.width) if i not in labels)
        marks = map(numerals.marks_of, itertools.chain.from_iterable(columns))
        return "".join({mark for mark in marks if len(mark) == 1})


def is_number(cell: str) -> bool:
    """Whether a cell holds a number, in any spelling."""
    return bool(numerals.marks_of(cell))


def read_sheet(path: PathLike) -> Sheet:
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
        if 1 < len(cells) == usual - 1 and _is_labelled(below) and _is_text(cells):
            return line, ["", *cells]  # R writes no cell above the rows' labels.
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


def write_sheet(
    path: PathLike, header: Sequence[str], rows: Iterable[Sequence[Any]]
) -> None:
    """Replaces `path` atomically. Names must have been through `as_cell`."""
    with atomic_write(path) as file:
        text = io.TextIOWrapper(file, "utf-8", newline="")
        try:
            # Quoted, a name stays one cell where a spreadsheet splits at semicolons.
            csv.writer(text).writerow(header)
            csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
        finally:
            text.detach()
