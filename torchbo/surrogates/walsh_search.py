"""Iterated local search on a Walsh model, with many chains as one tensor. Shapes: c chains, k models."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from torchbo.surrogates.tensors import upload
from torchbo.surrogates.walsh import Basis

KICK = 4  # random moves that take a chain out of a local optimum


class Chains:
    """Each chain keeps the model's slope along every factor, from which the effect of any move is read.

    The model is linear in each parameter's factors, so a move alters only the slopes of factors that share a term
    with that parameter. `links` lists those for each parameter, padded with weights of zero.
    """

    def __init__(self, basis: Basis, rows: Tensor, weights: Tensor, levels: Tensor) -> None:
        """`weights`, k x rows, are k models. Each has equally many of the chains, in order."""
        self.basis, self.levels, self._factors = basis, levels.clone(), basis.factors(levels)
        self._model = torch.arange(len(levels), device=levels.device) // (len(levels) // len(weights))
        self.value = (basis.values(levels, rows) * weights[self._model]).sum(1)
        terms, (_, d), order = basis.terms[rows], levels.shape, basis.terms.shape[1]
        # One entry per factor of each term: that factor first, and then its partners.
        entries, weights = torch.cat([terms.roll(-shift, 1) for shift in range(order)]), weights.repeat(1, order)
        self._slopes = torch.zeros_like(self._factors).index_add_(
            1, entries[:, 0], self._factors[:, entries[:, 1:]].prod(-1) * weights[self._model]
        )
        owners = basis.factor_owner[entries]
        entry, partner = ((owners[:, 1:] < d) & (owners[:, :1] < d)).nonzero().T
        mover, by_mover = owners[entry, partner + 1].sort(stable=True)
        entry, counts = entry[by_mover], mover.bincount(minlength=d)
        slot = torch.arange(len(mover), device=mover.device) - (counts.cumsum(0) - counts)[mover]
        self._links = entries.new_zeros(order, d, int(counts.max()))
        self._link_weights = weights.new_zeros(len(weights), *self._links.shape[1:])
        self._links[:, mover, slot], self._link_weights[:, mover, slot] = entries[entry].T, weights[:, entry]

    def changes(self) -> Tensor:
        """c x settings: what each chain's value would gain from taking that setting."""
        basis = self.basis
        worth = self._slopes @ basis.table.T
        return worth - worth.gather(1, self.levels + basis.first_setting)[:, basis.setting_owner]

    def move(self, settings: Tensor) -> None:
        """Gives each chain one setting."""
        basis, mover = self.basis, self.basis.setting_owner[settings]
        first, before = basis.first_setting[mover], self._factors
        step = basis.table[settings] - basis.table[first + self.levels.gather(1, mover[:, None])[:, 0]]
        self._factors, self.value = before + step, self.value + (step * self._slopes).sum(1)
        self.levels.scatter_(1, mover[:, None], (settings - first)[:, None])
        target, *partners = self._links[:, mover]
        new = old = self._link_weights[self._model, mover]
        for partner in partners:
            new, old = new * self._factors.gather(1, partner), old * before.gather(1, partner)
        self._slopes.scatter_add_(1, target, new - old)


def iterated_local_search(
    chains: Chains, steps: int, rng: np.random.Generator, permitted: Callable[[Tensor], Tensor] | None = None
) -> Tensor:
    """Each chain's lowest point, c x d. A chain takes the best move until none helps, then a kick, and goes on.

    `permitted` says which of the chains' neighbours they may move to.
    """
    best, lowest = chains.levels.clone(), chains.value
    kicks = torch.zeros_like(best[:, 0])
    luck = upload(rng.random((KICK + 3, len(best), len(chains.basis.table))), best.device)
    for turn in rng.integers(luck[0].numel(), size=steps).tolist():
        changes, dice = chains.changes(), luck[turn % len(luck)].roll(turn)
        if permitted:
            barred = ~permitted(chains.basis.neighbours(chains.levels))
            changes, dice = changes.masked_fill(barred, torch.inf), dice + barred
        change, steepest = changes.min(1)
        kicks = torch.where((kicks <= 0) & (change > -1e-12), KICK, kicks)
        chains.move(torch.where(kicks > 0, (dice + 0.5 * (changes == 0)).argmin(1), steepest))
        kicks -= 1
        better = chains.value < lowest
        best, lowest = torch.where(better[:, None], chains.levels, best), lowest.minimum(chains.value)
    return best
