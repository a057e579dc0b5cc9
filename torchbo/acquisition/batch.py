"""Builds a batch one point at a time, each given the running trials and the points before it."""

import pkgutil

import numpy as np
import torch
from torch import Tensor

from torchbo.acquisition import ACQUISITIONS
from torchbo.acquisition.base import Acquisition
from torchbo.acquisition.maximiser import Effort, Maximiser, Score
from torchbo.acquisition.pesmoc import EntropySearch
from torchbo.surrogates.belief import Belief

SEEDS = 8  # best results, at least, around which the search looks closely


def build_acquisition(name: str, belief: Belief, rng: np.random.Generator) -> Acquisition:
    return pkgutil.resolve_name(f"torchbo.acquisition.{ACQUISITIONS[name]}")(belief, rng)


def start_search(belief: Belief, acquisition: Acquisition, taken: Tensor, rng: np.random.Generator) -> Maximiser:
    at = belief.at_results
    runners_up = (at.mean[: belief.m].mean(0) - belief.log_feasibility(at)).argsort()[:SEEDS]
    seeds = belief.points[torch.cat([belief.contenders(SEEDS), runners_up]).unique()]
    if isinstance(acquisition, EntropySearch):
        seeds = torch.cat([seeds, acquisition.front_points])
    return Maximiser(belief.coding, taken, seeds, belief.gp.lengthscales.amin(0).clamp_max(2), rng, Effort())


class Selector:
    """An acquisition with its maximiser. `bonus` is added to its scores."""

    def __init__(
        self,
        belief: Belief,
        acquisition: Acquisition,
        taken: Tensor,
        running: Tensor,
        rng: np.random.Generator,
        bonus: Score | None = None,
    ) -> None:
        self._acquisition, self._waiting = acquisition, running
        self._score: Score = (lambda points: acquisition(points) + bonus(points)) if bonus else acquisition
        self._search = start_search(belief, acquisition, taken, rng)

    def nominate(self) -> Tensor:
        """The best next point, 1 x d, or none if the space is used up."""
        if len(self._waiting):
            self._acquisition.add(self._waiting)
            self._waiting = self._waiting[:0]
        finalists = self._search.finalists(self._score, self._acquisition.diminishing)
        if isinstance(self._acquisition, EntropySearch) and len(finalists):
            return finalists[self._acquisition.gains(finalists).argmax()[None]]
        return finalists[:1]

    def accept(self, point: Tensor) -> None:
        self._search.take(point)
        self._waiting = torch.cat([self._waiting, point])

    def select(self, q: int) -> Tensor:
        batch = self._waiting[:0]
        while len(batch) < q and len(point := self.nominate()):
            self.accept(point)
            batch = torch.cat([batch, point])
        return batch
