"""Configs that were written for Hydra's Optuna sweeper."""

import sys

import optuna
import pytest

from torchbo import Float, Study

X = "x=interval(0,1)"
TEMPLATE = [sys.executable, "toy.py", "hparams_search=template"]


def test_the_templates_sweep_file_works(project):
    text = project.run([*TEMPLATE, "hydra.sweep.dir=sweep", "-m"])
    assert "by strategy gp with seed 1234" in text
    assert project.results()["best_value"] == max(float(row["value"]) for row in project.rows())
    assert project.states() == ["completed"] * 4
    # The file turns multirun on, and the command must still give one run.
    project.run(project.printed_command(text, "Reproduce it"))
    assert [event["trial"] for event in project.events()] == [0, 1, 2, 3, None]


def test_a_sampler_chosen_from_its_config_group_keeps_its_seed(project):
    sampler = ["hydra/sweeper/sampler=random", "hydra.sweeper.sampler.seed=5"]
    project.sweep(X, *sampler, strategy=None, seed=None, start_from="[]", storage="sqlite:///new.db", study_name="mine")
    expected = Study({"x": Float(0, 1)}, strategy="random", seed=5).ask()[0].params
    stored = Study({"x": Float(0, 1)}, strategy="random", storage=project.home / "new.db", study_name="mine")
    assert stored.trials[0].params == expected


def test_an_optuna_database_is_never_written_to(project):
    database = project.home / "old.db"
    optuna.create_study(storage=f"sqlite:///{database}").optimize(lambda trial: trial.suggest_float("x", 0, 1), 2)
    before = database.read_bytes(), database.stat().st_mtime_ns
    assert "old.torchbo.db" in project.sweep(X, n_trials=2, storage="sqlite:///old.db")
    project.sweep(X, n_trials=3, storage="sqlite:///old.db")
    assert (database.read_bytes(), database.stat().st_mtime_ns) == before
    assert len(project.events()) == 3


@pytest.mark.parametrize(
    ("override", "replacement"),
    [
        ("hydra/sweeper/sampler=grid", "strategy=sobol"),
        ("hydra/sweeper/sampler=nsgaii", "strategy=gp"),
        ("+hydra.sweeper.sampler.multivariate=true", "only seed and n_startup_trials"),
        ("+hydra.sweeper.custom_search_space=toy.space", "hydra.sweeper.conditions"),
        ("+hydra.sweeper.search_space={x:{type:float}}", "hydra.sweeper.params"),
        ("hydra.sweeper.storage=mysql://me:hunter2@localhost/db", "sqlite:///study.db"),
    ],
)
def test_what_is_not_supported_is_refused_with_its_replacement(project, override, replacement):
    text = project.refusal(X, override)
    assert replacement in text
    assert "hunter2" not in text
