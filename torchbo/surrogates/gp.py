"""The posterior of a batch of exact GPs, from a cached factor."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from torchbo.surrogates.fitting import JOINT, KERNEL_VARIANCES, NOISE, Data, best_constant, factor, invert_lower
from torchbo.surrogates.kernel import Features, distances, mixed_kernel

LEAST_VARIANCE = 1e-12


class Located(NamedTuple):
    """Points with their posterior moments, and what their covariance with other points needs."""

    scaled: Tensor  # b x c x (f + e)
    whitened: Tensor  # b x c x n
    mean: Tensor  # b x c
    variance: Tensor  # b x c

    def take(self, rows: Tensor | slice) -> "Located":
        return Located(*(field[:, rows] for field in self))

    def join(self, other: "Located") -> "Located":
        return Located(*(torch.cat(pair, 1) for pair in zip(self, other, strict=True)))


@dataclass(frozen=True)
class GP:
    features: Features
    lengthscales: Tensor  # b x d
    variances: Tensor  # b x 3, of the kernel's terms
    signal: Tensor  # b x 1, their sum
    noise: Tensor  # b x 1, a variance
    constant: Tensor  # b x 1
    scaled: Tensor  # b x n x (f + e)
    root: Tensor  # b x n x n, the inverse Cholesky factor, with zero columns for results that a box lacks
    whitened: Tensor  # b x n

    def scale(self, points: Tensor) -> Tensor:
        """What the kernel takes: each box's features over their lengthscales, and then the effects."""
        features = self.features(points)
        return _beside(features / self.lengthscales[:, None, self.features.owner], self.features.effects(features))

    def split(self, scaled: Tensor) -> tuple[Tensor, Tensor]:
        """The scaled features, b x c x f, and the effects, c x e, which all boxes share."""
        f = len(self.features.owner)
        return scaled[..., :f], scaled[0, :, f:]

    def prior_covariance(self, first: Tensor, second: Tensor) -> Tensor:
        (first, effects), (second, others) = self.split(first), self.split(second)
        return mixed_kernel(distances(first, second), effects @ others.T, self.variances)

    def locate(self, points: Tensor) -> Located:
        """The latent posterior at snapped points, c x d."""
        scaled = self.scale(points)
        whitened = self.prior_covariance(scaled, self.scaled) @ self.root.mT
        mean = self.constant + (whitened @ self.whitened[..., None])[..., 0]
        return Located(scaled, whitened, mean, (self.signal - whitened.square().sum(-1)).clamp_min(LEAST_VARIANCE))

    def covariance(self, first: Located, second: Located) -> Tensor:
        prior = self.prior_covariance(first.scaled, second.scaled)
        return torch.baddbmm(prior, first.whitened, second.whitened.mT, alpha=-1)

    def select(self, boxes: list[int]) -> "GP":
        return replace(self, **{name: value[boxes] for name, value in vars(self).items() if name != "features"})


def condition(features: Features, data: Data, hyperparameters: Tensor) -> GP:
    """Where rounding leaves a covariance singular, its noise is raised until it is not."""
    while (factored := factor(data, hyperparameters)).failed.any():
        if hyperparameters[:, NOISE].max() > hyperparameters[:, KERNEL_VARIANCES].max():
            raise torch.linalg.LinAlgError("The covariance is singular even with more noise than signal.")
        hyperparameters = hyperparameters.clone()
        hyperparameters[:, NOISE] += 2.0 * factored.failed
    root = invert_lower(factored.cholesky).mul_(data.observed[:, None, :])
    values = hyperparameters.exp()
    constant, whitened = best_constant(data, root)
    variances, scaled = values[:, KERNEL_VARIANCES], _beside(factored.scaled, data.effects)
    signal, noise = variances.sum(1, keepdim=True), values[:, NOISE, None]
    return GP(features, values[:, :JOINT], variances, signal, noise, constant, scaled, root, whitened)


def _beside(scaled: Tensor, effects: Tensor) -> Tensor:
    return torch.cat([scaled, effects.expand(len(scaled), -1, -1)], -1)
