"""Noisy batch expected improvement in log form (Letham et al., 2019; Ament et al., 2023)."""

import math
from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor

from torchbo.acquisition.base import Acquisition
from torchbo.acquisition.fantasies import WIDENING, Fantasies
from torchbo.surrogates.belief import Belief
from torchbo.surrogates.gp import Located

TAIL = -30.0  # below this many deviations the normal density is about to underflow


def unit_improvement(z: Tensor) -> Tensor:
    """E[max(z - ε, 0)] for a standard normal ε. With erfc it keeps 13 digits down to the TAIL."""
    density = (z.square() * -0.5).exp() / math.sqrt(2 * math.pi)
    return torch.addcmul(density, z, (z * -math.sqrt(0.5)).erfc(), value=0.5)


def log_unit_improvement(z: Tensor) -> Tensor:
    """Beyond the TAIL it falls as the log density does, so candidates there still rank and have a gradient."""
    return unit_improvement(z.clamp_min(TAIL)).log() - 0.5 * (z.clamp_max(TAIL).square() - TAIL**2)


class Improvement(Acquisition):
    """The log of a utility of beating the best feasible latent value, among the results and the batch so far."""

    diminishing = True

    def __init__(self, belief: Belief, rng: np.random.Generator, draws: int = 32) -> None:
        self.gp, self._belief = belief.gp, belief
        self._fantasies = Fantasies(belief, belief.locate_contenders(16), draws, rng)
        # Where a draw has nothing feasible, any feasible point counts as a large gain.
        self._best = (belief.data.targets[0].max() + 3).expand(draws)
        self._include(self._fantasies.values)

    @abstractmethod
    def log_utility(self, lead: Tensor, deviation: Tensor) -> Tensor:
        """Of a point whose value is normal, with a mean that is `lead` below the best."""

    def _include(self, values: Tensor) -> None:
        feasible = values[0].masked_fill(~self._belief.limits.met(values), math.inf)
        self._best = torch.cat([self._best[None], feasible]).amin(0)

    def add(self, points: Tensor) -> None:
        self._include(self._fantasies.add(self.gp.locate(points)))

    def score(self, located: Located) -> Tensor:
        mean, deviation = self._fantasies.predict(located)
        logs = self.log_utility(self._best - mean[0], deviation[0])
        if self._belief.limits.box:
            logs = logs + self._belief.limits.log_probability(mean, deviation)
        return logs.logsumexp(-1) - math.log(len(self._best))


class ExpectedImprovement(Improvement):
    """What a point adds to the batch's expected improvement."""

    def __init__(self, belief: Belief, rng: np.random.Generator, draws: int = 32, widening: float = WIDENING) -> None:
        super().__init__(belief, rng, draws)
        self._widening = widening

    def log_utility(self, lead: Tensor, deviation: Tensor) -> Tensor:
        deviation = deviation * self._widening
        return log_unit_improvement(lead / deviation) + deviation.log()
