"""The kernel over mixed and conditional parameters: ARD Matérn-5/2, plus main effects, plus their pairs.

It sees a point only through its snapped form, so it is constant on each cell of a discrete parameter
(Garrido-Merchán and Hernández-Lobato, 2020). The effects carry what a result says about one or two parameters to
points that differ in all the others, which the Matérn term alone treats as far away.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from torchbo.coding import Coding

# A main effect is a short Fourier series with the spectrum of a Matérn-3/2 kernel of lengthscale 0.55.
_FREQUENCIES = 2.5 * np.array([0, 1, 2, 3, 1, 2, 3])
_PHASES = np.pi / 2 * np.array([0, 0, 0, 0, 1, 1, 1])
_POWER = (3 / 0.55**2 + _FREQUENCIES**2) ** -2.0
_AMPLITUDES = np.sqrt(_POWER * np.where(_FREQUENCIES > 0, 2, 1) / _POWER.sum())


class Features:
    """Snapped points -> coordinates in which distance means difference. Each belongs to one parameter.

    An ordered parameter gives its position. A category gives a one-hot block, scaled so that a mismatch counts 1.
    A conditional parameter's coordinates are zero where it does not exist, and one more says whether it does.
    """

    def __init__(self, coding: Coding) -> None:
        self.coding = coding
        ordered = [column for column, axis in enumerate(coding.axes) if axis.ordered]
        cells = [
            (column, (level + 0.5) / (axis.high + 1))
            for column, axis in enumerate(coding.axes)
            for level in range(0 if axis.ordered else int(axis.high) + 1)
        ]
        conditional = [column for column, name in enumerate(coding.space.parameters) if name in coding.space.conditions]
        owners = [*ordered, *(column for column, _ in cells), *conditional]
        self.owner = coding.indices(owners)  # f: the parameter behind each coordinate
        self._ordered, self._nominal, self._conditional = self.owner.split([len(ordered), len(cells), len(conditional)])
        self._centres = coding.array([centre for _, centre in cells])
        self._waves = coding.array(np.stack([_FREQUENCIES, _PHASES, _AMPLITUDES])).unbind()

    def __call__(self, points: Tensor) -> Tensor:
        """... x d -> ... x f"""
        if not len(self._nominal) and not len(self._conditional):
            return points - 0.5
        matches = (points.detach()[..., self._nominal] - self._centres).abs() < 1e-9
        parts = [points[..., self._ordered] - 0.5, matches.to(points.dtype) * math.sqrt(0.5)]
        if not len(self._conditional):
            return torch.cat(parts, -1)
        active = self.coding.active(self.coding.numbers(points.detach()))
        parts.append(torch.full_like(points, 0.5)[..., self._conditional])
        return torch.cat(parts, -1) * active[..., self.owner]

    def effects(self, features: Tensor) -> Tensor:
        """... x f -> ... x e, whose inner products are the mean over parameters of a kernel on each alone."""
        ordered, nominal, exists = features.split([len(self._ordered), len(self._nominal), len(self._conditional)], -1)
        (frequencies, phases, amplitudes), d = self._waves, len(self.coding.space)
        waves = torch.addcmul(phases, ordered[..., None], frequencies).cos() * amplitudes
        if len(self._conditional):
            active = features.new_ones(*features.shape[:-1], d).index_copy(-1, self._conditional, 2 * exists)
            waves = waves * active[..., self._ordered, None]
        return torch.cat([waves.flatten(-2), nominal * math.sqrt(2), 1 - 2 * exists], -1) / math.sqrt(d)


@dataclass(frozen=True)
class Kernel:
    """With each box's hyperparameters. It takes *scaled* points: features over their lengthscales, and then effects."""

    features: Features
    lengthscales: Tensor  # b x d
    variances: Tensor  # b x 3, of the terms

    @cached_property
    def signal(self) -> Tensor:
        """The prior variance, b x 1."""
        return self.variances.sum(1, keepdim=True)

    @cached_property
    def _divisors(self) -> Tensor:
        return self.lengthscales[:, None, self.features.owner]

    def scale(self, points: Tensor) -> Tensor:
        """c x d -> b x c x (f + e)"""
        return self.scale_features(self.features(points))

    def scale_features(self, features: Tensor) -> Tensor:
        effects = self.features.effects(features).expand(len(self.variances), -1, -1)
        return torch.cat([features / self._divisors, effects], -1)

    def split(self, scaled: Tensor) -> tuple[Tensor, Tensor]:
        """The scaled features, b x c x f, and the effects, c x e, which all boxes share."""
        f = len(self.features.owner)
        return scaled[..., :f], scaled[0, :, f:]

    def __call__(self, first: Tensor, second: Tensor) -> Tensor:
        (first, effects), (second, others) = self.split(first), self.split(second)
        return mixed_kernel(distances(first, second), effects @ others.T, self.variances)

    def select(self, boxes: Tensor) -> "Kernel":
        return Kernel(self.features, self.lengthscales[boxes], self.variances[boxes])


def distances(first: Tensor, second: Tensor) -> Tensor:
    """√5 times the distances between the rows of two batches of scaled features."""
    squares = first.square().sum(-1, keepdim=True) + second.square().sum(-1).unsqueeze(-2)
    squares = torch.baddbmm(squares, first, second.mT, beta=5, alpha=-10)
    return squares.clamp_min_(1e-30).sqrt_()  # the floor keeps the gradient finite where points meet


def _decay(distance: Tensor) -> Tensor:
    """exp(-distance), in base 2, which a CPU computes in a third of the time."""
    return distance.mul(-1 / math.log(2)).exp2_()


def matern(distance: Tensor) -> Tensor:
    return torch.addcmul(distance, distance, distance, value=1 / 3).add_(1) * _decay(distance)


def mixed_kernel(distance: Tensor, likeness: Tensor, variances: Tensor) -> Tensor:
    """`likeness` holds inner products of effects. `variances`, b x 3, are the Matérn's, the effects' and the pairs'."""
    joint, main, pairs = variances[..., None, None].unbind(-3)
    return torch.addcmul(matern(distance).mul_(joint), likeness, torch.addcmul(main, likeness, pairs))


def matern_slope(distance: Tensor) -> Tensor:
    """Times a parameter's share of the squared scaled distance: the derivative of `matern` by its log lengthscale."""
    return (distance + 1).mul_(5 / 3).mul_(_decay(distance))
