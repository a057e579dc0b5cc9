"""Dominance among rows of losses, and the boxes that make up the region a front leaves open.

This is bookkeeping of small arrays whose sizes depend on their values, so it is done on the host, in NumPy.
"""

import numpy as np
from numpy.typing import ArrayLike


def undominated(losses: ArrayLike, keep_equal: bool = False) -> np.ndarray:
    """Which rows, of c x m, no other row beats. Of equal rows, the first, unless `keep_equal`."""
    losses = np.asarray(losses)
    if not len(losses):
        return np.zeros(0, bool)
    if losses.shape[1] == 1 and not keep_equal:
        return np.arange(len(losses)) == losses.argmin()
    import moocore

    return moocore.is_nondominated(losses, keep_weakly=keep_equal)


def front_ranks(losses: ArrayLike) -> np.ndarray:
    """Numbers that order the rows by the front that they lie on."""
    if (losses := np.asarray(losses)).shape[1] == 1:
        return losses[:, 0]
    import moocore

    return moocore.pareto_rank(losses)


def spread_out(front: np.ndarray, count: int) -> np.ndarray:
    """At most `count` rows of a front, c x m: each objective's best, then each time the farthest from those chosen."""
    if len(front) <= count:
        return np.arange(len(front))
    scaled, chosen = front / np.ptp(front, axis=0).clip(min=1e-12), list(np.unique(front.argmin(0))[:count])
    gaps = np.linalg.norm(scaled[:, None] - scaled[chosen], axis=-1).min(1)
    while len(chosen) < count:
        chosen.append(gaps.argmax())
        gaps = np.minimum(gaps, np.linalg.norm(scaled - scaled[chosen[-1]], axis=1))
    return np.array(chosen)


class OpenBoxes:
    """For each of s fronts, disjoint boxes that cover what lies below the reference point and is not dominated.

    All fronts' boxes share one list: box t spans `lower[t]` to `upper[t]` and belongs to `front[t]`.
    """

    def __init__(self, reference: np.ndarray, fronts: int) -> None:
        self.upper = np.tile(reference, (fronts, 1))
        self.lower, self.front = np.full_like(self.upper, -np.inf), np.arange(fronts)
        self._earlier, self._same = np.tri(len(reference), k=-1, dtype=bool), np.eye(len(reference), dtype=bool)

    def insert(self, losses: np.ndarray) -> None:
        """Gives each front one more point, s x m. Inserting in order of the first loss makes the fewest boxes."""
        point = losses[self.front]
        hit = (point < self.upper).all(-1)
        point, lower, upper = point[hit, None], self.lower[hit, None], self.upper[hit, None]
        # Piece j of a box that the point reaches into: below the point on axis j, and not below it on earlier axes.
        lower = np.where(self._earlier, np.maximum(lower, point), lower)
        upper = np.where(self._same, point, upper)
        solid = (lower < upper).all(-1)
        self.lower = np.concatenate([self.lower[~hit], lower[solid]])
        self.upper = np.concatenate([self.upper[~hit], upper[solid]])
        self.front = np.concatenate([self.front[~hit], self.front[hit].repeat(solid.sum(1))])
