"""Whole functions drawn from the posterior (Wilson et al., 2020), and the fronts of such functions."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from torchbo.pareto import spread_out, undominated
from torchbo.surrogates.belief import Belief
from torchbo.surrogates.gp import Located
from torchbo.surrogates.tensors import in_chunks

WAVES = 256


class FunctionDraws:
    """A prior draw from random Fourier features, corrected to agree with the results."""

    def __init__(self, belief: Belief, count: int, rng: np.random.Generator) -> None:
        self._gp, array, waves = belief.gp, belief.coding.array, WAVES
        (b, n, f), e = (parts := self._gp.kernel.split(self._gp.scaled))[0].shape, parts[1].shape[-1]
        joint, main, pairs = self._gp.kernel.variances[..., None, None].unbind(1)
        # The spectrum of Matérn-5/2 is Student's t with 5 degrees of freedom.
        self._frequencies = array(rng.standard_normal((b, f, waves)) / np.sqrt(rng.chisquare(5, (b, 1, waves)) / 5))
        self._phases = array(rng.uniform(0, 2 * math.pi, (b, 1, waves)))
        self._amplitudes = array(rng.standard_normal((b, waves, count))) * (2 * joint / waves).sqrt()
        self._main = array(rng.standard_normal((b, e, count))) * main.sqrt()
        # Products of two random projections of the effects have the squared kernel as their covariance.
        self._projections = array(rng.standard_normal((2, e, waves)))
        self._pairs = array(rng.standard_normal((b, waves, count))) * (pairs / waves).sqrt()
        noise = self._gp.whitened_noise(array(rng.standard_normal((b, n, count))).mT)
        residuals = self._gp.whitened[:, None] - self._gp.root.whiten(self._prior(self._gp.scaled).mT) - noise
        self._residuals = residuals.mT

    @cached_property
    def _corrections(self) -> Tensor:
        return self._gp.root.weigh(self._residuals.mT).mT

    def _prior(self, scaled: Tensor) -> Tensor:
        scaled, effects = self._gp.kernel.split(scaled)
        first, second = effects @ self._projections
        joint = torch.baddbmm(self._phases, scaled, self._frequencies).cos() @ self._amplitudes
        return joint + effects @ self._main + (first * second) @ self._pairs

    def __call__(self, points: Tensor) -> Tensor:
        """c x d -> b x c x s"""
        gp = self._gp

        def values(chunk: Tensor) -> tuple[Tensor]:
            scaled = gp.kernel.scale(chunk)
            return (gp.constant[..., None] + self._prior(scaled) + gp.kernel(scaled, gp.scaled) @ self._corrections,)

        return in_chunks(values, points, gp.entries)[0]

    def at(self, located: Located) -> Tensor:
        """The same, at points that have been through the kernel already."""
        return self._gp.constant[..., None] + self._prior(located.scaled) + located.whitened @ self._residuals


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

    def outcomes(points: Tensor) -> np.ndarray:
        """On the host, s x c x (m + 1), with the miss last."""
        losses, misses = evaluate(points)
        return coding.on_host(torch.cat([losses, misses[None]]).permute(2, 1, 0))

    known = outcomes(points)
    for _ in range(rounds):
        parents = coding.indices(np.unique(np.concatenate([*map(_front, known), known[..., -1].argmin(1)])))
        children = coding.fresh(coding.nearby(points[parents], 512, rng, extra=1.0), coding.keys(points))
        points, known = torch.cat([points, children]), np.concatenate([known, outcomes(children)], 1)
    fronts = [(rows := _front(draw))[spread_out(draw[rows, :-1], size)] for draw in known]
    return points, list(map(coding.indices, fronts))


def _front(outcomes: np.ndarray) -> np.ndarray:
    feasible = np.flatnonzero(outcomes[:, -1] <= 0)
    return feasible[undominated(outcomes[feasible, :-1])]
