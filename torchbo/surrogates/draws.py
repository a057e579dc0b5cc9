"""Whole functions drawn from the posterior (Wilson et al., 2020), and the fronts of such functions."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from torchbo.pareto import pareto_mask, spread_out
from torchbo.surrogates.belief import Belief


class FunctionDraws:
    """A prior draw from random Fourier features, corrected to agree with the results."""

    def __init__(self, belief: Belief, count: int, rng: np.random.Generator, waves: int = 256) -> None:
        self._gp, array = belief.gp, belief.coding.array
        (b, n, f), e = (parts := self._gp.split(self._gp.scaled))[0].shape, parts[1].shape[-1]
        joint, main, pairs = self._gp.variances[..., None, None].unbind(1)
        # The spectrum of Matérn-5/2 is Student's t with 5 degrees of freedom.
        self._frequencies = array(rng.standard_normal((b, f, waves)) / np.sqrt(rng.chisquare(5, (b, 1, waves)) / 5))
        self._phases = array(rng.uniform(0, 2 * math.pi, (b, 1, waves)))
        self._amplitudes = array(rng.standard_normal((b, waves, count))) * (2 * joint / waves).sqrt()
        self._main = array(rng.standard_normal((b, e, count))) * main.sqrt()
        # Products of two random projections of the effects have the squared kernel as their covariance.
        self._projections = array(rng.standard_normal((2, e, waves)))
        self._pairs = array(rng.standard_normal((b, waves, count))) * (pairs / waves).sqrt()
        noise = self._gp.whitened_noise(array(rng.standard_normal((b, n, count))))
        residuals = self._gp.whitened[..., None] - self._gp.root @ self._prior(self._gp.scaled) - noise
        self._corrections = self._gp.root.mT @ residuals

    def _prior(self, scaled: Tensor) -> Tensor:
        scaled, effects = self._gp.split(scaled)
        first, second = effects @ self._projections
        joint = torch.baddbmm(self._phases, scaled, self._frequencies).cos() @ self._amplitudes
        return joint + effects @ self._main + (first * second) @ self._pairs

    def __call__(self, points: Tensor) -> Tensor:
        """c x d -> b x c x s"""
        scaled = self._gp.scale(points)
        correction = self._gp.prior_covariance(scaled, self._gp.scaled) @ self._corrections
        return self._gp.constant[..., None] + self._prior(scaled) + correction


def search_fronts(
    belief: Belief,
    evaluate: Callable[[Tensor], tuple[Tensor, Tensor]],
    size: int,
    rng: np.random.Generator,
    rounds: int = 3,
) -> tuple[Tensor, list[Tensor]]:
    """Legal points, and for each of s problems the rows of its feasible front, thinned to `size`.

    `evaluate` gives losses (m x c x s) and how far each point is from feasible (c x s, zero if it is).
    """
    coding = belief.coding
    nothing = coding.keys(belief.points[:0])
    points = coding.fresh(torch.cat([belief.points, coding.sample(512, nothing, rng)]), nothing)
    losses, misses = evaluate(points)
    for _ in range(rounds):
        parents = torch.cat([*_fronts(losses, misses), misses.argmin(0)]).unique()
        children = coding.fresh(coding.nearby(points[parents], 512, rng, extra=1.0), coding.keys(points))
        more_losses, more_misses = evaluate(children)
        points, losses = torch.cat([points, children]), torch.cat([losses, more_losses], 1)
        misses = torch.cat([misses, more_misses])
    fronts = _fronts(losses, misses)
    return points, [rows[spread_out(losses[:, rows, draw].T, size)] for draw, rows in enumerate(fronts)]


def _fronts(losses: Tensor, misses: Tensor) -> list[Tensor]:
    feasible = [column.nonzero()[:, 0] for column in (misses <= 0).T]
    return [rows[pareto_mask(losses[:, rows, draw].T)] for draw, rows in enumerate(feasible)]
