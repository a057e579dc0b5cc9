"""What runs next: repeats that are owed, then the starting points, then the strategy's proposals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from torchbo.definition import Definition
from torchbo.history import History
from torchbo.parameters import identity
from torchbo.space import Params
from torchbo.strategies.base import Proposal, Strategy
from torchbo.trial import Trial

Run = tuple[Proposal, Params]  # a proposal, and the settings of one of its repeats


@dataclass(frozen=True)
class Planner:
    definition: Definition
    first_points: list[Params]
    seed: int

    def remaining(self, trials: Sequence[Trial]) -> int | None:
        """Trials that may still be asked for, repeats included."""
        budget = self._budget(trials)
        return None if budget is None else budget * len(self.definition.runs) + len(self._owed(trials))

    def next_runs(self, strategy: Strategy, history: History, q: int) -> list[Run]:
        """Up to q. A caller with room for more after a starting point asks again, with that point recorded."""
        if owed := self._owed(history.trials):
            return owed[:q]
        runs, budget = self.definition.runs, self._budget(history.trials)
        count = min(-(-q // len(runs)), q if budget is None else budget)
        if not count:
            return []
        tried = {trial.key for trial in history.trials} if self.first_points else set()
        untried = (point for point in self.first_points if Trial(0, point).key not in tried)
        if point := next(untried, None):
            # With groups, the strategy's opening measures the others.
            proposals = [Proposal(point, next(iter(history.goals.groups), None))]
        else:
            rng = np.random.default_rng([self.seed, len(history.trials)])
            proposals = strategy.propose(history, count, rng)
        return [(proposal, run) for proposal in proposals for run in runs][:q]

    def _budget(self, trials: Sequence[Trial]) -> int | None:
        """Configurations that `n_trials` still allows."""
        if self.definition.n_trials is None:
            return None
        own = [trial for trial in trials if not trial.added]
        return max(0, self.definition.n_trials - len({trial.key for trial in own} if self.definition.repeats else own))

    def _owed(self, trials: Sequence[Trial]) -> list[Run]:
        if not self.definition.repeats:
            return []
        done = {(trial.key, identity(trial.repeat)) for trial in trials}
        begun = {trial.key: trial for trial in trials if not trial.added}
        return [
            (Proposal(trial.configuration), run)
            for key, trial in begun.items()
            for run in self.definition.runs
            if (key, identity(run)) not in done
        ]
