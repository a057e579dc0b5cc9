import json
import sys
from pathlib import Path
from wsgiref.util import setup_testing_defaults

import optuna
import optuna_dashboard
import pytest
from optuna.trial import TrialState

import torchbo as tb
from torchbo.optuna import add_from_optuna, from_optuna, to_optuna


def objective(trial):
    rate = trial.suggest_float("rate", 1e-4, 1, log=True)
    trial.suggest_float("dropout", 0, 0.5, step=0.1)
    if trial.suggest_categorical("optimizer", ["sgd", "adam", None]) == "sgd":
        trial.suggest_float("momentum", 0, 1)
    if trial.suggest_int("layers", 1, 5, step=2) >= 3:
        trial.suggest_int("units", 8, 64, log=True)
    trial.set_user_attr("seconds", 2)
    trial.report(rate + 1, 0)
    if trial.number == 3:
        raise optuna.TrialPruned
    return float("nan") if trial.number == 4 else rate


def sampled(count=20, **options):
    theirs = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler(0), **options)
    theirs.optimize(objective, n_trials=count)
    return theirs


def test_an_optuna_study_is_continued_in_its_own_space():
    theirs = sampled()
    study = from_optuna(theirs, ["score"], strategy="random", n_trials=30)
    assert study.space.parameters == {
        "rate": tb.Float(1e-4, 1, log=True),
        "dropout": tb.Ordinal([0.0, 0.1, 0.2, 0.3, 0.4, 0.5]),
        "optimizer": tb.Choice(["sgd", "adam", None]),
        "momentum": tb.Float(0, 1),
        "layers": tb.Int(1, 5, step=2),
        "units": tb.Int(8, 64, log=True),
    }
    assert study.best.metrics == {"score": theirs.best_value, "seconds": 2}
    assert [trial.state for trial in study.trials[2:5]] == ["completed", "stopped", "failed"]
    assert study.trials[3].curves == {"score": [[1, theirs.trials[3].params["rate"] + 1]]}
    proposed = study.ask(30)
    assert len(proposed) == 30
    for params in (trial.params for trial in proposed):
        assert ("momentum" in params, "units" in params) == (params["optimizer"] == "sgd", params["layers"] >= 3)


def test_import_leaves_the_database_as_it_was_and_adds_each_trial_once(torchbo):
    theirs = sampled(12, storage="sqlite:///optuna.db")
    theirs.ask()
    before = Path("optuna.db").read_bytes(), Path("optuna.db").stat().st_mtime_ns
    assert torchbo("import ours.db sqlite:///optuna.db --objective score --json")["recorded"] == list(range(12))
    assert "another program's database" in torchbo("import optuna.db optuna.db", fails=True)
    assert "as an Optuna database" in torchbo("import other.db ours.db", fails=True)
    assert (Path("optuna.db").read_bytes(), Path("optuna.db").stat().st_mtime_ns) == before
    theirs.optimize(objective, n_trials=1)
    assert torchbo("import ours.db optuna.db --json")["recorded"] == [12]
    assert not Path("other.db").exists()


def test_a_study_in_the_other_direction_is_refused():
    theirs = sampled(3)
    study = tb.Study(from_optuna(theirs).space.parameters, direction="minimize")
    with pytest.raises(tb.ConfigError, match="directions are"):
        add_from_optuna(study, theirs)


def test_optuna_finds_the_same_front_in_an_export(torchbo):
    space = {"x": tb.Float(0, 1), "shape": tb.Choice([[1, 2], None, "wide"]), "n": tb.Int(0, 9, step=2)}
    goals = {"objectives": {"a": "minimize", "b": "maximize"}, "constraints": ["c >= 0.3"]}
    study = tb.Study(space, **goals, strategy="random", seed=0, storage="ours.db")
    *trials, failed, partial, _ = study.ask(12)
    for trial in trials:
        study.tell(trial, {"a": trial.params["x"], "b": trial.params["n"], "c": trial.params["x"]})
    study.fail(failed, "crashed")
    study.tell(partial, {"a": -1})
    torchbo("export ours.db theirs.db")

    theirs = optuna.load_study(study_name="study", storage="sqlite:///theirs.db")
    assert {trial.number for trial in theirs.best_trials} == {trial.number for trial in study.pareto_front}
    assert [trial.state for trial in theirs.trials[-3:]] == [TrialState.FAIL, TrialState.FAIL, TrialState.RUNNING]
    back = tb.Study(space, **goals)
    add_from_optuna(back, "theirs.db")
    assert [trial.params for trial in back.pareto_front] == [trial.params for trial in study.pareto_front]
    assert [t.number for t in from_optuna("theirs.db").pareto_front] == [t.number for t in study.pareto_front]


def test_the_dashboard_serves_an_export(torchbo):
    study = from_optuna(sampled(8), ["score"], storage="ours.db", strategy="random")
    study.tell(study.ask(2)[0], {"score": 0, "norm": float("nan")})
    torchbo("export ours.db theirs.db")
    setup_testing_defaults(request := {"PATH_INFO": "/api/studies/1"})
    body = b"".join(optuna_dashboard.wsgi("sqlite:///theirs.db")(request, lambda *_: None))
    served = json.loads(body, parse_constant=pytest.fail)
    assert len(served["trials"]) == 10
    assert [trial["number"] for trial in served["best_trials"]] == [study.best.number]


def test_trials_outside_a_narrowed_space_are_exported(tmp_path):
    wide = tb.Study({"x": tb.Float(0, 9), "n": tb.Int(0, 9), "c": tb.Choice(["a", "b"])}, storage=tmp_path / "s.db")
    wide.add(params := {"x": 0.0, "n": 9, "c": "b"}, 1.0)
    narrow = {"x": tb.Float(1, 2, log=True), "n": tb.Int(0, 4, step=2), "c": tb.Choice(["a"])}
    assert to_optuna(tb.Study(narrow, storage=tmp_path / "s.db")).best_params == params


def test_without_optuna_the_error_says_how_to_get_it(torchbo, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    monkeypatch.delitem(sys.modules, "torchbo.optuna")
    assert "pip install" in torchbo("import ours.db optuna.db", fails=True)
