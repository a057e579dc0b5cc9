"""ε-PAL: measures designs until each is either within ε of the Pareto front or discarded.

Labels are worked out afresh from every fit, so a poor early model discards nothing for good.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from torchbo.devices import Placement
from torchbo.errors import ConfigError
from torchbo.history import History
from torchbo.limits import require_within
from torchbo.objectives import Goals
from torchbo.parameters import require_count, require_number
from torchbo.space import Space
from torchbo.strategies.base import Options, Proposal
from torchbo.strategies.epal_settings import PerObjective, Settings, per_objective, read_regressor
from torchbo.strategies.sampling import Sobol

if TYPE_CHECKING:
    import pandas

    from torchbo.strategies.epal_designs import Designs
    from torchbo.strategies.epal_step import Step

T = TypeVar("T")
STARTUP = 15
EPSILON = 0.02
N_DESIGNS = 4096
DESIGNS_PER_RESULT = 100  # predicting this many designs weighs as much as one result, in choosing threads and device


class EpsilonPal:
    def __init__(
        self,
        space: Space,
        goals: Goals,
        options: Options,
        *,
        epsilon: PerObjective = EPSILON,
        ranges: PerObjective | None = None,
        delta: float = 0.05,
        beta_scale: float = 1 / 16,
        coregional: bool | None = None,
        regressor: Any = None,
        n_designs: int | None = None,
    ) -> None:
        if space.pool and n_designs is not None:
            raise ConfigError("n_designs is the size of a sample of the space. With a pool, remove it.")
        if coregional not in (None, True, False):
            raise ConfigError(f"coregional must be true or false, not {coregional!r}.")
        if coregional and regressor is not None:
            raise ConfigError("coregional is a kind of GP, and regressor takes the GP's place. Remove one.")
        self._n_designs = N_DESIGNS if n_designs is None else require_count("n_designs", n_designs, 1)
        require_within("rows in a pool", self._n_designs)
        self.settings = Settings(
            epsilon=per_objective("epsilon", epsilon, goals, EPSILON),
            ranges=per_objective("ranges", {} if ranges is None else ranges, goals, np.nan),
            delta=require_number("delta", delta, 0, 1),
            beta_scale=require_number("beta_scale", beta_scale, 0),
            coregional=coregional,
            regressor=None if regressor is None else read_regressor(regressor),
        )
        self._space, self._options, self._sobol = space, options, Sobol(space, goals, options)
        self._placement = Placement(options.device)
        self._designs: Designs | None = None

    def propose(self, history: History, q: int, rng: np.random.Generator) -> list[Proposal]:
        groups = history.goals.groups
        startup = self._options.startup(STARTUP)
        # Failures do not count: a model of two or three results would think that it had seen everything.
        begun = sum(1 / len(groups) if groups and t.group else 1 for t in history.inside if t.state != "failed")
        if begun < startup * history.repeats - 1e-9 or not history.can_be_modelled:
            proposals = self._sobol.propose(history, q, rng)
            if proposals or not history.can_be_modelled:
                return proposals
        require_within("trials in one batch of a GP", q)
        return self._run(history, lambda designs: self._step(designs, history).batch(q, rng))

    def classify(self, history: History) -> "pandas.DataFrame":
        """The designs with their `label`, and each objective's interval as `NAME_low` and `NAME_high`."""
        return self._run(history, lambda designs: self._labelled(designs, history))

    def _labelled(self, designs: "Designs", history: History) -> "pandas.DataFrame":
        from torchbo.strategies.epal_rules import LABELS

        goals = history.goals
        frame, rows = designs.to_dataframe(history)
        labels, ends = np.zeros(len(rows), int), np.full((2, len(rows), len(goals.objectives)), np.nan)
        if history.can_be_modelled:
            step = self._step(designs, history)
            labels = step.labels.cpu().numpy()[rows]
            ends = np.sort([end.cpu().numpy()[rows] * goals.signs for end in (step.best, step.worst)], axis=0)
        added = {"label": np.array(LABELS, dtype=object)[labels]}
        for name, low, high in zip(goals.objectives, ends[0].T, ends[1].T, strict=True):
            added |= {f"{name}_low": low, f"{name}_high": high}
        return frame.rename(columns={name: f"params.{name}" for name in added}).assign(**added)

    def _step(self, designs: "Designs", history: History) -> "Step":
        from torchbo.strategies.epal_step import Step

        return Step(designs, history, self.settings)

    def _run(self, history: History, work: Callable[["Designs"], T]) -> T:
        from torchbo.strategies.epal_designs import Designs

        def on(device: str) -> T:
            if self._designs is None or self._designs.device != device:
                self._designs = Designs(self._space, self._n_designs, self._options.seed, device)
            return work(self._designs)

        count = len(self._space.pool.numbers) if self._space.pool else self._n_designs
        return self._placement.run(
            on, max(len(history.inside), count // DESIGNS_PER_RESULT), len(history.goals.metrics)
        )
