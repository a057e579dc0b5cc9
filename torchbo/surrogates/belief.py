"""What a history says about each black box: one GP per metric, all fitted as one batch."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchbo.coding import Coding
from torchbo.devices import FEWEST_EXACT_RESULTS, most_exact_results
from torchbo.history import History
from torchbo.pareto import front_ranks
from torchbo.surrogates.conditioning import condition, condition_sparsely, moments_at_results
from torchbo.surrogates.fitting import Data, default_prior, fit_hyperparameters
from torchbo.surrogates.gp import GP, Located, Moments
from torchbo.surrogates.kernel import Features
from torchbo.surrogates.tensors import pareto_mask, torch_coding, upload
from torchbo.surrogates.warping import Warp, warp_constants

FIT_RESULTS = 400  # hyperparameters are fitted to at most this many results of each metric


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


class _Results(NamedTuple):
    """The results that can be modelled, in NumPy, with NaN where a box lacks one."""

    numbers: np.ndarray  # n x d
    losses: np.ndarray  # n x b
    errors: np.ndarray  # n x b
    stopped: np.ndarray  # n

    def take(self, rows: np.ndarray) -> "_Results":
        return _Results(*(field[rows] for field in self))


def fit_belief(history: History, device: str, exact: bool = False) -> Belief:
    """If trials have failed, one more box models failure as 1 and success as 0, with a limit between them.

    Past what the device can factor in about a second, and unless `exact`, the GP is sparse: the belief's points
    are then the best results and a sample of the rest, and the others act through them.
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
    results = _Results(history.numbers, values * signs, errors, history.in_state("stopped")).take(usable)

    features = Features(coding := torch_coding(history.space, device))
    warp, points, data = _prepare(results, features)
    hyperparameters = _hyperparameters(results, data, features, history.memo)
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


def _prepare(results: _Results, features: Features) -> tuple[Warp, Tensor, Data]:
    coding, losses, observed = features.coding, results.losses.T, np.isfinite(results.losses.T)
    # Stopped trials are many and poor. Scaled to them, the warp would lose the detail among the finished ones.
    finished = observed & ~results.stopped
    scales = np.where(finished.sum(1, keepdims=True) >= 3, finished, observed)
    constants = [warp_constants(row[chosen]) for row, chosen in zip(losses, scales, strict=True)]
    warp = Warp(*coding.array(np.array(constants).T[..., None]))
    targets, seen = warp(coding.array(losses)).nan_to_num(0.0), coding.array(observed)
    known = (coding.array(np.nan_to_num(results.errors.T)) / warp.stretch(targets)).square() + (1 - seen)
    points = coding.points(results.numbers)
    return warp, points, Data(features(points), features.owner, targets, seen, known, bool(observed.all()))


def _hyperparameters(results: _Results, data: Data, features: Features, memo: dict[Any, Any]) -> Tensor:
    """With many results they are fitted to a sample, which changes only as the results grow by a tenth.

    So most proposals reuse the last fit, and yet depend on nothing but the history.
    """

    def fit(data: Data) -> Tensor:
        prior = default_prior(len(features.coding.space), data.targets)
        return fit_hyperparameters(data, features.effects(data.features), prior)

    if (n := len(results.losses)) <= FIT_RESULTS:
        return fit(data)
    settled = int(FIT_RESULTS * 1.1 ** np.floor(np.emath.logn(1.1, n / FIT_RESULTS)))
    order = np.r_[np.random.default_rng(0).permutation(settled), np.arange(settled, n)]
    observed = np.isfinite(results.losses[order]).T
    sample = results.take(np.unique(np.concatenate([order[seen][:FIT_RESULTS] for seen in observed])))
    key = (data.targets.device, *(field.tobytes() for field in sample))
    if memo.get("fitted to") != key:
        memo["hyperparameters"] = fit(_prepare(sample, features)[2])
        memo["fitted to"] = key
    return memo["hyperparameters"]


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
