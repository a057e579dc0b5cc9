"""Models that ε-PAL can use, in the units of a belief's GP. Shapes: b boxes, c points."""

import copy
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from torchbo.errors import ConfigError
from torchbo.surrogates.belief import Belief
from torchbo.surrogates.gp import GP


class Forecast(Protocol):
    @property
    def noise(self) -> Tensor:
        """b x 1: the part of each variance that measuring other points cannot remove."""

    def predict(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and variance of a measurement at each point, both b x c."""

    def covariances(self, points: Tensor, variance: Tensor) -> Callable[[int], Tensor]:
        """Row -> each box's covariance of all the points with that one, b x c, noise apart."""


class IndependentGPs:
    def __init__(self, gp: GP) -> None:
        self._gp, self.noise = gp, gp.noise

    def predict(self, points: Tensor) -> tuple[Tensor, Tensor]:
        mean, variance = self._gp.moments(points)
        return mean, variance + self.noise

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
        features = self._gp.kernel.features(points).cpu().numpy()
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
        kernel = self._gp.kernel
        scaled, size = kernel.scale(points), (variance / kernel.signal).sqrt()
        return lambda row: kernel(scaled, scaled[:, row, None])[..., 0] * size * size[:, row, None]


class Shrinking:
    """The variances of points as others among them are measured, which does not depend on the results."""

    def __init__(self, forecast: Forecast, points: Tensor, variance: Tensor) -> None:
        self.variance, self._noise = variance, forecast.noise
        self._covariance = forecast.covariances(points, variance)
        self._factors = variance.new_zeros(*variance.shape, 0)

    def measure(self, row: int, boxes: Tensor) -> None:
        """`boxes` is b x 1, true for those that the measurement covers."""
        column = self._covariance(row) - (self._factors @ self._factors[:, row, :, None])[..., 0]
        factor = boxes * column / (column[:, row, None].clamp_min(0) + self._noise + 1e-9).sqrt()
        self._factors = torch.cat([self._factors, factor[..., None]], -1)
        self.variance = (self.variance - factor.square()).clamp_min(0)
