"""What the model expects to be best."""

import logging
from functools import partial

import numpy as np
import torch
from torch import Tensor

from torchbo.devices import choose_device, threads_for
from torchbo.history import History
from torchbo.pareto import pareto_mask
from torchbo.strategies.base import Options
from torchbo.surrogates.belief import Belief, fit_belief
from torchbo.surrogates.draws import search_fronts
from torchbo.trial import Prediction

log = logging.getLogger(__name__)
CONFIDENCE = 0.9  # of being feasible, that a recommended point needs
FRONT_SIZE = 50


@torch.no_grad()
def predicted_front(history: History, options: Options, untried: bool) -> list[Prediction]:
    """Likely feasible points whose predictions no other beats: among those run, or in the whole space."""
    if not history.can_be_modelled:
        return []
    with threads_for(len(history.inside)):
        belief = fit_belief(history, choose_device(options.device, len(history.inside)))
        coding = belief.coding
        keys = coding.keys(coding.points(coding.array(history.numbers))).tolist()
        ran = {
            key: trial
            for key, trial in zip(keys[::-1], history.inside[::-1], strict=True)
            if trial.state == "completed"
        }
        points = belief.points[coding.legal(belief.points)]
        if untried:
            found, (rows,) = search_fronts(
                belief, partial(_losses_and_doubt, belief), FRONT_SIZE, np.random.default_rng(options.seed), 12
            )
            points = found[rows] if len(rows) else found
        crashed = {key for key, trial in zip(keys, history.inside, strict=True) if trial.state == "failed"} - ran.keys()
        eligible = [key in ran or (untried and key not in crashed) for key in coding.keys(points).tolist()]
        points = points[np.flatnonzero(eligible).tolist()]
        if not len(points):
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
    at = belief.gp.locate(points)
    return at.mean, belief.log_feasibility(at).exp()


def _losses_and_doubt(belief: Belief, points: Tensor) -> tuple[Tensor, Tensor]:
    mean, probability = _predict(belief, points)
    return mean[: belief.m, :, None], (CONFIDENCE - probability).clamp_min(0)[:, None]
