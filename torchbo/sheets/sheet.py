"""A CSV file as named columns of cells: finds its delimiter and its header, and drops what is only layout."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from torchbo.errors import ConfigError
from torchbo.limits import most
from torchbo.sheets.cells import folded, text_of
from torchbo.sheets.numerals import decimal_marks, read_numeral

_DELIMITERS = "\t;,|"  # where two fit equally well, the first is taken: commas also occur in numbers and titles
_SAMPLE_ROWS = 200
_SAVE_AS = 'Save it as "CSV UTF-8".'


@dataclass(frozen=True)
class Sheet:
    path: Path
    delimiter: str
    columns: dict[str, Sequence[str]]
    rows: Sequence[int]  # each row's number in a spreadsheet
    _marks: dict[str, tuple[set[str], set[str | None]]] = field(default_factory=dict)

    def fault(self, index: int, column: str, message: str) -> ConfigError:
        return ConfigError(f"{self.path}, row {self.rows[index]}, column {column!r}: {message}")

    @cached_property
    def decimal_marks(self) -> set[str]:
        """Those that the file proves to be in use, or else the one that goes with its delimiter."""
        return set().union(*map(decimal_marks, self.columns.values())) or {"," if self.delimiter == ";" else "."}

    def number(self, index: int, column: str) -> int | float | None:
        """The number in a cell, if it holds one. What 1,234 means is decided by its column, then by the file."""
        cells = self.columns[column]
        if not (numeral := read_numeral(cells[index])) or not (mark := numeral.doubtful):
            return numeral and numeral.value()
        if column not in self._marks:
            groups = {other.group for cell in set(cells) if (other := read_numeral(cell))}
            self._marks[column] = decimal_marks(cells) or self.decimal_marks, groups
        decimals, groups = self._marks[column]
        if decimals == {mark}:
            return numeral.value()
        if mark in groups and mark not in decimals:
            return numeral.value(mark)
        raise self.fault(
            index,
            column,
            f"{numeral.text!r} could mean {numeral.value(mark)} or {numeral.value()}. "
            f"Write it as {numeral.value(mark)} or as {numeral.text}0, and save numbers without thousands separators.",
        )


def read_sheet(path: Path, limit: str, names: Collection[str] = ()) -> Sheet:
    """`limit` names the limit on its rows. `names` are those that the header is expected to hold, if known."""
    text, known = _read_text(path), {folded(name) for name in names}
    declared = re.match(r'"?sep=(.)"?[\r\n]', text)  # Excel's own way to name the delimiter
    start = text[: 2**20]
    layouts = {mark: _layout(start, mark, known) for mark in (declared[1] if declared else _DELIMITERS)}
    delimiter = max(layouts, key=lambda mark: layouts[mark][0])
    if layouts[delimiter][0] == (0, 0):
        delimiter = declared[1] if declared else ","
    top = layouts[delimiter][1]
    records = _records(path, text, delimiter)
    header = next(itertools.islice(records, top, None), ())
    if not "".join(header).strip():
        raise ConfigError(f"{path} is empty. It needs a header row with the columns' names, and rows below it.")
    rows, body, most_rows = [], [], most(limit)
    for row, record in enumerate(records, top + 2):
        if record != header and any(map(str.strip, record)):  # files joined end to end repeat their header
            rows.append(row)
            body.append(record)
            if len(rows) > most_rows:
                raise ConfigError(f"{path} has too many rows: the limit is {most_rows:,} {limit}. Use a sample of it.")
    return Sheet(path, delimiter, _columns(path, header, top + 1, body, rows), rows)


def _read_text(path: Path) -> str:
    try:
        with path.expanduser().open(encoding="utf-8-sig", newline="") as file:
            text = file.read()
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8 text (see byte {error.start}). {_SAVE_AS}") from None
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    if "\0" in text:
        raise ConfigError(f"{path} is not UTF-8 text: it holds zero bytes. {_SAVE_AS}")
    return text


def _records(path: Path, text: str, delimiter: str) -> Iterator[tuple[str, ...]]:
    row = 1
    try:
        for record in csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
        ):
            yield tuple(record)  # unlike lists, a million tuples of text cost the garbage collector nothing
            row += 1
    except csv.Error as error:
        raise ConfigError(f"{path}, row {row}: {error}. Look for a quotation mark that is out of place.") from None


def _layout(text: str, delimiter: str, known: set[str]) -> tuple[tuple[int, int], int]:
    """How well the delimiter fits (names found, then rows of one width), and the index of the header under it."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        sample = dict(enumerate(itertools.islice(reader, _SAMPLE_ROWS)))
    except csv.Error:
        return (0, 0), 0
    filled = {row: at for row, cells in sample.items() if (at := [i for i, cell in enumerate(cells) if cell.strip()])}
    if not filled:
        return (0, 0), 0
    # Counted from the bottom, so that in a tie the table outweighs its titles.
    width, regular = Counter(len(sample[row]) for row in reversed(filled)).most_common(1)[0]
    found = {row: len(known & {folded(text_of(cell)) for cell in sample[row]}) for row in filled}
    top = max(found, key=found.__getitem__)
    if not found[top]:
        end, count = Counter((at[-1], len(at)) for at in reversed(filled.values())).most_common(1)[0][0]
        top = next(row for row, at in filled.items() if at[-1] >= end and len(at) >= min(count, max(2, count / 2)))
    return (found[top], regular * (width > 1)), top


def _columns(
    path: Path, header: tuple[str, ...], top: int, body: list[tuple[str, ...]], rows: list[int]
) -> dict[str, Sequence[str]]:
    widths = set(map(len, body))
    if len(widths) > 1 and max(widths) > len(header):
        row, record = next(pair for pair in zip(rows, body, strict=True) if len(pair[1]) > len(header))
        raise ConfigError(
            f"{path}, row {row}: it has {len(record)} cells, and the header in row {top} has {len(header)}. "
            "If a cell holds the delimiter, such as a decimal comma, put it in quotation marks."
        )
    if len(widths) > 1:
        body = [record + ("",) * (len(header) - len(record)) for record in body]
    columns: dict[str, Sequence[str]] = {}
    for place in range(max([len(header), *widths])):
        name = text_of(header[place]) if place < len(header) else ""
        cells = [record[place] for record in body] if place < max(widths, default=0) else [""] * len(body)
        if name in columns:
            raise ConfigError(f"{path}, row {top}: two columns are named {name!r}. Rename or delete one.")
        if name:
            columns[name] = cells
        elif place or not all(cell.strip().isdigit() for cell in cells):  # pandas and R write row numbers first
            for row, cell in zip(rows, cells, strict=True):
                if cell.strip():
                    raise ConfigError(
                        f"{path}, row {row}, column {place + 1}: {cell!r:.60} has no name above it in row {top}. "
                        "Name the column or delete it; put a number with a decimal comma in quotation marks."
                    )
    return columns
