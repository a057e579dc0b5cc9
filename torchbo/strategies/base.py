"""What every strategy is: one method over history."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from torchbo.history import History
from torchbo.space import Params


@dataclass(frozen=True)
class Options:
    """The study's settings that strategies read."""

    seed: int
    acquisition: str = "auto"
    device: str = "auto"
    n_startup: int | None = None


@dataclass(frozen=True)
class Proposal:
    params: Params
    group: str | None = None
    notes: dict[str, Any] = field(default_factory=dict)  # the strategy's state, stored with the trial


class Strategy(Protocol):
    def propose(self, history: History, q: int, rng: np.random.Generator) -> list[Proposal]:
        """Up to q legal configurations that the history lacks; fewer only when the space is used up."""
