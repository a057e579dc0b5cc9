"""Strategies that ignore results: random points and the Sobol sequence."""

import numpy as np

from torchbo.coding import Coding
from torchbo.history import History
from torchbo.objectives import Goals
from torchbo.space import Space
from torchbo.strategies.base import Options, Proposal


class Random:
    def __init__(self, space: Space, goals: Goals, options: Options) -> None:
        self.options = options

    def propose(self, history: History, q: int, rng: np.random.Generator) -> list[Proposal]:
        coding = Coding(history.space)
        taken = coding.keys(coding.points(history.numbers))
        groups = list(history.goals.groups)
        if not groups:
            return [Proposal(params) for params in coding.decode(self.points(coding, q, taken, rng))]
        # Under decoupled evaluation each configuration is measured by every group in turn.
        proposals = _unmeasured_groups(history, taken)[:q]
        count = -(-(q - len(proposals)) // len(groups))
        drawn = coding.decode(self.points(coding, count, taken, rng))
        return [*proposals, *(Proposal(params, group) for params in drawn for group in groups)][:q]

    def points(self, coding: Coding, count: int, taken: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return coding.sample(count, taken, rng)


class Sobol(Random):
    def points(self, coding: Coding, count: int, taken: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The sequence's first points not yet taken. Random ones fill in where repeats and rules leave too few."""
        if coding.space.pool:
            return coding.sample(count, taken, rng)
        from scipy.stats import qmc

        sequence = qmc.Sobol(len(coding.space), seed=self.options.seed)
        found = coding.fresh(coding.snap(sequence.random_base2((2 * (len(taken) + count)).bit_length())), taken)[:count]
        if len(found) == count:
            return found
        return np.concatenate([found, coding.sample(count - len(found), np.append(taken, coding.keys(found)), rng)])


def _unmeasured_groups(history: History, keys: np.ndarray) -> list[Proposal]:
    proposed = {key: trial.params for key, trial in zip(keys, history.inside, strict=True) if not trial.added}
    measured = {(key, trial.group) for key, trial in zip(keys, history.inside, strict=True)}
    return [
        Proposal(params, group)
        for key, params in proposed.items()
        for group in history.goals.groups
        if not {(key, group), (key, None)} & measured
    ]
