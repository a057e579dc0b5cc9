"""Learns each box's warp and hyperparameters from its results, or from a sample whose fit later proposals reuse.

A sample changes only as the results grow by a tenth, and depends on nothing but the history.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from torch import Tensor

from torchbo.surrogates.fitting import Data, fit_hyperparameters
from torchbo.surrogates.kernel import Features
from torchbo.surrogates.warping import SHAPES, Warp, warp_constants

T = TypeVar("T")
FIT_RESULTS = 400  # hyperparameters are fitted to at most this many results of each metric
SHAPE_RESULTS = 100  # and warps are compared on this many


class Results(NamedTuple):
    """The results that can be modelled, in NumPy, with NaN where a box lacks one."""

    numbers: np.ndarray  # n x d
    losses: np.ndarray  # n x b
    errors: np.ndarray  # n x b
    stopped: np.ndarray  # n

    def take(self, rows: np.ndarray) -> "Results":
        return Results(*(field[rows] for field in self))


def prepare(results: Results, shapes: np.ndarray, features: Features) -> tuple[Warp, Tensor, Data]:
    coding, losses, observed = features.coding, results.losses.T, np.isfinite(results.losses.T)
    # Stopped trials are many and poor. Scaled to them, the warp would lose the detail among the finished ones.
    finished = observed & ~results.stopped
    scales = np.where(finished.sum(1, keepdims=True) >= 3, finished, observed)
    constants = [warp_constants(row[chosen], shape) for row, chosen, shape in zip(losses, scales, shapes, strict=True)]
    warp = Warp(*coding.array(np.array(constants).T[..., None]))
    targets, seen = warp(coding.array(losses)).nan_to_num(0.0), coding.array(observed)
    known = (coding.array(np.nan_to_num(results.errors.T)) / warp.stretch(targets)).square() + (1 - seen)
    points = coding.points(results.numbers)
    return warp, points, Data(features(points), features.owner, targets, seen, known, bool(observed.all()))


def choose_shapes(results: Results, count: int, features: Features, memo: dict[Any, Any]) -> np.ndarray:
    """For the first `count` boxes, the warp under which the results are likeliest. The others get the usual one."""

    def choose(sample: Results) -> np.ndarray:
        losses, errors = (np.tile(table[:, :count], len(SHAPES)) for table in (sample.losses, sample.errors))
        shapes = np.arange(len(SHAPES)).repeat(count)
        warp, _, data = prepare(sample._replace(losses=losses, errors=errors), shapes, features)
        # The slopes turn densities of warped values into those of the metric itself, which can be compared.
        surprise = fit_hyperparameters(features, data)[1] + (warp.stretch(data.targets).log() * data.observed).sum(1)
        return features.coding.on_host(surprise.view(-1, count).argmin(0))

    shapes = np.zeros(results.losses.shape[1], int)
    if count:
        # One diverged result can rule a shape out, so each box's worst always counts.
        sample = results.take(np.union1d(_sample(results, SHAPE_RESULTS), np.nanargmax(results.losses[:, :count], 0)))
        shapes[:count] = _remembered(memo, "shapes", choose, sample, features.owner.device)
    return shapes


def find_hyperparameters(
    results: Results, shapes: np.ndarray, data: Data, features: Features, memo: dict[Any, Any]
) -> Tensor:
    def fit(sample: Results) -> Tensor:
        return fit_hyperparameters(features, prepare(sample, shapes, features)[2])[0]

    if len(results.losses) <= FIT_RESULTS:
        return fit_hyperparameters(features, data)[0]
    sample = results.take(_sample(results, FIT_RESULTS))
    return _remembered(memo, "hyperparameters", fit, sample, features.owner.device, *shapes)


def _sample(results: Results, most: int) -> np.ndarray:
    """The rows of up to `most` results of each box. Only a box that lacks some of the settled ones takes later ones."""
    n = len(results.losses)
    settled = max(2, int(most * 1.1 ** np.floor(np.emath.logn(1.1, n / most))))
    order = np.r_[np.random.default_rng(0).permutation(settled), np.arange(settled, n)]
    observed = np.isfinite(results.losses[order]).T
    return np.unique(np.concatenate([order[seen][: min(most, settled)] for seen in observed]))


def _remembered(memo: dict[Any, Any], name: str, work: Callable[[Results], T], sample: Results, *others: object) -> T:
    key = (*others, *(field.tobytes() for field in sample))
    if name not in memo or memo[name][0] != key:
        memo[name] = key, work(sample)
    return memo[name][1]
