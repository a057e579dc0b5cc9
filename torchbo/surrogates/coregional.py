"""One GP over all boxes, so that each informs the others where they are missing (Bonilla, Chai and Williams, 2008).

Box i at x and box j at x' have covariance A[i, j] k(x, x'), with A = W Wᵀ + diag(κ). Shapes: p observed pairs of a
point and a box.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.optimize
import torch
from torch import Tensor

from torchbo.surrogates.belief import Belief
from torchbo.surrogates.fitting import default_prior, invert_lower
from torchbo.surrogates.forecasts import in_chunks
from torchbo.surrogates.kernel import distances, matern

FIT_PAIRS = 400  # hyperparameters are fitted to at most this many
FIT_STEPS = 40
MOST_RANK = 2
MEAN_VARIANCE = 1.0  # of each box's constant mean, which is integrated out


class Hyperparameters(NamedTuple):
    lengthscales: Tensor  # d
    coupling: Tensor  # b x b, the matrix A
    noise: Tensor  # b


class CoregionalGP:
    def __init__(self, belief: Belief) -> None:
        data, self._features = belief.data, belief.gp.features
        self._box, rows = (data.observed > 0).nonzero().T
        self._inputs, targets = data.features[rows], data.targets[self._box, rows]
        self._boxes = torch.arange(len(data.targets), device=rows.device)
        self.hyperparameters = self._fit(belief, targets)
        self.noise = self.hyperparameters.noise[:, None]
        self._root = invert_lower(self._cholesky(self.hyperparameters, self._inputs, self._box))
        self._whitened = self._root @ targets

    def _kernel(self, lengthscales: Tensor, first: Tensor, second: Tensor) -> Tensor:
        scales = lengthscales[self._features.owner]
        return matern(distances((first / scales)[None], (second / scales)[None]))[0]

    def _cholesky(self, given: Hyperparameters, inputs: Tensor, box: Tensor) -> Tensor:
        covariance = given.coupling[box][:, box] * self._kernel(given.lengthscales, inputs, inputs)
        return torch.linalg.cholesky(covariance + MEAN_VARIANCE * (box[:, None] == box) + given.noise[box].diag())

    def _fit(self, belief: Belief, targets: Tensor) -> Hyperparameters:
        """The most probable ones. The search starts from what the independent GPs found."""
        gp, (b, d) = belief.gp, belief.gp.lengthscales.shape
        rank, prior = min(max(b - 1, 1), MOST_RANK), default_prior(d, targets)
        # The same priors as the independent GPs have, with the signal's on κ. W is standard normal.
        columns = [*range(d), *[d] * b, *[d + 1] * b]
        mean, precision, low, high = (field[columns] for field in prior)
        low[d : d + b], precision[d : d + b] = math.log(1e-4), 0.1  # boxes may have almost nothing of their own
        pairs = np.random.default_rng(0).permutation(len(targets))[:FIT_PAIRS].tolist()
        inputs, box, targets = self._inputs[pairs], self._box[pairs], targets[pairs]

        def unpack(flat: Tensor) -> Hyperparameters:
            lengthscales, own, noise = flat[: len(columns)].exp().split([d, b, b])
            shared = flat[len(columns) :].view(b, rank)
            return Hyperparameters(lengthscales, shared @ shared.T + own.diag(), noise)

        @torch.enable_grad()
        def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
            flat = targets.new_tensor(values).requires_grad_()
            cholesky = self._cholesky(unpack(flat), inputs, box)
            misfit = torch.linalg.solve_triangular(cholesky, targets[:, None], upper=False).square().sum()
            surprise = (precision * (flat[: len(columns)] - mean).square()).sum() + flat[len(columns) :].square().sum()
            loss = 0.5 * (misfit + surprise) + cholesky.diagonal().log().sum()
            return loss.item(), torch.autograd.grad(loss, flat)[0].cpu().numpy()

        fitted = belief.at_results.mean - belief.at_results.mean.mean(1, keepdim=True)
        sizes, directions = torch.linalg.eigh(fitted @ fitted.T / fitted.shape[1])
        shared = directions[:, -rank:] * sizes[-rank:].clamp_min(0.01).sqrt()
        logs = torch.cat([gp.lengthscales.log().mean(0), (gp.signal[:, 0] / 2).log(), gp.noise[:, 0].log()])
        start = torch.cat([logs.clamp(low, high), shared.flatten()]).cpu().numpy()
        bounds = [*zip(low.tolist(), high.tolist(), strict=True), *[(-30, 30)] * (b * rank)]
        found = scipy.optimize.minimize(
            loss_and_gradient, start, jac=True, bounds=bounds, options={"maxiter": FIT_STEPS, "ftol": 1e-5}
        )
        return unpack(targets.new_tensor(found.x))

    def _whiten(self, inputs: Tensor) -> Tensor:
        """b x c x p"""
        lengthscales, coupling, _ = self.hyperparameters
        constants = MEAN_VARIANCE * (self._boxes[:, None, None] == self._box)
        return (
            coupling[:, None, self._box] * self._kernel(lengthscales, inputs, self._inputs) + constants
        ) @ self._root.T

    def predict(self, points: Tensor) -> tuple[Tensor, Tensor]:
        prior = self.hyperparameters.coupling.diagonal()[:, None] + MEAN_VARIANCE

        def moments(chunk: Tensor) -> tuple[Tensor, Tensor]:
            whitened = self._whiten(self._features(chunk))
            return whitened @ self._whitened, (prior - whitened.square().sum(-1)).clamp_min(0) + self.noise

        return in_chunks(moments, points, len(self._boxes) * len(self._box))

    def covariances(self, points: Tensor, variance: Tensor) -> Callable[[int], Tensor]:
        lengthscales, coupling, _ = self.hyperparameters
        whitened = self._whiten(inputs := self._features(points))

        def column(row: int) -> Tensor:
            prior = coupling.diagonal()[:, None] * self._kernel(lengthscales, inputs, inputs[[row]]).T + MEAN_VARIANCE
            return prior - (whitened @ whitened[:, row, :, None])[..., 0]

        return column
