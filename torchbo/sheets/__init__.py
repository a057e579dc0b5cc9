"""CSV in and out. Files as spreadsheets save them are read right, or refused with the row, the column and the cause."""

from torchbo.sheets.frames import read_frame
from torchbo.sheets.results import Row, read_results, read_rows
from torchbo.sheets.writing import batch_csv, replace_file, save_csv, trials_csv, write_trials

__all__ = [
    "Row",
    "batch_csv",
    "read_frame",
    "read_results",
    "read_rows",
    "replace_file",
    "save_csv",
    "trials_csv",
    "write_trials",
]
