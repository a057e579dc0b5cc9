"""For bit strings and categories: Thompson sampling of a sparse Walsh model, minimised by iterated local search."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from torchbo.devices import Placement
from torchbo.errors import ConfigError
from torchbo.history import History
from torchbo.objectives import Goals
from torchbo.parameters import require_count
from torchbo.space import Space
from torchbo.strategies.base import Options, Proposal
from torchbo.strategies.checks import refuse_groups, refuse_pool, refuse_several_objectives
from torchbo.strategies.sampling import Random
from torchbo.surrogates.walsh_factors import term_count

if TYPE_CHECKING:
    from torchbo.strategies.walsh_sampler import WalshSampler

T = TypeVar("T")
STARTUP = 10
MOST_TERMS = 50_000
MOST_LEVELS = 2_000  # of all parameters together


class Walsh:
    def __init__(self, space: Space, goals: Goals, options: Options, *, order: int = 2) -> None:
        refuse_pool("walsh", space)
        refuse_groups("walsh", goals)
        refuse_several_objectives("walsh", goals)
        if goals.constraints:
            raise ConfigError(f"strategy=walsh cannot model the constraint '{goals.constraints[0]}'. Use es or gp.")
        axes = {name: parameter.axis for name, parameter in space.parameters.items()}
        if reals := [name for name, axis in axes.items() if axis.real]:
            raise ConfigError(f"strategy=walsh needs discrete parameters, and {reals[0]!r} is real. Use gp or es.")
        if (levels := sum(int(axis.high - axis.low) + 1 for axis in axes.values())) > MOST_LEVELS:
            raise ConfigError(f"strategy=walsh takes {MOST_LEVELS:,} values in all, not {levels:,}. Use es or gp.")
        self._order = min(require_count("The order of strategy walsh", order, 1), len(space))
        if (terms := term_count(space, self._order)) > MOST_TERMS:
            raise ConfigError(
                f"A Walsh model of order {order} has {terms:,} terms here: the limit is {MOST_TERMS:,}. "
                "Lower the order, or use strategy=es."
            )
        self._options, self._random = options, Random(space, goals, options)
        self._placement = Placement(options.device)
        self._sampler: WalshSampler | None = None

    def propose(self, history: History, q: int, rng: np.random.Generator) -> list[Proposal]:
        startup = self._options.startup(STARTUP)
        if len(history.inside) < startup * history.repeats or not self._can_model(history):
            return self._random.propose(history, q, rng)
        return [Proposal(params) for params in self._run(history, lambda sampler: sampler.propose(history, q, rng))]

    def largest_terms(self, history: History, count: int = 10) -> list[tuple[str, float]]:
        """The model's terms of most weight, in the objective's own units and sign; none while there is no model."""
        if not self._can_model(history):
            return []
        return self._run(history, lambda sampler: sampler.largest_terms(history, require_count("count", count, 0)))

    def _can_model(self, history: History) -> bool:
        return history.can_be_modelled and history.space.grid_size > 1

    def _run(self, history: History, work: Callable[["WalshSampler"], T]) -> T:
        from torchbo.strategies.walsh_sampler import WalshSampler

        def on(device: str) -> T:
            if self._sampler is None or self._sampler.device != device:
                self._sampler = WalshSampler(history.space, self._order, device)
            return work(self._sampler)

        return self._placement.run(on, len(history.inside))
