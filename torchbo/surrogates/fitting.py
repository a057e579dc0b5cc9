"""MAP hyperparameters for a batch of GPs that share their inputs, by damped Newton steps.

The curvature is the average information matrix (Gilmour, Thompson and Cullis, 1995), which costs little beyond
the gradient, so a fit takes about eight Cholesky factorisations. A row of hyperparameters holds the logarithms of
the d lengthscales and four variances: of the noise, the Matérn term, the main effects and their pairs.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from torchbo.devices import chunk_rows
from torchbo.surrogates.kernel import Features, distances, matern_slope, mixed_kernel
from torchbo.surrogates.roots import Root, invert_lower

MAX_STEPS = 15
TOLERANCE = 0.05  # nats that the next step promises; with over 100 results, steps cost more and matter less
LARGEST_STEP = 1.5
NOISE, JOINT, MAIN, PAIRS = range(-4, 0)  # columns of the hyperparameters
LENGTHSCALES, VARIANCES = slice(NOISE), slice(JOINT, None)


class Prior(NamedTuple):
    """Independent normals on the log hyperparameters, cut off at bounds."""

    mean: Tensor
    precision: Tensor
    low: Tensor
    high: Tensor


def default_prior(d: int, like: Tensor) -> Prior:
    # Each is a mode, the deviation of the logarithm, and bounds. Distances in the unit cube grow as √d, so
    # lengthscales must too (Hvarfner, Hellsten and Nardi, 2024).
    lengthscale = (0.3 * math.sqrt(d), 1.0, 0.01, 1e3)
    joint, noise = (0.6, 1.0, 0.01, 1e3), (0.003, 2.0, 1e-6, 10.0)
    main = pairs = (0.5, 1.0, 1e-6, 1e3)
    rows = [lengthscale] * d + [noise, joint, main, pairs]
    return Prior(*like.new_tensor([(math.log(a), sd**-2, math.log(b), math.log(c)) for a, sd, b, c in rows]).T)


class Data(NamedTuple):
    features: Tensor  # n x f
    owner: Tensor  # f
    targets: Tensor  # b x n, zero where not observed
    observed: Tensor  # b x n, one or zero
    known_noise: Tensor  # b x n: variance that is given, not learned; one where not observed
    complete: bool  # all observed, which saves masking

    def take(self, rows: Tensor | slice) -> "Data":
        targets, observed, known = (field[:, rows] for field in (self.targets, self.observed, self.known_noise))
        return Data(self.features[rows], self.owner, targets, observed, known, self.complete)

    def select(self, boxes: slice) -> "Data":
        return self._replace(
            targets=self.targets[boxes], observed=self.observed[boxes], known_noise=self.known_noise[boxes]
        )


def _mask(matrix: Tensor, data: Data) -> Tensor:
    return matrix if data.complete else matrix.mul_(data.observed[:, :, None]).mul_(data.observed[:, None, :])


def effect_likenesses(effects: Tensor) -> Tensor:
    """The kernels of the main effects and of their pairs, which no hyperparameter changes: 2 x n x n."""
    likeness = effects @ effects.T
    return torch.stack([likeness, likeness.square()])


def best_constant(data: Data, root: Root) -> tuple[Tensor, Tensor]:
    """The constant mean of greatest likelihood (b x 1), and the whitened residuals about it (b x n)."""
    targets, ones = root.whiten(torch.stack([data.targets, data.observed], 1)).unbind(1)
    mean = (targets * ones).sum(-1, keepdim=True) / ones.square().sum(-1, keepdim=True)
    return mean, targets - mean * ones


def likelihood_terms(data: Data, likenesses: Tensor, hyperparameters: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The negative log marginal likelihood (b; infinite if the covariance is singular), its gradient and curvature."""
    values = hyperparameters.exp()
    noise, joint, main, pairs = values[:, NOISE:, None].unbind(1)
    z, learned = data.features / values[:, None, data.owner], noise * data.observed
    distance = distances(z, z)
    # Results that a box lacks get a row of the identity, and so drop out of every solve and determinant.
    covariance = _mask(mixed_kernel(distance, likenesses[0], values[:, VARIANCES]), data)
    covariance.diagonal(dim1=-2, dim2=-1).add_(learned + data.known_noise)
    cholesky, info = torch.linalg.cholesky_ex(covariance)
    root = invert_lower(cholesky)
    mean, whitened = best_constant(data, Root((root,)))
    alpha = root.mT @ whitened[..., None]
    misfit, count = whitened.square().sum(-1), data.observed.sum(-1)
    loss = 0.5 * (misfit + count * math.log(2 * math.pi)) + cholesky.diagonal(dim1=-2, dim2=-1).log().sum(-1)

    # A derivative is half the sum of `residual` times the covariance's derivative.
    residual = torch.baddbmm(alpha * -alpha.mT, root.mT, root)
    diagonal = residual.diagonal(dim1=-2, dim2=-1).clone()
    residual = _mask(residual, data)
    by_effects = residual.flatten(1) @ likenesses.flatten(1).T * torch.cat([main, pairs], 1)
    by_noise = (diagonal * learned).sum(-1)
    # The covariance is the sum of its terms, so the Matérn term's share is what the others leave.
    by_joint = z.shape[1] - misfit - by_noise - by_effects.sum(-1) - (diagonal * data.known_noise).sum(-1)
    # Sums over pairs of weight * (z_i - z_j)² expand into matrix products, so no n x n x f tensor is formed.
    slope, squares = matern_slope(distance).mul_(joint[..., None]), z.square()
    weight = residual.mul_(slope)
    by_feature = (squares * weight.sum(-1, keepdim=True) - z * (weight @ z)).sum(-2)
    gradient = torch.zeros_like(hyperparameters).index_add_(1, data.owner, by_feature)
    gradient[:, NOISE:] = 0.5 * torch.column_stack([by_noise, by_joint, by_effects])

    # Each column of `moved` is the covariance's derivative by one hyperparameter, times alpha.
    sums = slope @ torch.cat([alpha, z * alpha, squares * alpha], -1)
    plain, once, twice = sums.split([1, z.shape[-1], z.shape[-1]], -1)
    moved = z.new_zeros(*z.shape[:2], hyperparameters.shape[-1])
    moved.index_add_(2, data.owner, squares * plain - 2 * z * once + twice)
    moved[..., NOISE] = learned * alpha[..., 0]
    moved[..., MAIN:] = (alpha[..., 0] @ likenesses).permute(1, 2, 0) * torch.stack([main, pairs], -1)
    moved[..., JOINT] = data.targets - mean - data.known_noise * alpha[..., 0] - moved[..., NOISE:].sum(-1)
    moved = root @ (moved * data.observed[..., None])
    return loss.masked_fill(info != 0, math.inf), gradient, 0.5 * moved.mT @ moved


@torch.inference_mode()
def fit_hyperparameters(features: Features, data: Data) -> tuple[Tensor, Tensor]:
    """b x (d + 4), and their negative log posterior, b. As many boxes are fitted at once as suits the device."""
    likenesses, (b, n) = effect_likenesses(features.effects(data.features)), data.targets.shape
    prior = default_prior(len(features.coding.space), data.targets)
    size = chunk_rows(likenesses.device, n * max(n, len(data.owner)), least=1)
    fits = [_fit(data.select(slice(box, box + size)), likenesses, prior) for box in range(0, b, size)]
    return torch.cat([found for found, _ in fits]), torch.cat([loss for _, loss in fits])


def _fit(data: Data, likenesses: Tensor, prior: Prior) -> tuple[Tensor, Tensor]:
    """A step that fails or does not improve is shortened, so at worst the prior's mode is returned."""
    best = trying = prior.mean.expand(len(data.targets), -1)
    lowest, promise = best.new_full((2, len(best)), math.inf)
    direction, reach = torch.zeros_like(best), torch.ones_like(lowest)
    tolerance = TOLERANCE * max(1.0, len(data.features) / 100) ** 2
    for _ in range(MAX_STEPS):
        loss, gradient, curvature = likelihood_terms(data, likenesses, trying)
        pull = (trying - prior.mean) * prior.precision
        loss, gradient = loss + 0.5 * (pull * (trying - prior.mean)).sum(-1), gradient + pull
        free = torch.where(gradient > 0, trying > prior.low, trying < prior.high)
        curvature = curvature * (free[:, :, None] & free[:, None, :]) + prior.precision.diag()
        step = torch.linalg.solve_ex(curvature, gradient * free)[0]
        gain = 0.5 * (step * gradient).sum(-1)
        better = (loss < lowest) & gain.isfinite()
        step = step * (LARGEST_STEP / step.abs().amax(-1, keepdim=True)).clamp_max(1)
        best, direction = torch.where(better[:, None], trying, best), torch.where(better[:, None], step, direction)
        lowest, promise = torch.where(better, loss, lowest), torch.where(better, gain, promise)
        reach = torch.where(better, reach * 1.5, reach * 0.4).clamp_max(1)
        if (promise * reach < tolerance).all():
            break
        trying = (best - reach[:, None] * direction).clamp(prior.low, prior.high)
    return best, lowest
