"""What a history says about each black box: one GP per metric, all fitted as one batch."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
import torch
from torch import Tensor

from torchbo.coding import Coding
from torchbo.devices import FEWEST_EXACT_RESULTS, most_exact_results
from torchbo.history import History
from torchbo.pareto import front_ranks
from torchbo.surrogates.conditioning import condition, condition_sparsely, moments_at_results
from torchbo.surrogates.fitting import Data
from torchbo.surrogates.gp import GP, Located, Moments
from torchbo.surrogates.kernel import Features
from torchbo.surrogates.learning import Results, choose_shapes, find_hyperparameters, prepare
from torchbo.surrogates.tensors import pareto_mask, torch_coding, upload
from torchbo.surrogates.warping import Warp


@dataclass(frozen=True)
class Limits:
    """The constraints in the GP's units: limit l is met when sign[l] * (value of box[l] - bound[l]) <= 0."""

    box: list[int]
    sign: Tensor  # l x 1 x 1
    bound: Tensor  # l x 1 x 1

    @cached_property
    def rows(self) -> Tensor:
        return upload(self.box, self.sign.device, torch.int64)

    def slack(self, values: Tensor) -> Tensor:
        """b x c x s -> l x c x s, at least zero where the limit is met."""
        return self.sign * (self.bound - values[self.rows])

    def met(self, values: Tensor) -> Tensor:
        return (self.slack(values) >= 0).all(0)

    def log_probability(self, mean: Tensor, deviation: Tensor) -> Tensor:
        """Of meeting them all, c x s."""
        return torch.special.log_ndtr(self.slack(mean) / deviation[self.rows]).sum(0)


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
        return self.gp.kernel.features.coding

    @cached_property
    def at_results(self) -> Moments:
        return moments_at_results(self.gp, self.points, self.data)

    def log_feasibility(self, at: Moments) -> Tensor:
        return self.limits.log_probability(at.mean[..., None], at.variance.sqrt()[..., None])[:, 0]

    def contenders(self, most: int) -> Tensor:
        """The rows of the results that may be feasible and on the front, the likeliest first.

        All that seem to be on the front are included, even if they are more than `most`.
        """
        rows, leaders = self._standing
        return rows[: max(most, leaders)]

    def locate_contenders(self, most: int) -> Located:
        return self.gp.locate(self.points[self.contenders(most)])

    @cached_property
    def _standing(self) -> tuple[Tensor, int]:
        mean, deviation, m = self.at_results.mean[..., None], self.at_results.variance.sqrt()[..., None], self.m
        margin = (self.limits.slack(mean) / deviation[self.limits.rows])[..., 0]
        possible, likely = (margin > -2).all(0), (margin >= 0).all(0)
        leaders = mean[:m, likely, 0].T
        leaders = leaders[pareto_mask(leaders)]
        # By how many deviations each result trails the leader that beats it by most.
        trail = reduce(torch.minimum, ((mean[box] - leaders[:, box]) / deviation[box] for box in range(m)))
        trail = torch.cat([trail, torch.zeros_like(mean[0])], -1).amax(-1).masked_fill(~possible, torch.inf)
        order = (trail + 1e-3 * ~likely).argsort(stable=True)
        return order[trail[order] < 3], len(leaders)

    def metrics(self, values: Tensor) -> Tensor:
        """Values of the GP, b x c, in the metrics' own units."""
        return self.warp.inverse(values) * self.signs


def fit_belief(history: History, device: str, exact: bool = False) -> Belief:
    """If trials have failed, one more box models failure as 1 and success as 0, with a limit between them.

    Past the device's allowance, and unless `exact`, the GP is sparse: the belief's points are then the best results
    and a sample of the rest, and the others act through them.
    """
    goals, values, errors, failed = history.goals, history.values, history.errors, history.in_state("failed")
    sign_of = {limit.metric: limit.sign for limit in goals.constraints}
    sign_of |= dict(zip(goals.objectives, goals.signs, strict=True))
    signs, m = [sign_of[name] for name in goals.metrics], len(goals.objectives)
    limits = [(goals.metrics.index(limit.metric), limit.sign, limit.bound) for limit in goals.constraints]
    usable = np.isfinite(values).any(1) | failed
    if failed.any():
        limits.append((len(signs), 1.0, 0.5))
        values, errors, signs = np.c_[values, failed], np.c_[errors, np.zeros(len(failed))], [*signs, 1.0]
    results = Results(history.numbers, values * signs, errors, history.in_state("stopped")).take(usable)

    features = Features(coding := torch_coding(history.space, device))
    # With one objective only the best results matter, and the choice gains nothing. A front spans the whole range.
    shapes = choose_shapes(results, len(goals.metrics) if m > 1 else 0, features, history.memo)
    warp, points, data = prepare(results, shapes, features)
    hyperparameters = find_hyperparameters(results, shapes, data, features, history.memo)
    boxes = [box for box, _, _ in limits]
    sides = coding.array([side * signs[box] for box, side, _ in limits])
    bounds = warp.select(coding.indices(boxes))(coding.array([bound * signs[box] for box, _, bound in limits])[:, None])
    limited = Limits(boxes, sides[:, None, None], bounds[..., None])
    sparse = not exact and len(points) > most_exact_results(device, len(signs))
    rows = coding.indices(_representatives(data, m, limited)) if sparse else slice(None)

    def posterior(data: Data, name: str) -> GP:
        if not isinstance(rows, slice):
            history.memo.pop(name, None)
            return condition_sparsely(features, data, rows, hyperparameters)
        history.memo[name] = gp = condition(features, data, hyperparameters, history.memo.pop(name, None))
        return gp

    gp = posterior(data, "posterior")
    if failed.any():
        gp = posterior(_without_hope_at_failures(data, gp, points, m), "posterior with guesses")
    thresholds = coding.array([goals.thresholds.get(name, np.nan) * sign_of[name] for name in goals.objectives])
    return Belief(gp, warp, coding.array(signs)[:, None], m, limited, thresholds, points[rows], data.take(rows))


def _without_hope_at_failures(data: Data, gp: GP, points: Tensor, m: int) -> Data:
    """Gives failed trials a pessimistic guess for each objective.

    Left unmeasured, a region that crashes stays so uncertain that it draws the search back. The guess is one
    deviation worse than the prediction, so a stray failure among good results changes almost nothing.
    """
    failed = (data.observed[:-1].sum(0) == 0).nonzero()[:, 0]
    at = gp.moments(points[failed])
    targets, observed, known = data.targets.clone(), data.observed.clone(), data.known_noise.clone()
    targets[:m, failed] = (at.mean + at.variance.sqrt())[:m]
    observed[:m, failed], known[:m, failed] = 1.0, 0.0
    return data._replace(targets=targets, observed=observed, known_noise=known)


def _representatives(data: Data, m: int, limits: Limits) -> np.ndarray:
    """Half are the results on the best feasible fronts, where proposals need detail. The rest are drawn at random."""
    worse = data.targets[:m].masked_fill(data.observed[:m] == 0, 1e6) + 1e3 * ~limits.met(data.targets[..., None]).T
    losses, shuffled = worse.T.cpu().numpy(), np.random.default_rng(0).permutation(worse.shape[1])
    best = shuffled[front_ranks(losses)[shuffled].argsort(kind="stable")[: FEWEST_EXACT_RESULTS // 2]]
    return np.sort(np.r_[best, shuffled[~np.isin(shuffled, best)][: FEWEST_EXACT_RESULTS // 2]])
