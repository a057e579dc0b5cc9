"""What every acquisition is: a score for the next point of a batch, given the points already in it."""

from typing import Protocol

from torch import Tensor


class Acquisition(Protocol):
    # Whether adding a point to the batch can only lower scores, so that an old score bounds the new one.
    diminishing: bool

    def __call__(self, points: Tensor) -> Tensor:
        """Snapped points, c x d -> c scores, differentiable in the real parameters. Higher is better."""

    def add(self, points: Tensor) -> None:
        """Takes points, chosen or running, as part of the batch."""
