"""What every acquisition is: a score for the next point of a batch, given the points already in it."""

from abc import ABC, abstractmethod

from torch import Tensor

from torchbo.surrogates.gp import GP, Located


class Acquisition(ABC):
    gp: GP  # which locates the points to score
    # Whether adding a point to the batch can only lower scores, so that an old score bounds the new one.
    diminishing: bool

    @abstractmethod
    def score(self, located: Located) -> Tensor:
        """Higher is better. It must not wait for the device."""

    @abstractmethod
    def add(self, points: Tensor) -> None:
        """Takes points, chosen or running, as part of the batch."""

    def __call__(self, points: Tensor) -> Tensor:
        """Snapped points, c x d -> c scores, differentiable in the real parameters."""
        return self.score(self.gp.locate(points))
