import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import moocore
import numpy as np
import pandas
import pytest
import torch
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

import torchbo as tb
from torchbo.reports import write_report
from torchbo.strategies import epal_rules, epal_step
from torchbo.strategies.epal_rules import DISCARDED, PARETO, UNCLASSIFIED, beta, classify
from torchbo.surrogates.belief import fit_belief
from torchbo.surrogates.coregional import MEAN_VARIANCE, CoregionalGP
from torchbo.surrogates.forecasts import IndependentGPs, Shrinking

POOL = pandas.DataFrame(np.random.default_rng(0).random((300, 2)), columns=["x", "y"])
OBJECTIVES = {"cost": "minimize", "gain": "maximize"}


def truth(x, y):
    return {"cost": x + (y - 0.4) ** 2, "gain": np.sin(2 * x) - (y - 0.6) ** 2, "area": x + y}


TRUTH = pandas.DataFrame(truth(POOL.x, POOL.y))


def make(settings=None, **arguments):
    arguments = {"pool": POOL, "objectives": OBJECTIVES, "seed": 0} | arguments
    return tb.Study(strategy={"name": "epal"} | (settings or {}), **arguments)


def finish(study, function=truth, q=4):
    while trials := study.ask(q):
        for trial in trials:
            metrics = function(**trial.params)
            study.tell(trial, {name: metrics[name] for name in study.goals.groups.get(trial.group, metrics)})
    return study.classify()


def volume_share(frame, allowed=slice(None)):
    losses = TRUTH[["cost", "gain"]].to_numpy() * [1, -1]
    found, whole = (moocore.hypervolume(losses[rows], ref=losses.max(0)) for rows in (frame.label == "pareto", allowed))
    return found / whole


def label(best, worst, tolerance, device="cpu"):
    best, worst, tolerance = (torch.tensor(array, device=device) for array in (best, worst, tolerance))
    start = torch.zeros(len(best), dtype=torch.long, device=device)
    return classify(best, worst, tolerance, start, start == 0).tolist()


def test_beta():
    assert beta(2, 100, 1, 0.05, 1 / 9) == pytest.approx(2.261788, abs=1e-6)


@pytest.mark.parametrize("m", [1, 2, 3, 5])
def test_labels_agree_with_the_rules_applied_pair_by_pair(m, device, monkeypatch):
    monkeypatch.setattr(epal_rules, "chunk_rows", lambda *_, least: 3)

    def beats(first, second):
        return (first <= second).all() and (first < second).any()

    rng, designs = np.random.default_rng(m), range(40)
    for _ in range(5):
        best, tolerance = rng.random((40, m)), 0.1 * rng.random(m)
        worst = best + 0.2 * rng.random((40, m)) * rng.integers(2, size=(40, 1))
        front = [p for p in designs if not any(beats(worst[x], worst[p]) for x in designs)]
        alive = [x for x in designs if x in front or not any(beats(worst[p] - tolerance, best[x]) for p in front)]
        pareto = [x for x in alive if not any(beats(best[y], worst[x] - tolerance) for y in alive if y != x)]
        expected = [PARETO if x in pareto else UNCLASSIFIED if x in alive else DISCARDED for x in designs]
        assert label(best, worst, tolerance, device) == expected


@pytest.mark.parametrize("seed", range(5))
def test_without_tolerance_the_true_front_is_kept(seed):
    rng = np.random.default_rng(seed)
    losses = rng.integers(8, size=(200, 3)).astype(float)
    front = moocore.is_nondominated(losses, keep_weakly=True)
    assert label(losses, losses, 0.0) == np.where(front, PARETO, DISCARDED).tolist()
    assert DISCARDED not in np.array(label(losses - rng.random((200, 3)), losses + rng.random((200, 3)), 0.0))[front]


def test_it_stops_early_with_the_front():
    frame = finish(study := make())
    assert len(study.trials) < len(POOL) / 4 and volume_share(frame) > 0.98
    assert list(frame) == ["x", "y", "label", "cost_low", "cost_high", "gain_low", "gain_high"]
    assert set(frame.label) == {"pareto", "discarded"}
    assert (frame.gain_low <= frame.gain_high).all() and (frame.gain_low - TRUTH.gain).abs().median() < 0.05


def test_scale_offset_and_sign_change_nothing():
    def rescaled(x, y):
        return {"cost": 1e6 * truth(x, y)["cost"] - 5e5, "gain": -1e-4 * truth(x, y)["gain"] - 7}

    plain, other = make(n_trials=24), make(n_trials=24, objectives={"cost": "minimize", "gain": "minimize"})
    assert finish(plain).label.tolist() == finish(other, rescaled).label.tolist()
    assert [trial.params for trial in plain.trials] == [trial.params for trial in other.trials]


def test_a_wider_tolerance_for_either_objective_leaves_less_to_measure():
    def unclassified(settings):
        study = make(settings)
        study.extend((row, truth(**row)) for row in POOL[:15].to_dict("records"))
        return (study.classify().label == "unclassified").sum()

    strict = unclassified({"epsilon": 0})
    assert unclassified({"epsilon": 0.5, "ranges": 0}) == strict
    assert unclassified({"epsilon": [0.2, 0]}) < strict / 2
    assert unclassified({"epsilon": {"cost": 0, "gain": 0.2}}) < strict / 2


def test_measurements_and_their_errors_replace_predictions():
    study, rows = make({"beta_scale": 0.5}), POOL.to_dict("records")
    assert set(study.classify().label) == {"unclassified"}
    study.extend((row, truth(**row)) for row in rows[2:12])
    study.add(rows[0], {"cost": 2.0, "gain": -1.0}, errors={"gain": 0.1})
    study.add(rows[1], [1.0, 0.0]), study.add(rows[1], [3.0, 0.0])
    frame, reach = study.classify(), beta(2, 300, 13, 0.05, 0.5) ** 0.5
    assert frame.iloc[0, 3:].tolist() == pytest.approx([2, 2, -1 - 0.1 * reach, -1 + 0.1 * reach])
    assert frame.iloc[1, 3:].tolist() == pytest.approx([2 - reach, 2 + reach, 0, 0])


def test_only_feasible_designs_are_labelled_pareto():
    frame, feasible = finish(make(constraints=["area <= 0.9", "x >= 0.05"])), (TRUTH.area <= 0.9) & (POOL.x >= 0.05)
    assert feasible[frame.label == "pareto"].all() and volume_share(frame, feasible) > 0.97


def test_designs_that_fail_are_discarded():
    study = make()
    frame = finish(study, lambda x, y: truth(x, y) | ({"cost": np.nan} if x > 0.6 else {}))
    assert (POOL.x[frame.label == "pareto"] <= 0.6).all() and volume_share(frame, POOL.x <= 0.6) > 0.97
    assert sum(trial.state == "failed" for trial in study.trials) < (POOL.x > 0.6).sum() / 3


def test_a_missing_objective_is_asked_for_once_more():
    study = make({"beta_scale": 100, "coregional": False}, pool=POOL[:20], n_startup=5)
    finish(study, lambda x, y: {"cost": x} if x == POOL.x[7] else truth(x, y))
    counts = study.to_dataframe().x.value_counts()
    assert counts[POOL.x[7]] == 2 and counts.sum() == len(counts) + 1


def test_with_groups_each_metric_is_measured_only_where_it_is_needed():
    study = make(groups={"cheap": ["cost"], "dear": ["gain"]}, costs={"cheap": 1, "dear": 10}, n_startup=8)
    assert volume_share(finish(study, q=8)) > 0.97
    assert len({(trial.key, trial.group) for trial in study.trials}) == len(study.trials) < 150


def test_a_sample_of_a_space_is_classified():
    study = make({"n_designs": 200}, pool=None, space={"x": tb.Float(0, 1), "y": tb.Float(0, 1)})
    frame = finish(study)
    assert len(frame) == 200 + 16 and len(study.trials) < 100
    assert frame.y[frame.label == "pareto"].between(0.2, 0.8).all()


def test_screening_a_large_pool_leaves_the_labels(device, monkeypatch):
    pool = pandas.DataFrame(np.random.default_rng(1).random((3000, 2)), columns=["x", "y"])
    study = make({"epsilon": 0.001}, pool=pool, constraints=["area <= 1.2"], device=device)
    study.extend((row, truth(**row)) for row in pool[:90].to_dict("records"))
    whole = study.classify()
    monkeypatch.setattr(epal_step, "SCREENED_DESIGNS", 1000)
    screened = study.classify()
    assert (whole.label == screened.label).mean() > 0.998 and whole.label.nunique() == 3
    assert ((whole.cost_low - screened.cost_low).abs() > 1e-9).mean() > 0.5


def test_a_half_measured_design_from_outside_the_pool_is_completed():
    study, outsider = make(pool=POOL[:40]), {"x": 0.5, "y": POOL[:40].y.min()}
    study.add(outsider, {"cost": -1.0})
    finish(study)
    assert [trial.params for trial in study.trials].count(outsider) == 2


def test_equal_rows_are_one_design():
    pool = pandas.concat([POOL[:30], POOL[:30]]).assign(label="a")
    frame = finish(study := make(pool=pool), lambda x, y, label: truth(x, y))
    assert frame.label[:30].tolist() == frame.label[30:].tolist() and set(frame["params.label"]) == {"a"}
    assert len({trial.key for trial in study.trials}) == len(study.trials)


@pytest.mark.parametrize("regressor", [None, GaussianProcessRegressor(Matern(0.3), optimizer=None)])
@pytest.mark.parametrize("asks", [[4], [1, 1, 1, 1]])
def test_a_batch_spreads_out(regressor, asks):
    study = make({"regressor": regressor}, pool=pandas.DataFrame({"x": np.linspace(0, 1, 201)}), n_startup=3)
    study.extend(({"x": x}, [x, np.sin(x)]) for x in (0, 0.5, 1))
    assert np.diff(sorted(trial.params["x"] for q in asks for trial in study.ask(q))).min() > 0.04


def test_any_regressor_serves(device):
    study = make({"regressor": GaussianProcessRegressor(Matern(1.0, nu=2.5), optimizer=None)}, device=device)
    assert volume_share(finish(study)) > 0.97 and len(study.trials) < 100


def test_a_regressor_without_deviations_is_reported():
    class MeanOnly:
        def fit(self, features, targets):
            self.mean = targets.mean()

        def predict(self, features, return_std):
            return np.full(len(features), self.mean)

    with pytest.raises(tb.ConfigError, match="a finite mean and a deviation"):
        finish(make({"regressor": MeanOnly}))


def half_measured(device):
    """`cost` is known at 40 designs, and `gain`, nearly its mirror image, at 6."""
    study = make(device=device)
    for number, row in enumerate(POOL[:40].to_dict("records")):
        wave = np.sin(7 * row["x"]) + np.cos(5 * row["y"])
        study.add(row, {"cost": wave} | ({"gain": 3 * wave + 0.1 * row["x"]} if number < 6 else {}))
    return study, fit_belief(study.history, device)


def test_one_objective_informs_another(device):
    study, belief = half_measured(device)
    exact = (3 * (np.sin(7 * POOL.x) + np.cos(5 * POOL.y)) + 0.1 * POOL.x).to_numpy()
    alone, together = (
        np.abs(belief.metrics(model.predict(belief.coding.pool[0])[0])[1].cpu().numpy() - exact).mean()
        for model in (IndependentGPs(belief.gp), CoregionalGP(belief))
    )
    assert together < 0.6 * alone
    frame = study.classify()
    assert np.abs((frame.gain_low + frame.gain_high) / 2 - exact).mean() < 0.7 * alone


def test_the_coregional_posterior_and_its_shrinking_match_dense_algebra():
    _, belief = half_measured("cpu")
    model, points = CoregionalGP(belief), belief.coding.pool[0][:50]
    fitted = model.hyperparameters
    prior, noise = np.kron(fitted.coupling.numpy(), fitted.kernel(points, points).numpy()), fitted.noise.numpy()
    prior, noise = prior + MEAN_VARIANCE * np.kron(np.eye(2), np.ones((50, 50))), noise.repeat(50)

    def conditioned(seen):
        gain = prior[:, seen] @ np.linalg.inv(prior[np.ix_(seen, seen)] + np.diag(noise[seen]))
        return gain, np.diag(prior - gain @ prior[seen]) + noise

    gain, expected = conditioned(seen := [*range(40), *range(50, 56)])
    mean, variance = model.predict(points)
    np.testing.assert_allclose(mean.flatten(), gain @ belief.data.targets[belief.data.observed > 0].numpy(), atol=1e-6)
    np.testing.assert_allclose(variance.flatten(), expected, atol=1e-6)
    shrinking = Shrinking(model, points, variance)
    for row in (44, 47):
        shrinking.measure(row, torch.tensor([[False], [True]]))
    np.testing.assert_allclose(shrinking.variance[1], conditioned([*seen, 94, 97])[1][50:], atol=1e-6)


def test_the_dropout_example_finds_most_of_the_front():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/pool/dropout_network.py"))
    study = make({"regressor": example["DropoutNetwork"](epochs=60, draws=8)})
    assert volume_share(finish(study, q=20)) > 0.95 and len(study.trials) < len(POOL) / 2


def test_a_study_opens_where_its_regressor_cannot_be_imported(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "my_models", SimpleNamespace(Model=GaussianProcessRegressor))
    study = make({"regressor": "my_models.Model"}, storage=tmp_path / "study.db")
    study.extend((row, truth(**row)) for row in POOL[:8].to_dict("records"))
    monkeypatch.delitem(sys.modules, "my_models")
    opened = tb.Study.load(tmp_path / "study.db")
    assert opened.trials == study.trials
    write_report(opened, tmp_path / "report.html")
    assert "Cannot import the regressor" in (tmp_path / "report.html").read_text()
