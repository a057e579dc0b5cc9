"""Numbers as spreadsheets write them: with a decimal point or a decimal comma, and perhaps with grouped digits."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_PLAIN = re.compile(r"[+-]?(?:\d+(?P<mark>[.,])?\d*|(?P<first>[.,])\d+)(?:[eE][+-]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?P<group>[., '’])\d{3}(?:(?P=group)\d{3})*(?:(?P<mark>[.,])\d*)?", re.ASCII)
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u00a0\u202f\u2009", "--   ")
_OTHER = {".": ",", ",": "."}


class Numeral(NamedTuple):
    text: str  # without its sign's and spaces' typography
    decimal: str | None  # the decimal mark that it proves the writer used
    group: str | None  # the mark that it proves to part thousands
    doubtful: str | None  # the mark in 1,234 or 1.234, which may be either

    def value(self, group: str | None = None) -> int | float:
        """`group` is the doubtful mark, where that parts thousands."""
        digits = self.text.replace(self.group or group or " ", "").replace(",", ".")
        return int(digits) if digits.lstrip("+-").isdigit() and len(digits) < 300 else float(digits)


def read_numeral(cell: str) -> Numeral | None:
    text = cell.strip().translate(_TYPOGRAPHY)
    plain, grouped = _PLAIN.fullmatch(text), _GROUPED.fullmatch(text)
    if plain and grouped:
        return Numeral(text, None, None, plain["mark"])
    if plain:
        return Numeral(text, plain["mark"] or plain["first"], None, None)
    if grouped and grouped["mark"] != grouped["group"]:
        return Numeral(text, grouped["mark"] or _OTHER.get(grouped["group"]), grouped["group"], None)
    return None


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that these cells prove to be in use."""
    found: set[str] = set()
    cells = list(cells)
    whole = "".join(cells)
    for mark in (mark for mark in _OTHER if mark in whole):
        numerals = (read_numeral(cell) for cell in cells if mark in cell)
        found.add(next((numeral.decimal for numeral in numerals if numeral and numeral.decimal), ""))
    return found - {""}
