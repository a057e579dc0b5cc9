"""ParEGO (Knowles, 2006): expected improvement of a Tchebycheff scalarisation, with new weights for each point."""

import math

import numpy as np
import torch
from torch import Tensor

from torchbo.acquisition.base import Acquisition
from torchbo.acquisition.fantasies import Fantasies
from torchbo.acquisition.reference import ideal_and_reference
from torchbo.surrogates.belief import Belief
from torchbo.surrogates.gp import Located

NODES = 8


class ParEGO(Acquisition):
    """The scalar is max_k (loss_k - reference_k) / weight_k, so only what beats the reference point improves it."""

    diminishing = False

    def __init__(self, belief: Belief, rng: np.random.Generator, draws: int = 8) -> None:
        self.gp, self._belief, self._rng = belief.gp, belief, rng
        ideal, reference = ideal_and_reference(belief)
        self._reference, self._extent = reference[:, None, None], (reference - ideal).clamp_min(0.1)[:, None, None]
        self._fantasies = Fantasies(belief, belief.locate_contenders(32), draws, rng)
        self._nodes = belief.coding.array((np.arange(NODES) + 0.5) / NODES)
        self._draw_weights()

    def add(self, points: Tensor) -> None:
        self._fantasies.add(self.gp.locate(points))
        self._draw_weights()

    def _draw_weights(self) -> None:
        direction = np.abs(self._rng.standard_normal((self._belief.m, 1, 1))) + 0.02
        self.weights = self._extent * self._belief.coding.array(direction / np.linalg.norm(direction))
        values = self._fantasies.values
        scalars = self.scaled(values).amax(0).masked_fill(~self._belief.limits.met(values), 0)
        self.best = torch.cat([scalars, scalars.new_zeros(1, scalars.shape[1])]).amin(0)

    def scaled(self, values: Tensor) -> Tensor:
        return (values[: self._belief.m] - self._reference) / self.weights

    def score(self, located: Located) -> Tensor:
        mean, deviation = self._fantasies.predict(located)
        centre, spread = self.scaled(mean), deviation[: self._belief.m] / self.weights
        # The improvement is the integral, up to the best, of the probability that every term is below t.
        start, binding = (centre - 2.5 * spread).max(0)
        width = (self.best - start).clamp_min(0) + spread.expand_as(centre).gather(0, binding[None])[0]
        levels = self.best[:, None] - width[..., None] * self._nodes
        below = torch.special.log_ndtr((levels - centre[..., None]) / spread[..., None]).sum(0)
        logs = below.logsumexp(-1) + width.log() + self._belief.limits.log_probability(mean, deviation)
        return logs.logsumexp(-1) - math.log(NODES * len(self.best))
