"""Decoupled evaluation: chooses which group of metrics to measure as well as where, by information per cost."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from torchbo.acquisition.batch import build_acquisition, start_search
from torchbo.acquisition.pesmoc import EntropySearch
from torchbo.acquisition.scoring import Scorer
from torchbo.history import History
from torchbo.strategies.base import Proposal
from torchbo.surrogates.belief import Belief

LEAD = 4  # no group gets more than this many times the trials of another


def group_costs(history: History) -> dict[str, float]:
    """The user's costs, or the geometric mean of each group's finished trials."""
    if history.goals.costs:
        return history.goals.costs
    logs = {
        group: [np.log(trial.cost) for trial in history.trials if trial.group == group and trial.cost]
        for group in history.goals.groups
    }
    known = {group: float(np.exp(np.mean(found))) for group, found in logs.items() if found}
    return {group: known.get(group, min(known.values(), default=1.0)) for group in logs}


def propose_decoupled(history: History, belief: Belief, q: int, rng: np.random.Generator) -> list[Proposal]:
    goals, coding, costs = history.goals, belief.coding, group_costs(history)
    points = coding.points(history.numbers)
    boxes = {group: [goals.metrics.index(name) for name in names] for group, names in goals.groups.items()}
    claimed = {group: _claimed(history, group, boxes[group]) for group in boxes}
    taken = {group: coding.keys(points[coding.where(rows)]) for group, rows in claimed.items()}
    counts = {group: sum(trial.group == group for trial in history.trials) for group in boxes}
    acquisition = build_acquisition("pesmoc", belief, rng)

    def scorer(group: str) -> Scorer:
        if isinstance(acquisition, EntropySearch):
            return Scorer(acquisition.gp, partial(acquisition.score, measured=boxes[group]))
        return Scorer(acquisition.gp, acquisition.score)

    searches = {group: start_search(belief, acquisition, scorer(group), q, taken[group], rng) for group in boxes}
    proposals: list[Proposal] = []

    def await_result(point: Tensor, group: str | None) -> None:
        if isinstance(acquisition, EntropySearch):
            acquisition.add(point, boxes.get(group or ""))
        else:
            acquisition.add(point)

    def choose(point: Tensor, group: str, params: dict | None = None) -> None:
        await_result(point, group)
        searches[group].take(point)
        counts[group] += 1
        proposals.append(Proposal(params or coding.decode(point)[0], group))

    def offer(group: str) -> tuple[float, Tensor] | None:
        if not isinstance(acquisition, EntropySearch):  # feasibility comes first, so the groups take turns
            finalists = searches[group].finalists()
            return (-counts[group] * costs[group], finalists[:1]) if len(finalists) else None
        finalists = searches[group].finalists(diminishing=True)
        if not len(finalists):
            return None
        gain, row = acquisition.gains(finalists, boxes[group]).max(0)
        return float(gain) / costs[group], finalists[row[None]]

    for row in np.flatnonzero(history.in_state("running")).tolist():
        await_result(points[row : row + 1], history.inside[row].group)
    for row, group in _worth_completing(belief, coding.keys(points), taken, costs)[:q]:
        choose(points[row : row + 1], group, history.inside[row].params)
    while len(proposals) < q and searches:
        # However cheap a group is, it may not spend all of `n_trials`.
        fewest = max(1, min(counts[group] for group in searches))
        offers = {group: offer(group) for group in searches if counts[group] < LEAD * fewest}
        if found := [(*made, group) for group, made in offers.items() if made]:
            choose(*max(found, key=lambda made: made[0])[1:])
        else:
            searches = {group: search for group, search in searches.items() if group not in offers}
    return proposals


def _claimed(history: History, group: str, boxes: list[int]) -> np.ndarray:
    """Which trials have measured the group, tried to, or are doing so."""
    asked = [trial.group == group or (trial.group is None and trial.state != "completed") for trial in history.inside]
    return np.isfinite(history.values[:, boxes]).all(1) | np.array(asked)


def _worth_completing(
    belief: Belief, keys: Tensor, taken: dict[str, Tensor], costs: dict[str, float]
) -> list[tuple[int, str]]:
    """Rows that seem to be on the front and lack only cheap groups. Measuring those makes the front an observed one."""
    missing = []
    for key in belief.coding.keys(belief.points[belief.contenders(0)]).unique():
        groups = [group for group in taken if not torch.isin(key, taken[group])]
        if 2 * sum(costs[group] for group in groups) < sum(costs.values()):
            missing += [(int((keys == key).nonzero()[0]), group) for group in groups]
    return missing
