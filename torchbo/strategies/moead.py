"""MOEA/D (Zhang and Li, 2007): one Tchebycheff subproblem per direction, each holding its best result.

There are no generations. A result is offered to the subproblems when it arrives, whoever proposed it.
"""

import itertools
import math
from functools import partial

import numpy as np

from torchbo.errors import ConfigError
from torchbo.history import History
from torchbo.objectives import Goals
from torchbo.parameters import require_count
from torchbo.space import Space
from torchbo.strategies.base import Options, Proposal
from torchbo.strategies.checks import refuse_groups, refuse_pool
from torchbo.strategies.journal import Journal, Outcome, Violation
from torchbo.strategies.sampling import Sobol

LARGEST_POPULATION = 2000
MOST_REPLACED = 2  # by one result, or it would crowd out the variety that crossover needs
LOCAL_MATING = 0.9
MUTATION = 0.5  # the share of children that are mutated after crossover
CROSSOVER_INDEX = 20  # of simulated binary crossover: the higher, the nearer a child's values are to a parent's
AUGMENTATION = 1e-3  # weight of the sum of losses, which settles ties in favour of the result that dominates


def simplex_lattice(m: int, most: int) -> np.ndarray:
    """The finest even grid of at most `most` points, each of m shares that sum to one."""
    parts = next(parts for parts in itertools.count(1) if math.comb(parts + m, m - 1) > most)
    bars = np.array(list(itertools.combinations(range(parts + m - 1), m - 1)))
    return (np.diff(bars, prepend=-1, append=parts + m - 1) - 1) / parts


class Population:
    def __init__(self, directions: np.ndarray, d: int, goals: Goals, neighbours: int) -> None:
        (size, m), self._neighbours = directions.shape, neighbours
        # With these weights, a subproblem's optimum lies along its direction from the ideal point.
        self._weights = 1 / directions.clip(min=1e-3)
        self._rays = directions / np.linalg.norm(directions, axis=1, keepdims=True)
        self.points, self.losses = np.zeros((size, d)), np.zeros((size, m))
        self._excess, self._violation = np.zeros((size, len(goals.constraints))), Violation(goals)
        self.filled = np.zeros(size, bool)
        self._ideal, self._any_feasible = np.full(m, np.inf), False

    def learn(self, outcome: Outcome) -> None:
        if not outcome.usable:
            return
        self._violation.note(outcome.excess)
        self._move_ideal(outcome)
        violations, violation = self._violation(self._excess), self._violation(outcome.excess)
        members = self.filled & (violations == 0)
        extent = self.losses[members].max(0) - self._ideal if members.any() else np.zeros_like(self._ideal)
        extent = np.where(extent > 0, extent, np.maximum(np.abs(outcome.losses - self._ideal), 1e-300))
        new = (outcome.losses - self._ideal) / extent
        nearest_first = np.argsort(-self._rays @ new, kind="stable")
        if not self.filled.all():
            rows = nearest_first[~self.filled[nearest_first]][:1]
        else:
            held = np.where(members[:, None], self.losses - self._ideal, 0) / extent
            better = (violation < violations) | ((violation == 0) & (self._scalar(new) <= self._scalar(held)))
            # Far subproblems keep their own, or a part of the front that lags at first would be lost.
            near = nearest_first[: self._neighbours] if members.all() else nearest_first
            rows = near[better[near]][:MOST_REPLACED]
        self.points[rows], self.losses[rows], self._excess[rows] = outcome.point, outcome.losses, outcome.excess
        self.filled[rows] = True

    def _move_ideal(self, outcome: Outcome) -> None:
        """Infeasible results may be far better than any feasible one, so they count only until there is one."""
        if (feasible := not outcome.excess.any()) and not self._any_feasible:
            self._ideal, self._any_feasible = outcome.losses, True
        elif feasible or not self._any_feasible:
            self._ideal = np.minimum(self._ideal, outcome.losses)

    def _scalar(self, scaled: np.ndarray) -> np.ndarray:
        return (self._weights * scaled).max(-1) + AUGMENTATION * scaled.sum(-1)


class Moead:
    def __init__(
        self, space: Space, goals: Goals, options: Options, *, population: int | None = None, neighbours: int = 20
    ) -> None:
        refuse_pool("moead", space)
        refuse_groups("moead", goals)
        if (m := len(goals.objectives)) == 1:
            raise ConfigError("strategy=moead needs several objectives. For one, use strategy=es or gp.")
        if population is None:  # a small budget is better spent on more generations
            population = max(m, min(100, max(10, (options.n_trials or 10_000) // 40)))
        if require_count("The population of strategy moead", population, m) > LARGEST_POPULATION:
            raise ConfigError(f"A population of {population:,} is too large. Use at most {LARGEST_POPULATION:,}.")
        directions = simplex_lattice(m, population)
        gaps = np.linalg.norm(directions[:, None] - directions, axis=-1)
        self._neighbours = gaps.argsort(1, kind="stable")[:, : require_count("neighbours", neighbours, 2)]
        self._journal = Journal(space, goals, partial(Population, directions, len(space), goals, neighbours))
        self._sobol = Sobol(space, goals, options)
        self._n_startup = options.startup(len(directions))

    def propose(self, history: History, q: int, rng: np.random.Generator) -> list[Proposal]:
        population = self._journal.catch_up(history)
        if population.filled.sum() < 2 or len(history.trials) < self._n_startup * history.repeats:
            return self._sobol.propose(history, q, rng)
        return self._journal.breed(q, lambda: (self._child(population, rng), {}), rng)

    def _child(self, population: Population, rng: np.random.Generator) -> np.ndarray:
        coding, members = self._journal.coding, np.flatnonzero(population.filled)
        own = members[rng.integers(len(members))]
        mates = self._neighbours[own] if rng.random() < LOCAL_MATING else members
        mates = mates[population.filled[mates]]
        first, second = population.points[own], population.points[mates[rng.integers(len(mates))]]
        luck, crossed, swapped = rng.random((3, len(first)))
        spread = np.where(luck < 0.5, 2 * luck, 0.5 / (1 - luck)) ** (1 / (CROSSOVER_INDEX + 1))
        blend = (first + second) / 2 + np.where(swapped < 0.5, spread, -spread) * (first - second) / 2
        child = np.where(coding.ordered, blend, np.where(swapped < 0.5, first, second))
        child = coding.snap(np.where(crossed < 0.5, child, first)[None])
        return coding.move(child, rng) if rng.random() < MUTATION else child
