"""The fitted GPs as stock GPyTorch and BoTorch models. Proposals never import this, or wait for those libraries."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from botorch.models import ModelListGP, SingleTaskGP
from gpytorch.constraints import Positive
from gpytorch.kernels import Kernel
from gpytorch.likelihoods import FixedNoiseGaussianLikelihood, GaussianLikelihood
from torch import Tensor

from torchbo.coding import Coding
from torchbo.surrogates.belief import Belief
from torchbo.surrogates.kernel import Features, distances, mixed_kernel


class MixedKernel(Kernel):
    """The kernel on the unit cube, with rounding inside it and one lengthscale per parameter."""

    has_lengthscale = True

    def __init__(self, features: Features, variances: Tensor) -> None:
        super().__init__(ard_num_dims=len(features.coding.space))
        self.features, self.log_variances = features, torch.nn.Parameter(variances.log())

    def forward(self, x1: Tensor, x2: Tensor, diag: bool = False, **params: Any) -> Tensor:
        if diag:
            return self.forward(x1.unsqueeze(-2), x2.unsqueeze(-2))[..., 0, 0]
        batch = torch.broadcast_shapes(x1.shape[:-2], x2.shape[:-2])
        first, second = (
            self.features(snap_discrete(self.features.coding, x))
            .expand(*batch, -1, -1)
            .reshape(batch.numel(), x.shape[-2], -1)
            for x in (x1, x2)
        )
        scales = self.lengthscale[..., self.features.owner]
        likeness = self.features.effects(first) @ self.features.effects(second).mT
        covariance = mixed_kernel(distances(first / scales, second / scales), likeness, self.log_variances.exp())
        return covariance.view(*batch, *covariance.shape[-2:])


def snap_discrete(coding: Coding, points: Tensor) -> Tensor:
    """Snaps points, and keeps the gradient of their reals."""
    return torch.where(coding.real, points, coding.snap(points.detach()))


class Surrogate:
    """What the models add to BoTorch's. Inputs lie in the unit cube; outputs are warped, and higher is better."""

    belief: Belief
    metrics: list[str]

    @property
    def bounds(self) -> Tensor:
        d = self.belief.points.shape[1]
        return self.belief.coding.array([[0.0] * d, [1.0] * d])

    def encode(self, configurations: Sequence[Mapping[str, Any]]) -> Tensor:
        return self.belief.coding.encode([dict(params) for params in configurations])

    def decode(self, points: Tensor) -> list[dict[str, Any]]:
        return self.belief.coding.decode(points.detach().reshape(-1, points.shape[-1]))

    def to_metrics(self, outputs: Tensor) -> Tensor:
        """Outputs, ... x metrics, in the metrics' own units."""
        boxes = slice(len(self.metrics))
        losses = self.belief.warp.select(boxes).inverse(-outputs.reshape(-1, len(self.metrics)).T)
        return (losses * self.belief.signs[boxes]).T.reshape(outputs.shape)


class OneMetric(SingleTaskGP, Surrogate):  # type: ignore[misc]
    pass


class SeveralMetrics(ModelListGP, Surrogate):  # type: ignore[misc]
    pass


def build_surrogate(belief: Belief, metrics: list[str]) -> Surrogate:
    models = [_one_metric(belief, box) for box in range(len(metrics))]
    model = models[0] if len(models) == 1 else SeveralMetrics(*models)
    model.belief, model.metrics = belief, metrics
    return model.eval()


def _one_metric(belief: Belief, box: int) -> OneMetric:
    gp, rows = belief.gp, belief.data.observed[box] > 0
    noise = gp.deviations[box, rows].square()
    even = noise.allclose(gp.noise[box], atol=0, rtol=1e-9)
    with belief.points.device:
        model = OneMetric(
            belief.points[rows],
            -belief.data.targets[box, rows, None],
            likelihood=GaussianLikelihood(noise_constraint=Positive()) if even else FixedNoiseGaussianLikelihood(noise),
            covar_module=MixedKernel(gp.kernel.features, gp.kernel.variances[box]),
            outcome_transform=None,
        )
    model.covar_module.lengthscale = gp.kernel.lengthscales[box]
    model.likelihood.noise = gp.noise[box] if even else noise
    model.mean_module.constant = -gp.constant[box, 0]
    return model
