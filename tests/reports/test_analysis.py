import math

import numpy as np
import pytest
import torch
from reports import studies

import torchbo as tb
from torchbo.coding import Coding
from torchbo.reports import importance
from torchbo.reports.analysis import landscape, sobol_indices
from torchbo.reports.model import MOST_TRIALS, Model
from torchbo.space import Space
from torchbo.surrogates.belief import fit_belief

# The Ishigami function's variances in closed form: of x alone, of y alone, and of x with z.
X, Y, XZ = (1 + 0.1 * math.pi**4 / 5) ** 2 / 2, 49 / 8, 0.01 * math.pi**8 * 8 / 225
ALONE, TOTAL = np.array([X, Y, 0]) / (X + Y + XZ), np.array([X + XZ, Y, XZ]) / (X + Y + XZ)
CUBE = dict.fromkeys("xyz", tb.Float(-math.pi, math.pi))


def ishigami(x, y, z):
    return np.sin(x) + 7 * np.sin(y) ** 2 + 0.1 * z**4 * np.sin(x)


def test_sobol_indices_of_ishigami():
    coding = Coding(Space(CUBE))
    found = sobol_indices(lambda points: ishigami(*coding.numbers(points).T)[:, None], coding)
    assert found.alone[:, 0] == pytest.approx(ALONE, abs=0.02)
    assert found.total[:, 0] == pytest.approx(TOTAL, abs=0.02)


def test_importance_recovers_ishigami_from_trials():
    study = tb.Study(CUBE | {"idle": tb.Choice(["a", "b"])}, direction="maximize", strategy="sobol", seed=0)
    for trial in study.ask(256):
        study.tell(trial, ishigami(*map(trial.params.get, "xyz")))
    found = importance(study)["value"]
    assert list(found) == ["x", "y", "z", "idle"]
    assert list(found.values()) == pytest.approx([*TOTAL, 0], abs=0.05)


def test_importance_needs_results():
    with pytest.raises(tb.TorchboError, match="needs 5 results"):
        importance(studies.one_objective(2))


def test_landscape_of_bit_strings_matches_theory():
    coding = Coding(Space({f"b{i}": tb.Choice([0, 1]) for i in range(10)}))

    def objectives(points):
        bits = coding.numbers(points)
        return np.c_[bits.sum(1), -bits.sum(1), bits[:, :4].sum(1) % 2, np.ones(len(bits))]

    found = landscape(objectives, coding)
    # A Walsh term of k among n bits has autocorrelation 1 - 2k/n, and is blind to the other bits.
    assert found.autocorrelation[:3] == pytest.approx([0.8, 0.8, 0.2], abs=0.05)
    assert found.correlation_length[0] == pytest.approx(-1 / math.log(0.8), rel=0.2)
    assert found.neutrality == pytest.approx([0, 0, 0.6, 1], abs=0.04)
    assert found.rank_correlation[0, 1] == pytest.approx(-1)
    assert math.isnan(found.autocorrelation[3])


def test_quick_medians_equal_the_posterior():
    study = studies.several_objectives(20)
    model = Model(study.history, study.options)
    points = model.coding.snap(np.random.default_rng(0).random((50, 3)))
    expected = np.array([model.predict(points, box)[0] for box in range(2)]).T
    assert model.objectives(points) == pytest.approx(expected, rel=1e-6)


def test_leave_one_out_equals_conditioning_on_the_other_configurations():
    study, rng = tb.Study({"x": tb.Float(0, 1)}, direction="maximize", strategy="random"), np.random.default_rng(0)
    places = np.r_[rng.random(10), 0.5, 0.5, 0.5]
    for x in places:
        study.add({"x": x}, np.sin(5 * x) + 0.1 * rng.normal())
    found, belief = Model(study.history, study.options).calibration(0), fit_belief(study.history, "cpu")
    gp, targets = belief.gp, belief.data.targets[0]
    noise = gp.noise * belief.data.observed + belief.data.known_noise
    covariance = gp.kernel(gp.scaled, gp.scaled)[0] + noise[0].diag()
    for row, x in enumerate(places):
        rest = torch.tensor(places != x)
        weights = torch.linalg.solve(covariance[rest][:, rest], covariance[rest, row])
        mean = gp.constant + weights @ (targets[rest] - gp.constant[0])
        deviation = (covariance[row, row] - weights @ covariance[rest, row]).sqrt()
        expected = belief.metrics(mean + deviation * torch.tensor([1.96, 0, -1.96]))[0]
        assert [found.low[row], found.predicted[row], found.high[row]] == pytest.approx(expected.tolist(), abs=1e-6)
    assert found.observed == pytest.approx(study.history.values[:, 0])


def test_a_large_study_is_thinned_but_keeps_its_winners():
    study = studies.several_objectives(MOST_TRIALS + 200)
    kept = {trial.number for trial in Model(study.history, study.options).history.trials}
    assert len(kept) == MOST_TRIALS
    assert kept >= {trial.number for trial in study.pareto_front}
