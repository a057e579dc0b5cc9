"""Early stopping by asynchronous successive halving (Li et al., 2020), and what a stopped curve is worth."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from torchbo._x import X
from torchbo.errors import ConfigError, MissingMetricError, require_known
from torchbo.objectives import SIGNS, Goals
from torchbo.parameters import is_number
from torchbo.trial import Trial


@dataclass(frozen=True)
class EarlyStopping:
    """Trials are compared at steps `first_step` * `reduction`^k, and the best 1 in `reduction` go on."""

    metric: str | None = None  # the objectives, unless named
    direction: str | None = None  # the first objective's, unless named
    first_step: float = X.get("first", 1)
    reduction: float = X.get("eta", 3)

    def __post_init__(self) -> None:
        if self.direction is not None:
            require_known("early_stopping.direction", self.direction, SIGNS)
        for name, least in (("first_step", 0), ("reduction", 1)):
            if not is_number(value := getattr(self, name)) or not least < value < np.inf:
                raise ConfigError(f"early_stopping.{name} must be a number above {least}, not {value!r}.")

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
        if step < self.first_step:
            return False
        rung = self.first_step * self.reduction ** np.floor(
            np.emath.logn(self.reduction, step / self.first_step) + 1e-9
        )
        ends = [t.curves[name][-1][0] for t in trials if t.state == "completed" for name in watched if name in t.curves]
        if previous_step >= rung or (ends and step >= max(ends)):
            return False

        def losses(other: Trial) -> list[float]:
            return [sign * value_at(other.curves.get(name, []), rung) for name, sign in watched.items()]

        # A trial that broke a constraint is no reason to stop one that may not.
        rivals = [
            t for t in trials if t.number != trial.number and t.state != "failed" and not goals.violated(t.metrics)
        ]
        field = np.array([losses(trial), *map(losses, rivals)])
        field = field[np.isfinite(field).all(1) | (np.arange(len(field)) == 0)]
        if len(field) < self.reduction:
            return False
        return not np.isfinite(field[0]).all() or _ahead_of_first(field) >= len(field) / self.reduction


def _ahead_of_first(losses: np.ndarray) -> int:
    """How many rows lie on better fronts than the first."""
    if losses.shape[1] == 1:
        return int((losses < losses[0]).sum())
    import moocore

    ranks = moocore.pareto_rank(losses)
    return int((ranks < ranks[0]).sum())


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


def projected_losses(trials: Sequence[Trial], name: str, sign: float) -> dict[int, float]:
    """Trial number -> where each stopped trial's loss would have ended.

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
        for trial in stopped[step]:
            last = sign * trial.curves[name][-1][1]
            gain = np.median(then - end) if len(then) and X.get("shift", 1) else 0.0
            if X.get("shift") == 2 and len(then) > 1:
                near = np.argsort(-then)[: max(3, len(then) // 2)]
                gain = np.median(then[near] - end[near])
            projected[trial.number] = finals[trial.number] = max(last - gain, best)
    return projected
