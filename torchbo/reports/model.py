"""A study's surrogate as a report needs it: NumPy in and out, in the metrics' own units, at a bounded cost."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from torchbo.coding import Coding
from torchbo.history import History
from torchbo.reports.analysis import Landscape, SobolIndices, landscape, sobol_indices
from torchbo.strategies.base import Options
from torchbo.strategies.recommend import predicted_front
from torchbo.surrogates.belief import fit_belief
from torchbo.surrogates.tensors import in_chunks
from torchbo.trial import Prediction

MOST_TRIALS = 400
Z = 1.96  # standard deviations to either end of a 95% interval


@dataclass(frozen=True)
class Calibration:
    """Each result of one metric against its prediction from the other configurations' results."""

    observed: np.ndarray
    predicted: np.ndarray
    low: np.ndarray
    high: np.ndarray
    explained: float  # R², on the scale that the model works on; NaN if all results are equal
    covered: float  # the share of results inside their 95% interval


class Model:
    """It stays on the CPU, so that a report takes no memory from trials on a GPU."""

    def __init__(self, history: History, options: Options) -> None:
        self.history, self._options = _thinned(history), replace(options, device="cpu")
        self.coding = Coding(history.space)
        self._belief = fit_belief(self.history, "cpu", exact=True)  # leave-one-out needs the exact factor
        self._weights = self._belief.gp.weights

    def predict(self, points: np.ndarray, box: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """One metric's median at snapped points, and the ends of its 95% interval, without noise."""
        at = self._belief.gp.select([box]).moments(torch.as_tensor(points))
        return self._interval(at.mean[0], at.variance[0].sqrt(), box)

    def _in_own_units(self, values: torch.Tensor, box: int) -> np.ndarray:
        return self._belief.metrics(values.expand(len(self._belief.signs), -1))[box].numpy()

    def _interval(
        self, mean: torch.Tensor, deviation: torch.Tensor, box: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        middle, *ends = (self._in_own_units(mean + z * deviation, box) for z in (0, -Z, Z))
        return middle, np.minimum(*ends), np.maximum(*ends)

    def objectives(self, points: np.ndarray) -> np.ndarray:
        """The objectives' medians, n x m. With no variances to compute, this is many times cheaper than `predict`."""
        gp, m = self._belief.gp, self._belief.m

        def means(chunk: torch.Tensor) -> tuple[torch.Tensor]:
            return (gp.constant + (gp.kernel(gp.kernel.scale(chunk), gp.scaled) @ self._weights[..., None])[..., 0],)

        return self._belief.metrics(*in_chunks(means, torch.as_tensor(points), gp.entries))[:m].T.numpy()

    @cached_property
    def importance(self) -> SobolIndices:
        return sobol_indices(self.objectives, self.coding)

    @cached_property
    def landscape(self) -> Landscape:
        return landscape(self.objectives, self.coding)

    def front(self, untried: bool) -> list[Prediction]:
        return predicted_front(self.history, self._options, untried)

    def calibration(self, box: int) -> Calibration:
        """In closed form (Rasmussen and Williams, 2006, section 5.4.2), with the hyperparameters held fixed."""
        belief = self._belief
        seen = belief.data.observed[box] > 0
        root, weights, targets = (
            belief.gp.root.dense()[box][:, seen],
            self._weights[box, seen],
            belief.data.targets[box, seen],
        )
        variance = 1 / root.square().sum(0)
        residual = weights * variance
        # Repeats of a configuration leave together, or they would predict each other.
        _, groups, sizes = belief.coding.keys(belief.points[seen]).unique(return_inverse=True, return_counts=True)
        for group in (sizes > 1).nonzero()[:, 0]:
            rows = groups == group
            covariance = torch.linalg.inv(root[:, rows].T @ root[:, rows])
            residual[rows], variance[rows] = covariance @ weights[rows], covariance.diagonal()
        spread = float(targets.var(correction=0))
        return Calibration(
            self._in_own_units(targets, box),
            *self._interval(targets - residual, variance.sqrt(), box),
            explained=1 - float(residual.square().mean()) / spread if spread > 0 else np.nan,
            covered=float((residual.abs() <= Z * variance.sqrt()).double().mean()),
        )


def _thinned(history: History) -> History:
    """Of a large study: some winners, the best and some others in each metric, and a random sample of the rest."""
    trials, values = history.inside, history.values
    if len(trials) <= MOST_TRIALS:
        return history
    order = np.random.default_rng(0).permutation(len(trials))
    winners = {trial.number for trial in history.pareto_front()}
    rows = [row for row in order if trials[row].number in winners][: MOST_TRIALS // 4]
    for sign, column in zip(history.goals.signs, values.T, strict=False):
        rows += list(np.argsort(sign * column)[: MOST_TRIALS // 8 // len(history.goals.signs)])
    for column in values.T:
        rows += list(order[np.isfinite(column[order])][: max(2, MOST_TRIALS // 4 // values.shape[1])])
    kept = sorted(list(dict.fromkeys([*rows, *order]))[:MOST_TRIALS])
    return replace(history, trials=[trials[row] for row in kept])
