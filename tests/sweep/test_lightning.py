"""Lightning apps, tuned with no change to their code."""

import sys
from pathlib import Path

import pytest

X = "x=interval(0,1)"
LOSS = "{val/loss:minimize}"


@pytest.mark.parametrize("package", ["lightning.pytorch", "pytorch_lightning"])
def test_the_last_logged_values_of_every_trainer_count(project, package):
    project.environment["LIT_PACKAGE"] = package
    project.sweep(X, "workers=1", "returns=99", app="lit.py", objectives=LOSS, n_trials=2, n_jobs=2)
    assert project.states() == ["completed"] * 2
    for row in project.rows():
        assert float(row["val/loss"]) == pytest.approx(float(row["x"]) + 2)
        assert float(row["test_score"]) == pytest.approx(2 * float(row["x"]), abs=1e-6)
        assert row["value"] == "99.0"


def test_a_fit_that_sigterm_cuts_short_is_no_result(project):
    project.sweep("fault=none,terminate", app="lit.py", objectives=LOSS)
    outcomes = {row["fault"]: (row["state"], row["cause"]) for row in project.rows()}
    assert outcomes == {"none": ("completed", ""), "terminate": ("failed", "exited with code 0 without a result")}


@pytest.mark.parametrize(("strategy", "n_trials"), [("ddp", 2), ("ddp_spawn", 1)])
def test_every_rank_gets_the_same_parameters_and_they_make_one_record(project, strategy, n_trials):
    # Each rank resolves the config anew, later than the sweeper did.
    folder = "hydra.sweep.dir='${now:%H%M%S%f}'"
    project.sweep(
        X, "devices=2", f"strategy={strategy}", folder, app="lit.py", objectives=LOSS, n_trials=n_trials, n_jobs=2
    )
    (project.folder,) = [path.parent for path in project.home.glob("*/trials.csv")]
    rows = project.rows()
    assert project.states() == ["completed"] * n_trials
    seen = sorted((event["trial"], event["rank"], event["x"]) for event in project.events())
    assert seen == [(int(row["trial"]), rank, float(row["x"])) for row in rows for rank in (0, 1)]
    assert [float(row["val/loss"]) for row in rows] == pytest.approx([float(row["x"]) + 2 for row in rows])
    assert len(list(project.home.glob("*/0"))) == 1
    project.wait_until(lambda: not project.processes())


def test_the_example_prints_a_command_that_gives_the_best_value_again(project):
    example = Path(__file__).parents[2] / "examples" / "digits" / "train.py"
    short = ["trainer.max_epochs=2", "hydra.sweeper.n_trials=5", "hydra.sweeper.n_startup=3", "hydra.sweep.dir=sweep"]
    text = project.run([sys.executable, str(example), "-m", *short])
    assert project.states() == ["completed"] * 5
    again = project.run(project.printed_command(text, "Reproduce it"))
    assert f"val_loss={project.results()['best_value']:.6g}" in again
