"""The parts that a report is made of. They hold plain text, which only the page turns into markup."""

from dataclasses import dataclass, field
from typing import Any

from torchbo.reports.charts import Chart


@dataclass(frozen=True)
class Text:
    text: str
    warning: bool = False


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[Any]]


@dataclass(frozen=True)
class Charts:
    """Side by side, as far as they fit."""

    charts: dict[str, Chart]
    small: bool = False


@dataclass(frozen=True)
class Group:
    """A section of the page, or a part of one that the reader can fold away."""

    title: str
    blocks: list["Block"] = field(default_factory=list)
    folded: bool = False


Block = Text | Code | Table | Charts | Group


def drawn(charts: dict[str, Chart], small: bool = False) -> list[Block]:
    """A block of the charts that have something to show, if any has."""
    kept = {name: chart for name, chart in charts.items() if chart["data"]}
    return [Charts(kept, small)] if kept else []
