"""Values as the text of cells, and back. An apostrophe in front marks a cell as text, as it does in a spreadsheet."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

BLANKS = frozenset({"", "-", "--", "–", "—", "?", "na", "n/a", "#n/a", "n.a.", "null", "none", "tbd"})
# A spreadsheet that splits at semicolons or tabs starts a new cell inside ours, so those places are marked too.
_FORMULA = r"""'*[\s"]*[=+\-@＝＋－＠]"""
_NEEDS_MARK = re.compile(rf"^(?=['\s]|{_FORMULA}|.*\s\Z|\Z)|(?<=[;\t\r\n])(?={_FORMULA})", re.DOTALL)
_MARK = re.compile(rf"^'|(?<=[;\t\r\n])'(?={_FORMULA})")


def to_cell(value: Any) -> str:
    """Never a formula. Numbers keep every digit."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return str(value)
    if value is None or isinstance(value, list | tuple | dict):
        value = json.dumps(value, ensure_ascii=False, default=str)
    return _NEEDS_MARK.sub("'", str(value))


def text_of(cell: str) -> str:
    return _MARK.sub("", cell if cell.startswith("'") else cell.strip())


def spellings(values: Sequence[Any]) -> list[str]:
    """A different cell for each value of a choice. Of 1 and "1", the text is marked."""
    cells = [to_cell(value) for value in values]
    counts = Counter(cells)
    return ["'" * (counts[cell] > 1 and isinstance(v, str)) + cell for v, cell in zip(values, cells, strict=True)]


def folded(text: str) -> str:
    """Equal for names that differ only in letter case and in what parts their words."""
    return re.sub(r"[\s_.\-]+", "", text).casefold()
