"""Starting points, beliefs, repeats, standard errors and early stopping, through `Study`."""

import math

import numpy as np
import pytest
from problems import run

import torchbo as tb

LINE = {"x": tb.Float(0, 1)}
CUBE = {f"x{i}": tb.Float(0, 1) for i in range(6)}


def bowl(**x):
    return sum((value - 0.8) ** 2 for value in x.values())


def test_points_run_first_and_results_are_added_once(tmp_path):
    earlier = run(
        tb.Study({"x": tb.Float(0, 2)}, strategy="sobol", n_trials=4, seed=0, storage=tmp_path / "a.db"), lambda x: x
    )
    (tmp_path / "sheet.csv").write_text("x,value\n0.25,1\n0.75,\n")
    start = [{"x": 0.1}, ({"x": 0.2}, 5.0), tmp_path / "a.db", tmp_path / "sheet.csv"]
    for _ in range(2):
        study = run(tb.Study(LINE, start_from=start, n_trials=3, storage=tmp_path / "b.db"), lambda x: x, 3)
    assert [trial.added for trial in study.trials] == [True] * 4 + [False] * 3
    assert [trial.params["x"] for trial in study.trials[4:6]] == [0.1, 0.75]
    assert len(tb.Study(LINE, start_from=earlier).trials) == 2


def test_a_right_belief_helps_and_a_wrong_one_fades():
    def best(value, n_trials):
        beliefs = value and dict.fromkeys(CUBE, value)
        return np.median(
            [run(tb.Study(CUBE, beliefs=beliefs, n_trials=n_trials, seed=s), bowl).best_value for s in range(3)]
        )

    assert best(0.7, 12) < best(None, 12) / 2
    assert best(0.1, 60) < 0.02


def test_repeats_run_every_configuration_with_each_setting_and_are_averaged():
    study = tb.Study(LINE, repeats={"seed": [0, 1, 2]}, n_trials=10, seed=0)
    assert study.remaining == 30
    run(study, lambda x, seed: (x - 0.3) ** 2 + 0.01 * (seed - 1), q=4)
    assert [trial.params["seed"] for trial in study.trials] == [0, 1, 2] * 10
    assert len({trial.key for trial in study.trials}) == 10 and study.remaining == 0
    assert study.best_value == pytest.approx((study.best.params["x"] - 0.3) ** 2) and study.best_value < 0.01
    assert set(study.best.params) == {"x"} and study.best.errors["value"] == pytest.approx(0.01 / 3**0.5)


def test_one_lucky_run_is_best_but_not_recommended():
    study, rng = tb.Study(LINE), np.random.default_rng(0)
    for x in np.linspace(0, 1, 50):
        study.add({"x": x}, (x - 0.3) ** 2 + 0.05 * rng.normal())
    study.add({"x": 0.7}, -0.15)
    assert study.best.params["x"] == 0.7 and study.recommended.params["x"] == pytest.approx(0.3, abs=0.12)


@pytest.mark.parametrize(("error", "expected"), [(0.001, 0.9), (2.0, 0.25)])
def test_a_result_weighs_as_its_standard_error_says(error, expected):
    study = tb.Study(LINE)
    for x in (0, 0.125, 0.25, 0.375, 0.5, 0.625):
        study.add({"x": x}, (x - 0.25) ** 2, errors=0.001)
    study.add({"x": 0.9}, -0.05, errors=error)
    assert study.recommended.params["x"] == expected


def train(x):
    for epoch in range(1, 28):
        if tb.report(epoch, loss := (x - 0.3) ** 2 + 1 / epoch):
            break
    return loss


def test_early_stopping_saves_epochs_and_finds_the_optimum(tmp_path):
    study = tb.Study(LINE, early_stopping=True, n_trials=25, seed=0, storage=tmp_path / "s.db")
    best = study.optimize(train, progress=False)
    epochs = {trial.number: len(trial.curves["value"]) for trial in tb.Study.load(tmp_path / "s.db").trials}
    assert all((trial.state == "stopped") == (epochs[trial.number] < 27) for trial in study.trials)
    assert sum(epochs.values()) < 25 * 27 / 2 and best.params["x"] == pytest.approx(0.3, abs=0.03)


def test_without_early_stopping_curves_are_only_recorded():
    study = tb.Study(LINE, n_trials=6, seed=0)
    study.optimize(train, progress=False)
    assert {len(trial.curves["value"]) for trial in study.trials} == {27} and tb.report(1, 0.5) is False


def race(study, results):
    return [study.report(trial, 1, result) for trial, result in zip(study.ask(len(results)), results, strict=True)]


def test_a_stopped_trial_is_never_best():
    study = tb.Study(LINE, early_stopping={"first_step": 1, "reduction": 3})
    assert race(study, [1, 2, 1.5, 3, math.nan]) == [False, False, False, True, True]
    assert [study.tell(*told).state for told in ((0, 0.7), (3, -9.0), (4, None))] == ["completed", "stopped", "failed"]
    assert study.best.number == study.recommended.trial == 0


def test_a_slow_starter_that_ended_well_lowers_the_bar():
    study = tb.Study(LINE, early_stopping={"first_step": 1})
    for trial, (first, last) in zip(study.ask(4), [(9, 0.1), (3, 0.2), (2, 1), (1, 0.9)], strict=True):
        study.report(trial, 1, first)
        study.report(trial, 5, last)
        study.tell(trial, last)
    assert race(study, [8, 10]) == [False, True]
    study.tell(5, None)
    assert study.history.values[5, 0] == pytest.approx(10 - np.median([8.9, 2.8, 1, 0.1]))


def test_with_several_objectives_only_dominated_trials_stop():
    study = tb.Study(LINE, direction=["minimize", "maximize"], early_stopping={"first_step": 1})
    assert race(study, [(1, 1), (2, 2), (3, 3), (4, 0), (9, 9)]) == [False, False, False, True, False]


def test_a_watched_metric_that_is_never_reported_is_named():
    def misnamed(x):
        tb.report(1, {"val_loss": x})
        return x

    with pytest.raises(tb.MissingMetricError, match="reported only: val_loss"):
        tb.Study(LINE, early_stopping=True).optimize(misnamed, 5, progress=False)
