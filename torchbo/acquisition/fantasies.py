"""Joint posterior draws at a few anchor points, and the posterior elsewhere given each draw.

Anchors are the results that may be the best, whose true values noise hides, and the points already in the batch.
Given a draw, the next point's improvement has a closed form, so few draws are enough.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchbo.coding import Coding
from torchbo.surrogates.belief import Belief
from torchbo.surrogates.gp import LEAST_VARIANCE, Located
from torchbo.surrogates.roots import Root, invert_lower

JITTER = 1e-9  # of the signal variance
# A GP fitted to the points that it chose itself is too sure of them, so improvements stretch its deviation by this.
WIDENING = 1.5


def stratified_normals(shape: tuple[int, ...], rng: np.random.Generator, coding: Coding) -> Tensor:
    """Standard normals; along the last dimension, one from the middle of each equally likely slice."""
    return torch.special.ndtri(coding.array((rng.random(shape).argsort(-1) + 0.5) / shape[-1]))


def jittered_cholesky(covariance: Tensor, signal: Tensor) -> Tensor:
    """Where rounding leaves a covariance singular even so, its points count as independent."""
    jitter = (JITTER * signal).expand(covariance.shape[:-1])
    cholesky, info = torch.linalg.cholesky_ex(covariance + jitter.diag_embed())
    apart = covariance.diagonal(dim1=-2, dim2=-1).abs().add(jitter).sqrt().diag_embed()
    return torch.where(info[:, None, None] == 0, cholesky, apart)


class Given(NamedTuple):
    """The posterior at some points, given each draw at the anchors."""

    mean: Tensor  # b x c x s
    variance: Tensor  # b x c, the same for every draw
    loadings: Tensor  # b x c x anchors: their products are what the draws take from the points' covariance


class Fantasies:
    def __init__(self, belief: Belief, anchors: Located, draws: int, rng: np.random.Generator) -> None:
        self._gp, self._coding, self._rng = belief.gp, belief.coding, rng
        self._anchors, self._root = anchors.take(slice(0)), Root()
        self._normals = self.values = anchors.mean.new_empty(len(anchors.mean), 0, draws)  # b x anchors x s
        self.add(anchors)

    def add(self, new: Located) -> Tensor:
        """Anchors more points, and returns the draws at them. Earlier anchors keep their draws."""
        known, self._anchors = len(self._root), self._anchors.join(new)
        covariance = self._gp.covariance(new, self._anchors)
        loadings = self._root.whiten(covariance[..., :known])
        left = torch.baddbmm(covariance[..., known:], loadings, loadings.mT, alpha=-1)
        cholesky = jittered_cholesky(left, self._gp.kernel.signal)
        # As one band, since a band for each point would make every later product slower.
        self._root = Root((self._root.extended(loadings, invert_lower(cholesky)).dense(),))
        fresh = stratified_normals((*new.mean.shape, self._normals.shape[2]), self._rng, self._coding)
        self._normals = torch.cat([self._normals, fresh], 1)
        values = torch.baddbmm(new.mean[..., None], torch.cat([loadings, cholesky], -1), self._normals)
        self.values = torch.cat([self.values, values], 1)
        return values

    def given(self, located: Located) -> Given:
        loadings = self._root.whiten(self._gp.covariance(located, self._anchors))
        variance = (located.variance - loadings.square().sum(-1)).clamp_min(LEAST_VARIANCE)
        return Given(torch.baddbmm(located.mean[..., None], loadings, self._normals), variance, loadings)

    def predict(self, located: Located) -> tuple[Tensor, Tensor]:
        """The mean given each draw, b x c x s, and the deviation, b x c x 1."""
        mean, variance, _ = self.given(located)
        return mean, variance.sqrt()[..., None]
