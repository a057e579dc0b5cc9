"""The posterior of a batch of GPs, from a cached factor."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torchbo.surrogates.fitting import JOINT, KERNEL_VARIANCES, NOISE, Data, best_constant, factor, invert_lower
from torchbo.surrogates.kernel import Features, distances, mixed_kernel

LEAST_VARIANCE = 1e-12
CHUNK = 1024  # results that a sparse GP takes in at once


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
    deviations: Tensor  # b x n, of the results' noise; if sparse, of that noise after whitening
    sparse: bool = False

    def whitened_noise(self, normals: Tensor) -> Tensor:
        """Standard normals, b x n x s, as draws of the noise in `whitened`."""
        noise = normals * self.deviations[..., None]
        return noise if self.sparse else self.root @ noise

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
        return self._located(scaled, self.prior_covariance(scaled, self.scaled))

    def relate(self, points: Tensor, others: Located) -> tuple[Located, Tensor]:
        """`locate`, and the points' `covariance` with others, in one pass through the kernel."""
        scaled, n = self.scale(points), self.scaled.shape[1]
        prior = self.prior_covariance(scaled, torch.cat([self.scaled, others.scaled], 1))
        located = self._located(scaled, prior[..., :n])
        return located, torch.baddbmm(prior[..., n:], located.whitened, others.whitened.mT, alpha=-1)

    def _located(self, scaled: Tensor, prior: Tensor) -> Located:
        whitened = prior @ self.root.mT
        mean = self.constant + (whitened @ self.whitened[..., None])[..., 0]
        return Located(scaled, whitened, mean, (self.signal - whitened.square().sum(-1)).clamp_min(LEAST_VARIANCE))

    def covariance(self, first: Located, second: Located) -> Tensor:
        prior = self.prior_covariance(first.scaled, second.scaled)
        return torch.baddbmm(prior, first.whitened, second.whitened.mT, alpha=-1)

    def select(self, boxes: list[int]) -> "GP":
        rows: dict[str, Any] = {name: value[boxes] for name, value in vars(self).items() if torch.is_tensor(value)}
        return replace(self, **rows)


def condition(features: Features, data: Data, hyperparameters: Tensor) -> GP:
    """Where rounding leaves a covariance singular, its noise is raised until it is not."""
    while (factored := factor(data, hyperparameters)).failed.any():
        if hyperparameters[:, NOISE].max() > hyperparameters[:, KERNEL_VARIANCES].max():
            raise torch.linalg.LinAlgError("The covariance is singular even with more noise than signal.")
        hyperparameters = hyperparameters.clone()
        hyperparameters[:, NOISE] += 2.0 * factored.failed
    root = invert_lower(factored.cholesky).mul_(data.observed[:, None, :])
    return _assemble(features, data, hyperparameters, root, *best_constant(data, root))


def condition_sparsely(features: Features, data: Data, rows: Tensor | slice, hyperparameters: Tensor) -> GP:
    """The FITC approximation (Snelson and Ghahramani, 2006), with the results in `rows` as its inducing points.

    Its cost is linear in the results. The posterior has the exact one's form, so the same code serves both.
    """
    subset = condition(features, data.take(rows), hyperparameters)  # lends its kernel and its constant mean
    prior = subset.prior_covariance(subset.scaled, subset.scaled)
    prior.diagonal(dim1=-2, dim2=-1).add_(1e-8 * subset.signal)
    unmix = invert_lower(torch.linalg.cholesky(prior))
    information, pull = torch.zeros_like(prior), torch.zeros_like(prior[..., :1])
    for start in range(0, len(data.features), CHUNK):
        chunk = data.take(slice(start, start + CHUNK))
        loadings = unmix @ subset.prior_covariance(subset.scaled, _scaled(chunk, subset.lengthscales))
        unexplained = (subset.signal - loadings.square().sum(1)).clamp_min(0)
        weights = chunk.observed / (subset.noise * chunk.observed + chunk.known_noise + unexplained)
        weighted = loadings * weights[:, None]
        information += weighted @ loadings.mT
        pull += weighted @ (chunk.targets - subset.constant)[..., None]
    gains, directions = torch.linalg.eigh(information)
    gains = gains.clamp_min(1e-12)
    root = (gains / (1 + gains)).sqrt()[..., None] * directions.mT @ unmix
    whitened = (directions.mT @ pull)[..., 0] / (gains * (1 + gains)).sqrt()
    return replace(subset, root=root, whitened=whitened, deviations=(1 + gains).rsqrt(), sparse=True)


def _assemble(
    features: Features, data: Data, hyperparameters: Tensor, root: Tensor, constant: Tensor, whitened: Tensor
) -> GP:
    values = hyperparameters.exp()
    lengthscales, variances, noise = values[:, :JOINT], values[:, KERNEL_VARIANCES], values[:, NOISE, None]
    deviations = (noise * data.observed + data.known_noise).sqrt()
    signal, scaled = variances.sum(1, keepdim=True), _scaled(data, lengthscales)
    return GP(features, lengthscales, variances, signal, noise, constant, scaled, root, whitened, deviations)


def _scaled(data: Data, lengthscales: Tensor) -> Tensor:
    return _beside(data.features / lengthscales[:, None, data.owner], data.effects)


def _beside(scaled: Tensor, effects: Tensor) -> Tensor:
    return torch.cat([scaled, effects.expand(len(scaled), -1, -1)], -1)
