"""`start_from`: points to run first, and results that exist already."""

import logging
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from torchbo.errors import ConfigError
from torchbo.objectives import Goals
from torchbo.space import Params, Space
from torchbo.trial import Metrics, Trial

log = logging.getLogger(__name__)


class HeadStart(NamedTuple):
    points: list[Params]
    results: list[tuple[Params, Metrics]]


def read_head_start(given: Any, space: Space, goals: Goals, trials_in: Callable[[Path], list[Trial]]) -> HeadStart:
    """Takes a point, a (point, result) pair, a study, the path of a study or a CSV file, or a list of these."""
    start = HeadStart([], [])
    for item in given if isinstance(given, list) else [] if given is None else [given]:
        if isinstance(item, Mapping):
            start.points.append(space.params(space.numbers(dict(item))))
        elif isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], Mapping):
            start.results.append((space.params(space.numbers(dict(item[0]))), goals.read(item[1])))
        elif isinstance(item, str | os.PathLike) and Path(item).suffix.lower() in (".csv", ".tsv", ".txt"):
            from torchbo.sheets import read_results

            for params, metrics in read_results(Path(item), space, goals):
                start.results.append((params, metrics)) if metrics else start.points.append(params)
        elif isinstance(item, str | os.PathLike):
            start.results.extend(_usable(trials_in(Path(item)), space, goals))
        elif hasattr(item, "trials") and hasattr(item, "goals"):
            start.results.extend(_usable(item.trials, space, goals))
        else:
            raise ConfigError(
                f"start_from takes points, (point, result) pairs, a study, or the path of a study or of a CSV file, "
                f"not {item!r:.100}."
            )
    return start


def _usable(trials: Iterable[Trial], space: Space, goals: Goals) -> list[tuple[Params, Metrics]]:
    results, reasons = [], []
    for trial in (trial for trial in trials if trial.state == "completed"):
        try:
            params = space.params(space.numbers(trial.configuration))
        except ConfigError as error:
            reasons.append(str(error))
        else:
            reasons.append(f"It reports {', '.join(trial.metrics)}.") if goals.fault(trial.metrics) else results.append(
                (params, trial.metrics)
            )
    if reasons and not results:
        raise ConfigError(f"No result of the study in start_from fits this one. The first: {reasons[0]}")
    if reasons:
        log.warning(
            "start_from: left out %d results that do not fit this study. The first: %s", len(reasons), reasons[0]
        )
    return results
