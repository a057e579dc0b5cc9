"""Noisy, constrained batch expected hypervolume improvement (Daulton, Balandat and Bakshy, 2021)."""

import math

import numpy as np
import torch
from torch import Tensor

from torchbo.acquisition.fantasies import WIDENING, Fantasies
from torchbo.acquisition.reference import ideal_and_reference
from torchbo.pareto import OpenBoxes
from torchbo.surrogates.belief import Belief

TAIL = 12.0  # deviations beyond which products of probabilities would turn denormal, and slow
ENTRIES = 2**16  # candidates times boxes at once: the work stays in the CPU's cache


class HypervolumeImprovement:
    """The log of what a point adds to the batch's expected feasible hypervolume.

    Volume is measured in the metrics' own units, in which a warped GP is log-normal. Measured in warped units it
    would overvalue the compressed end of each objective.
    """

    diminishing = True

    def __init__(
        self, belief: Belief, rng: np.random.Generator, draws: int | None = None, widening: float = WIDENING
    ) -> None:
        draws = draws or (12 if belief.m == 2 else 4)  # each draw has its own boxes, which multiply with objectives
        self._belief, self._widening, self._draws = belief, widening, draws
        self._warp = belief.warp.select(slice(belief.m))
        self.reference = ideal_and_reference(belief)[1]
        self._boxes = OpenBoxes(self.reference, draws)
        self._fantasies = Fantasies(belief, belief.at_results.take(belief.contenders(32)), draws, rng)
        self._include(self._fantasies.values)

    def add(self, points: Tensor) -> None:
        self._include(self._fantasies.add(self._belief.gp.locate(points)))

    def _include(self, values: Tensor) -> None:
        losses = values[: self._belief.m].masked_fill(~self._belief.limits.met(values), math.inf)
        for point in losses.take_along_dim(losses[:1].argsort(1), 1).permute(1, 2, 0):
            self._boxes.insert(point)
        edges = torch.stack([self._boxes.upper.T, self._boxes.lower.T.clamp_min(-1e6)])
        self._edges = (edges * self._warp.spread)[:, :, None]  # 2 x m x 1 x boxes
        self._heights = self._edges.exp()

    def __call__(self, points: Tensor) -> Tensor:
        mean, deviation = self._fantasies.predict(points)
        m, spread = self._belief.m, self._warp.spread[..., None]
        size = max(1, ENTRIES // self._edges.numel() * 2)
        chunks = zip(
            (mean[:m] * spread).split(size, 1), (deviation[:m] * spread * self._widening).split(size, 1), strict=True
        )
        logs = torch.cat([self._volumes(*chunk) for chunk in chunks]).clamp_min(1e-300).log()
        if self._belief.limits.box:
            logs = logs + self._belief.limits.log_probability(mean, deviation)
        units = (self._warp.offset.log() + self._warp.centre).sum()
        return logs.logsumexp(-1) + (units - math.log(self._draws))

    def _volumes(self, mean: Tensor, deviation: Tensor) -> Tensor:
        """Expected new volume in each draw, c x s, for losses whose logarithms have these moments."""
        front = self._boxes.front
        z = ((mean[..., front] - self._edges) / (deviation * math.sqrt(2))).clamp(max=TAIL)
        expected = (mean + 0.5 * deviation.square()).exp()[..., front]
        # Twice E[max(edge - loss, 0)]. The difference between a box's two edges is the side that the point covers.
        below = self._heights * z.erfc() - expected * (z + deviation * math.sqrt(0.5)).erfc()
        sides = (0.5 * (below[0] - below[1])).clamp_min(1e-70)
        return torch.zeros_like(mean[0]).index_add(1, front, math.prod(sides.unbind()))  # type: ignore[arg-type]
