"""Finds high scores among a space's legal, untaken points. It knows spaces, and not models."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchbo.coding import Coding

Score = Callable[[Tensor], Tensor]
POOL_ROWS = 8192
CHUNK = 512  # candidates scored at once: bounds memory, and keeps the work in the CPU's cache


class Effort(NamedTuple):
    pool: int = 768  # random candidates; half as many again lie near the seeds, and near the best of both
    shortlist: int = 192  # candidates scored again for each later point of a batch
    climbers: int = 6
    moves: int = 20  # per climber and round
    strides: int = 8  # lengths tried along the gradient, per climber and round
    first_rounds: int = 4
    later_rounds: int = 2


class Maximiser:
    """Keeps one pool of candidates for a whole batch. `reach` says how far each parameter is worth moving."""

    def __init__(
        self, coding: Coding, taken: Tensor, seeds: Tensor, reach: Tensor, rng: np.random.Generator, effort: Effort
    ) -> None:
        if coding.space.pool:  # its rows cannot be moved, so many more are scored instead
            effort = effort._replace(pool=POOL_ROWS, shortlist=POOL_ROWS // 8, first_rounds=0, later_rounds=0)
        self._coding, self._taken, self._seeds, self._rng, self._effort = coding, taken, seeds, rng, effort
        self._metric = reach.square() * coding.real
        self._pool = coding.sample(effort.pool, taken, rng)
        self._whole = len(self._pool) < effort.pool and (
            bool(coding.space.pool) or not coding.any_real
        )  # all that is left
        self._scores: Tensor | None = None

    def finalists(self, score: Score, diminishing: bool = False) -> Tensor:
        """A few allowed points with high scores, the best first; none if the space is used up.

        If scores can only have fallen since the last call, only the former leaders are scored again.
        """
        if not len(self._pool):
            return self._pool
        effort, first = self._effort, self._scores is None
        if self._scores is not None and diminishing and not (self._whole and len(self._pool) <= 2 * effort.shortlist):
            rows = self._scores.topk(min(effort.shortlist, len(self._scores))).indices
            self._scores[rows] = fresh = self._evaluate(score, self._pool[rows])
            leaders = rows[fresh.topk(min(effort.climbers, len(rows))).indices]
        else:
            self._scores = self._evaluate(score, self._pool)
            if first and not self._whole:
                self._widen(score)
            leaders = self._scores.topk(min(effort.climbers, len(self._scores))).indices
        points, scores = self._pool[leaders], self._scores[leaders]
        for _ in range(0 if self._whole else effort.first_rounds if first else effort.later_rounds):
            points, scores = self._climb(score, points, scores)
        self._pool[leaders], self._scores[leaders] = points, scores
        scores, order = scores.sort(descending=True)
        if len(found := points[order[scores > -math.inf]]):
            return found
        self._pool, self._scores = self._coding.sample(effort.pool, self._taken, self._rng), None
        return self.finalists(score)

    def take(self, point: Tensor) -> None:
        self._taken = torch.cat([self._taken, self._coding.keys(point)])

    def _evaluate(self, score: Score, points: Tensor) -> Tensor:
        """Points that are not allowed score minus infinity, and only they do."""
        lowest = torch.finfo(points.dtype).min
        with torch.inference_mode():
            scores = torch.cat([score(chunk) for chunk in points.split(CHUNK)]).nan_to_num(lowest)
        return scores.masked_fill(~self._coding.allowed(points, self._taken), -math.inf)

    def _widen(self, score: Score) -> None:
        """In many dimensions random points are all poor, so look near the seeds, then near the best so far."""
        assert self._scores is not None
        count, d = self._effort.pool // 2, self._pool.shape[1]
        for parents in (self._seeds, None):
            if parents is None:
                parents = self._pool[self._scores.topk(min(32, len(self._scores))).indices]
            if len(parents):
                children = self._coding.nearby(parents, count, self._rng, extra=min(d / 4, 8))
                children = self._coding.fresh(children, self._coding.keys(self._pool))
                self._pool = torch.cat([self._pool, children])
                self._scores = torch.cat([self._scores, self._evaluate(score, children)])

    def _climb(self, score: Score, points: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
        """Each point becomes the best of itself, some neighbours, and some strides along its gradient."""
        count, d = points.shape
        tries = self._coding.move(points.repeat_interleave(self._effort.moves, 0), self._rng).view(count, -1, d)
        if self._coding.any_real and self._effort.strides:
            tries = torch.cat([tries, self._strides(score, points)], 1)
        top, winners = self._evaluate(score, tries.flatten(0, 1)).view(count, -1).max(1)
        better = top > scores
        moved = tries[torch.arange(count, device=points.device), winners]
        return torch.where(better[:, None], moved, points), torch.where(better, top, scores)

    def _strides(self, score: Score, points: Tensor) -> Tensor:
        with torch.enable_grad():
            leaves = points.detach().requires_grad_()
            gradient = torch.autograd.grad(score(leaves).sum(), leaves)[0].nan_to_num(0.0, 0.0, 0.0)
        direction = gradient * self._metric * torch.where(gradient > 0, points < 1, points > 0)
        direction = direction / direction.abs().amax(-1, keepdim=True).clamp_min(1e-300)
        strides = self._effort.strides
        exponents = (np.arange(strides) + self._rng.random((len(points), strides))) / strides
        lengths = points.new_tensor(0.6 * 0.002**exponents)
        return self._coding.snap(points[:, None] + lengths[..., None] * direction[:, None])
