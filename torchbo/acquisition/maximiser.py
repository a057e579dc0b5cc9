"""Finds high scores among a space's legal, untaken points. It knows spaces, and not models."""

import math
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from torchbo.coding import Coding

CLIMBERS = 6
MOVES = 20  # per climber and round
STRIDES = 8  # lengths tried along the gradient, per climber and round


class Effort(NamedTuple):
    pool: int  # random candidates; half as many again lie near the seeds, and near the best of both
    shortlist: int  # candidates scored again for each later point of a batch
    rounds: tuple[int, ...]  # of climbing, for each point of a batch; the last number holds for all that follow


# Points past the eighth add a few percent to a batch's expected improvement, however well they are placed.
IN_RANGES = Effort(pool=768, shortlist=192, rounds=(4, *[2] * 7, 1))
IN_A_POOL = Effort(pool=8192, shortlist=1024, rounds=(0,))  # whose rows cannot be moved


class Score(Protocol):
    """It may change between two searches, and may remember what it has worked out about rows of the pool."""

    def __call__(self, points: Tensor) -> Tensor: ...

    def reserve(self, rows: int) -> None: ...

    def remember(self, rows: Tensor, points: Tensor) -> None: ...

    def recall(self, rows: Tensor, points: Tensor) -> Tensor: ...


class Maximiser:
    """Keeps one pool of candidates for a batch of q. `reach` says how far each parameter is worth moving."""

    def __init__(
        self,
        coding: Coding,
        score: Score,
        q: int,
        taken: Tensor,
        seeds: Tensor,
        reach: Tensor,
        rng: np.random.Generator,
    ) -> None:
        self._coding, self._score, self._taken, self._seeds, self._rng = coding, score, taken, seeds, rng
        self._effort, self._metric = IN_A_POOL if coding.space.pool else IN_RANGES, reach.square() * coding.real
        if q > 1:
            score.reserve(2 * self._effort.pool + 64)
        self._restart()
        # Whether the pool holds all that is left of the space.
        self._whole = len(self._pool) < self._effort.pool and (bool(coding.space.pool) or not coding.any_real)

    def _restart(self) -> None:
        self._pool = self._coding.sample(self._effort.pool, self._taken, self._rng)
        self._scores, self._moved, self._searches = self._pool[:0, 0], self._taken[:0], 0

    def finalists(self, diminishing: bool = False) -> Tensor:
        """A few allowed points with high scores, the best first; none if the space is used up.

        If scores can only have fallen since the last call, only the former leaders are scored again. After the first
        call, this waits for the device once, at its end.
        """
        if not len(self._pool):
            return self._pool
        leaders = self._review(diminishing) if self._searches else self._survey()
        self._searches += 1
        points, scores = self._pool[leaders], self._scores[leaders]
        for _ in range(0 if self._whole else self._effort.rounds[: self._searches][-1]):
            (points, scores), self._moved = self._climb(points, scores), leaders
        self._pool[leaders], self._scores[leaders] = points, scores
        scores, order = scores.sort(descending=True)
        if len(found := points[order[scores > -math.inf]]):
            return found
        self._restart()
        return self.finalists()

    def take(self, point: Tensor) -> None:
        self._taken = torch.cat([self._taken, self._coding.keys(point)])

    def _survey(self) -> Tensor:
        """Scores the pool. In many dimensions random points are all poor, so look near the seeds and the best too."""
        self._score_newcomers()
        for near_seeds in () if self._whole else (True, False):
            if len(parents := self._seeds if near_seeds else self._pool[_best(self._scores, 32)]):
                extra = min(self._pool.shape[1] / 4, 8)
                children = self._coding.nearby(parents, self._effort.pool // 2, self._rng, extra)
                self._pool = torch.cat([self._pool, self._coding.fresh(children, self._coding.keys(self._pool))])
                self._score_newcomers()
        return _best(self._scores, CLIMBERS)

    def _score_newcomers(self) -> None:
        if len(rows := torch.arange(len(self._scores), len(self._pool), device=self._pool.device)):
            self._remember(rows)
            self._scores = torch.cat([self._scores, self._evaluate(self._pool[rows], rows)])

    def _review(self, diminishing: bool) -> Tensor:
        if len(self._moved):
            self._remember(self._moved)
        few = diminishing and not (self._whole and len(self._pool) <= 2 * self._effort.shortlist)
        rows = _best(self._scores, self._effort.shortlist) if few else self._coding.indices(np.arange(len(self._pool)))
        self._scores[rows] = fresh = self._evaluate(self._pool[rows], rows)
        return rows[_best(fresh, CLIMBERS)]

    @torch.no_grad()
    def _remember(self, rows: Tensor) -> None:
        self._score.remember(rows, self._pool[rows])

    def _evaluate(self, points: Tensor, rows: Tensor | None = None) -> Tensor:
        """Points that are not allowed score minus infinity, and only they do. `rows` are theirs in the pool."""
        with torch.inference_mode():
            scores = self._score(points) if rows is None else self._score.recall(rows, points)
            scores = scores.nan_to_num(torch.finfo(points.dtype).min)
        return scores.masked_fill(~self._coding.allowed(points, self._taken), -math.inf)

    def _climb(self, points: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
        """Each point becomes the best of itself, some neighbours, and some strides along its gradient."""
        count, d = points.shape
        tries = self._coding.move(points.repeat_interleave(MOVES, 0), self._rng).view(count, -1, d)
        if self._coding.any_real:
            tries = torch.cat([tries, self._strides(points)], 1)
        top, winners = self._evaluate(tries.flatten(0, 1)).view(count, -1).max(1)
        better = top > scores
        moved = tries[torch.arange(count, device=points.device), winners]
        return torch.where(better[:, None], moved, points), torch.where(better, top, scores)

    def _strides(self, points: Tensor) -> Tensor:
        with torch.enable_grad():
            leaves = points.detach().requires_grad_()
            gradient = torch.autograd.grad(self._score(leaves).sum(), leaves)[0].nan_to_num(0.0, 0.0, 0.0)
        direction = gradient * self._metric * torch.where(gradient > 0, points < 1, points > 0)
        direction = direction / direction.abs().amax(-1, keepdim=True).clamp_min(1e-300)
        exponents = (np.arange(STRIDES) + self._rng.random((len(points), STRIDES))) / STRIDES
        lengths = self._coding.array(0.6 * 0.002**exponents)
        return self._coding.snap(points[:, None] + lengths[..., None] * direction[:, None])


def _best(scores: Tensor, count: int) -> Tensor:
    return scores.topk(min(count, len(scores))).indices
