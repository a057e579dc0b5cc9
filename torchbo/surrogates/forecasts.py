"""Models that ε-PAL can use, in the units of a belief's GP. Shapes: b boxes, c points."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from torchbo.errors import ConfigError
from torchbo.surrogates.belief import Belief
from torchbo.surrogates.gp import GP

CHUNK_ENTRIES = 2**17  # of a kernel matrix: on a CPU, what stays in its cache
GPU_CHUNK_ENTRIES = 2**25


class Forecast(Protocol):
    @property
    def noise(self) -> Tensor:
        """b x 1: the part of each variance that measuring other points cannot remove."""

    def predict(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and variance of a measurement at each point, both b x c."""

    def covariances(self, points: Tensor, variance: Tensor) -> Callable[[int], Tensor]:
        """Row -> each box's covariance of all the points with that one, b x c, noise apart."""


def in_chunks(moments: Callable[[Tensor], tuple[Tensor, ...]], points: Tensor, entries: int) -> tuple[Tensor, Tensor]:
    """A mean and a variance at any number of points, each of which takes `entries` of memory."""
    size = max(64, (GPU_CHUNK_ENTRIES if points.is_cuda else CHUNK_ENTRIES) // entries)
    means, variances = zip(*map(moments, points.split(size)), strict=True)
    return torch.cat(means, 1), torch.cat(variances, 1)


class IndependentGPs:
    def __init__(self, gp: GP, first: int | None = None) -> None:
        """Given only the `first` results, if so told. The factor is triangular, so theirs is its corner."""
        scaled, root, whitened = gp.scaled[:, :first], gp.root[:, :first, :first], gp.whitened[:, :first]
        self._gp, self.noise = replace(gp, scaled=scaled, root=root.contiguous(), whitened=whitened), gp.noise

    def predict(self, points: Tensor) -> tuple[Tensor, Tensor]:
        def moments(chunk: Tensor) -> tuple[Tensor, Tensor]:
            at = self._gp.locate(chunk)
            return at.mean, at.variance + self.noise

        return in_chunks(moments, points, self._gp.whitened.numel())

    def covariances(self, points: Tensor, variance: Tensor) -> Callable[[int], Tensor]:
        at = self._gp.locate(points)
        return lambda row: self._gp.covariance(at, at.take(slice(row, row + 1)))[..., 0]


class Regressors:
    """A copy per box of anything with `fit(X, y)` and `predict(X, return_std=True)`, on NumPy arrays."""

    def __init__(self, belief: Belief, regressor: Any) -> None:
        self._gp, self.noise = belief.gp, torch.zeros_like(belief.gp.noise)
        data = belief.data
        self._models = [copy.deepcopy(regressor) for _ in data.targets]
        for model, targets, seen in zip(self._models, data.targets, data.observed > 0, strict=True):
            model.fit(data.features[seen].cpu().numpy(), targets[seen].cpu().numpy())

    def predict(self, points: Tensor) -> tuple[Tensor, Tensor]:
        features = self._gp.features(points).cpu().numpy()
        answers = [model.predict(features, return_std=True) for model in self._models]
        try:
            moments = np.array([[np.reshape(part, len(points)) for part in answer] for answer in answers], dtype=float)
        except (TypeError, ValueError):
            moments = np.full((1, 2, 1), np.nan)
        if moments.shape[1] != 2 or not np.isfinite(moments).all() or (moments[:, 1] < 0).any():
            raise ConfigError(
                "The regressor's predict(X, return_std=True) must return a finite mean and a deviation of zero or more "
                f"for each of the {len(points)} rows, not {answers[0]!r:.200}."
            )
        mean, deviation = points.new_tensor(moments).unbind(1)
        return mean, deviation.square()

    def covariances(self, points: Tensor, variance: Tensor) -> Callable[[int], Tensor]:
        """A regressor gives none, so the GP's kernel says which points are alike."""
        gp, scaled, size = self._gp, self._gp.scale(points), (variance / self._gp.signal).sqrt()
        return lambda row: gp.prior_covariance(scaled, scaled[:, [row]])[..., 0] * size * size[:, [row]]


class Shrinking:
    """The variances of points as others among them are measured, which does not depend on the results."""

    def __init__(self, forecast: Forecast, points: Tensor, variance: Tensor) -> None:
        self.variance, self._noise = variance, forecast.noise
        self._covariance = forecast.covariances(points, variance)
        self._factors = variance.new_zeros(*variance.shape, 0)

    def measure(self, row: int, boxes: Tensor) -> None:
        """`boxes` is b x 1, true for those that the measurement covers."""
        column = self._covariance(row) - (self._factors @ self._factors[:, row, :, None])[..., 0]
        factor = boxes * column / (column[:, [row]].clamp_min(0) + self._noise + 1e-9).sqrt()
        self._factors = torch.cat([self._factors, factor[..., None]], -1)
        self.variance = (self.variance - factor.square()).clamp_min(0)
