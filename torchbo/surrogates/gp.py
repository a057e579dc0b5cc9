"""The posterior of a batch of GPs, from a cached factor."""

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torchbo.surrogates.kernel import Kernel
from torchbo.surrogates.roots import Root
from torchbo.surrogates.tensors import in_chunks

LEAST_VARIANCE = 1e-12


class Moments(NamedTuple):
    mean: Tensor  # b x c
    variance: Tensor  # b x c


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
    kernel: Kernel
    noise: Tensor  # b x 1, a variance
    constant: Tensor  # b x 1
    scaled: Tensor  # b x n x (f + e)
    root: Root  # with zero columns for results that a box lacks
    whitened: Tensor  # b x n
    deviations: Tensor  # b x n, of the results' noise; if sparse, of that noise after whitening
    sparse: bool = False

    @property
    def entries(self) -> int:
        """Of memory, that one located point takes."""
        b, n, width = self.scaled.shape
        return b * (n + width)

    def whitened_noise(self, normals: Tensor) -> Tensor:
        """Standard normals, b x s x n, as draws of the noise in `whitened`."""
        noise = normals * self.deviations[:, None]
        return noise if self.sparse else self.root.whiten(noise)

    def locate(self, points: Tensor) -> Located:
        """The latent posterior at snapped points, c x d."""
        return Located(*in_chunks(self._locate, points, self.entries))

    def moments(self, points: Tensor) -> Moments:
        """As `locate`, in memory that does not grow with the results."""
        return Moments(*in_chunks(lambda chunk: self._locate(chunk)[2:], points, self.entries))

    def _locate(self, points: Tensor) -> Located:
        scaled = self.kernel.scale(points)
        whitened = self.root.whiten(self.kernel(scaled, self.scaled))
        mean = self.constant + (whitened @ self.whitened[..., None])[..., 0]
        variance = (self.kernel.signal - whitened.square().sum(-1)).clamp_min(LEAST_VARIANCE)
        return Located(scaled, whitened, mean, variance)

    def covariance(self, first: Located, second: Located) -> Tensor:
        return torch.baddbmm(self.kernel(first.scaled, second.scaled), first.whitened, second.whitened.mT, alpha=-1)

    @property
    def weights(self) -> Tensor:
        """b x n: the mean at a point is the constant, plus these times its prior covariance with the results."""
        return self.root.weigh(self.whitened[:, None])[:, 0]

    def select(self, boxes: list[int]) -> "GP":
        if boxes == list(range(len(self.noise))):
            return self
        rows = self.kernel.features.coding.indices(boxes)
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        tensors: dict[str, Any] = {name: part[rows] for name, part in parts.items() if torch.is_tensor(part)}
        return replace(self, kernel=self.kernel.select(rows), root=self.root.select(rows), **tensors)
