"""Joint posterior draws at a few anchor points, and the posterior elsewhere given each draw.

Anchors are the results that may be the best, whose true values noise hides, and the points already in the batch.
Given a draw, the next point's improvement has a closed form, so few draws are enough.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchbo.surrogates.belief import Belief
from torchbo.surrogates.fitting import invert_lower
from torchbo.surrogates.gp import LEAST_VARIANCE, Located

JITTER = 1e-9  # of the signal variance
# A GP fitted to the points that it chose itself is too sure of them, so improvements stretch its deviation by this.
WIDENING = 1.5


def stratified_normals(shape: tuple[int, ...], rng: np.random.Generator, like: Tensor) -> Tensor:
    """Standard normals; along the last dimension, one from the middle of each equally likely slice."""
    ranks = rng.random(shape).argsort(-1)
    return torch.special.ndtri(like.new_tensor((ranks + 0.5) / shape[-1]))


def jittered_cholesky(covariance: Tensor, scale: Tensor) -> Tensor:
    identity = torch.eye(covariance.shape[-1], dtype=covariance.dtype, device=covariance.device)
    return torch.linalg.cholesky(covariance + JITTER * scale[..., None] * identity)


class Given(NamedTuple):
    """The posterior at some points, given each draw at the anchors."""

    mean: Tensor  # b x c x s
    variance: Tensor  # b x c, the same for every draw
    loadings: Tensor  # b x c x anchors: their products are what the draws take from the points' covariance


class Fantasies:
    def __init__(self, belief: Belief, anchors: Located, draws: int, rng: np.random.Generator) -> None:
        self._gp, self._rng = belief.gp, rng
        self._anchors = anchors.take(slice(0))
        self._normals = anchors.mean.new_empty(len(anchors.mean), 0, draws)
        self.add(anchors)

    def add(self, new: Located) -> Tensor:
        """Anchors more points, and returns the draws at them. Earlier anchors keep their draws."""
        known = self._normals.shape[1]
        self._anchors = anchors = self._anchors.join(new)
        fresh = stratified_normals((*new.mean.shape, self._normals.shape[2]), self._rng, new.mean)
        self._normals = torch.cat([self._normals, fresh], 1)
        cholesky = jittered_cholesky(self._gp.covariance(anchors, anchors), self._gp.signal)
        self._root = invert_lower(cholesky)
        self.values = anchors.mean[..., None] + cholesky @ self._normals  # b x anchors x s
        return self.values[:, known:]

    def given(self, located: Located, covariance: Tensor | None = None) -> Given:
        """`covariance` is the points' with the anchors, if it is at hand."""
        loadings = (self._gp.covariance(located, self._anchors) if covariance is None else covariance) @ self._root.mT
        variance = (located.variance - loadings.square().sum(-1)).clamp_min(LEAST_VARIANCE)
        return Given(torch.baddbmm(located.mean[..., None], loadings, self._normals), variance, loadings)

    def predict(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The mean given each draw, b x c x s, and the deviation, b x c x 1."""
        mean, variance, _ = self.given(*self._gp.relate(points, self._anchors))
        return mean, variance.sqrt()[..., None]
