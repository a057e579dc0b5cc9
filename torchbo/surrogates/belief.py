"""What a history says about each black box: one GP per metric, all fitted as one batch."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from torchbo._x import X
from torchbo.coding import Coding
from torchbo.history import History
from torchbo.pareto import pareto_mask
from torchbo.surrogates.fitting import Data, default_prior, fit_hyperparameters
from torchbo.surrogates.gp import GP, Located, condition
from torchbo.surrogates.kernel import Features, torch_coding
from torchbo.surrogates.warping import Warp, warp_constants

FIT_RESULTS = 400  # hyperparameters are fitted to at most this many results of each metric


@dataclass(frozen=True)
class Limits:
    """The constraints in the GP's units: limit l is met when sign[l] * (value of box[l] - bound[l]) <= 0."""

    box: list[int]
    sign: Tensor  # l x 1 x 1
    bound: Tensor  # l x 1 x 1

    def slack(self, values: Tensor) -> Tensor:
        """b x c x s -> l x c x s, at least zero where the limit is met."""
        return self.sign * (self.bound - values[self.box])

    def met(self, values: Tensor) -> Tensor:
        return (self.slack(values) >= 0).all(0)

    def log_probability(self, mean: Tensor, deviation: Tensor) -> Tensor:
        """Of meeting them all, c x s."""
        return torch.special.log_ndtr(self.slack(mean) / deviation[self.box]).sum(0)


@dataclass(frozen=True)
class Belief:
    """Boxes are the goals' metrics in order, so the m objectives come first. In every box, lower is better."""

    gp: GP
    warp: Warp
    signs: Tensor  # b x 1: a metric times its sign is its loss
    m: int
    limits: Limits
    thresholds: Tensor  # m: the worst losses of interest, NaN where the user gave none
    points: Tensor  # n x d
    data: Data

    @property
    def coding(self) -> Coding:
        return self.gp.features.coding

    @cached_property
    def at_results(self) -> Located:
        return self.gp.locate(self.points)

    def log_feasibility(self, at: Located) -> Tensor:
        return self.limits.log_probability(at.mean[..., None], at.variance.sqrt()[..., None])[:, 0]

    def contenders(self, most: int) -> Tensor:
        """The rows of the results that may be feasible and on the front, the likeliest first.

        All that seem to be on the front are included, even if they are more than `most`.
        """
        at, m = self.at_results, self.m
        mean, deviation = at.mean[..., None], at.variance.sqrt()[..., None]
        margin = (self.limits.slack(mean) / deviation[self.limits.box])[..., 0]
        possible, likely = (margin > -2).all(0), (margin >= 0).all(0)
        leaders = at.mean[:m, likely].T
        leaders = leaders[pareto_mask(leaders)]
        # By how many deviations each result trails the leader that beats it by most.
        trail = ((mean[:m] - leaders.T[:, None, :]) / deviation[:m]).amin(0)
        trail = torch.cat([trail, torch.zeros_like(mean[0])], -1).amax(-1).masked_fill(~possible, torch.inf)
        order = (trail + 1e-3 * ~likely).argsort(stable=True)[: max(most, len(leaders))]
        return order[trail[order] < 3]

    def metrics(self, values: Tensor) -> Tensor:
        """Values of the GP, b x c, in the metrics' own units."""
        return self.warp.inverse(values) * self.signs


def fit_belief(history: History, device: str) -> Belief:
    """If trials have failed, one more box models failure as 1 and success as 0, with a limit between them."""
    coding = torch_coding(history.space, device)
    goals, values, failed = history.goals, history.values, history.in_state("failed")
    sign_of = {limit.metric: limit.sign for limit in goals.constraints}
    sign_of |= dict(zip(goals.objectives, goals.signs, strict=True))
    signs = [sign_of[name] for name in goals.metrics]
    limits = [(goals.metrics.index(limit.metric), limit.sign, limit.bound) for limit in goals.constraints]
    rows = np.isfinite(values).any(1) | failed
    if failed.any():
        limits.append((len(signs), 1.0, 0.5))
        values, signs = np.c_[values, failed], [*signs, 1.0]
    losses = (values[rows] * signs).T
    observed = np.isfinite(losses)
    points = coding.points(coding.array(history.numbers[rows]))
    features = Features(coding)

    softness = (
        [X.get("soft", 1.0)] * len(goals.objectives)
        + [X.get("csoft", 1.0)] * (len(goals.metrics) - len(goals.objectives))
        + [1e3]
    )
    constants = [warp_constants(row[seen], soft) for row, seen, soft in zip(losses, observed, softness, strict=False)]
    warp = Warp(*coding.array(np.array(constants).T[..., None]))
    targets = warp(coding.array(losses)).nan_to_num(0.0, 1e3)
    seen = coding.array(observed)
    shape = seen * (X.get("het", 0.0) * (targets - targets.amin(1, keepdim=True))).clamp_max(8).exp()
    errors = np.zeros_like(losses)
    errors[: len(goals.metrics)] = np.nan_to_num(history.errors[rows].T)
    known = (coding.array(errors) / warp.stretch(targets)).square()
    inputs = features(points)
    data = Data(
        inputs, features.owner, features.effects(inputs), targets, seen, shape, known + 1 - seen, bool(observed.all())
    )
    hyperparameters = fit_hyperparameters(_thinned(data, observed), default_prior(len(coding.space), points))

    boxes = [box for box, _, _ in limits]
    sides = coding.array([side * signs[box] for box, side, _ in limits])
    bounds = warp.select(boxes)(coding.array([bound * signs[box] for box, _, bound in limits])[:, None])
    thresholds = [goals.thresholds.get(name, np.nan) * sign_of[name] for name in goals.objectives]
    return Belief(
        gp=condition(features, data, hyperparameters),
        warp=warp,
        signs=coding.array(signs)[:, None],
        m=len(goals.objectives),
        limits=Limits(boxes, sides[:, None, None], bounds[..., None]),
        thresholds=coding.array(thresholds),
        points=points,
        data=data,
    )


def _thinned(data: Data, observed: np.ndarray) -> Data:
    if observed.shape[1] <= FIT_RESULTS:
        return data
    order = np.random.default_rng(0).permutation(observed.shape[1])
    rows = np.unique(np.concatenate([order[seen[order]][:FIT_RESULTS] for seen in observed])).tolist()
    return Data(
        data.features[rows], data.owner, data.effects[rows], *(column[:, rows] for column in data[3:-1]), data.complete
    )
