"""Enters a sheet's rows in a study: all of them or none, and each only once however often the sheet is told."""

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from torchbo.cli import Answer
from torchbo.errors import ConfigError
from torchbo.parameters import Float, Int, identity
from torchbo.reports.summary import show, standing
from torchbo.sheets import Row, read_rows
from torchbo.study import Study
from torchbo.trial import Trial

ADJUSTMENT = 0.05  # of its range: how far a setting may be from the one proposed, as when 71.83 is run as 72
_FEWEST_DIGITS = 6  # that a spreadsheet keeps of a number


def tell_sheet(study: Study, path: Path, numbered: bool = True, overwrite: bool = False) -> Answer:
    """Unless `numbered`, the sheet's `trial` column is another study's, and is ignored."""
    rows = read_rows(path, study.space, study.goals, study.definition.repeats)
    rows = rows if numbered else [replace(row, trial=None) for row in rows if row.state in (None, "completed")]
    filled = [row for row in rows if row.metrics or row.state == "failed"]
    if rows and not filled:
        raise ConfigError(f"{path} holds no result. Fill in {', '.join(study.goals.metrics)}, and save it.")
    with study.atomic():
        teller = _Teller(study, path, overwrite)
        # Rows that name their trial go first, so that no other row is taken for it.
        outcomes = [teller.enter(row) for row in sorted(filled, key=lambda row: row.trial is None)]
    recorded = sorted(number for number in outcomes if number is not None)
    known, empty = len(outcomes) - len(recorded), len(rows) - len(filled)
    parts = [f"Recorded {len(recorded)} result{'s' * (len(recorded) != 1)}"]
    parts += [f"{count} {words}" for count, words in ((known, "known already"), (empty, "not filled in")) if count]
    return {"recorded": recorded, "known": known, "empty": empty}, f"{'; '.join(parts)}.\n{standing(study)}"


def _same(given: Any, known: Any) -> bool:
    """Whether a sheet's value is the known one, perhaps as a spreadsheet rounded it."""
    if not (isinstance(given, float) and isinstance(known, float) and given and math.isfinite(given)):
        return identity(given) == identity(known) or (isinstance(given, float) and given == known)
    digits = next(count for count in range(_FEWEST_DIGITS, 18) if float(f"{given:.{count}g}") == given)
    # A little over half a unit in the last digit, since ties are not rounded alike everywhere.
    return abs(given - known) <= 0.51 * 10.0 ** (math.floor(math.log10(abs(given))) + 1 - digits)


def _differing(given: Mapping[str, Any], known: Mapping[str, Any]) -> list[str]:
    return [name for name in given if name in known and not _same(given[name], known[name])]


class _Teller:
    def __init__(self, study: Study, path: Path, overwrite: bool) -> None:
        self._study, self._path, self._overwrite = study, path, overwrite
        history = study.history
        self._before, self._inside, self._numbers = history.trials, history.inside, history.numbers
        self._taken: dict[int, int] = {}  # trial -> the row that stands for it

    def enter(self, row: Row) -> int | None:
        """The number of the trial that the row changed or added, if it did."""
        trial = self._unnumbered(row) if row.trial is None else self._numbered(row, row.trial)
        if trial is None:
            return self._study.add(row.params, {} if row.state == "failed" else row.metrics).number
        self._taken[trial.number] = row.row
        metrics = {} if self._overwrite and self._conflict(row, trial) else dict(trial.metrics)
        metrics |= {name: value for name, value in row.metrics.items() if name not in metrics}
        moved = row.params.keys() != trial.params.keys() or _differing(row.params, trial.params)
        if trial.state != "running" and not (moved or self._conflict(row, trial) or self._adds(row, trial)):
            return None
        cause = (row.cause or "marked as failed") if row.state == "failed" else self._study.goals.fault(metrics)
        state: Any = "failed" if cause else "stopped" if row.state == "stopped" else "completed"
        trial = replace(trial, params=row.params if moved else trial.params, metrics=metrics, state=state, cause=cause)
        self._study.record(replace(trial, finished=trial.finished or (trial.started and time.time())))
        return trial.number

    def _adds(self, row: Row, trial: Trial) -> bool:
        return any(name in row.metrics and name not in trial.metrics for name in self._study.goals.metrics)

    def _conflict(self, row: Row, trial: Trial) -> str | None:
        """How a row contradicts a finished trial's result, if it does."""
        if trial.state == "running":
            return None
        failed = row.state == "failed" or bool(self._study.goals.fault(row.metrics))
        if failed or trial.state == "failed":
            return None if failed == (trial.state == "failed") else f"is recorded as {trial.state}"
        names = (name for name in _differing(row.metrics, trial.metrics) if name in self._study.goals.metrics)
        return next((f"has {name} = {trial.metrics[name]!r}, not {row.metrics[name]!r}" for name in names), None)

    def _numbered(self, row: Row, number: int) -> Trial:
        where, separate = f"{self._path}, row {row.row}", "If the row is another experiment, empty its trial cell."
        if number >= len(self._before):
            raise ConfigError(f"{where}: the study has no trial {number}. {separate}")
        if number in self._taken:
            raise ConfigError(f"{where}: trial {number} is in row {self._taken[number]} too. {separate}")
        trial = self._before[number]
        if not self._overwrite and (fault := next(self._strayed(row, trial), None) or self._conflict(row, trial)):
            raise ConfigError(f"{where}: trial {number} {fault}. If the sheet is right, use --overwrite. {separate}")
        return trial

    def _strayed(self, row: Row, trial: Trial) -> Iterator[str]:
        """The settings that are too far from the trial's for the row to be that trial."""
        for name in _differing(row.params, trial.params):
            parameter, given, known = self._study.space.parameters.get(name), row.params[name], trial.params[name]
            if trial.state == "running" and isinstance(parameter, Float | Int) and parameter.number(known) is not None:
                scale: Any = math.log if parameter.log else float
                if abs(scale(given) - scale(known)) <= ADJUSTMENT * (scale(parameter.high) - scale(parameter.low)):
                    continue
            yield f"has {name} = {show(known)}, not {show(given)}"

    def _unnumbered(self, row: Row) -> Trial | None:
        """A trial of the same configuration that has this result already, or else awaits one."""
        space = self._study.space
        numbers = space.numbers({name: value for name, value in row.params.items() if name in space.parameters})
        near = np.flatnonzero(np.isclose(self._numbers, numbers, rtol=1e-4, atol=0).all(1))
        trials = [
            trial
            for trial in (self._inside[index] for index in near)
            if trial.number not in self._taken and not _differing(row.params, trial.params)
            if not self._conflict(row, trial)
        ]
        return min(trials, key=lambda trial: (trial.state == "running", self._adds(row, trial)), default=None)
