"""Several objectives, constraints and decoupled evaluation, through `Study`."""

import math

import moocore
import numpy as np
import pytest
from problems import MIXED, TWO, mixed, run

import torchbo as tb

PLANE = {"x": tb.Float(0, 5), "y": tb.Float(0, 3)}
BNH = {"objectives": {"f": "minimize", "g": "minimize"}, "constraints": ["near <= 25", "far >= 7.7"]}


def bnh(x, y, measure=None):
    metrics = {"f": 4 * x * x + 4 * y * y, "g": (x - 5) ** 2 + (y - 5) ** 2}
    metrics |= {"near": (x - 5) ** 2 + y * y, "far": (x - 8) ** 2 + (y + 3) ** 2}
    return {name: value for name, value in metrics.items() if measure is None or (name == "f") == (measure == "dear")}


def share_of_volume(front):
    results = [bnh(**point.params) for point in front]
    return moocore.hypervolume([[m["f"], m["g"]] for m in results if m["near"] <= 25], ref=[140, 50]) / 5285.3


@pytest.mark.parametrize("acquisition", ["auto", "parego", "pesmoc"])
def test_finds_a_constrained_front(device, acquisition):
    study = run(tb.Study(PLANE, acquisition=acquisition, n_trials=28, seed=0, device=device, **BNH), bnh, 4)
    predicted = study.predicted_front()
    assert share_of_volume(study.pareto_front) > 0.85 and share_of_volume(predicted) > 0.97
    assert all(point.probability_feasible >= 0.9 for point in predicted)
    assert [point.metrics["g"] for point in predicted] == pytest.approx(
        [bnh(**p.params)["g"] for p in predicted], abs=2
    )


def test_the_observed_front_is_exactly_the_feasible_undominated_results():
    study = run(tb.Study(MIXED, constraints=["area <= 150"], strategy="random", n_trials=80, seed=0, **TWO), mixed)
    feasible = {t.number: (t.metrics["loss"], -t.metrics["speed"]) for t in study.trials if t.metrics["area"] <= 150}
    beaten = {n for n, a in feasible.items() for b in feasible.values() if b[0] <= a[0] and b[1] <= a[1] and a != b}
    assert {trial.number for trial in study.pareto_front} == feasible.keys() - beaten
    with pytest.raises(tb.ConfigError, match="Use pareto_front"):
        _ = study.best


@pytest.mark.parametrize("acquisition", ["qehvi", "parego", "pesmoc"])
def test_thresholds_focus_the_search(acquisition):
    study = run(tb.Study(PLANE, thresholds={"f": 20}, acquisition=acquisition, n_trials=25, seed=0, **BNH), bnh, 2)
    assert np.median([trial.metrics["f"] for trial in study.trials[10:]]) < 20


@pytest.mark.parametrize("acquisition", ["auto", "pesmoc"])
def test_searches_for_a_tiny_feasible_region_first(acquisition):
    study = tb.Study(PLANE, constraints=["gap <= 0.02"], acquisition=acquisition, n_trials=25, seed=0)
    assert run(study, lambda x, y: {"value": x, "gap": (x - 4) ** 2 + (y - 0.5) ** 2}).best


def test_a_metric_can_be_an_objective_and_bounded_on_both_sides():
    study = tb.Study(PLANE, constraints=["3 <= value <= 4"], n_trials=20, seed=0)
    assert 3 <= run(study, lambda x, y: x + y).best_value < 3.1


def test_many_objectives_beat_random_search():
    space = {f"x{i}": tb.Float(0, 1) for i in range(6)}

    def distances(**x):
        point = np.array(list(x.values()))
        return ((point - 0.5 - 0.2 * np.eye(6)[:5]) ** 2).sum(1)

    def volume(strategy):
        study = run(tb.Study(space, direction=["minimize"] * 5, strategy=strategy, n_trials=40, seed=0), distances, 5)
        return moocore.hypervolume([list(trial.metrics.values()) for trial in study.pareto_front], ref=[0.3] * 5)

    assert volume("gp") > 2 * volume("random")


def test_rules_hold_for_every_proposal_and_prediction():
    study = run(tb.Study(MIXED, constraints=["layers * width <= 100"], n_trials=20, seed=0, **TWO), mixed, 4)
    assert all(t.params["layers"] * t.params["width"] <= 100 for t in [*study.trials, *study.predicted_front()])


def test_an_added_result_that_breaks_a_rule_is_not_best():
    study = tb.Study(PLANE, constraints=["x / y <= 1"])
    study.extend([({"x": 1, "y": 0}, 0.0), ({"x": 1, "y": 2}, 5.0)])
    assert study.best_value == 5


GROUPS = {"groups": {"dear": ["f"], "cheap": ["g", "near", "far"]}}


@pytest.mark.parametrize("costs", [{"dear": 20, "cheap": 1}, None], ids=["given", "learned"])
def test_decoupling_measures_the_cheap_group_more_and_still_finds_the_front(device, costs):
    study = tb.Study(PLANE, costs=costs, n_trials=36, seed=0, device=device, **BNH, **GROUPS)
    while trials := study.ask(3):
        for trial in trials:
            study.tell(trial, bnh(**trial.params, measure=trial.group), cost=20 if trial.group == "dear" else 1)
    groups = [trial.group for trial in study.trials]
    assert groups.count("cheap") > groups.count("dear") > 5
    assert len({(trial.key, trial.group) for trial in study.trials}) == 36
    assert share_of_volume(study.predicted_front()) > 0.95
    assert study.pareto_front and all(trial.metrics == bnh(**trial.params) for trial in study.pareto_front)


def test_decoupling_uses_up_a_finite_space_even_with_nothing_feasible_and_a_failure():
    space = {"x": tb.Int(0, 3), "y": tb.Int(0, 1)}
    study = tb.Study(space, seed=0, **BNH | {"constraints": ["near <= -9", "far >= 7.7"]}, **GROUPS)
    study.optimize(
        lambda x, y, measure: math.nan if (x, measure) == (3, "dear") else bnh(x, y, measure), progress=False
    )
    assert len({(trial.key, trial.group) for trial in study.trials}) == len(study.trials) == 16
