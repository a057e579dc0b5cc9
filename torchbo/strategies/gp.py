"""Bayesian optimisation: a space-filling start, then batches that maximise an acquisition under the GPs."""

import logging

import numpy as np

from torchbo._x import X
from torchbo.acquisition import choose_acquisition
from torchbo.devices import choose_device, threads_for
from torchbo.history import History
from torchbo.objectives import Goals
from torchbo.space import Space
from torchbo.strategies.base import Options, Proposal
from torchbo.strategies.sampling import Sobol

log = logging.getLogger(__name__)


class GaussianProcess:
    """Keeps no state between proposals, so a resumed study proposes what an unbroken one would."""

    def __init__(self, space: Space, goals: Goals, options: Options) -> None:
        self._acquisition = choose_acquisition(options.acquisition, goals)
        self._n_startup, self._device = options.n_startup, options.device
        self._sobol = Sobol(space, goals, options)

    def propose(self, history: History, q: int, rng: np.random.Generator) -> list[Proposal]:
        startup = X.get("init", 8) if self._n_startup is None else self._n_startup
        if X.get("centre") and not history.trials:
            from torchbo.coding import Coding

            return [Proposal(p) for p in Coding(history.space).decode(np.full((1, len(history.space)), 0.5))]
        groups = history.goals.groups
        tried = sum(1 / len(groups) if groups and trial.group else 1 for trial in history.inside)
        if tried < startup - 1e-9 or not history.can_be_modelled:
            return self._sobol.propose(history, q, rng)
        device = choose_device(self._device, len(history.inside))
        try:
            with threads_for(len(history.inside)):
                return self._model_based(history, q, rng, device)
        except RuntimeError as error:  # how torch reports both a lack of memory and a singular matrix
            if X.get("raise", 1):
                raise
            if device == "cpu":
                log.warning("The surrogate failed, so this batch is space-filling: %s", error)
                return self._sobol.propose(history, q, rng)
            log.warning("The surrogate failed on %s, and carries on on the CPU: %s", device, error)
        self._device = "cpu"
        return self.propose(history, q, rng)

    def _model_based(self, history: History, q: int, rng: np.random.Generator, device: str) -> list[Proposal]:
        from torchbo.acquisition.batch import build_acquisition, select_batch
        from torchbo.strategies.decoupled import propose_decoupled
        from torchbo.surrogates.belief import fit_belief

        belief = fit_belief(history, device)
        if history.goals.groups:
            return propose_decoupled(history, belief, q, rng)
        coding, goals = belief.coding, history.goals
        points = coding.points(coding.array(history.numbers))
        running = points[np.flatnonzero(history.in_state("running")).tolist()]
        feasible = any(goals.feasible(trial.metrics) for trial in history.results)
        acquisition = build_acquisition(self._acquisition if feasible else "feasibility", belief, rng)
        batch = select_batch(belief, acquisition, coding.keys(points), running, q, rng)
        return [Proposal(params) for params in coding.decode(batch)]
