"""Results one at a time, in the order they arrived, for strategies that run thousands of trials.

A learner's state is a function of the stored trials alone. It is kept between proposals only to save replaying them.
"""

import itertools
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from torchbo.coding import Coding
from torchbo.history import History
from torchbo.objectives import Goals
from torchbo.space import Space
from torchbo.strategies.base import Proposal
from torchbo.trial import Trial

TRIES = 8  # children made at once, of which the first allowed one is taken
WIDENINGS = 5


class Outcome(NamedTuple):
    trial: Trial
    point: np.ndarray  # d
    losses: np.ndarray  # m, all infinite if the trial failed or lacks a metric
    excess: np.ndarray  # by how much each constraint is broken, zero where it is met

    @property
    def usable(self) -> bool:
        return bool(self.losses[0] < np.inf)


class Learner(Protocol):
    def learn(self, outcome: Outcome) -> None: ...


class Violation:
    """Total violation, with each constraint counted in units of the most that it has been broken by."""

    def __init__(self, goals: Goals) -> None:
        self._units = np.full(len(goals.constraints), np.finfo(float).tiny)

    def note(self, excess: np.ndarray) -> None:
        self._units = np.maximum(self._units, excess)

    def __call__(self, excess: np.ndarray) -> np.ndarray:
        return (excess / self._units).sum(-1)


L = TypeVar("L", bound=Learner)


class Journal(Generic[L]):
    def __init__(self, space: Space, goals: Goals, new_learner: Callable[[], L]) -> None:
        self.coding, self._goals, self._new_learner = Coding(space), goals, new_learner
        self._forget()

    def _forget(self) -> None:
        self._learner: L | None = None
        self._trials: list[Trial] = []
        self._keys = np.empty(0, np.int64)  # of each trial; zero for one outside the space
        self._latest = (-np.inf, -1)
        self._runs: dict[str, list[Outcome]] = {}
        self.running: dict[int, np.ndarray] = {}  # trial number -> point

    def catch_up(self, history: History) -> L:
        """The learner, having learnt every result of this history."""
        trials, known = history.trials, self._trials
        changed = list(itertools.compress(itertools.count(), map(operator.is_not, trials, known)))
        rewritten = [row for row in changed if known[row].state != "running"]
        news = [trials[row] for row in changed if known[row].state == "running"] + list(trials[len(known) :])
        if (
            self._learner is None
            or len(trials) < len(known)
            or any(replace(trials[row], notes=known[row].notes) != known[row] for row in rewritten)
            or any(trial.state != "running" and _arrival(trial) < self._latest for trial in news)
        ):
            self._forget()
            news = list(trials)
        # The learner is put back last, so that an interruption leads to a replay and not to a half-taught one.
        learner, self._learner = self._learner or self._new_learner(), None
        part = replace(history, trials=sorted(news, key=_arrival))
        points = self.coding.points(part.numbers)
        self._keys = np.concatenate([self._keys, np.zeros(len(trials) - len(self._keys), np.int64)])
        self._keys[[trial.number for trial in part.inside]] = self.coding.keys(points)
        for trial, point in zip(part.inside, points, strict=True):
            if trial.state == "running":
                self.running[trial.number] = point
                continue
            self.running.pop(trial.number, None)
            self._latest = _arrival(trial)
            if outcome := self._whole(self._outcome(trial, point), history.repeats):
                learner.learn(outcome)
        self._learner, self._trials = learner, list(trials)
        return learner

    def _outcome(self, trial: Trial, point: np.ndarray) -> Outcome:
        goals, metrics = self._goals, trial.metrics
        if trial.state == "failed" or not all(name in metrics for name in goals.metrics):
            return Outcome(trial, point, np.full(len(goals.objectives), np.inf), np.zeros(len(goals.constraints)))
        excess = [limit.excess(metrics[limit.metric]) for limit in goals.constraints]
        return Outcome(trial, point, np.array(goals.losses(metrics)), np.array(excess))

    def _whole(self, outcome: Outcome, repeats: int) -> Outcome | None:
        """Repeats make one outcome, their mean, when the last of them arrives."""
        if outcome.trial.repeat:
            runs = self._runs.setdefault(outcome.trial.key, [])
            runs.append(outcome)
            if len(runs) != repeats:
                return None
            first = min((run.trial for run in runs), key=lambda trial: trial.number)  # it holds the notes
            losses, excess = np.mean([run.losses for run in runs], 0), np.mean([run.excess for run in runs], 0)
            outcome = outcome._replace(trial=first, losses=losses, excess=excess)
        return outcome._replace(excess=outcome.excess.clip(min=0))

    def breed(
        self, q: int, offspring: Callable[[], tuple[np.ndarray, dict]], rng: np.random.Generator
    ) -> list[Proposal]:
        """Each proposal is the first allowed of the snapped points that `offspring` gives along with their notes.

        If none is, they move ever farther, and at last a random point takes their place.
        """
        coding, taken, proposals = self.coding, self._keys, []
        for _ in range(q):
            points, notes = offspring()
            for widening in range(WIDENINGS + 1):
                if (allowed := coding.allowed(points, taken)).any():
                    chosen = points[allowed][:1]
                    break
                points, notes = coding.move(np.resize(points, (4 * TRIES, points.shape[1])), rng, widening), {}
            else:
                if not len(chosen := coding.sample(1, taken, rng)):
                    break
            taken = np.append(taken, coding.keys(chosen))
            proposals.append(Proposal(coding.decode(chosen)[0], notes=notes))
        return proposals


def _arrival(trial: Trial) -> tuple[float, int]:
    """Results from elsewhere have no time, and count as the earliest."""
    return trial.finished or 0.0, trial.number
