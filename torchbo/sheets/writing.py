"""Trials as CSV files that spreadsheets open safely and that read back unchanged."""

import csv
import io
import secrets
from collections.abc import Sequence
from pathlib import Path

from torchbo import table
from torchbo.objectives import METRIC_PREFIX, Goals
from torchbo.parameters import Choice, identity
from torchbo.sheets.cells import spellings, to_cell
from torchbo.sheets.results import OWN_COLUMNS
from torchbo.space import Space
from torchbo.trial import Trial


def write_trials(path: str | Path, trials: Sequence[Trial], space: Space, goals: Goals) -> None:
    save_csv(Path(path), trials_csv(trials, space, goals))


def trials_csv(trials: Sequence[Trial], space: Space, goals: Goals) -> str:
    """`trial`, `state`, the parameters and the metrics. The goals' metrics have a column even before any is known."""
    return _text(_cells(trials, space, goals))


def batch_csv(trials: Sequence[Trial], space: Space, goals: Goals) -> str:
    """Trials to run by hand: their numbers and parameters, and an empty column for each metric."""
    return _text([[row[0], *row[2:]] for row in _cells(trials, space, goals)])


def _cells(trials: Sequence[Trial], space: Space, goals: Goals) -> list[list[str]]:
    header, rows = table.rows(trials, space)
    cells = [["" if value is None else to_cell(value) for value in row] for row in [header, *rows]]
    # The table has None both for a parameter that does not exist in a trial and for a chosen null.
    for column, (name, parameter) in enumerate(space.parameters.items(), 2):
        if isinstance(parameter, Choice):
            spelt = dict(zip(map(identity, parameter.values), spellings(parameter.values), strict=True))
            for trial, row in zip(trials, cells[1:], strict=True):
                if name in trial.params:
                    row[column] = spelt.get(identity(trial.params[name]), to_cell(trial.params[name]))
    for name in goals.metrics:
        if not any(name in trial.metrics for trial in trials):
            taken = name in space.parameters or name in OWN_COLUMNS
            cells = [[*cells[0], to_cell(METRIC_PREFIX * taken + name)], *([*row, ""] for row in cells[1:])]
    return cells


def _text(rows: Sequence[Sequence[str]]) -> str:
    csv.writer(buffer := io.StringIO()).writerows(rows)
    return buffer.getvalue()


def save_csv(path: Path, text: str) -> None:
    # Excel reads a file as UTF-8 only if it starts with a byte-order mark. Plain ASCII needs none.
    replace_file(path, "\ufeff" * (not text.isascii()) + text)


def replace_file(path: Path, text: str) -> None:
    """Whoever reads the file meanwhile, or writes it too, sees the old one or a new one, whole."""
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
