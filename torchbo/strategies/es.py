"""The asynchronous (1+λ) evolution strategy: each free worker gets a mutation of the best result so far."""

from functools import partial

import numpy as np

from torchbo.coding import Coding
from torchbo.history import History
from torchbo.objectives import Goals
from torchbo.parameters import require_number
from torchbo.space import Space
from torchbo.strategies.base import Options, Proposal
from torchbo.strategies.checks import refuse_groups, refuse_pool, refuse_several_objectives
from torchbo.strategies.journal import TRIES, Journal, Outcome, Violation
from torchbo.strategies.sampling import Sobol

STARTUP = 10
AFTER_SUCCESS, AFTER_FAILURE = 1 / 3, -1 / 12  # log factors of a step, which balance at one success in five
SMALLEST_STEP, LARGEST_STEP = 1e-7, 0.5
LEAPS = 0.15  # the share of mutations that ignore the learnt steps, so that a converged search can still escape


class Lineage:
    """The incumbent, and a step size for each real parameter."""

    def __init__(self, space: Space, goals: Goals, step: float) -> None:
        self.incumbent: Outcome | None = None
        self.steps, self._first_step = np.full(len(space), step), step
        self._real, self._violation = Coding(space).real, Violation(goals)
        self._parents: dict[int, Outcome] = {}

    def learn(self, outcome: Outcome) -> None:
        self._violation.note(outcome.excess)
        if (note := outcome.trial.notes.get("es")) and (parent := self._parents.get(note["parent"])):
            self._adapt(outcome, parent, note["workers"])
        if outcome.usable and (self.incumbent is None or self._no_worse(outcome, self.incumbent)):
            self.incumbent = self._parents[outcome.trial.number] = outcome

    def _no_worse(self, new: Outcome, old: Outcome) -> bool:
        """Ties are accepted, which lets the search cross plateaus."""
        return (self._violation(new.excess), new.losses[0]) <= (self._violation(old.excess), old.losses[0])

    def _adapt(self, child: Outcome, parent: Outcome, workers: int) -> None:
        moved = np.abs(child.point - parent.point) > 1e-12
        if (moved & ~self._real).any():  # the result then says little about the steps
            return
        change = AFTER_SUCCESS if child.usable and self._no_worse(child, parent) else AFTER_FAILURE
        # Many workers all judge the same step, and at full weight their verdicts would overshoot.
        steps = self.steps * np.exp(moved * change / max(1, workers / (4 * len(moved))))
        self.steps = np.where(steps < SMALLEST_STEP, self._first_step, steps.clip(max=LARGEST_STEP))


class EvolutionStrategy:
    def __init__(self, space: Space, goals: Goals, options: Options, *, step: float = 0.2) -> None:
        refuse_pool("es", space)
        refuse_groups("es", goals)
        refuse_several_objectives("es", goals)
        step = require_number("The step of strategy es, a share of each range,", step, 0, 1)
        self._journal = Journal(space, goals, partial(Lineage, space, goals, step))
        self._sobol = Sobol(space, goals, options)
        self._n_startup = options.startup(STARTUP)

    def propose(self, history: History, q: int, rng: np.random.Generator) -> list[Proposal]:
        lineage, coding = self._journal.catch_up(history), self._journal.coding
        if (parent := lineage.incumbent) is None or len(history.trials) < self._n_startup * history.repeats:
            return self._sobol.propose(history, q, rng)
        note = {"parent": parent.trial.number, "workers": q + len(self._journal.running)}

        def mutations() -> tuple[np.ndarray, dict]:
            moved = coding.move(np.tile(parent.point, (TRIES, 1)), rng)
            if not coding.any_real or rng.random() < LEAPS:
                return moved, {}
            stepped = parent.point + lineage.steps * rng.standard_normal(moved.shape)
            chosen = coding.real & (np.abs(moved - parent.point) > 1e-12)
            return coding.snap(np.where(chosen, stepped, moved)), {"es": note}

        return self._journal.breed(q, mutations, rng)
