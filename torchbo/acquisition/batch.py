"""Builds a batch one point at a time, each given the running trials and the points before it."""

import pkgutil
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from torchbo.acquisition import ACQUISITIONS
from torchbo.acquisition.base import Acquisition
from torchbo.acquisition.maximiser import Maximiser
from torchbo.acquisition.pesmoc import EntropySearch
from torchbo.acquisition.scoring import Scorer
from torchbo.surrogates.belief import Belief

SEEDS = 8  # best results, at least, around which the search looks closely


def build_acquisition(name: str, belief: Belief, rng: np.random.Generator) -> Acquisition:
    return pkgutil.resolve_name(f"torchbo.acquisition.{ACQUISITIONS[name]}")(belief, rng)


def start_search(
    belief: Belief, acquisition: Acquisition, scorer: Scorer, q: int, taken: Tensor, rng: np.random.Generator
) -> Maximiser:
    at = belief.at_results
    runners_up = (at.mean[: belief.m].mean(0) - belief.log_feasibility(at)).argsort()[:SEEDS]
    seeds = belief.points[torch.cat([belief.contenders(SEEDS), runners_up]).unique()]
    if isinstance(acquisition, EntropySearch):
        seeds = torch.cat([seeds, acquisition.front_points])
    return Maximiser(belief.coding, scorer, q, taken, seeds, belief.gp.kernel.lengthscales.amin(0).clamp_max(2), rng)


class Selector:
    """An acquisition with its maximiser, for a batch of q. `bonus` is added to its scores."""

    def __init__(
        self,
        belief: Belief,
        acquisition: Acquisition,
        q: int,
        taken: Tensor,
        running: Tensor,
        rng: np.random.Generator,
        bonus: Callable[[Tensor], Tensor] | None = None,
    ) -> None:
        self._acquisition, self._waiting, self._q = acquisition, running, q
        self._search = start_search(
            belief, acquisition, Scorer(acquisition.gp, acquisition.score, bonus), q, taken, rng
        )

    def nominate(self) -> Tensor:
        """The best next point, 1 x d, or none if the space is used up."""
        if len(self._waiting):
            self._acquisition.add(self._waiting)
            self._waiting = self._waiting[:0]
        finalists = self._search.finalists(self._acquisition.diminishing)
        if isinstance(self._acquisition, EntropySearch) and len(finalists):
            return finalists[self._acquisition.gains(finalists).argmax()[None]]
        return finalists[:1]

    def accept(self, point: Tensor) -> None:
        self._search.take(point)
        self._waiting = torch.cat([self._waiting, point])

    def select(self) -> Tensor:
        batch = self._waiting[:0]
        while len(batch) < self._q and len(point := self.nominate()):
            self.accept(point)
            batch = torch.cat([batch, point])
        return batch
