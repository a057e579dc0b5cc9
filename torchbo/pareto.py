"""Dominance among losses, and the boxes that make up the region a front leaves open."""

import moocore
import torch
from torch import Tensor


def pareto_mask(losses: Tensor) -> Tensor:
    """Which rows, of c x m, no other row beats. Of equal rows, the first."""
    if losses.shape[1] == 1 or not len(losses):
        return torch.arange(len(losses), device=losses.device) == (losses.argmin() if len(losses) else 0)
    return torch.as_tensor(moocore.is_nondominated(losses.cpu().numpy()), device=losses.device)


def spread_out(front: Tensor, count: int) -> Tensor:
    """At most `count` rows of a front, c x m: each objective's best, then each time the farthest from those chosen."""
    if len(front) <= count:
        return torch.arange(len(front), device=front.device)
    scaled = front / (front.amax(0) - front.amin(0)).clamp_min(1e-12)
    chosen = front.argmin(0).unique()[:count]
    gaps = torch.cdist(scaled, scaled[chosen]).amin(1)
    for _ in range(count - len(chosen)):
        chosen = torch.cat([chosen, gaps.argmax()[None]])
        gaps = gaps.minimum((scaled - scaled[chosen[-1:]]).norm(dim=1))
    return chosen


class OpenBoxes:
    """For each of s fronts, disjoint boxes that cover what lies below the reference point and is not dominated.

    All fronts' boxes share one list: box t spans `lower[t]` to `upper[t]` and belongs to `front[t]`.
    """

    def __init__(self, reference: Tensor, fronts: int) -> None:
        self.upper = reference.expand(fronts, -1)
        self.lower = torch.full_like(self.upper, -torch.inf)
        self.front = torch.arange(fronts, device=reference.device)
        axes = torch.arange(len(reference), device=reference.device)
        self._earlier, self._same = axes[:, None] > axes, axes[:, None] == axes

    def insert(self, losses: Tensor) -> None:
        """Gives each front one more point, s x m. Inserting in order of the first loss makes the fewest boxes."""
        point = losses[self.front]
        hit = (point < self.upper).all(-1)
        point, lower, upper = point[hit, None], self.lower[hit, None], self.upper[hit, None]
        # Piece j of a box that the point reaches into: below the point on axis j, and not below it on earlier axes.
        lower = torch.where(self._earlier, lower.maximum(point), lower)
        upper = torch.where(self._same, point, upper)
        solid = (lower < upper).all(-1)
        self.lower = torch.cat([self.lower[~hit], lower[solid]])
        self.upper = torch.cat([self.upper[~hit], upper[solid]])
        self.front = torch.cat([self.front[~hit], self.front[hit, None].expand_as(solid)[solid]])
