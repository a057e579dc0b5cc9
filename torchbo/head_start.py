"""`start_from`: points to run first, and results that exist already."""

import logging
import os
from collections.abc import Callable, Iterable, Mapping
from operator import or_
from pathlib import Path
from typing import Any, NamedTuple

from torchbo.definition import Definition
from torchbo.errors import ConfigError
from torchbo.space import Params
from torchbo.trial import Metrics, Trial

log = logging.getLogger(__name__)
SHEET_SUFFIXES = (".csv", ".tsv", ".txt")


class HeadStart(NamedTuple):
    points: list[Params]
    results: list[tuple[Params, Metrics]]


def read_head_start(given: Any, definition: Definition, trials_in: Callable[[Path], list[Trial]]) -> HeadStart:
    """Takes a point, a (point, result) pair, a study, the path of a study or a CSV file, or a list of these."""
    start, goals = HeadStart([], []), definition.goals
    for item in given if isinstance(given, list) else [] if given is None else [given]:
        if isinstance(item, Mapping):
            start.points.append(definition.checked(item)[0])
        elif isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], Mapping):
            start.results.append((or_(*definition.checked(item[0])), goals.read(item[1])))
        elif isinstance(item, str | os.PathLike) and Path(item).suffix.lower() in SHEET_SUFFIXES:
            from torchbo.sheets import read_results

            rows = read_results(Path(item), definition.space, goals, definition.repeats)
            start.results.extend(row for row in rows if row[1])
            start.points.extend(definition.checked(params)[0] for params, metrics in rows if not metrics)
        elif isinstance(item, str | os.PathLike):
            start.results.extend(_usable(trials_in(Path(item)), definition))
        elif hasattr(item, "trials") and hasattr(item, "goals"):
            start.results.extend(_usable(item.trials, definition))
        else:
            raise ConfigError(
                "start_from takes points, (point, result) pairs, a study, or the path of a study or of a CSV file, "
                f"not {item!r:.100}."
            )
    for point in start.points:
        if objection := definition.space.objection(point):
            raise ConfigError(f"The point {point} in start_from {objection}. Change or remove it.")
    return start


def _usable(trials: Iterable[Trial], definition: Definition) -> list[tuple[Params, Metrics]]:
    results, reasons = [], []
    for trial in (trial for trial in trials if trial.state == "completed"):
        repeat = {name: value for name, value in trial.repeat.items() if name in definition.repeats}
        try:
            params = definition.checked(trial.configuration)[0] | repeat
        except ConfigError as error:
            reasons.append(str(error))
            continue
        if definition.goals.fault(trial.metrics):
            reasons.append(f"It reports {', '.join(trial.metrics)}.")
        else:
            results.append((params, trial.metrics))
    if reasons and not results:
        raise ConfigError(f"No result of the study in start_from fits this one. The first: {reasons[0]}")
    if reasons:
        log.warning("start_from: left out %d results that do not fit. The first: %s", len(reasons), reasons[0])
    return results
