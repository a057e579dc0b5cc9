"""The reference point: the worst losses at which a point of the front still counts."""

import torch
from torch import Tensor

from torchbo._x import X
from torchbo.pareto import pareto_mask
from torchbo.surrogates.belief import Belief

MARGIN = X.get("margin", 0.1)  # of the front's extent, so that extending the front is worth something


def ideal_and_reference(belief: Belief) -> tuple[Tensor, Tensor]:
    """Both m, in the GP's units. Without a threshold: past the front's worst, and no better than the median result."""
    m, mean = belief.m, belief.at_results.mean
    feasible = belief.limits.met(mean[..., None])[:, 0]
    losses = mean[:m, feasible | ~feasible.any()]
    front = losses[:, pareto_mask(losses.T)]
    ideal, nadir = front.amin(1), front.amax(1)
    automatic = (nadir + MARGIN * (nadir - ideal).clamp_min(1)).maximum(mean[:m].quantile(X.get("refq", 0.5), 1))
    given = belief.warp.select(slice(m))(belief.thresholds[:, None])[:, 0]
    return ideal, torch.where(given.isnan(), automatic, given)
