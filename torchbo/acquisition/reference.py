"""The reference point: the worst losses at which a point of the front still counts."""

import torch
from torch import Tensor

from torchbo.surrogates.belief import Belief
from torchbo.surrogates.tensors import pareto_mask

MARGIN = 0.1  # of the front's extent, so that extending the front is worth something


def ideal_and_reference(belief: Belief) -> tuple[Tensor, Tensor]:
    """Both m, in the GP's units. Without a threshold, the reference is past the front and past every result.

    A tighter one follows the front inwards as the search goes on, and loses its ends.
    """
    m, mean = belief.m, belief.at_results.mean
    feasible = belief.limits.met(mean[..., None])[:, 0]
    losses = mean[:m, feasible | ~feasible.any()]
    front = losses[:, pareto_mask(losses.T)]
    ideal, nadir = front.amin(1), front.amax(1)
    automatic = (nadir + MARGIN * (nadir - ideal).clamp_min(1)).maximum(mean[:m].amax(1))
    given = belief.warp.select(slice(m))(belief.thresholds[:, None])[:, 0]
    return ideal, torch.where(given.isnan(), automatic, given)
