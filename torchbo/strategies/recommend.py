"""What the model expects to be best."""

import logging
from functools import partial

import numpy as np
import torch
from torch import Tensor

from torchbo.devices import Placement
from torchbo.history import History
from torchbo.strategies.base import Options
from torchbo.surrogates.belief import Belief, fit_belief
from torchbo.surrogates.draws import search_fronts
from torchbo.surrogates.tensors import pareto_mask
from torchbo.trial import Prediction

log = logging.getLogger(__name__)
CONFIDENCE = 0.9  # of being feasible, that a recommended point needs
FRONT_SIZE = 50


def predicted_front(history: History, options: Options, untried: bool) -> list[Prediction]:
    """Likely feasible points whose predictions no other beats: among those run, or in the whole space."""
    if not history.can_be_modelled:
        return []
    work = partial(_predicted_front, history, np.random.default_rng(options.seed), untried)
    return Placement(options.device).run(work, len(history.inside), len(history.goals.metrics))


@torch.no_grad()
def _predicted_front(history: History, rng: np.random.Generator, untried: bool, device: str) -> list[Prediction]:
    belief = fit_belief(history, device)
    coding = belief.coding
    trials = list(zip(coding.keys(coding.points(history.numbers)).tolist(), history.inside, strict=True))
    ran = {key: trial for key, trial in reversed(trials) if trial.state == "completed"}
    crashed = {key for key, trial in trials if trial.state == "failed"} - ran.keys()
    points = belief.points[coding.legal(belief.points)]
    if untried:
        found, (rows,) = search_fronts(belief, partial(_losses_and_doubt, belief), FRONT_SIZE, rng, rounds=12)
        points = found[rows] if len(rows) else found
    eligible = [key in ran or (untried and key not in crashed) for key in coding.keys(points).tolist()]
    if not len(points := points[coding.where(np.array(eligible))]):
        return []
    mean, probability = _predict(belief, points)
    if (top := float(probability.max())) < CONFIDENCE:
        log.warning("No configuration is feasible with probability %g. The likeliest has %.2g.", CONFIDENCE, top)
    rows = (probability >= (CONFIDENCE if top >= CONFIDENCE else 0.9 * top)).nonzero()[:, 0]
    rows = rows[pareto_mask(mean[: belief.m, rows].T)]
    rows = rows[mean[0, rows].argsort()]
    return [
        Prediction(
            dict(ran[key].configuration) if key in ran else params,
            dict(zip(history.goals.metrics, metrics, strict=False)),
            chance,
            ran[key].number if key in ran else None,
        )
        for key, params, metrics, chance in zip(
            coding.keys(points[rows]).tolist(),
            coding.decode(points[rows]),
            belief.metrics(mean[:, rows]).T.tolist(),
            probability[rows].tolist(),
            strict=True,
        )
    ]


def _predict(belief: Belief, points: Tensor) -> tuple[Tensor, Tensor]:
    at = belief.gp.moments(points)
    return at.mean, belief.log_feasibility(at).exp()


def _losses_and_doubt(belief: Belief, points: Tensor) -> tuple[Tensor, Tensor]:
    mean, probability = _predict(belief, points)
    return mean[: belief.m, :, None], (CONFIDENCE - probability).clamp_min(0)[:, None]
