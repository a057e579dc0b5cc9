"""The map from a metric's losses to the values that its GP models."""

import math
from dataclasses import dataclass

import numpy as np
from torch import Tensor

LARGEST_RATIO = 1e30  # of a gap to the offset: past it, a result is as bad as can be
# Offsets, in median distances to the best: the usual one, one for a metric that multiplies, and one that adds up.
SHAPES = (1.0, 0.1, 20.0)
KNEE = 0.1  # of the offset: how near its pole the logarithm becomes a line


@dataclass(frozen=True)
class Warp:
    """Standardised log(1 + (loss - best) / offset). Fields are b x 1.

    The logarithm tames the few very bad results that tuning always yields, which would otherwise take up all of
    the GP's variance. Near its pole it continues as a line, so that any bound can be warped.
    """

    best: Tensor
    offset: Tensor
    centre: Tensor
    spread: Tensor

    def __call__(self, losses: Tensor) -> Tensor:
        ratio = 1 + ((losses - self.best) / self.offset).clamp(-LARGEST_RATIO, LARGEST_RATIO)
        return (ratio.clamp_min(KNEE).log() + (ratio / KNEE - 1).clamp_max(0) - self.centre) / self.spread

    def inverse(self, values: Tensor) -> Tensor:
        logs, knee = values * self.spread + self.centre, math.log(KNEE)
        return self.best + self.offset * (logs.clamp_min(knee).expm1() + KNEE * (logs - knee).clamp_max(0))

    def stretch(self, values: Tensor) -> Tensor:
        """The derivative of `inverse`."""
        return self.offset * self.spread * (values * self.spread + self.centre).exp().clamp_min(KNEE)

    def select(self, rows: Tensor | slice) -> "Warp":
        return Warp(self.best[rows], self.offset[rows], self.centre[rows], self.spread[rows])


def warp_constants(losses: np.ndarray, shape: int) -> tuple[float, float, float, float]:
    """A `Warp`'s fields for one metric's results. The offset is one of the SHAPES."""
    gaps = np.sort(losses - losses.min())
    positive = gaps[gaps > 0]
    if not len(positive):
        return losses.min(), abs(losses.min()) or 1.0, 0.0, 1.0
    offset = SHAPES[shape] * positive[len(positive) // 2]
    logs = np.log1p(gaps.clip(max=float(offset) * LARGEST_RATIO) / offset)
    return losses.min(), offset, logs.mean(), logs.std()
