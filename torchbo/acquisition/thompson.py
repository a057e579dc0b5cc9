"""Thompson sampling: each point of a batch is the best feasible one of its own posterior draw."""

import numpy as np
from torch import Tensor

from torchbo.surrogates.belief import Belief
from torchbo.surrogates.draws import FunctionDraws

INFEASIBLE = 100.0  # in deviations of the warped results: more than any draw spans


class Thompson:
    diminishing = False

    def __init__(self, belief: Belief, rng: np.random.Generator) -> None:
        self._belief, self._rng = belief, rng
        self._draw = FunctionDraws(belief, 1, rng)

    def add(self, points: Tensor) -> None:
        self._draw = FunctionDraws(self._belief, 1, self._rng)

    def __call__(self, points: Tensor) -> Tensor:
        values = self._draw(points)
        miss = -self._belief.limits.slack(values).clamp_max(0).sum(0)
        return -values[0].where(miss <= 0, INFEASIBLE + miss)[:, 0]
