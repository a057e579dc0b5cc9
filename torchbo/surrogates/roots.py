"""Roots of inverse covariances: matrices R, b x n x n, with RᵀR = K⁻¹, that can grow by more points."""

from dataclasses import dataclass

import torch
from torch import Tensor


def invert_lower(cholesky: Tensor) -> Tensor:
    identity = torch.eye(cholesky.shape[-1], dtype=cholesky.dtype, device=cholesky.device)
    return torch.linalg.solve_triangular(cholesky, identity, upper=False)


@dataclass(frozen=True)
class Root:
    """Kept as bands of rows, each cut off at the diagonal, which halves the memory and the work of a product."""

    bands: tuple[Tensor, ...] = ()

    def __len__(self) -> int:
        return self.bands[-1].shape[-1] if self.bands else 0

    def whiten(self, rows: Tensor) -> Tensor:
        """b x c x n -> rows Rᵀ"""
        if len(self.bands) == 1:
            return rows @ self.bands[0].mT
        return torch.cat([rows[..., :0], *(rows[..., : band.shape[-1]] @ band.mT for band in self.bands)], -1)

    def weigh(self, rows: Tensor) -> Tensor:
        """b x c x n -> rows R. After `whiten`, that makes rows K⁻¹."""
        total = torch.zeros_like(rows)
        for band in self.bands:
            height, end = band.shape[-2:]
            total[..., :end] += rows[..., end - height : end] @ band
        return total

    def precisions(self) -> Tensor:
        """The diagonal of K⁻¹, b x n."""
        total = torch.zeros_like(self.bands[-1][:, 0])
        for band in self.bands:
            total[:, : band.shape[-1]] += band.square().sum(1)
        return total

    def extended(self, whitened: Tensor, inverse: Tensor) -> "Root":
        """By k points, from their whitened covariance with the others, and the root of the covariance that is left."""
        return Root((*self.bands, torch.cat([-inverse @ self.weigh(whitened), inverse], -1) if self else inverse))

    def select(self, boxes: Tensor) -> "Root":
        return Root(tuple(band[boxes] for band in self.bands))

    def dense(self) -> Tensor:
        return torch.cat([torch.nn.functional.pad(band, (0, len(self) - band.shape[-1])) for band in self.bands], 1)
