"""Noisy, constrained batch expected hypervolume improvement (Daulton, Balandat and Bakshy, 2021)."""

import math

import numpy as np
import torch
from torch import Tensor

from torchbo.acquisition.base import Acquisition
from torchbo.acquisition.fantasies import WIDENING, Fantasies
from torchbo.acquisition.reference import ideal_and_reference
from torchbo.devices import chunk_rows
from torchbo.pareto import OpenBoxes
from torchbo.surrogates.belief import Belief
from torchbo.surrogates.gp import Located

TAIL = 12.0  # deviations beyond which products of probabilities would turn denormal, and slow


class HypervolumeImprovement(Acquisition):
    """The log of what a point adds to the batch's expected feasible hypervolume.

    Volume is measured in the metrics' own units, in which a warped GP is log-normal. Measured in warped units it
    would overvalue the compressed end of each objective.
    """

    diminishing = True

    def __init__(
        self, belief: Belief, rng: np.random.Generator, draws: int | None = None, widening: float = WIDENING
    ) -> None:
        draws = draws or (12 if belief.m == 2 else 4)  # each draw has its own boxes, which multiply with objectives
        self.gp, self._belief, self._widening, self._draws = belief.gp, belief, widening, draws
        self._warp = belief.warp.select(slice(belief.m))
        self.reference = ideal_and_reference(belief)[1]
        self._boxes = OpenBoxes(belief.coding.on_host(self.reference), draws)
        self._fantasies = Fantasies(belief, belief.locate_contenders(32), draws, rng)
        self._include(self._fantasies.values)

    def add(self, points: Tensor) -> None:
        self._include(self._fantasies.add(self.gp.locate(points)))

    def _include(self, values: Tensor) -> None:
        losses = values[: self._belief.m].masked_fill(~self._belief.limits.met(values), math.inf)
        coding, boxes = self._belief.coding, self._boxes
        for point in coding.on_host(losses.take_along_dim(losses[:1].argsort(1), 1).permute(1, 2, 0)):
            boxes.insert(point)
        edges, self._front = (
            coding.array(np.stack([boxes.upper.T, boxes.lower.T.clip(-1e6)])),
            coding.indices(boxes.front),
        )
        self._edges = (edges * self._warp.spread)[:, :, None]  # 2 x m x 1 x boxes
        self._heights = self._edges.exp()

    def score(self, located: Located) -> Tensor:
        mean, deviation = self._fantasies.predict(located)
        m, spread = self._belief.m, self._warp.spread[..., None]
        size = chunk_rows(mean.device, 2 * self._edges.numel(), least=1)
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
        front = self._front
        z = ((mean[..., front] - self._edges) / (deviation * math.sqrt(2))).clamp(max=TAIL)
        expected = (mean + 0.5 * deviation.square()).exp()[..., front]
        # Twice E[max(edge - loss, 0)]. The difference between a box's two edges is the side that the point covers.
        below = self._heights * z.erfc() - expected * (z + deviation * math.sqrt(0.5)).erfc()
        sides = (0.5 * (below[0] - below[1])).clamp_min(1e-70)
        return torch.zeros_like(mean[0]).index_add(1, front, math.prod(sides.unbind()))  # type: ignore[arg-type]
