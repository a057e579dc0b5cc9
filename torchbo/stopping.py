"""Asynchronous early stopping, and what a stopped curve is worth."""

import itertools
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from torchbo.errors import ConfigError, MissingMetricError, require_known
from torchbo.objectives import SIGNS, Goals
from torchbo.parameters import require_number
from torchbo.pareto import front_ranks
from torchbo.trial import Trial

RUNGS = 40
FEWEST_FINISHED = 3
PROJECTION_DOUBT = 0.3  # a projection's standard error, as a share of the gain that it assumes


@dataclass(frozen=True)
class EarlyStopping:
    """Trials are judged at the steps `first_step` * `reduction`^k.

    One stops if it trails, at that step, all of the better half of the finished trials. So the bar is what good
    trials looked like then, and slow starters that end well lower it. Until a few have finished, the best 1 in
    `reduction` go on, as in successive halving (Li et al., 2020).
    """

    metric: str | None = None  # the objectives, unless named
    direction: str | None = None  # the first objective's, unless named
    first_step: float = 2  # after one epoch a network has hardly begun to learn
    reduction: float = 2

    def __post_init__(self) -> None:
        if self.direction is not None:
            require_known("early_stopping.direction", self.direction, SIGNS)
        for name, least in (("first_step", 0), ("reduction", 1)):
            require_number(f"early_stopping.{name}", getattr(self, name), least)

    @property
    def rungs(self) -> list[float]:
        """The steps at which trials are judged."""
        return list(itertools.accumulate([self.reduction] * RUNGS, operator.mul, initial=self.first_step))

    def watched(self, goals: Goals) -> dict[str, float]:
        """Metric -> the sign that makes it a loss."""
        signs = dict(zip(goals.objectives, goals.signs, strict=True))
        if self.metric is None:
            return signs
        return {self.metric: SIGNS[self.direction] if self.direction else signs.get(self.metric, goals.signs[0])}

    def require_watched(self, trial: Trial, goals: Goals) -> None:
        """Raises if a finished trial's curve shows that nothing could ever be stopped."""
        if trial.curves and (missing := [name for name in self.watched(goals) if name not in trial.curves]):
            raise MissingMetricError(
                f"Early stopping watches {missing[0]!r}, but during training trial {trial.number} reported only: "
                f"{', '.join(trial.curves)}. Name one as early_stopping's metric."
            )

    def should_stop(self, trial: Trial, previous_step: float, trials: Sequence[Trial], goals: Goals) -> bool:
        """Whether a trial that has just passed a rung trails too many of those that passed it before."""
        watched = self.watched(goals)
        if not watched.keys() <= trial.curves.keys():
            return False
        step = min(trial.curves[name][-1][0] for name in watched)
        rung = max((rung for rung in self.rungs if rung <= step), default=-np.inf)
        ends = [t.curves[name][-1][0] for t in trials if t.state == "completed" for name in watched if name in t.curves]
        if previous_step >= rung or (ends and step >= max(ends)):
            return False

        def losses(other: Trial) -> list[float]:
            return [sign * value_at(other.curves.get(name, []), rung) for name, sign in watched.items()]

        # A trial that broke a constraint is no reason to stop one that may not.
        others = (t for t in trials if t.number != trial.number and t.state != "failed")
        rivals = [t for t in others if not goals.violated(t.metrics) and np.isfinite(losses(t)).all()]
        finished = [t for t in rivals if t.state == "completed" and goals.objectives.keys() <= t.metrics.keys()]
        if not np.isfinite(losses(trial)).all():
            return True
        if len(finished) < FEWEST_FINISHED:
            ranks = front_ranks([losses(t) for t in (trial, *rivals)])
            return bool(len(ranks) > self.reduction and (ranks < ranks[0]).sum() >= len(ranks) / self.reduction)
        standing = front_ranks([goals.losses(t.metrics) for t in finished])
        cut = np.sort(standing)[max(2, len(finished) // 2) - 1]
        ranks = front_ranks(
            [losses(trial), *(losses(t) for t, rank in zip(finished, standing, strict=True) if rank <= cut)]
        )
        return bool(ranks[0] > ranks[1:].max())


def parse_early_stopping(given: Any) -> EarlyStopping | None:
    if given is None or isinstance(given, bool):
        return EarlyStopping() if given else None
    if not isinstance(given, Mapping):
        raise ConfigError(f"early_stopping must be true, false or a mapping like {{'first_step': 3}}, not {given!r}.")
    for key in given:
        require_known("key of early_stopping:", key, [field.name for field in fields(EarlyStopping)])
    return EarlyStopping(**given)


def value_at(curve: Sequence[Sequence[float]], step: float) -> float:
    """The first value reported at or after a step; NaN if the curve ends before it."""
    return next((value for at, value in curve if at >= step), np.nan)


def projected_losses(trials: Sequence[Trial], name: str, sign: float) -> dict[int, tuple[float, float]]:
    """Trial number -> where each stopped trial's loss would have ended, and the standard error of that.

    A stopped trial gains what the trials that went on from the same step gained, in the median. Since it was
    stopped for trailing them, it is never put ahead of the best finished one.
    """
    finals = {t.number: sign * t.metrics[name] for t in trials if t.state == "completed" and name in t.metrics}
    best, projected = min(finals.values(), default=-np.inf), {}
    stopped: dict[float, list[Trial]] = {}
    for trial in trials:
        if trial.state == "stopped" and trial.curves.get(name):
            stopped.setdefault(trial.curves[name][-1][0], []).append(trial)
    for step in sorted(stopped, reverse=True):
        pairs = [
            (sign * value_at(t.curves.get(name, []), step), finals[t.number]) for t in trials if t.number in finals
        ]
        then, end = np.array([pair for pair in pairs if np.isfinite(pair[0])]).reshape(-1, 2).T
        gain = float(np.median(then - end)) if len(then) else 0.0
        for trial in stopped[step]:
            finals[trial.number] = max(sign * trial.curves[name][-1][1] - gain, best)
            projected[trial.number] = finals[trial.number], PROJECTION_DOUBT * abs(gain)
    return projected
