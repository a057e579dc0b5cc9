"""From a history to Walsh models, and from their draws to new configurations."""

import numpy as np
import torch
from torch import Tensor

from torchbo.history import History
from torchbo.space import Params, Space
from torchbo.surrogates.tensors import torch_coding
from torchbo.surrogates.walsh import Basis, Posterior, Relevance, fit_relevance
from torchbo.surrogates.walsh_search import Chains, iterated_local_search

CHAINS = 32
# The share of trials that are random, and again of those for which the model's optimum has been tried. Results near
# one optimum say little about the terms that would lead to another, and a sparse model has dropped those terms.
EXPLORATION = 0.5
REFIT_GROWTH = 1.1  # the relevant terms are chosen anew each time the results have grown by this factor
MOST_RESULTS = 2000  # a fit is cubic in them


class WalshSampler:
    def __init__(self, space: Space, order: int, device: str) -> None:
        self._coding, self._basis, self._order = torch_coding(space, device), Basis(space, order, device), order
        self.device = device
        self._fits: dict[int, tuple[Tensor, Tensor, Relevance]] = {}  # each order's last fit, after its data

    def propose(self, history: History, q: int, rng: np.random.Generator) -> list[Params]:
        coding = self._coding
        points = coding.points(history.numbers)
        levels, taken = self._levels(points), coding.keys(points)
        losses = history.values[:, 0] * history.goals.signs[0]
        objective, spread = self._posterior(levels, losses, self._order)
        rows, penalty = objective.relevance.rows, torch.zeros_like(objective.relevance.variances)
        if (failed := history.in_state("failed")).any():
            # A failure costs as much as the worst result. Both models list all first-order terms first.
            failure, unit = self._posterior(levels, np.where(history.in_state("running"), np.nan, failed), 1)
            cost = np.ptp(losses[np.isfinite(losses)]) / spread
            penalty[: len(failure.relevance.rows)] = failure.mean * unit * cost
        leaders = levels[np.argsort(losses, kind="stable")[: CHAINS // 4].tolist()]
        leaders = leaders[coding.legal(self._points(leaders))]
        batch = []
        for _ in range(q):
            point = points[:0]
            if rng.random() >= EXPLORATION:
                starts = torch.cat([leaders, self._levels(coding.sample(CHAINS - len(leaders), taken[:0], rng))])
                point = self._minimise(rows, objective.draw(rng) + penalty, starts, taken, rng)
            if not len(point) and not len(point := coding.sample(1, taken, rng)):
                break
            batch += coding.decode(point)
            taken = torch.cat([taken, coding.keys(point)])
        return batch

    def largest_terms(self, history: History, count: int) -> list[tuple[str, float]]:
        levels = self._levels(self._coding.points(history.numbers))
        sign = history.goals.signs[0]
        posterior, spread = self._posterior(levels, history.values[:, 0] * sign, self._order)
        weights = posterior.mean * spread * sign
        largest = weights.abs().argsort(descending=True)[:count]
        return [(self._basis.label(int(posterior.relevance.rows[term])), float(weights[term])) for term in largest]

    def _posterior(self, levels: Tensor, losses: np.ndarray, order: int) -> tuple[Posterior, float]:
        """Of the standardised losses, and their unit. It depends on the history alone, whatever is cached."""
        seen = np.flatnonzero(np.isfinite(losses))
        milestone = 2
        while (following := max(milestone + 1, int(milestone * REFIT_GROWTH))) <= len(seen):
            milestone = following
        early, now = (_most_useful(rows, losses) for rows in (seen[:milestone], seen))
        centre, spread = losses[early].mean(), float(losses[early].std() or losses[now].std() or 1)
        targets = self._coding.array((losses - centre) / spread)
        data, cached = (levels[early], targets[early]), self._fits.get(order)
        if not cached or not all(map(torch.equal, cached[:2], data)):
            self._fits[order] = (*data, fit_relevance(self._basis, *data, order))
        return Posterior.given(self._basis, self._fits[order][2], levels[now], targets[now]), spread

    def _minimise(
        self, rows: Tensor, weights: Tensor, starts: Tensor, taken: Tensor, rng: np.random.Generator
    ) -> Tensor:
        """The lowest untried point among the local optima and the neighbours of the best: 1 x d, or 0 x d."""
        coding, basis, space = self._coding, self._basis, self._coding.space
        permitted = self._permitted if space.rules else None
        optima = iterated_local_search(Chains(basis, rows, weights, starts), len(space) + 10, rng, permitted)
        points = self._points(optima)  # resets the parameters that do not exist there, so the points are scored again
        best = (basis.values(self._levels(points), rows) @ weights).argmin()[None]
        if not coding.allowed(points[best], taken) and rng.random() < EXPLORATION:
            return points[:0]
        around = self._points(Chains(basis, rows, weights, optima[best]).neighbours()[0])
        points = torch.cat([points, around])
        points = points[coding.allowed(points, taken)]
        return points[(basis.values(self._levels(points), rows) @ weights).argsort(stable=True)[:1]]

    def _permitted(self, levels: Tensor) -> Tensor:
        return self._coding.legal(self._points(levels))

    def _levels(self, points: Tensor) -> Tensor:
        return (self._coding.numbers(points) - self._coding.low).long()

    def _points(self, levels: Tensor) -> Tensor:
        return self._coding.points(levels + self._coding.low)


def _most_useful(rows: np.ndarray, losses: np.ndarray) -> list[int]:
    """All of them, or the best and the latest."""
    if len(rows) <= MOST_RESULTS:
        return rows.tolist()
    older, latest = np.split(rows, [-MOST_RESULTS // 2])
    return [*older[np.argsort(losses[older], kind="stable")[: MOST_RESULTS // 2]].tolist(), *latest.tolist()]
