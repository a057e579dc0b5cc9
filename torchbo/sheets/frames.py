"""A sheet whose columns are not known beforehand, such as a pool, as a data frame."""

import logging
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from torchbo.errors import ConfigError
from torchbo.sheets.cells import BLANKS, text_of
from torchbo.sheets.numerals import read_numeral
from torchbo.sheets.sheet import Sheet, read_sheet

if TYPE_CHECKING:
    import pandas

log = logging.getLogger(__name__)
_CODE = re.compile(r"0\d+")  # 007 is a label, and would lose its zeros as a number
_DRESSED = re.compile(r"[-+(]?[$€£¥]\s?[-\d.,\s]+\)?|[-+−]?[\d.,\s]+[%$€£¥]|\([\d.,]*\d\)")
_MEASURE = re.compile(r"[-+−]?[\d.,]+\s([^\d\s]+)")
_WORDS = {"true": True, "false": False}


def read_frame(path: str | Path) -> "pandas.DataFrame":
    """Columns of integers, reals, booleans or text. Every cell must be filled. The index is the rows' numbers."""
    import pandas

    sheet = read_sheet(Path(path), "rows in a pool")
    if not sheet.rows:
        raise ConfigError(f"{path} has a header and no rows. Add one row for each design.")
    for name in sheet.columns:
        if read_numeral(name):
            raise ConfigError(f"{path}: the header holds the number {name!r}. Put a row of names above the table.")
    columns = {
        name: _values(sheet, name) if (plain := _plain(sheet, name)) is None else plain for name in sheet.columns
    }
    return pandas.DataFrame(columns, index=pandas.Index(sheet.rows))


def _plain(sheet: Sheet, name: str) -> np.ndarray | None:
    """The column, if it holds only numbers without doubt or ornament. Large pools are read at this speed."""
    cells = sheet.columns[name]
    whole = "\n".join(["", *cells])
    marks = {mark for mark in ".," if mark in whole}
    if whole.encode().translate(None, b"0123456789.,eE+-\n") or re.search(r"\n0\d", whole):
        return None
    if marks and marks != sheet.decimal_marks:
        return None
    try:
        numbers = np.array([cell.replace(",", ".") for cell in cells] if "," in marks else cells, dtype=float)
    except ValueError:
        return None
    if np.abs(numbers).max() >= 2**53:
        return None
    # Spreadsheets write 3.0 as 3 and pandas may write 3 as 3.0, so the values decide and not their spelling.
    return numbers if (numbers % 1).any() else numbers.astype(np.int64)


def _values(sheet: Sheet, name: str) -> list[Any]:
    cells = sheet.columns[name]
    first = dict(zip(reversed(cells), reversed(range(len(cells))), strict=True))
    first = dict(sorted(first.items(), key=lambda entry: entry[1]))
    coded = any(_CODE.fullmatch(cell.strip()) for cell in first)
    numbers = {} if coded else {c: n for c, index in first.items() if (n := sheet.number(index, name)) is not None}
    if all(abs(number) < 2**53 and not number % 1 for number in numbers.values()):
        numbers = {cell: int(number) for cell, number in numbers.items()}
    words = {cell: text_of(cell) for cell in first if cell not in numbers}
    flags = {cell: _WORDS[word] for cell in words if (word := cell.strip().casefold()) in _WORDS}
    mostly_numbers = 2 * sum(cell in numbers for cell in cells) >= len(cells)
    for cell, word in words.items():
        if cell.startswith("'") and not (mostly_numbers and read_numeral(word)):
            continue
        # Among labels, "none" and "Na" are labels too.
        if not word or word.upper() in ("N/A", "#N/A") or (numbers and word.casefold() in {*BLANKS, "nan"} - {"none"}):
            fault = f"{word!r} is not a value" if word else "the cell is empty"
            raise sheet.fault(first[cell], name, f"{fault}. Fill it in, or delete the row.")
        if _DRESSED.fullmatch(word):
            raise sheet.fault(first[cell], name, f"{word!r} is not a plain number. Format the column as plain numbers.")
        # A word that recurs among numbers is a setting, like "auto". One that does not is a slip, or a total.
        if mostly_numbers and (re.search(r"\d", word) or cells.count(cell) == 1):
            remedy = "Correct it, or delete the row. If it is a label, start it with an apostrophe."
            raise sheet.fault(first[cell], name, f"{word!r:.60} stands in a column of numbers. {remedy}")
    units = {(match := _MEASURE.fullmatch(cell.strip())) and match[1] for cell in first}
    if len(first) > 2 and len(units) == 1 and (unit := units.pop()):
        remedy = "Move the unit to the header. If these are labels, start one with an apostrophe."
        raise sheet.fault(0, name, f"the numbers carry the unit {unit!r}. {remedy}")
    seen: dict[str, str] = {}
    for word in (word for cell, word in words.items() if cell not in flags):
        if (other := seen.setdefault(word.casefold(), word)) != word:
            log.warning("%s, column %r: %r and %r are taken as different values.", sheet.path, name, other, word)
            break
    return list(map((words | flags | numbers).__getitem__, cells))
