"""One step of ε-PAL: fit, give every design a box, label it, and choose what to measure next.

Shapes: c designs, b boxes of the belief, m objectives, g groups of metrics (one, unless the study has groups).
"""

import math

import numpy as np
import torch
from torch import Tensor

from torchbo.devices import threads_for
from torchbo.history import History
from torchbo.strategies.base import Proposal
from torchbo.strategies.decoupled import group_costs
from torchbo.strategies.epal_designs import Designs, measurements
from torchbo.strategies.epal_rules import DISCARDED, UNCLASSIFIED, beta, classify, interval, widest
from torchbo.strategies.epal_settings import Settings
from torchbo.surrogates.belief import Belief, fit_belief
from torchbo.surrogates.conditioning import given_first
from torchbo.surrogates.forecasts import Forecast, IndependentGPs, Regressors, Shrinking

MOST_REQUESTS = 2  # for the same metrics of a design: a trial that leaves some out gets one more chance
SCREENED_DESIGNS = 20_000  # from this many, a smaller model looks first
SCREENING_RESULTS = 40  # the fewest that it has
SCREENING_MARGIN = 2.5  # deviations by which the later results may move a mean
SHORTLIST = 1024  # a batch is chosen from this many of the widest designs, and as many of the others


class Step:
    def __init__(self, designs: Designs, history: History, settings: Settings) -> None:
        self._history, self._coding = history, designs.coding
        self._points, self._rows = designs.including(history)
        with threads_for(len(history.inside)):  # fewer than the designs may call for
            belief = fit_belief(history, designs.device)
        self._forecast = _forecast(belief, settings)
        self._belief, results = belief, int(np.isfinite(history.values).any(1).sum())
        reach = math.sqrt(beta(belief.m, len(self._points), results, settings.delta, settings.beta_scale))
        mean, self._variance, screened_out = self._predict(reach)
        middle, feasible, excluded = self._draw_boxes(mean, self._variance, reach)
        given = mean.new_tensor(settings.ranges)
        ranges = torch.where(given.isnan(), _ranges(middle, self._known[: belief.m]), given)
        tolerance = mean.new_tensor(settings.epsilon) * ranges
        self.labels = torch.where(excluded | screened_out, DISCARDED, UNCLASSIFIED)
        for _ in range(2):  # in the second round, the Pareto designs discard those that they cover
            self.labels = classify(self.best, self.worst, tolerance, self.labels, feasible)

    def _predict(self, reach: float) -> tuple[Tensor, Tensor, Tensor]:
        """Means and variances, and the designs that are discarded at a glance.

        Prediction is quadratic in the results. So a large pool first meets the GP of the earliest results alone,
        with no tolerance and wider intervals, and only the designs that survive it meet the whole model.
        """
        points, forecast = self._points, self._forecast
        first = max(SCREENING_RESULTS, len(self._belief.points) // 6)
        if (
            len(points) < SCREENED_DESIGNS
            or len(self._belief.points) < 2 * first
            or type(forecast) is not IndependentGPs
        ):
            return *forecast.predict(points), torch.zeros_like(points[:, 0], dtype=torch.bool)
        mean, variance = IndependentGPs(given_first(self._belief.gp, self._belief.data, first)).predict(points)
        _, feasible, excluded = self._draw_boxes(mean, variance, math.hypot(reach, SCREENING_MARGIN))
        start = torch.where(excluded, DISCARDED, UNCLASSIFIED)
        out = classify(self.best, self.worst, mean.new_zeros(()), start, feasible) == DISCARDED
        out[self._rows] = False
        mean[:, ~out], variance[:, ~out] = forecast.predict(points[~out])
        return mean, variance, out

    def _draw_boxes(self, mean: Tensor, variance: Tensor, reach: float) -> tuple[Tensor, Tensor, Tensor]:
        """Sets the corners `best` and `worst`. Returns the central losses, m x c, and what `_feasibility` does."""
        belief, m = self._belief, self._belief.m
        # The ends of an interval are unwarped, since a deviation has no meaning in other units.
        low, middle, high = map(belief.warp.inverse, interval(mean, variance.sqrt(), reach))
        self._known = torch.zeros_like(mean, dtype=torch.bool)
        self._substitute(belief, low, middle, high, reach)
        self.best, self.worst = low[:m].T.contiguous(), high[:m].T.contiguous()
        return middle[:m], *self._feasibility(belief, low, high)

    def _substitute(self, belief: Belief, low: Tensor, middle: Tensor, high: Tensor, reach: float) -> None:
        """Puts what was measured in the place of predictions."""
        rows, values, errors = measurements(self._history, self._rows)
        b, seen = len(values), values.isfinite()
        self._known[:b, rows] = seen
        for end, measured in zip((low, middle, high), interval(values * belief.signs[:b], errors, reach), strict=True):
            end[:b, rows] = torch.where(seen, measured, end[:b, rows])
        if len(low) > b:  # the box of failure, in which a design with any result is a success
            self._known[b, rows[seen.any(0)]] = True
            low[b, rows[seen.any(0)]] = high[b, rows[seen.any(0)]] = 0.0

    def _feasibility(self, belief: Belief, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
        """The designs that surely meet every limit, and those that surely cannot be had."""
        goals, history = self._history.goals, self._history
        feasible, excluded = torch.ones_like(self._known[0]), ~self._coding.legal(self._points)
        for limit in goals.constraints:
            box = goals.metrics.index(limit.metric)
            broken = limit.excess(torch.stack([low[box], high[box]]) * belief.signs[box]) > 0
            feasible, excluded = feasible & ~broken.any(0), excluded | broken.all(0)
        if len(low) > len(goals.metrics):
            feasible, excluded = feasible & (high[-1] <= 0.5), excluded | (low[-1] > 0.5)
            failed = self._rows[self._coding.where(history.in_state("failed"))]
            excluded[failed] |= ~self._known[:-1, failed].all(0)
        return feasible, excluded

    def batch(self, q: int, rng: np.random.Generator) -> list[Proposal]:
        """Each pick is the widest box, given that the running trials and the earlier picks will have been measured."""
        if not (self.labels == UNCLASSIFIED).any():
            return []
        history, goals, device = self._history, self._history.goals, self._points.device
        groups: list[str | None] = [*goals.groups] or [None]
        names = [*goals.metrics, None][: len(self._known)]
        covers = [[name is None or name in goals.wanted(group) for name in names] for group in groups]
        boxes = torch.tensor(covers, device=device)[..., None]  # g x b x 1
        costs = self._points.new_tensor(list(group_costs(history).values()) or [1.0])[:, None, None]
        lacking = boxes & ~self._known
        eligible = lacking.any(1) & (self.labels != DISCARDED) & ~self._claimed(groups)
        running = np.flatnonzero(history.in_state("running")).tolist()

        def widths(variance: Tensor, rows: Tensor) -> Tensor:
            return (variance.sqrt() * lacking[..., rows] / costs).mT.flatten(0, 1)

        rows = eligible.any(0).nonzero()[:, 0]
        order = widths(self._variance[:, rows], rows).norm(dim=1).view(len(groups), -1).amax(0).argsort(descending=True)
        size = max(SHORTLIST, q) if q > 1 or running else 1
        others = size + rng.choice(max(0, len(rows) - size), max(0, min(size, len(rows) - size)), replace=False)
        rows = torch.cat([self._rows[running], rows[order[:size]], rows[order[others.tolist()]]])
        shrinking, eligible = Shrinking(self._forecast, self._points[rows], self._variance[:, rows]), eligible[:, rows]
        eligible[:, : len(running)] = False
        for place, row in enumerate(running):
            group = history.inside[row].group
            shrinking.measure(place, boxes[groups.index(group)] if group in groups else boxes.any(0))
        picks: list[tuple[int, int]] = []
        while len(picks) < q and (pick := widest(widths(shrinking.variance, rows), eligible.flatten())) is not None:
            slot, place = divmod(pick, len(rows))
            eligible[slot, place] = False
            shrinking.measure(place, boxes[slot])
            picks.append((place, slot))
        chosen = self._params(rows[self._coding.indices([place for place, _ in picks])])
        return [Proposal(params, groups[slot]) for params, (_, slot) in zip(chosen, picks, strict=True)]

    def _claimed(self, groups: list[str | None]) -> Tensor:
        """g x c: what is being measured, or has been asked for often enough."""
        history = self._history
        requests = [
            [
                (trial.group in (group, None)) * (MOST_REQUESTS if trial.state != "completed" else 1 / history.repeats)
                for trial in history.inside
            ]
            for group in groups
        ]
        totals = self._points.new_zeros(len(groups), len(self._points))
        own = totals.new_tensor([not trial.added for trial in history.inside])
        return totals.index_add_(1, self._rows, totals.new_tensor(requests) * own) > MOST_REQUESTS - 1e-9

    def _params(self, rows: Tensor) -> list[dict]:
        """A design that has been tried keeps its values to the last digit, so that its results are joined."""
        tried = dict(zip(self._rows.tolist()[::-1], self._history.inside[::-1], strict=True))
        numbers = rows.tolist()
        new = iter(
            self._coding.decode(self._points[self._coding.indices([row for row in numbers if row not in tried])])
        )
        return [dict(tried[row].configuration) if row in tried else next(new) for row in numbers]


def _forecast(belief: Belief, settings: Settings) -> Forecast:
    if settings.regressor is not None:
        return Regressors(belief, settings.regressor)
    objectives = belief.data.observed[: belief.m]
    gaps = bool((objectives.amax(0) > objectives.amin(0)).any())
    if not (gaps if settings.coregional is None else settings.coregional):
        return IndependentGPs(belief.gp)
    from torchbo.surrogates.coregional import CoregionalGP  # which loads SciPy

    return CoregionalGP(belief)


def _ranges(losses: Tensor, known: Tensor) -> Tensor:
    """Twice the way from each objective's best result to its typical design.

    That is the range of an even spread. Unlike the range itself, a few very bad designs do not inflate it.
    """
    best = losses.masked_fill(~known, torch.inf).amin(1)
    return 2 * (losses.median(1).values - best).clamp_min(0)
