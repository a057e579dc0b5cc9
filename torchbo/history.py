"""A study's trials as strategies see them, and the winners among them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from torchbo.errors import ConfigError
from torchbo.objectives import Goals
from torchbo.pareto import undominated
from torchbo.space import Space
from torchbo.stopping import projected_losses
from torchbo.trial import Metrics, Trial

NEAREST_MISSES = 3


@dataclass(frozen=True)
class History:
    space: Space
    goals: Goals
    trials: Sequence[Trial]
    repeats: int = 1  # runs of each configuration
    # (number, start time) of a trial -> its axis numbers, or None outside the space. Kept between proposals.
    places: dict[tuple[int, float | None], list[float] | None] = field(default_factory=dict)
    memo: dict[Any, Any] = field(default_factory=dict)  # for work that later proposals can reuse

    def _place(self, trial: Trial) -> list[float] | None:
        if (key := (trial.number, trial.started)) not in self.places:
            try:
                self.places[key] = self.space.numbers(trial.configuration)
            except ConfigError:
                self.places[key] = None
        return self.places[key]

    @cached_property
    def inside(self) -> list[Trial]:
        """The trials that lie in the space, which a resume may have narrowed."""
        return [trial for trial in self.trials if self._place(trial) is not None]

    @cached_property
    def numbers(self) -> np.ndarray:
        """The axis numbers of the trials `inside`: n x d."""
        return np.array([self._place(trial) for trial in self.inside], dtype=float).reshape(-1, len(self.space))

    def _table(self, rows: list[Metrics]) -> np.ndarray:
        columns = [[row.get(name, math.nan) for row in rows] for name in self.goals.metrics]
        return np.array(columns, dtype=float).T

    @cached_property
    def _estimates(self) -> tuple[np.ndarray, np.ndarray]:
        values = self._table([t.metrics if t.state in ("completed", "stopped") else {} for t in self.inside])
        errors = self._table([trial.errors for trial in self.inside])
        if self.in_state("stopped").any():
            rows = {trial.number: row for row, trial in enumerate(self.inside)}
            for column, (name, sign) in enumerate(zip(self.goals.objectives, self.goals.signs, strict=True)):
                for number, (loss, error) in projected_losses(self.inside, name, sign).items():
                    values[rows[number], column], errors[rows[number], column] = sign * loss, error
        return values, errors

    @property
    def values(self) -> np.ndarray:
        """The goals' metrics in the trials `inside`, NaN where there is none: n x metrics.

        For a stopped trial, an objective with a curve is where that curve is expected to have ended.
        """
        return self._estimates[0]

    @property
    def errors(self) -> np.ndarray:
        """The standard errors of `values`, NaN where none is known."""
        return self._estimates[1]

    @property
    def configurations(self) -> int:
        """How many have been tried inside the space. A configuration's repeats, or its groups, count once together."""
        shares = (
            1 / (self.repeats if t.repeat else len(self.goals.groups) or 1 if t.group else 1) for t in self.inside
        )
        return int(sum(shares) + 1e-6)

    @property
    def can_be_modelled(self) -> bool:
        return bool((np.isfinite(self.values).sum(0) >= 2).all())

    def in_state(self, state: str) -> np.ndarray:
        return np.array([trial.state == state for trial in self.inside], dtype=bool)

    @cached_property
    def results(self) -> list[Trial]:
        """Completed trials, under the first one's number where several make one result.

        Repeats are averaged once they have all completed. Partial results of one configuration are joined.
        """
        whole: list[Trial] = []
        partial: dict[str, Trial] = {}
        repeated: dict[str, list[Trial]] = {}
        wanted = set(self.goals.metrics)
        for trial in (trial for trial in self.trials if trial.state == "completed"):
            if trial.repeat:
                repeated.setdefault(trial.key, []).append(trial)
            elif wanted <= trial.metrics.keys():
                whole.append(trial)
            else:
                first = partial.setdefault(key := trial.key, trial)
                partial[key] = replace(first, metrics=trial.metrics | first.metrics)
        averaged = [_average(runs) for runs in repeated.values() if len(runs) >= self.repeats]
        return sorted([*whole, *partial.values(), *averaged], key=lambda trial: trial.number)

    def pareto_front(self) -> list[Trial]:
        """The feasible results that no other dominates, best first in the first objective."""
        goals = self.goals
        usable = [t for t in self.results if goals.objectives.keys() <= t.metrics.keys() and goals.feasible(t.metrics)]
        if self.space.rules:  # an added result may break one, and so may an old one after a resume
            usable = [trial for trial in usable if not self.space.broken_rule(trial.params)]
        usable.sort(key=lambda trial: goals.losses(trial.metrics))
        if len(goals.objectives) == 1:
            return usable[:1]
        keep = undominated([goals.losses(trial.metrics) for trial in usable], keep_equal=True)
        return [trial for trial, kept in zip(usable, keep, strict=True) if kept]

    def nearest_misses(self) -> list[Trial]:
        """The infeasible results that miss by least, each excess counted in units of its typical size."""
        limits = self.goals.constraints
        misses = [
            trial
            for trial in self.results
            if all(limit.metric in trial.metrics for limit in limits) and not self.goals.feasible(trial.metrics)
        ]
        if not misses:
            return []
        excess = np.array([[limit.excess(trial.metrics[limit.metric]) for limit in limits] for trial in misses])
        typical = np.median(np.abs(excess), axis=0)
        total = (excess.clip(min=0) / np.where(typical > 0, typical, 1)).sum(1)
        return [misses[index] for index in np.argsort(total, kind="stable")[:NEAREST_MISSES]]


def _average(runs: list[Trial]) -> Trial:
    columns = {name: [run.metrics[name] for run in runs if name in run.metrics] for name in runs[0].metrics}
    with np.errstate(invalid="ignore"):  # a metric outside the goals may be infinite
        metrics = {name: float(np.mean(values)) for name, values in columns.items()}
        errors = {name: float(np.std(v, ddof=1) / len(v) ** 0.5) for name, v in columns.items() if len(v) > 1}
    return replace(runs[0], params=runs[0].configuration, repeat={}, metrics=metrics, errors=errors)
