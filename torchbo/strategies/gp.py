"""Bayesian optimisation: a space-filling start, then batches that maximise an acquisition under the GPs."""

import logging
from functools import partial

import numpy as np

from torchbo.acquisition import choose_acquisition
from torchbo.coding import Coding
from torchbo.devices import Placement
from torchbo.history import History
from torchbo.hunches import HunchDensity
from torchbo.limits import require_within
from torchbo.objectives import Goals
from torchbo.space import Space
from torchbo.strategies.base import Options, Proposal
from torchbo.strategies.sampling import Sobol

log = logging.getLogger(__name__)
STARTUP = 5
BELIEF_WEIGHT = 10.0  # of a belief's log density at the first modelled trial; at the t-th, a t-th of it


class Opening(Sobol):
    """The centre of the space, or of the user's beliefs, and then the Sobol sequence."""

    def points(self, coding: Coding, count: int, taken: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if coding.space.pool or not count or (len(taken) and not self.options.hunches):
            return super().points(coding, count, taken, rng)
        centre = coding.fresh(coding.snap(HunchDensity(self.options.hunches, coding).mode[None]), taken)
        return np.concatenate(
            [centre, super().points(coding, count - len(centre), np.append(taken, coding.keys(centre)), rng)]
        )


class GaussianProcess:
    """A proposal depends on the history alone, so a resumed study proposes what an unbroken one would."""

    def __init__(self, space: Space, goals: Goals, options: Options) -> None:
        self._acquisition = choose_acquisition(options.acquisition, goals, bool(options.hunches))
        self._startup = options.startup(STARTUP)
        self._hunches, self._placement = options.hunches, Placement(options.device)
        self._opening = Opening(space, goals, options)

    def propose(self, history: History, q: int, rng: np.random.Generator) -> list[Proposal]:
        if history.configurations < self._startup or not history.can_be_modelled:
            return self._opening.propose(history, q, rng)
        require_within("trials in one batch of " + ("pesmoc" if self._acquisition == "pesmoc" else "a GP"), q)
        try:
            work = partial(self._model_based, history, q, rng)
            return self._placement.run(work, len(history.inside), len(history.goals.metrics))
        except RuntimeError as error:  # how torch reports both a lack of memory and a singular matrix
            log.warning("The surrogate failed, so this batch is space-filling: %s", error)
            return self._opening.propose(history, q, rng)

    def _model_based(self, history: History, q: int, rng: np.random.Generator, device: str) -> list[Proposal]:
        from torchbo.acquisition.batch import Selector, build_acquisition
        from torchbo.acquisition.feasibility import Feasibility
        from torchbo.strategies.decoupled import propose_decoupled
        from torchbo.strategies.hedge import propose_hedged
        from torchbo.surrogates.belief import fit_belief

        belief = fit_belief(history, device)
        if history.goals.groups:
            return propose_decoupled(history, belief, q, rng)
        coding, goals = belief.coding, history.goals
        points = coding.points(history.numbers)
        running = points[coding.where(history.in_state("running"))]
        feasible = any(trial.state == "completed" and goals.feasible(trial.metrics) for trial in history.inside)
        bonus = None
        if self._hunches:
            weight = BELIEF_WEIGHT / (1 + history.configurations - self._startup)
            density = HunchDensity(self._hunches, coding)
            bonus = lambda candidates: weight * density.log(candidates)  # noqa: E731

        def selector(name: str) -> Selector:
            searching = goals.constraints and not feasible
            acquisition = Feasibility(belief, rng) if searching else build_acquisition(name, belief, rng)
            return Selector(belief, acquisition, q, coding.keys(points), running, rng, bonus)

        if self._acquisition == "hedge":
            return propose_hedged(history, belief, selector, q, rng)
        return [Proposal(params) for params in coding.decode(selector(self._acquisition).select())]
