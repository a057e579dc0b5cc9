"""Submitit, other launchers, and sweeps that have no command line."""

import os
import signal
import sys

import pytest

X = "x=interval(0,1)"
SUBMITIT = "hydra/launcher=submitit_local"


def test_submitit_refills_a_slot_while_another_job_runs_and_a_preempted_job_makes_one_record(project):
    sweep = project.start(X, "gated=true", SUBMITIT, n_trials=3, n_jobs=2)
    project.open_gate(1, 2)
    project.wait_until(lambda: project.states() == ["running", "completed", "completed"])
    project.wait_for_starts(3)
    # What submitit takes for preemption.
    os.kill(next(event["pid"] for event in project.events() if event["trial"] == 0), signal.SIGUSR2)
    project.wait_for_starts(4)
    project.open_gate(0)
    project.finish(sweep)
    assert project.states() == ["completed"] * 3
    assert sorted(event["trial"] for event in project.events("end")) == [0, 1, 2]


def test_an_interrupt_cancels_submitit_jobs(project):
    sweep = project.start(X, "gated=true", "fault=child", SUBMITIT, n_trials=2, n_jobs=2)
    project.wait_until(lambda: len(project.events("child")) == 2)
    sweep.terminate()
    text = project.finish(sweep, 143)
    project.wait_until(lambda: not project.processes())
    project.open_gate("all")
    project.run(project.printed_command(text, "Resume with"))
    assert project.states() == ["completed"] * 2


def test_jobs_outlive_a_killed_sweeper_and_the_resume_takes_them_over(project):
    sweep = project.start(X, "gated=true", SUBMITIT, n_trials=3, n_jobs=2)
    project.wait_until(lambda: project.states() == ["running"] * 2)
    sweep.kill()
    project.open_gate(0, 2)
    project.wait_until((project.folder / "0/.torchbo/result.json").exists)
    resumed = project.launch(sweep.args)
    project.wait_until(lambda: project.states() == ["completed", "running", "completed"])
    project.open_gate(1)
    project.finish(resumed)
    assert project.states() == ["completed"] * 3
    assert sorted(event["trial"] for event in project.events()) == [0, 1, 2]


def test_the_tasks_of_one_job_share_parameters_and_the_first_reports(project):
    project.edit("toy.py", "+ config.n", "+ 100 * int(os.environ['SUBMITIT_LOCAL_GLOBALID'])")
    project.sweep(X, SUBMITIT, "hydra.launcher.tasks_per_node=2", n_trials=1)
    (row,) = project.rows()
    assert [event["config"]["x"] for event in project.events()] == [float(row["x"])] * 2
    assert float(row["value"]) < 100


@pytest.fixture
def third_party(project):
    paths = [str(project.home / "plugins"), *filter(None, [project.environment.get("PYTHONPATH")])]
    project.environment["PYTHONPATH"] = os.pathsep.join(paths)
    return project


def test_another_launcher_gets_batches_and_a_failure_stays_alone(third_party):
    project = third_party
    project.sweep("fault=none,raise", "n=1,2,3", "hydra/launcher=noting", n_trials=5, n_jobs=2)
    assert (project.home / "batches").read_text().split() == ["0+2", "2+2", "4+1"]
    assert all((row["state"] == "failed") == (row["fault"] == "raise") for row in project.rows())
    assert "cannot be enforced" in project.refusal(X, "hydra/launcher=noting", trial_timeout=5)


def test_an_interrupted_batch_keeps_its_finished_results(third_party):
    project = third_party
    sweep = project.start(X, "gated=true", "hydra/launcher=noting", n_trials=3, n_jobs=3)
    project.open_gate(0)
    project.wait_for_starts(2)
    sweep.send_signal(signal.SIGINT)
    project.finish(sweep, 130)
    assert project.states() == ["completed", "running", "running"]
    project.open_gate("all")
    project.run(sweep.args)
    assert (project.home / "batches").read_text().split() == ["0+3", "1+2"]
    assert project.states() == ["completed"] * 3


@pytest.mark.parametrize("start_method", ["auto", "spawn"])
def test_sweeps_work_with_no_command_to_rerun(project, start_method):
    source = (project.home / "notebook.py").read_text()
    text = project.run([sys.executable, "-c", source, f"hydra.sweeper.start_method={start_method}"])
    found = [line for line in text.splitlines() if line.startswith("FOUND")]
    assert found == [f'FOUND [{{"x": 0.25}}, {{"value": {value}}}]' for value in (10.25, 20.25)]
    assert sorted(project.states()) == ["completed", "completed", "failed"]
    assert project.results()["best_overrides"] == ["x=0.25"]
    assert "training" in (project.folder / "0" / "trial.log").read_text()
