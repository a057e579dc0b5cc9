"""Sweeps on a real SLURM, which benchmarks/sweep_slurm.sh starts: one node with two CPUs."""

import os
import signal
import subprocess

import pytest

pytestmark = pytest.mark.skipif("TORCHBO_TEST_SLURM" not in os.environ, reason="run benchmarks/sweep_slurm.sh")

X = "x=interval(0,1)"
SLURM = "hydra/launcher=submitit_slurm"


def jobs(states="all"):
    command = ["squeue", "--noheader", f"--states={states}", "--format=%i", "--sort=i"]
    return subprocess.check_output(command, text=True).split()


def preempt():
    command = ["sbatch", "--partition=urgent", "--ntasks=2", "--output=/dev/null", "--wait", "--wrap=true"]
    subprocess.run(command, check=True)


@pytest.fixture(autouse=True)
def empty_queue(project):
    project.wait_until(lambda: not jobs("pending,running,completing"))


def test_slots_are_refilled_one_by_one_and_a_cancelled_job_fails_alone(project):
    project.environment["CUDA_VISIBLE_DEVICES"] = "4,5"
    sweep = project.start(X, "gated=true", SLURM, n_trials=4, n_jobs=2)
    project.open_gate(1, 2, 3)
    project.wait_until(lambda: project.states() == ["running", "completed", "completed", "completed"])
    subprocess.run(["scancel", jobs("running")[0]], check=True)
    project.finish(sweep)
    assert project.states() == ["failed", "completed", "completed", "completed"]
    assert "(CANCELLED)" in project.rows()[0]["cause"]
    assert {event["environment"]["CUDA_VISIBLE_DEVICES"] for event in project.events()} == {"4,5"}


def test_faults_fail_alone(project):
    project.sweep("fault=none,raise,kill,not_a_number", SLURM, n_jobs=2)
    causes = {row["fault"]: row["cause"] for row in project.rows()}
    assert causes["none"] == ""
    assert "told to fail" in causes["raise"]
    assert "ended without a result" in causes["kill"]
    assert "nan" in causes["not_a_number"]


@pytest.mark.parametrize("partition", ["requeued", "cancelled"])
def test_a_preempted_trial_runs_again_and_makes_one_record(project, partition):
    sweep = project.start(X, "gated=true", SLURM, f"hydra.launcher.partition={partition}", n_trials=1)
    project.wait_for_starts(1)
    preempt()
    project.open_gate("all")
    project.finish(sweep)
    assert project.states() == ["completed"]
    assert [event["trial"] for event in project.events()] == [0, 0]


def test_a_lightning_trial_that_exits_in_its_grace_period_runs_again(project):
    project.edit("lit.py", "max_epochs=3", "max_epochs=3 if (HOME / 'open-all').exists() else -1")
    overrides = [X, "workers=1", SLURM, "hydra.launcher.partition=cancelled"]
    sweep = project.start(*overrides, app="lit.py", objectives="{val/loss:minimize}", n_trials=1)
    project.wait_for_starts(1)
    project.open_gate("all")
    preempt()
    project.finish(sweep)
    (row,) = project.rows()
    assert float(row["val/loss"]) == pytest.approx(float(row["x"]) + 2)


def test_an_interrupt_cancels_running_and_queued_jobs(project):
    sweep = project.start(X, "gated=true", SLURM, n_trials=3, n_jobs=3)
    project.wait_until(lambda: project.states() == ["running"] * 3 and len(project.events()) == 2)
    os.killpg(sweep.pid, signal.SIGINT)
    text = project.finish(sweep, 130)
    project.wait_until(lambda: not jobs("pending,running,completing"))
    project.open_gate("all")
    project.run(project.printed_command(text, "Resume with"))
    assert project.states() == ["completed"] * 3


def test_a_resume_takes_over_the_jobs_of_a_killed_sweeper(project):
    sweep = project.start(X, "gated=true", SLURM, n_trials=3, n_jobs=2)
    project.wait_until(lambda: project.states() == ["running"] * 2 and len(project.events()) == 2)
    sweep.kill()
    project.open_gate(0, 2)
    project.wait_until(lambda: len(jobs("running")) == 1)
    resumed = project.launch(sweep.args)
    project.wait_until(lambda: project.states() == ["completed", "running", "completed"])
    project.open_gate(1)
    project.finish(resumed)
    assert sorted(event["trial"] for event in project.events()) == [0, 1, 2]


def test_trial_timeout_does_not_count_time_in_the_queue(project):
    subprocess.run(["sbatch", "--ntasks=2", "--output=/dev/null", "--wrap=sleep 15"], check=True)
    project.sweep("fault=none,hang", SLURM, n_jobs=2, trial_timeout=5)
    assert {row["fault"]: row["cause"] for row in project.rows()} == {
        "none": "",
        "hang": "ran past trial_timeout (5 s)",
    }


def test_ddp_tasks_share_parameters_and_make_one_record(project):
    overrides = [X, "devices=2", "strategy=ddp", SLURM, "hydra.launcher.tasks_per_node=2"]
    project.sweep(*overrides, app="lit.py", objectives="{val/loss:minimize}", n_trials=1)
    (row,) = project.rows()
    assert sorted((event["rank"], event["x"]) for event in project.events()) == [
        (rank, float(row["x"])) for rank in (0, 1)
    ]
    assert float(row["val/loss"]) == pytest.approx(float(row["x"]) + 2)


def test_a_submission_that_slurm_refuses_is_explained(project):
    assert "invalid partition" in project.refusal(X, SLURM, "hydra.launcher.partition=nowhere").lower()
