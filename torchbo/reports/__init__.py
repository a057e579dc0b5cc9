"""What a study has found, for people: in the terminal, as figures, and as one HTML page.

Importing this package loads neither torch nor plotly.
"""

from torchbo.reports.contents import figures, importance
from torchbo.reports.live import LiveReport
from torchbo.reports.page import write_report
from torchbo.reports.terminal import Progress

__all__ = ["LiveReport", "Progress", "figures", "importance", "write_report"]
