"""Thompson sampling: each point of a batch is the best feasible one of its own posterior draw."""

import numpy as np
from torch import Tensor

from torchbo.acquisition.base import Acquisition
from torchbo.surrogates.belief import Belief
from torchbo.surrogates.draws import FunctionDraws
from torchbo.surrogates.gp import Located

INFEASIBLE = 100.0  # in deviations of the warped results: more than any draw spans


class Thompson(Acquisition):
    diminishing = False

    def __init__(self, belief: Belief, rng: np.random.Generator) -> None:
        self.gp, self._belief, self._rng = belief.gp, belief, rng
        self._draw = FunctionDraws(belief, 1, rng)

    def add(self, points: Tensor) -> None:
        self._draw = FunctionDraws(self._belief, 1, self._rng)

    def score(self, located: Located) -> Tensor:
        values = self._draw.at(located)
        miss = -self._belief.limits.slack(values).clamp_max(0).sum(0)
        return -values[0].where(miss <= 0, INFEASIBLE + miss)[:, 0]
