"""What matters to a function over a space, and what its landscape is like.

A function here takes n x d snapped points to n x m values.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from torchbo.coding import Coding

Function = Callable[[np.ndarray], np.ndarray]
EVALUATIONS = 2**14  # about as many as the indices of all parameters may take
TOLERANCE = 0.01  # of a function's standard deviation: a smaller change is neutral
_WALKS, _STEPS = 256, 8


@dataclass(frozen=True)
class SobolIndices:
    """Shares of the function's variance, d x m, with each parameter drawn evenly on its own scale."""

    alone: np.ndarray  # first-order
    total: np.ndarray  # with all of its interactions


def _unit(values: np.ndarray) -> np.ndarray:
    """In which the squares of a diverged loss do not overflow."""
    return np.abs(values).max(0).clip(min=1e-300)


def sobol_indices(function: Function, coding: Coding) -> SobolIndices:
    """By the estimators of Saltelli et al. (2010) and of Jansen (1999), on a scrambled Sobol sequence."""
    d = len(coding.space)
    sequence = torch.quasirandom.SobolEngine(2 * d, scramble=True, seed=0)
    draws = sequence.draw_base2(max(5, int(math.log2(EVALUATIONS / (d + 2)))), dtype=torch.float64).numpy()
    first, second = draws[:, :d], draws[:, d:]
    unit = _unit(both := function(coding.snap(np.r_[first, second])))
    base, other = np.split(both := both / unit, 2)
    variance = np.where(np.ptp(both, axis=0) > 0, both.var(0), np.inf)
    alone, total = [], []
    for redrawn in np.eye(d, dtype=bool):
        change = function(coding.snap(np.where(redrawn, second, first))) / unit - base
        alone.append(((other - both.mean(0)) * change).mean(0) / variance)
        total.append((change**2).mean(0) / 2 / variance)
    return SobolIndices(np.clip(alone, 0, np.minimum(total, 1)), np.minimum(total, 1))


@dataclass(frozen=True)
class Landscape:
    autocorrelation: np.ndarray  # m: between successive steps of a walk; NaN for a constant function
    neutrality: np.ndarray  # m: the share of steps that change nothing
    rank_correlation: np.ndarray  # m x m

    @property
    def correlation_length(self) -> np.ndarray:
        """In steps. Short means rugged (Weinberger, 1990)."""
        with np.errstate(divide="ignore"):
            return 1 / np.abs(np.log(np.abs(self.autocorrelation)))


def landscape(function: Function, coding: Coding) -> Landscape:
    """From many short random walks, whose steps each change one parameter."""
    rng = np.random.default_rng(0)
    points = [coding.snap(rng.random((_WALKS, len(coding.space))))]
    for _ in range(_STEPS):
        points.append(coding.move(points[-1], rng, extra=0))
    values = function(np.concatenate(points))
    values = values / _unit(values)
    steps = np.diff(values.reshape(_STEPS + 1, _WALKS, -1), axis=0)
    variance = np.where(np.ptp(values, axis=0) > 0, values.var(0), np.nan)
    ranks = [sum(np.sort(column).searchsorted(column, side) for side in ("left", "right")) for column in values.T]
    with np.errstate(invalid="ignore", divide="ignore"):
        return Landscape(
            autocorrelation=(1 - (steps**2).mean((0, 1)) / 2 / variance).clip(-1, 1),
            neutrality=(np.abs(steps) <= TOLERANCE * values.std(0)).mean((0, 1)),
            rank_correlation=np.atleast_2d(np.corrcoef(ranks)),
        )
