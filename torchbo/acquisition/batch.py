"""Builds a batch one point at a time, each given the running trials and the points before it."""

import numpy as np
import torch
from torch import Tensor

from torchbo._x import X
from torchbo.acquisition.base import Acquisition
from torchbo.acquisition.feasibility import Feasibility
from torchbo.acquisition.maximiser import Effort, Maximiser
from torchbo.acquisition.parego import ParEGO
from torchbo.acquisition.pesmoc import EntropySearch, sample_fronts
from torchbo.acquisition.qehvi import HypervolumeImprovement
from torchbo.acquisition.qei import ExpectedImprovement
from torchbo.surrogates.belief import Belief

SEEDS = 8  # best results, at least, around which the search looks closely


def build_acquisition(name: str, belief: Belief, rng: np.random.Generator) -> Acquisition:
    if name == "pesmoc":
        fronts = sample_fronts(belief, rng)
        if fronts:
            return EntropySearch(belief, fronts)
        # No draw has a front: either nothing is feasible, or nothing passes the thresholds.
        name = "feasibility" if belief.limits.box else "parego"
    kinds = {"qei": ExpectedImprovement, "qehvi": HypervolumeImprovement, "parego": ParEGO, "feasibility": Feasibility}
    return kinds[name](belief, rng)


def start_search(belief: Belief, acquisition: Acquisition, taken: Tensor, rng: np.random.Generator) -> Maximiser:
    at = belief.at_results
    likelihood = belief.limits.log_probability(at.mean[..., None], at.variance.sqrt()[..., None])[:, 0]
    runners_up = (at.mean[: belief.m].mean(0) - likelihood).argsort()[:SEEDS]
    seeds = belief.points[torch.cat([belief.contenders(SEEDS), runners_up]).unique()]
    if isinstance(acquisition, EntropySearch):
        seeds = torch.cat([seeds, acquisition.front_points])
    return Maximiser(belief.coding, taken, seeds, belief.gp.lengthscales.amin(0).clamp_max(2), rng, Effort())


def select_batch(
    belief: Belief, acquisition: Acquisition, taken: Tensor, running: Tensor, q: int, rng: np.random.Generator
) -> Tensor:
    """Up to q points whose keys are not `taken`."""
    search, batch, latest = start_search(belief, acquisition, taken, rng), running[:0], running
    while len(batch) < q:
        if len(latest):
            acquisition.add(latest)
        finalists = search.finalists(acquisition, acquisition.diminishing)
        if not len(finalists):
            break
        latest = finalists[
            acquisition.gains(finalists).argmax()[None] if isinstance(acquisition, EntropySearch) else slice(1)
        ]
        search.take(latest)
        batch = torch.cat([batch, latest])
    return batch
