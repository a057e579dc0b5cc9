"""A bandit over strategies: Thompson sampling on the improvement that each has lately brought.

Every arm learns from all results, so what one finds, another may refine.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from torchbo.errors import ConfigError
from torchbo.history import History
from torchbo.objectives import Goals
from torchbo.parameters import require_number
from torchbo.space import Space
from torchbo.strategies import create_strategy
from torchbo.strategies.base import Options, Proposal
from torchbo.strategies.checks import refuse_groups
from torchbo.strategies.journal import Journal, Outcome, Violation
from torchbo.strategies.sampling import Sobol
from torchbo.trial import Trial

STARTUP = 8
PRIOR = 0.5, 1.0  # rewards and misses that each arm starts from, and fades back to
EXPLORATION = 0.1  # the share of trials that go to an arm at random


class Bandit:
    """Each arm's rewards, from 0 to 1, fade as results come in, so that an early leader can be displaced."""

    def __init__(self, arms: Sequence[str], decay: float) -> None:
        self._arms, self._decay = list(arms), decay
        self._counts = np.zeros((len(arms), 2))

    def reward(self, arm: str, reward: float) -> None:
        if arm in self._arms:  # a resume may have dropped it
            self._counts *= self._decay
            self._counts[self._arms.index(arm)] += reward, 1 - reward

    def draw(self, count: int, rng: np.random.Generator) -> list[str]:
        rewards, misses = (self._counts + PRIOR).T
        rates = rng.beta(rewards, misses, size=(count, len(self._arms)))
        at_random = rng.integers(len(self._arms), size=count)
        return [self._arms[arm] for arm in np.where(rng.random(count) < EXPLORATION, at_random, rates.argmax(1))]


class Credit:
    """Rewards a result for how far it passes the front, beside the recent improvements: a typical one earns a half."""

    def __init__(self, goals: Goals, arms: Sequence[str], decay: float) -> None:
        self.bandit = Bandit(arms, decay)
        self._violation, self._nearest_miss = Violation(goals), np.full(len(goals.constraints), np.inf)
        self._front = np.empty((0, len(goals.objectives)))
        self._worst = np.full(len(goals.objectives), -np.inf)
        self._typical_gain = 0.0

    def learn(self, outcome: Outcome) -> None:
        reward = self._reward(outcome) if outcome.usable else 0.0
        if arm := outcome.trial.notes.get("arm"):
            self.bandit.reward(arm, reward)

    def _reward(self, outcome: Outcome) -> float:
        self._violation.note(outcome.excess)
        if outcome.excess.any():
            if len(self._front) or self._violation(outcome.excess) >= self._violation(self._nearest_miss):
                return 0.0
            self._nearest_miss = outcome.excess
            return 0.5
        losses, front = outcome.losses, self._front
        self._worst = np.maximum(self._worst, losses)
        if (front <= losses).all(1).any():
            return 0.0
        self._front = np.vstack([front[(front < losses).any(1)], losses])
        if not len(front):
            return 1.0
        extent = self._worst - self._front.min(0)
        gain = float(((front - losses) / np.where(extent > 0, extent, 1)).max(1).min())
        typical = self._typical_gain or gain
        self._typical_gain = typical**0.7 * gain**0.3  # gains span orders of magnitude
        return gain / (gain + typical) if gain else 0.0


class Adaptive:
    def __init__(
        self,
        space: Space,
        goals: Goals,
        options: Options,
        *,
        arms: Sequence[str | Mapping[str, Any]] | None = None,
        decay: float = 0.97,
    ) -> None:
        refuse_groups("adaptive", goals)
        if arms is None:
            arms = ["gp", "sobol"] if space.pool else ["gp", "es" if len(goals.objectives) == 1 else "moead", "sobol"]
        if isinstance(arms, str) or not isinstance(arms, Sequence) or len(arms) < 2:
            raise ConfigError(f"arms must list two or more strategies, like ['gp', 'es'], not {arms!r}.")
        names = [str(arm.get("name") if isinstance(arm, Mapping) else arm) for arm in arms]
        if "adaptive" in names or len(set(names)) < len(names):
            raise ConfigError(f"arms must be different strategies, and adaptive cannot be one, not {names}.")
        self._n_startup = options.startup(STARTUP)
        options = replace(options, n_startup=self._n_startup)  # one start serves all the arms
        self._arms = {name: create_strategy(arm, space, goals, options) for name, arm in zip(names, arms, strict=True)}
        decay = require_number("The decay of strategy adaptive", decay, 0, 1)
        self._journal = Journal(space, goals, partial(Credit, goals, names, decay))
        self._sobol = Sobol(space, goals, options)

    def propose(self, history: History, q: int, rng: np.random.Generator) -> list[Proposal]:
        bandit = self._journal.catch_up(history).bandit
        if len(history.trials) < self._n_startup * history.repeats:
            return self._sobol.propose(history, q, rng)
        shares = Counter(bandit.draw(q, rng))
        proposals: list[Proposal] = []
        # The second round hands on what an arm left, such as `epal` once it has finished.
        for name, share in [*shares.items(), *((name, q) for name in self._arms)]:
            if count := min(share, q - len(proposals)):
                made = self._arms[name].propose(_with_running(history, proposals), count, rng)
                proposals += [replace(proposal, notes=proposal.notes | {"arm": name}) for proposal in made]
        return proposals


def _with_running(history: History, proposals: list[Proposal]) -> History:
    """The history as it will be when these proposals have started."""
    if not proposals:
        return history
    started = [Trial(number, proposal.params) for number, proposal in enumerate(proposals, len(history.trials))]
    return replace(history, trials=[*history.trials, *started], places=dict(history.places))
