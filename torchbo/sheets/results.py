"""A sheet of configurations and their results, checked against a space and its goals."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torchbo.errors import ConfigError, did_you_mean
from torchbo.objectives import METRIC_PREFIX, Goals
from torchbo.parameters import Choice, Parameter, is_number
from torchbo.sheets.cells import BLANKS, folded, spellings, text_of
from torchbo.sheets.numerals import read_numeral
from torchbo.sheets.sheet import Sheet, read_sheet
from torchbo.space import Params, Space
from torchbo.trial import Metrics, State

OWN_COLUMNS = ("trial", "state", "group", "cause")
_STATES: dict[str, State] = {
    **dict.fromkeys(["completed", "complete", "done"], "completed"),
    **dict.fromkeys(["running", "waiting"], "running"),
    **dict.fromkeys(["stopped", "pruned"], "stopped"),
    **dict.fromkeys(["failed", "fail"], "failed"),
}
_NOT_FINITE = {"nan": math.nan, "failed": math.nan, "inf": math.inf, "+inf": math.inf, "-inf": -math.inf}
Role = tuple[str, str]  # "own", "param" or "metric", and the name


@dataclass(frozen=True)
class Row:
    row: int  # its number in a spreadsheet
    params: Params
    metrics: Metrics  # empty if none of the goals' metrics was measured
    trial: int | None
    state: State | None
    cause: str | None


def read_results(
    path: str | Path, space: Space, goals: Goals, repeats: Mapping[str, Sequence[Any]] | None = None
) -> list[tuple[Params, Metrics]]:
    """Each row's configuration and metrics, leaving out rows whose `state` says that they did not complete."""
    rows = read_rows(path, space, goals, repeats)
    return [(row.params, row.metrics) for row in rows if row.state in (None, "completed")]


def read_rows(
    path: str | Path, space: Space, goals: Goals, repeats: Mapping[str, Sequence[Any]] | None = None
) -> list[Row]:
    """Every row, or an error. Other columns of numbers are kept as metrics, and other columns of text are ignored."""
    parameters = space.parameters | {name: Choice(values) for name, values in (repeats or {}).items()}
    roles: dict[str, Role] = {}
    for kind, prefix, names in (("metric", METRIC_PREFIX, goals.metrics), ("param", "params.", parameters)):
        roles |= {prefix + name: (kind, name) for name in names} | {name: (kind, name) for name in names}
    sheet = read_sheet(Path(path), "trials in a study", [*roles, *OWN_COLUMNS])
    columns = _match_columns(sheet, roles)
    strangers = [column for column in sheet.columns if column not in columns.values()]
    extras = [column for column in strangers if _holds_numbers(sheet.columns[column])]
    needed = [("param", name) for name in space.parameters if name not in space.conditions]
    # A sheet may list points alone, but a column of numbers under another name is probably a metric misspelt.
    for kind, name in needed + [("metric", name) for name in goals.metrics if extras]:
        if (kind, name) not in columns:
            hint = did_you_mean(name, strangers)
            hint = hint if hint.startswith("Did") else f"It has: {', '.join(sheet.columns):.300}."
            raise ConfigError(f"{path} has no column {name!r}. {hint} Rename a column, or add one.")
    columns |= {("metric", column.removeprefix(METRIC_PREFIX)): column for column in extras}
    reader = _RowReader(sheet, columns, space, goals, parameters)
    return [reader.read(index) for index in range(len(sheet.rows))]


def _match_columns(sheet: Sheet, roles: dict[str, Role]) -> dict[Role, str]:
    """Exact names are matched first, so that `T` and `t` can be two parameters."""
    for own in OWN_COLUMNS:
        # In our own files, a parameter or metric named like one of our columns has a prefix.
        if own not in roles or f"{roles[own][0]}s.{own}" in sheet.columns:
            roles = roles | {own: ("own", own)}
    columns: dict[Role, str] = {}
    for column in sorted(sheet.columns, key=lambda column: column not in roles):
        near = [roles[column]] if column in roles else {roles[name] for name in roles if folded(name) == folded(column)}
        if len(near) > 1:
            raise ConfigError(f"{sheet.path}: the column {column!r} could be any of {sorted(n for _, n in near)}.")
        for role in near:
            # Beside `lr`, a trial may well have logged a metric `LR`; our own files are known by their `state`.
            if columns.setdefault(role, column) != column and ("own", "state") not in columns:
                raise ConfigError(f"{sheet.path}: both {columns[role]!r} and {column!r} name {role[1]!r}. Delete one.")
    return columns


def _holds_numbers(cells: Sequence[str]) -> bool:
    words = {cell.strip().casefold() for cell in cells} - BLANKS
    return bool(words) and all(word in _NOT_FINITE or read_numeral(word) for word in words)


class _RowReader:
    def __init__(
        self, sheet: Sheet, columns: dict[Role, str], space: Space, goals: Goals, parameters: dict[str, Parameter]
    ) -> None:
        self._sheet, self._columns, self._parameters = sheet, columns, parameters
        self._space, self._goals = space, goals
        self._spelt = {
            name: dict(zip(spellings(parameter.values), parameter.values, strict=True))
            for name, parameter in parameters.items()
            if isinstance(parameter, Choice)
        }

    def _cell(self, index: int, *role: str) -> str:
        return self._sheet.columns[self._columns[role]][index] if role in self._columns else ""

    def read(self, index: int) -> Row:
        sheet = self._sheet
        params = self._params(index)
        found = {
            name: self._metric(index, column) for (kind, name), column in self._columns.items() if kind == "metric"
        }
        metrics = {name: value for name in (*self._goals.metrics, *found) if (value := found.get(name)) is not None}
        state, trial, cause = (text_of(self._cell(index, "own", name)) for name in ("state", "trial", "cause"))
        if state and state.casefold() not in _STATES:
            message = (
                f"{state!r:.60} is not a state. Write completed, failed, stopped or running, or rename the column."
            )
            raise sheet.fault(index, self._columns["own", "state"], message)
        number = sheet.number(index, self._columns["own", "trial"]) if trial else None
        if trial and (number is None or number < 0 or number % 1):
            message = (
                f"{trial!r:.60} is not a trial's number. Empty the cell, or delete the row if it is no experiment."
            )
            raise sheet.fault(index, self._columns["own", "trial"], message)
        return Row(
            sheet.rows[index],
            params,
            metrics if metrics.keys() & set(self._goals.metrics) else {},
            None if number is None else int(number),
            _STATES.get(state.casefold()),
            cause or None,
        )

    def _metric(self, index: int, column: str) -> float | None:
        if (number := self._sheet.number(index, column)) is not None:
            return float(number)
        word = self._sheet.columns[column][index].strip()
        if word.casefold() in BLANKS or word.casefold() in _NOT_FINITE:
            return _NOT_FINITE.get(word.casefold())
        remedy = "Write a plain number with no unit, 'failed', or nothing if it was not measured."
        raise self._sheet.fault(index, column, f"{word!r:.60} is not a number. {remedy}")

    def _params(self, index: int) -> Params:
        given = {name: found[0] for name in self._parameters if (found := self._candidates(index, name))}
        places = {name: self._parameters[name].number(value) for name, value in given.items()}
        numbers = {
            name: parameter.axis.low if (place := places.get(name)) is None else place
            for name, parameter in self._space.parameters.items()
        }
        params = self._space.params(list(numbers.values()))
        repeat = [name for name in self._parameters if name not in numbers and self._cell(index, "param", name).strip()]
        for name in [*params, *repeat]:
            if places.get(name) is None:
                word = self._cell(index, "param", name).strip()
                fault = f"{word!r:.60} is not allowed" if word else "the cell is empty"
                message = f"{fault}. It must be {self._parameters[name]}. Correct it, or delete the row."
                raise self._sheet.fault(index, self._columns.get(("param", name), name), message)
        return params | {name: given[name] for name in repeat}

    def _candidates(self, index: int, name: str) -> list[Any]:
        """The value that a cell stands for, in a list that is empty if there is none."""
        cell, spelt = self._cell(index, "param", name), self._spelt.get(name, {})
        if not cell.strip():
            return []
        # Among numbers, 1.000 is settled like any other, since it may be a thousand.
        for exact in (cell, cell.strip()):
            if exact in spelt and not is_number(spelt[exact]):
                return [spelt[exact]]
        number = self._sheet.number(index, self._columns["param", name])
        if not spelt:
            return [] if number is None else [number]
        if number is None:
            found = [value for known, value in spelt.items() if _loosely(known) == _loosely(cell)]
            found += [None] * (not found and _loosely(cell) == "none" and None in spelt.values())
        elif cell in spelt and spelt[cell] == number:
            found = [spelt[cell]]
        else:
            # A spreadsheet saves about ten digits, and turns the label 007 into 7.
            numerals = ((read_numeral(text_of(known)), value) for known, value in spelt.items())
            found = [value for known, value in numerals if known and math.isclose(known.value(), number, rel_tol=1e-8)]
            found = [value for value in found if value == number][:1] or found
        if len(found) > 1:
            message = f"{cell.strip()!r} could be any of {found}. Spell it exactly."
            raise self._sheet.fault(index, self._columns["param", name], message)
        return found


def _loosely(cell: str) -> str:
    return " ".join(text_of(cell).casefold().split())
