"""Predictive entropy search for several objectives under constraints, and its parallel form.

Garrido-Merchán and Hernández-Lobato (2019, 2020). A batch scores the information that its outcomes give about the
feasible Pareto set. With one objective this is PESC, and with no constraints as well, PES.
"""

import numpy as np
import torch
from torch import Tensor

from torchbo.acquisition.base import Acquisition
from torchbo.acquisition.ep import build_factors, condition_batch, condition_on_fronts
from torchbo.acquisition.feasibility import Feasibility
from torchbo.acquisition.parego import ParEGO
from torchbo.surrogates.belief import Belief
from torchbo.surrogates.draws import FunctionDraws, search_fronts
from torchbo.surrogates.gp import Located
from torchbo.surrogates.roots import invert_lower

SAMPLES = 20
FRONT_SIZE = 5
RIVALS = 24  # results that must not dominate a sampled front; the others surely do not
MOST_UPDATED = 64  # points of a batch whose own factors count: the work is cubic in them
LEAST_NOISE = 1e-4  # without it, a metric that is already known well would seem as informative as any


def sample_fronts(belief: Belief, rng: np.random.Generator) -> list[Tensor]:
    """The feasible Pareto sets of posterior draws. Draws in which nothing is feasible are left out."""
    draws = FunctionDraws(belief, SAMPLES, rng)
    thresholds = belief.warp.select(slice(belief.m))(belief.thresholds[:, None]).nan_to_num(torch.inf)[..., None]

    def evaluate(points: Tensor) -> tuple[Tensor, Tensor]:
        values = draws(points)
        slack = torch.cat([belief.limits.slack(values), thresholds - values[: belief.m]])
        return values[: belief.m], -slack.clamp_max(0).sum(0)

    points, fronts = search_fronts(belief, evaluate, FRONT_SIZE, rng)
    return [points[rows] for rows in fronts if len(rows)]


def entropy_search(belief: Belief, rng: np.random.Generator) -> Acquisition:
    """Where no draw has a front, there is nothing to learn about yet: look for a feasible point first."""
    if fronts := sample_fronts(belief, rng):
        return EntropySearch(belief, fronts)
    return Feasibility(belief, rng) if belief.limits.box else ParEGO(belief, rng)


class EntropySearch(Acquisition):
    """`score` is a quick one, which leaves out the candidate's own factors. `gains` gives the full one.

    `measured`, wherever it is taken, is a list of the belief's boxes that the points' trials will report.
    """

    diminishing = True

    def __init__(self, belief: Belief, fronts: list[Tensor], rivals: Tensor | None = None) -> None:
        self._belief, self._boxes = belief, [*range(belief.m), *belief.limits.box]
        self.gp = belief.gp.select(self._boxes)
        self._noise = self.gp.noise.clamp_min(LEAST_NOISE)
        rivals = belief.points[belief.contenders(RIVALS)[:RIVALS]] if rivals is None else rivals
        self.front_points = torch.cat(fronts)
        self._anchors = self.gp.locate(torch.cat([self.front_points, rivals]))

        # Each sample's points as rows of the anchors: its front, padded to the largest, then the rivals.
        device, p = rivals.device, max(map(len, fronts))
        sizes = belief.coding.indices([len(front) for front in fronts])[:, None]
        slots = torch.arange(p, device=device)
        self._present = slots < sizes
        own = sizes.cumsum(0) - sizes + slots * self._present
        shared = len(self.front_points) + torch.arange(len(rivals), device=device)
        self._rows = torch.cat([own, shared.expand(len(fronts), -1)], 1)
        keys = belief.coding.keys
        distinct = (keys(rivals)[:, None] != keys(self.front_points)[own][:, None]).all(-1)

        covariance = self.gp.covariance(self._anchors, self._anchors)
        self._covariance = covariance[:, self._rows[..., None], self._rows[:, None]].transpose(0, 1)
        self._mean = self._as_slacks(self._anchors.mean)[:, self._rows].transpose(0, 1)
        factors = build_factors(belief.m, len(self._boxes), torch.cat([self._present, distinct], 1), p)
        self._g, self._w = condition_on_fronts(self._mean, self._covariance, factors)
        self._batch = self._anchors.take(slice(0))
        self._reports = self._noise[:, :0]  # b x q: one where the batch's point measures the box
        self.add(rivals[:0])

    def _as_slacks(self, mean: Tensor) -> Tensor:
        limits, m = self._belief.limits, self._belief.m
        return torch.cat([mean[:m], limits.sign[..., 0] * (limits.bound[..., 0] - mean[m:])])

    def _mask(self, measured: list[int] | None) -> Tensor:
        return self._belief.coding.array([[measured is None or box in measured] for box in self._boxes])

    def _cross(self, located: Located) -> Tensor:
        """Posterior covariance with each sample's points: s x b x c x n."""
        return self.gp.covariance(located, self._anchors)[..., self._rows].permute(2, 0, 1, 3)

    def _outcomes(self, latent: Tensor, reports: Tensor) -> Tensor:
        """The covariance of a batch's outcomes. A point that does not measure a box drops out of its determinant."""
        return latent * reports[:, :, None] * reports[:, None, :] + self._noise.expand_as(reports).diag_embed()

    def add(self, points: Tensor, measured: list[int] | None = None) -> None:
        self._batch = self._batch.join(self.gp.locate(points))
        self._reports = torch.cat([self._reports, self._mask(measured).expand(-1, len(points))], 1)
        self._batch_cross = self._cross(self._batch)
        before = self.gp.covariance(self._batch, self._batch)
        after = before - self._batch_cross @ self._g @ self._batch_cross.mT
        cholesky = torch.linalg.cholesky_ex(self._outcomes(torch.cat([before[None], after]), self._reports))[0]
        self._root = invert_lower(cholesky) * self._reports[:, None, :]

    def score(self, located: Located, measured: list[int] | None = None) -> Tensor:
        cross = self._cross(located)
        weighted = cross @ self._g
        # Row 0 holds the plain posterior, and the others hold it given each sample.
        variance = torch.cat([located.variance[None], located.variance - (weighted * cross).sum(-1)])
        if self._reports.shape[1]:
            link = self.gp.covariance(located, self._batch)
            link = torch.cat([link[None], link - weighted @ self._batch_cross.mT])
            variance = variance - (link @ self._root.mT).square().sum(-1)
        entropy = 0.5 * (variance.clamp_min(0) + self._noise).log()
        return ((entropy[0] - entropy[1:].mean(0)) * self._mask(measured)).sum(0)

    def gains(self, points: Tensor, measured: list[int] | None = None) -> Tensor:
        """The information, in nats, that each of a few points adds to the batch's."""
        q, device = self._reports.shape[1], points.device
        if q > MOST_UPDATED:
            return self.score(self.gp.locate(points), measured)
        located = self._batch.join(self.gp.locate(points))
        batch = torch.arange(q, device=device)
        batches = torch.cat([batch.expand(len(points), -1), q + torch.arange(len(points), device=device)[:, None]], 1)
        total = self._information(located, batches, torch.cat([self._reports, self._mask(measured)], 1))
        return total - self._information(located, batch[None], self._reports) if q else total

    def _information(self, located: Located, batches: Tensor, reports: Tensor) -> Tensor:
        """Of each batch, given as c x q rows of the located points."""
        p = self._present.shape[1]
        before, cross = self.gp.covariance(located, located), self._cross(located)
        # One joint Gaussian over the Pareto points and the located ones, given each sample.
        loadings = torch.cat([self._covariance[:, :, :p], cross], 2)
        lower = torch.cat([cross[..., :p], before.expand(len(cross), -1, -1, -1)], -1)
        joint = torch.cat([torch.cat([self._covariance[:, :, :p, :p], cross[..., :p].mT], -1), lower], -2)
        joint = joint - loadings @ self._g @ loadings.mT
        mean = torch.cat([self._mean[..., :p], self._as_slacks(located.mean).expand(len(cross), -1, -1)], -1)
        mean = mean + (loadings @ self._w)[..., 0]

        rows = torch.cat([torch.arange(p, device=batches.device).expand(len(batches), -1), p + batches], 1)
        blocks = joint[..., rows[..., None], rows[:, None]].movedim(2, 0)
        after = condition_batch(mean[..., rows].movedim(2, 0), blocks, self._belief.m, self._present)
        before = before[:, batches[..., None], batches[:, None]].movedim(1, 0)
        entropies = [0.5 * self._outcomes(latent, reports).slogdet()[1].sum(-1) for latent in (before, after)]
        return entropies[0] - entropies[1].mean(1)
