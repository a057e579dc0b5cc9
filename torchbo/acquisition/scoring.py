"""Scores candidates in bounded memory, and remembers where a batch's pool of them lies."""

from collections.abc import Callable

import torch
from torch import Tensor

from torchbo.devices import sizes
from torchbo.surrogates.gp import GP, Located


class Scorer:
    """Locating a point is quadratic in the results, and scoring a located one is linear. `bonus` is added to scores."""

    def __init__(
        self, gp: GP, score: Callable[[Located], Tensor], bonus: Callable[[Tensor], Tensor] | None = None
    ) -> None:
        self._gp, self._score, self._bonus = gp, score, bonus
        self._sizes = sizes(gp.scaled.device)
        self._at_once = max(64, min(self._sizes.candidates, self._sizes.kept // 4 // gp.entries))
        self._kept: Located | None = None

    def __call__(self, points: Tensor) -> Tensor:
        if len(points) > self._at_once:
            return torch.cat([self(chunk) for chunk in points.split(self._at_once)])
        return self._total(points, self._gp.locate(points))

    def _total(self, points: Tensor, located: Located) -> Tensor:
        return self._score(located) + self._bonus(points) if self._bonus else self._score(located)

    def reserve(self, rows: int) -> None:
        """Makes room to remember a pool, if it fits."""
        if rows * self._gp.entries <= self._sizes.kept:
            (b, n, width), new = self._gp.scaled.shape, self._gp.scaled.new_empty
            self._kept = Located(new(b, rows, width), new(b, rows, n), new(b, rows), new(b, rows))

    def remember(self, rows: Tensor, points: Tensor) -> None:
        if self._kept:
            for some, chunk in zip(rows.split(self._at_once), points.split(self._at_once), strict=True):
                for kept, field in zip(self._kept, self._gp.locate(chunk), strict=True):
                    kept.index_copy_(1, some, field)

    def recall(self, rows: Tensor, points: Tensor) -> Tensor:
        if not self._kept:
            return self(points)
        chunks = zip(rows.split(self._at_once), points.split(self._at_once), strict=True)
        return torch.cat([self._total(chunk, self._kept.take(some)) for some, chunk in chunks])
