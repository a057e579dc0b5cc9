"""Small studies that several test files share."""

import math

import numpy as np

import torchbo as tb
from torchbo.surrogates.belief import fit_belief

MIXED = {
    "rate": tb.Float(1e-4, 1.0, log=True),
    "share": tb.Float(0, 1),
    "layers": tb.Int(1, 5),
    "width": tb.Ordinal([16, 32, 64]),
    "kind": tb.Choice(["a", "b", "c"]),
}
TWO = {"objectives": {"loss": "minimize", "speed": "maximize"}}


def mixed(rate, share, layers, width, kind):
    loss = (math.log10(rate) + 2) ** 2 / 4 + (share - 0.3) ** 2 + (layers - 4) ** 2 / 20 + 0.2 * (kind != "b")
    return {"loss": loss + 4 / width, "speed": 10 / layers + 64 / width + share, "area": layers * width * (1 + share)}


def observed(n, seed=0, noise=0.0, **options):
    """A study of `mixed` with n results at random points."""
    rng = np.random.default_rng(seed)
    study = tb.Study(MIXED, seed=seed, **{"objectives": {"loss": "minimize"}, "device": "cpu"} | options)
    for trial in tb.Study(MIXED, strategy="random", seed=seed).ask(n):
        metrics = mixed(**trial.params)
        study.add(trial.params, {name: value + noise * rng.normal() for name, value in metrics.items()})
    return study


def belief_of(study):
    return fit_belief(study.history, study.options.device)


def random_points(belief, count, seed=1):
    coding = belief.coding
    return coding.sample(count, coding.keys(belief.points), np.random.default_rng(seed))


def run(study, function, q=1):
    while trials := study.ask(q):
        for trial in trials:
            study.tell(trial, function(**trial.params))
    return study
