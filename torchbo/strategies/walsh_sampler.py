"""From a history to Walsh models, and from their draws to new configurations."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from torchbo.devices import chunk_rows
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
        leaders = levels[coding.indices(np.argsort(losses, kind="stable")[: CHAINS // 4])]
        leaders = leaders[coding.legal(self._points(leaders))]
        chosen, tried = [points[:0]], set(taken.tolist())
        settings = len(self._basis.table)
        size = chunk_rows(self.device, settings * len(rows) + CHAINS * settings * len(coding.space), least=1)
        for models in (objective.draw(rng.binomial(q, 1 - EXPLORATION), rng) + penalty).split(size):
            for candidates, keys in self._minimise(rows, models, leaders, rng) if len(models) else ():
                place = next((place for place, key in enumerate(keys) if key not in tried), None)
                if place is not None and not (place and rng.random() < EXPLORATION):
                    chosen.append(candidates[place, None])
                    tried.add(keys[place])
        batch = torch.cat(chosen)
        return coding.decode(torch.cat([batch, coding.sample(q - len(batch), coding.indices(list(tried)), rng)]))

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
        self, rows: Tensor, models: Tensor, leaders: Tensor, rng: np.random.Generator
    ) -> Iterator[tuple[Tensor, list[int]]]:
        """For each model, the legal points among its local optima and the neighbours of the best, lowest first.

        Their keys come with them. All the models' chains climb as one batch.
        """
        coding, basis, (k, d) = self._coding, self._basis, (len(models), leaders.shape[1])
        others = self._levels(coding.sample(CHAINS - len(leaders), coding.indices([]), rng))
        chains = Chains(basis, rows, models, torch.cat([leaders, others]).repeat(k, 1))
        optima = iterated_local_search(chains, d + 10, rng, self._permitted if coding.space.rules else None).view(
            k, -1, d
        )

        def values(levels: Tensor) -> Tensor:
            """After resetting the parameters that do not exist at each point."""
            terms = basis.values(self._levels(self._points(levels.flatten(0, 1))), rows)
            return (terms.reshape(*levels.shape[:2], -1) @ models[..., None])[..., 0]

        best = optima.take_along_dim(values(optima).argmin(1)[:, None, None], 1)[:, 0]
        levels = torch.cat([optima, basis.neighbours(best)], 1)
        points = self._points(levels.take_along_dim(values(levels).argsort(stable=True)[..., None], 1))
        keys, legal = coding.on_host(coding.keys(points)), coding.on_host(coding.legal(points))
        for model in range(k):
            yield points[model, coding.where(legal[model])], keys[model, legal[model]].tolist()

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
