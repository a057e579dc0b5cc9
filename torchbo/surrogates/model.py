"""The fitted GPs as stock GPyTorch and BoTorch models. Proposals never import this, or wait for those libraries."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from botorch.models import ModelListGP, SingleTaskGP
from gpytorch.constraints import Positive
from gpytorch.kernels import Kernel, ScaleKernel
from gpytorch.likelihoods import GaussianLikelihood
from torch import Tensor

from torchbo.surrogates.belief import Belief
from torchbo.surrogates.kernel import Features, distances, matern


class MixedMatern(Kernel):
    """ARD Matérn-5/2 on the unit cube, with rounding inside the kernel and one lengthscale per parameter."""

    has_lengthscale = True

    def __init__(self, features: Features) -> None:
        super().__init__(ard_num_dims=len(features.coding.space))
        self.features = features

    def _scaled(self, points: Tensor) -> Tensor:
        coding = self.features.coding
        snapped = torch.where(coding.real, points, coding.snap(points.detach()))
        return self.features(snapped) / self.lengthscale[..., self.features.owner]

    def forward(self, x1: Tensor, x2: Tensor, diag: bool = False, **params: Any) -> Tensor:
        first, second = self._scaled(x1), self._scaled(x2)
        if diag:
            first, second = first.unsqueeze(-2), second.unsqueeze(-2)
        batch = torch.broadcast_shapes(first.shape[:-2], second.shape[:-2])
        flat = [side.expand(*batch, -1, -1).reshape(batch.numel(), *side.shape[-2:]) for side in (first, second)]
        covariance = matern(distances(*flat)).view(*batch, first.shape[-2], second.shape[-2])
        return covariance[..., 0, 0] if diag else covariance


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


class OneMetric(SingleTaskGP, Surrogate):
    pass


class SeveralMetrics(ModelListGP, Surrogate):
    pass


def build_surrogate(belief: Belief, metrics: list[str]) -> Surrogate:
    models = [_one_metric(belief, box) for box in range(len(metrics))]
    model = models[0] if len(models) == 1 else SeveralMetrics(*models)
    model.belief, model.metrics = belief, metrics
    return model.eval()


def _one_metric(belief: Belief, box: int) -> OneMetric:
    gp, rows = belief.gp, belief.data.observed[box] > 0
    with belief.points.device:
        model = OneMetric(
            belief.points[rows],
            -belief.data.targets[box, rows, None],
            likelihood=GaussianLikelihood(noise_constraint=Positive()),
            covar_module=ScaleKernel(MixedMatern(gp.features)),
            outcome_transform=None,
        )
    model.covar_module.base_kernel.lengthscale = gp.lengthscales[box]
    model.covar_module.outputscale = gp.signal[box, 0]
    model.likelihood.noise = gp.noise[box]
    model.mean_module.constant = -gp.constant[box, 0]
    return model
