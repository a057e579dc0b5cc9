"""One GP over all boxes, so that each informs the others where they are missing (Bonilla, Chai and Williams, 2008).

Box i at x and box j at x' have covariance A[i, j] k(x, x'), with A = W Wᵀ + diag(κ), and k the kernel of the
independent GPs at variance 1. Shapes: p observed pairs of a point and a box.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.optimize
import torch
from torch import Tensor

from torchbo.surrogates.belief import Belief
from torchbo.surrogates.fitting import JOINT, MAIN, NOISE, PAIRS, default_prior
from torchbo.surrogates.kernel import Kernel
from torchbo.surrogates.roots import invert_lower
from torchbo.surrogates.tensors import in_chunks

FIT_PAIRS = 400  # hyperparameters are fitted to at most this many
FIT_STEPS = 40
MOST_RANK = 2
MEAN_VARIANCE = 1.0  # of each box's constant mean, which is integrated out


class Hyperparameters(NamedTuple):
    shape: Kernel  # k
    coupling: Tensor  # b x b, the matrix A
    noise: Tensor  # b

    def kernel(self, first: Tensor, second: Tensor) -> Tensor:
        return self.shape(self.shape.scale(first), self.shape.scale(second))[0]


class Pairs(NamedTuple):
    points: Tensor
    box: Tensor
    targets: Tensor
    known_noise: Tensor

    def cholesky(self, given: Hyperparameters) -> Tensor:
        covariance = given.coupling[self.box][:, self.box] * given.kernel(self.points, self.points)
        noise = (given.noise[self.box] + self.known_noise).diag()
        return torch.linalg.cholesky(covariance + MEAN_VARIANCE * (self.box[:, None] == self.box) + noise)


def _fit(belief: Belief, pairs: Pairs) -> Hyperparameters:
    """The most probable ones. The search starts from what the independent GPs found."""
    gp, (b, d), targets = belief.gp, belief.gp.kernel.lengthscales.shape, pairs.targets
    rank, sizes = min(max(b - 1, 1), MOST_RANK), [b, b, d, 3]
    # The logarithms have the priors of the independent GPs, but a box may have almost nothing of its own. W is normal.
    columns = [*[JOINT] * b, *[NOISE] * b, *range(d), JOINT, MAIN, PAIRS]
    mean, precision, low, high = (field[columns] for field in default_prior(d, targets))
    low[:b], precision[:b] = math.log(1e-4), 0.1

    def unpack(flat: Tensor) -> Hyperparameters:
        own, noise, lengthscales, variances = flat[: len(columns)].exp().split(sizes)
        shape = Kernel(gp.kernel.features, lengthscales[None], variances[None] / variances.sum())
        shared = flat[len(columns) :].view(b, rank)
        return Hyperparameters(shape, shared @ shared.T + own.diag(), noise)

    @torch.enable_grad()
    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        flat = targets.new_tensor(values).requires_grad_()
        cholesky = pairs.cholesky(unpack(flat))
        misfit = torch.linalg.solve_triangular(cholesky, targets[:, None], upper=False).square().sum()
        surprise = (precision * (flat[: len(columns)] - mean).square()).sum() + flat[len(columns) :].square().sum()
        loss = 0.5 * (misfit + surprise) + cholesky.diagonal().log().sum()
        return loss.item(), torch.autograd.grad(loss, flat)[0].cpu().numpy()

    fitted = belief.at_results.mean - belief.at_results.mean.mean(1, keepdim=True)
    spreads, directions = torch.linalg.eigh(fitted @ fitted.T / fitted.shape[1])
    shared = directions[:, -rank:] * spreads[-rank:].clamp_min(0.01).sqrt()
    logs = [
        (gp.kernel.signal[:, 0] / 2).log(),
        gp.noise[:, 0].log(),
        gp.kernel.lengthscales.log().mean(0),
        gp.kernel.variances.log().mean(0),
    ]
    start = torch.cat([torch.cat(logs).clamp(low, high), shared.flatten()]).cpu().numpy()
    bounds = [*zip(low.tolist(), high.tolist(), strict=True), *[(-30, 30)] * (b * rank)]
    options = {"maxiter": FIT_STEPS, "ftol": 1e-5}
    found = scipy.optimize.minimize(loss_and_gradient, start, jac=True, bounds=bounds, options=options)
    return unpack(targets.new_tensor(found.x))


class CoregionalGP:
    def __init__(self, belief: Belief) -> None:
        data = belief.data
        box, rows = (data.observed > 0).nonzero().T
        self._pairs = pairs = Pairs(belief.points[rows], box, data.targets[box, rows], data.known_noise[box, rows])
        some = np.random.default_rng(0).permutation(len(box))[:FIT_PAIRS].tolist()
        self.hyperparameters = _fit(belief, Pairs(*(field[some] for field in pairs)))
        self.noise = self.hyperparameters.noise[:, None]
        self._prior = self.hyperparameters.coupling.diagonal()[:, None]
        self._root = invert_lower(pairs.cholesky(self.hyperparameters))
        self._whitened = self._root @ pairs.targets

    def _whiten(self, points: Tensor) -> Tensor:
        """b x c x p"""
        given, pairs = self.hyperparameters, self._pairs
        constants = MEAN_VARIANCE * (torch.arange(len(self.noise), device=points.device)[:, None, None] == pairs.box)
        return (given.coupling[:, None, pairs.box] * given.kernel(points, pairs.points) + constants) @ self._root.T

    def predict(self, points: Tensor) -> tuple[Tensor, Tensor]:
        def moments(chunk: Tensor) -> tuple[Tensor, Tensor]:
            whitened = self._whiten(chunk)
            latent = self._prior + MEAN_VARIANCE - whitened.square().sum(-1)
            return whitened @ self._whitened, latent.clamp_min(0) + self.noise

        mean, variance = in_chunks(moments, points, len(self.noise) * len(self._whitened))
        return mean, variance

    def covariances(self, points: Tensor, variance: Tensor) -> Callable[[int], Tensor]:
        whitened = self._whiten(points)

        def column(row: int) -> Tensor:
            prior = self._prior * self.hyperparameters.kernel(points[row, None], points) + MEAN_VARIANCE
            return prior - (whitened @ whitened[:, row, :, None])[..., 0]

        return column
