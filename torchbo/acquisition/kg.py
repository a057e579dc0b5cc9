"""The knowledge gradient (Frazier, Powell and Dayanik, 2009): the fall in the expected loss of the recommendation."""

import math

import numpy as np
import torch
from torch import Tensor

from torchbo.acquisition.base import Acquisition
from torchbo.acquisition.fantasies import Fantasies
from torchbo.surrogates.belief import Belief
from torchbo.surrogates.gp import Located

OPTIONS = 10  # results that might be recommended; the batch's points and the candidate are options too
FAR = 30.0


def expected_drop(intercepts: Tensor, slopes: Tensor) -> Tensor:
    """min(a) - E[min(a + b ε)] over the last dimension's lines, for a standard normal ε. Exact."""
    order = torch.arange(slopes.shape[-1], device=slopes.device)
    slopes = slopes + 1e-10 * order  # so that no two lines are parallel
    intercepts = intercepts - intercepts.amin(-1, keepdim=True)
    steeper = slopes[..., :, None] - slopes[..., None, :]
    crossing = (intercepts[..., None, :] - intercepts[..., :, None]) / steeper.masked_fill(steeper == 0, 1.0)
    # Each line is the lowest from its last crossing with a steeper line to its first with a flatter one.
    start = crossing.masked_fill(steeper >= 0, -FAR).amax(-1).clamp(-FAR, FAR)
    ends = torch.stack([start, crossing.masked_fill(steeper <= 0, FAR).amin(-1).clamp_max(FAR).maximum(start)])
    cdf, pdf = 0.5 * (-ends / math.sqrt(2)).erfc(), (-0.5 * ends.square()).exp() / math.sqrt(2 * math.pi)
    return -(intercepts * (cdf[1] - cdf[0]) + slopes * (pdf[0] - pdf[1])).sum(-1)


class KnowledgeGradient(Acquisition):
    """In log form, times the probability that the candidate is feasible."""

    diminishing = False

    def __init__(self, belief: Belief, rng: np.random.Generator, draws: int = 8) -> None:
        self.gp, self._belief, self._rng, self._draws = belief.gp, belief, rng, draws
        self._options = belief.locate_contenders(OPTIONS)
        self._fantasies = Fantasies(belief, self._options.take(slice(0)), 1, rng)
        self._alone = True
        self._given = self._fantasies.given(self._options)

    def add(self, points: Tensor) -> None:
        located = self.gp.locate(points)
        if self._alone:
            self._fantasies, self._alone = Fantasies(self._belief, located, self._draws, self._rng), False
        else:
            self._fantasies.add(located)
        # Only the likeliest stay options, since the cost grows with the square of their number.
        options = self._options.join(located)
        self._options = options.take(options.mean[0].argsort()[: 2 * OPTIONS])
        self._given = self._fantasies.given(self._options)

    def score(self, located: Located) -> Tensor:
        gp, limits = self.gp, self._belief.limits
        mean, variance, loadings = self._fantasies.given(located)
        link = gp.covariance(located, self._options)[0] - loadings[0] @ self._given.loadings[0].T
        slopes = torch.cat([link, variance[0, :, None]], -1) / (variance[0] + gp.noise[0]).sqrt()[:, None]
        worst = self._belief.data.targets[0].max()
        others = self._given.mean[0].where(limits.met(self._given.mean), worst).T
        intercepts = torch.cat([others.expand(len(link), -1, -1), mean[0, ..., None]], -1)
        # A candidate can be recommended only once it is measured, so a lead that it has already counts as a gain.
        lead = (others.amin(-1) - mean[0]).clamp_min(0)
        logs = (lead + expected_drop(intercepts, slopes[:, None])).clamp_min(1e-300).log()
        logs = logs + limits.log_probability(mean, variance.sqrt()[..., None])
        return logs.logsumexp(-1) - math.log(logs.shape[-1])
