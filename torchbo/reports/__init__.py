"""What a study has found, for people: in the terminal, as figures, and as one HTML page.

Names load on first use, so that `torchbo status` does not wait for the charts.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torchbo.reports.contents import figures, importance
    from torchbo.reports.page import write_report

__all__ = ["figures", "importance", "write_report"]
_HOMES = {"figures": "contents", "importance": "contents", "write_report": "page"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
