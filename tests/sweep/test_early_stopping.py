"""Trials that trail are stopped, through their folders."""

import signal

import pytest

from torchbo import Float, Study

X = "x=interval(0,1)"
# The third trial trails the others, and is stopped at the first comparison.
HALVING = {"early_stopping": "{first_step:1,reduction:2}", "start_from": "[{x:0.2},{x:0.1},{x:0.9}]", "n_trials": 3}
STATES = ["completed", "completed", "stopped"]
LOOP = HALVING | {"app": "loop.py", "objectives": "{loss:minimize}"}
LIGHTNING = HALVING | {"app": "lit.py", "objectives": "{val/loss:minimize}", "start_from": "{x:0.9}"}


def steps(project, name):
    return [[step for step, _ in trial.curves[name]] for trial in Study.load(project.folder).trials]


@pytest.mark.parametrize("launcher", ["basic", "submitit_local"])
def test_a_loop_quicker_than_any_polling_stops_at_the_rung_and_is_never_best(project, launcher):
    text = project.sweep(X, f"hydra/launcher={launcher}", **LOOP)
    assert project.states() == STATES
    assert steps(project, "loss") == [list(range(1, 10))] * 2 + [[1]]
    assert float(project.rows()[2]["loss"]) < project.results()["best_value"] == 9.1
    assert "trial 2 stopped at step 1" in text


def test_with_two_objectives_only_a_dominated_trial_is_stopped(project):
    points = "[{x:0.1,size:2},{x:0.9,size:1},{x:0.95,size:3}]"
    settings = {"objectives": "{loss:minimize,cost:minimize}", "start_from": points}
    project.sweep(X, "size=1,2,3", **LOOP | settings)
    assert project.states() == STATES
    assert [solution["trial"] for solution in project.results()["solutions"]] == [0, 1]


def test_a_loop_that_runs_to_its_end_all_the_same_is_completed(project):
    project.sweep(X, "obeys=false", **LOOP)
    assert project.states() == ["completed"] * 3
    assert Study.load(project.folder).trials[2].told_to_stop


@pytest.mark.parametrize(("ends", "runs"), [(True, [9, 9, 1]), (False, [9, 9, 1, 1])])
def test_a_stop_outlives_the_sweeper_and_a_rerun_is_judged_anew(project, ends, runs):
    sweep = project.start(X, "gated=true", **LOOP)
    project.open_gate(0, 1)
    project.wait_until(lambda: len(project.events("end")) == 3)
    if ends:
        sweep.send_signal(signal.SIGSTOP)
        project.open_gate(2)
        project.wait_until((project.folder / "2/.torchbo/result.json").exists)
    sweep.kill()
    project.wait_until(lambda: not project.processes())
    project.open_gate(2)
    project.run(sweep.args)
    assert project.states() == STATES
    assert [event["epochs"] for event in project.events("end")] == runs


def test_without_early_stopping_a_long_curve_is_recorded_thinned_and_to_its_end(project):
    project.sweep(X, "epochs=20000", **LOOP | {"early_stopping": None})
    assert project.states() == ["completed"] * 3
    for curve in steps(project, "loss"):
        assert curve[:50] == list(range(1, 51))
        assert curve[-1] == 20000
        assert len(curve) < 400


def test_a_watched_metric_that_is_never_reported_stops_the_sweep(project):
    text = project.sweep(X, code=1, **LOOP | {"early_stopping": "{metric:los}"})
    assert "watches 'los', but during training trial 0 reported only: loss, cost" in text
    assert "Traceback" not in text
    assert len(project.events("end")) == 1


def test_an_app_that_reports_nothing_is_told_so_once(project):
    assert project.sweep(X, early_stopping="true", n_trials=2).count("early_stopping cannot act") == 1


@pytest.mark.parametrize("devices", [1, 2])
def test_lightning_stops_on_every_rank_and_the_rest_of_the_task_runs(project, devices):
    # The rivals are already in the study, so that only one trial has to train.
    settings = {"objectives": {"val/loss": "minimize"}, "strategy": "random", "storage": project.folder / "torchbo.db"}
    study = Study({"x": Float(0, 1)}, **settings)
    for rival in study.ask(2):
        for step in (1, 2, 3):
            study.report(rival, step, 0.0)
        study.tell(rival, 0.0)
    strategy = "ddp" if devices > 1 else "auto"
    project.sweep(X, f"devices={devices}", f"strategy={strategy}", **LIGHTNING)
    assert project.states() == STATES
    assert steps(project, "val/loss")[2] == [1]
    assert sorted(event["rank"] for event in project.events()) == list(range(devices))
    assert devices > 1 or float(project.rows()[2]["test_score"]) == pytest.approx(1.8)
    project.wait_until(lambda: not project.processes())
