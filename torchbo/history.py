"""A study's trials as strategies see them, and the winners among them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from torchbo.errors import ConfigError
from torchbo.objectives import Goals
from torchbo.parameters import identity
from torchbo.space import Space
from torchbo.trial import Trial

NEAREST_MISSES = 3


@dataclass(frozen=True)
class History:
    space: Space
    goals: Goals
    trials: Sequence[Trial]
    # Trial number -> axis numbers, or None outside the space. The study keeps it from one proposal to the next.
    places: dict[int, list[float] | None] = field(default_factory=dict)

    @cached_property
    def inside(self) -> list[Trial]:
        """The trials that lie in the space, which a resume may have narrowed."""
        for trial in self.trials:
            if trial.number not in self.places:
                try:
                    self.places[trial.number] = self.space.numbers(trial.params)
                except ConfigError:
                    self.places[trial.number] = None
        return [trial for trial in self.trials if self.places[trial.number] is not None]

    @cached_property
    def numbers(self) -> np.ndarray:
        """The axis numbers of the trials `inside`: n x d."""
        return np.array([self.places[trial.number] for trial in self.inside], dtype=float).reshape(-1, len(self.space))

    @cached_property
    def values(self) -> np.ndarray:
        """The goals' metrics in the completed trials `inside`, NaN where there is none: n x metrics."""
        reported = [trial.metrics if trial.state == "completed" else {} for trial in self.inside]
        rows = [[metrics.get(name, np.nan) for name in self.goals.metrics] for metrics in reported]
        return np.array(rows, dtype=float).reshape(-1, len(self.goals.metrics))

    @property
    def can_be_modelled(self) -> bool:
        return bool((np.isfinite(self.values).sum(0) >= 2).all())

    def in_state(self, state: str) -> np.ndarray:
        return np.array([trial.state == state for trial in self.inside], dtype=bool)

    @cached_property
    def results(self) -> list[Trial]:
        """Completed trials. Partial results of one configuration are joined, under the first one's number."""
        whole: list[Trial] = []
        partial: dict[str, Trial] = {}
        wanted = set(self.goals.metrics)
        for trial in self.trials:
            if trial.state == "completed" and wanted <= trial.metrics.keys():
                whole.append(trial)
            elif trial.state == "completed":
                first = partial.setdefault(key := identity(sorted(trial.params.items())), trial)
                partial[key] = replace(first, metrics=trial.metrics | first.metrics)
        return sorted([*whole, *partial.values()], key=lambda trial: trial.number)

    def pareto_front(self) -> list[Trial]:
        """The feasible results that no other dominates, best first in the first objective."""
        goals = self.goals
        usable = [t for t in self.results if goals.objectives.keys() <= t.metrics.keys() and goals.feasible(t.metrics)]
        usable.sort(key=lambda trial: goals.losses(trial.metrics))
        if len(goals.objectives) == 1 or not usable:
            return usable[:1]
        import moocore

        keep = moocore.is_nondominated([goals.losses(trial.metrics) for trial in usable], keep_weakly=True)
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
