"""The search for a first feasible result."""

import math

import numpy as np
import torch
from torch import Tensor

from torchbo.acquisition.base import Acquisition
from torchbo.acquisition.fantasies import Fantasies
from torchbo.surrogates.belief import Belief
from torchbo.surrogates.gp import Located

SPARE = math.log(1e-3)  # what a point is worth in a draw where the batch already holds a feasible one


class Feasibility(Acquisition):
    """The log probability that a point is feasible and no other point of the batch is."""

    diminishing = True

    def __init__(self, belief: Belief, rng: np.random.Generator, draws: int = 32) -> None:
        self.gp, self._belief = belief.gp, belief
        # The most promising results are known to be infeasible, but noise may hide that from the model.
        self._fantasies = Fantasies(belief, belief.locate_contenders(8), draws, rng)
        self._found = belief.limits.met(self._fantasies.values).any(0)

    def add(self, points: Tensor) -> None:
        values = self._fantasies.add(self.gp.locate(points))
        self._found = self._found | self._belief.limits.met(values).any(0)

    def score(self, located: Located) -> Tensor:
        logs = self._belief.limits.log_probability(*self._fantasies.predict(located))
        return torch.where(self._found, logs + SPARE, logs).logsumexp(-1) - math.log(len(self._found))
