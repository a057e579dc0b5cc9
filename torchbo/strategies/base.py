"""What every strategy is: one method over history."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from torchbo.history import History
from torchbo.hunches import Hunch
from torchbo.space import Params


@dataclass(frozen=True)
class Options:
    """The study's settings that strategies read."""

    seed: int
    acquisition: str = "auto"
    device: str = "auto"
    n_startup: int | None = None
    n_trials: int | None = None
    hunches: dict[str, Hunch] = field(default_factory=dict)

    def startup(self, default: int) -> int:
        return default if self.n_startup is None else self.n_startup


@dataclass(frozen=True)
class Proposal:
    params: Params
    group: str | None = None
    notes: dict[str, Any] = field(default_factory=dict)  # the strategy's state, stored with the trial


class Strategy(Protocol):
    """Made from (space, goals, options). It refuses there what it cannot serve, and loads torch only to propose."""

    def propose(self, history: History, q: int, rng: np.random.Generator) -> list[Proposal]:
        """Up to q legal configurations that the history lacks; fewer only when the space is used up."""
