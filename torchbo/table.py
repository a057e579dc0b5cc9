"""Trials as the rows of a table."""

from collections.abc import Sequence
from typing import Any

from torchbo.objectives import METRIC_PREFIX
from torchbo.space import Space
from torchbo.trial import Trial


def rows(trials: Sequence[Trial], space: Space) -> tuple[list[str], list[list[Any]]]:
    """The header and the rows: trial, state, parameters, metrics. None stands where a trial has no value.

    A metric whose name is taken is prefixed with `metrics.`, and a parameter whose name is taken with `params.`.
    """
    own = {"trial": "number", "state": "state"}
    own |= {name: name for name in ("group", "cause") if any(getattr(trial, name) for trial in trials)}
    first, last = list(own)[:2], list(own)[2:]
    metrics = list(dict.fromkeys(name for trial in trials for name in trial.metrics))
    params = list(dict.fromkeys([*space.parameters, *(name for trial in trials for name in trial.repeat)]))
    header = [
        *first,
        *("params." * (name in own) + name for name in params),
        *(METRIC_PREFIX * (name in own or name in params) + name for name in metrics),
        *last,
    ]
    return header, [
        [
            *(getattr(trial, own[name]) for name in first),
            *map(trial.params.get, params),
            *map(trial.metrics.get, metrics),
            *(getattr(trial, own[name]) for name in last),
        ]
        for trial in trials
    ]
