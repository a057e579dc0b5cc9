"""What every strategy promises. Each is run on a space of the kind that it accepts."""

import math
import subprocess
import sys

import numpy as np
import pandas
import pytest
import torch
from sklearn.gaussian_process import GaussianProcessRegressor

import torchbo as tb
from torchbo.strategies import STRATEGIES, stored_strategy

SEVERAL_OBJECTIVES = ("moead", "epal")
# With wide intervals and no tolerance, epal goes on for as long as the others do.
SETTINGS = {"epal": {"epsilon": 0, "beta_scale": 1e5}, "moead": {"population": 4}}
DISCRETE = {"a": tb.Int(0, 9), "b": tb.Ordinal([1, 2, 4, 8, 16]), "kind": tb.Choice(["x", "y", "z"])}

every_strategy = pytest.mark.parametrize("name", STRATEGIES)


def make(name, space=None, **arguments):
    if space is None and "pool" not in arguments:
        space = DISCRETE | {"rate": tb.Int(1, 30, log=True) if name == "walsh" else tb.Float(1, 30, log=True)}
    settings = {"name": name} | SETTINGS.get(name, {}) | ({"n_designs": 200} if name == "epal" and space else {})
    directions = ["minimize", "maximize"][: 1 + (name in SEVERAL_OBJECTIVES)]
    return tb.Study(space, **{"strategy": settings, "direction": directions, "n_startup": 4, "seed": 0} | arguments)


def result(study, params):
    loss = (params["a"] - 3) ** 2 + math.log(params.get("rate", 1)) + (params.get("kind") == "y") + params.get("b", 0)
    return [loss, params["a"] + 0.1 * params.get("b", 0)][: len(study.goals.objectives)]


def run(study, rounds, q=3, fails=lambda trial: False):
    for _ in range(rounds):
        for trial in study.ask(q):
            study.tell(trial, None if fails(trial) else result(study, trial.params))
    return [trial.params for trial in study.trials]


def assert_distinct(study, count):
    assert len(study.trials) == len({trial.key for trial in study.trials}) == count
    assert len(study.history.inside) == count


@every_strategy
def test_parallel_asks_avoid_each_other_and_running_trials(name):
    study = make(name)
    run(study, 2)
    assert [len(study.ask(q)) for q in (5, 1, 4)] == [5, 1, 4]
    assert_distinct(study, 16)


@every_strategy
def test_a_large_ask_before_any_result(name):
    study = make(name)
    study.ask(12), study.ask(12)
    assert_distinct(study, 24)


@every_strategy
@pytest.mark.parametrize("fails", [lambda t: t.number % 3 == 1, lambda t: t.number < 9], ids=["some", "the first"])
def test_failed_trials_are_not_retried(name, fails):
    study = make(name)
    run(study, 6, fails=fails)
    assert_distinct(study, 18)


@every_strategy
def test_a_restart_before_every_step_changes_nothing(name, tmp_path):
    """Results arrive out of order, some fail, one comes from elsewhere, and some are running at each restart."""

    def play(reopen):
        rng = np.random.default_rng(0)
        for step in range(8):
            study = reopen()
            study.ask(3 if step < 2 else 2)
            running = [trial for trial in study.trials if trial.state == "running"]
            for trial in (running[index] for index in rng.permutation(len(running))[:2]):
                study.tell(trial, None if trial.number % 5 == 4 else result(study, trial.params))
            if step == 4:
                study.add(known := {"a": 3, "b": 1, "kind": "x", "rate": 2}, result(study, known))
        return [trial.params for trial in study.trials]

    unbroken = make(name)
    assert play(lambda: make(name, storage=tmp_path / "study.db")) == play(lambda: unbroken)
    assert len(unbroken.trials) == 19
    assert tb.Study.load(tmp_path / "study.db").ask()[0].params == unbroken.ask()[0].params


@every_strategy
def test_a_change_that_is_rolled_back_leaves_no_trace(name):
    study, untouched = make(name), make(name)
    run(study, 2), run(untouched, 2)
    with pytest.raises(KeyboardInterrupt), study.atomic():
        study.tell(study.ask()[0], [-100.0, 100.0][: len(study.goals.objectives)])
        study.ask()
        raise KeyboardInterrupt
    assert run(study, 2) == run(untouched, 2)


@every_strategy
def test_the_seed_decides_the_proposals(name):
    first, again, other = (run(make(name, seed=seed), 3) for seed in (1, 1, 2))
    assert first == again != other


@every_strategy
def test_rules_and_conditions_hold(name):
    study = make(name, constraints=["a + b <= 8"], conditions={"rate": "kind == x", "b": "a >= 2"})
    for params in run(study, 6):
        assert params["a"] + params.get("b", 0) <= 8
        assert ("rate" in params) == (params["kind"] == "x")
        assert ("b" in params) == (params["a"] >= 2)
    assert_distinct(study, 18)


@every_strategy
def test_a_small_space_is_used_up_and_the_study_ends(name):
    space = {"a": tb.Int(0, 4), "kind": tb.Choice(["x", "y"]), "b": tb.Int(1, 3), "fixed": tb.Choice([None])}
    study = make(name, space, conditions={"b": "kind == x"}, constraints=["a + b <= 6"])
    run(study, 7)
    assert_distinct(study, 5 + 14)
    assert study.ask(2) == []


@every_strategy
def test_equal_results_and_extreme_ones(name):
    study = make(name)
    for value in [1.0] * 3 + [1e30, -1e-30, 0.0]:
        for trial in study.ask(2):
            study.tell(trial, [value] * len(study.goals.objectives))
    assert_distinct(study, len(study.trials))
    assert len(study.trials) == 12


@every_strategy
def test_each_configuration_gets_its_repeats(name):
    study = make(name, repeats={"seed": [0, 1]})
    run(study, 6)
    assert len({trial.key for trial in study.trials}) == len(study.history.results) == 9


@every_strategy
def test_a_resume_may_narrow_the_space(name, tmp_path):
    run(make(name, DISCRETE, storage=tmp_path / "study.db"), 3)
    study = make(name, DISCRETE | {"a": tb.Int(0, 4)}, storage=tmp_path / "study.db")
    assert all(params["a"] <= 4 for params in run(study, 2)[9:])
    assert len({trial.key for trial in study.trials}) == 15


@pytest.mark.parametrize("name", ["gp", "sobol", "random", "epal", "adaptive"])
def test_only_rows_of_a_pool_are_proposed(name):
    pool = pandas.DataFrame({"a": np.arange(40) % 7, "rate": np.random.default_rng(0).uniform(1, 30, 40)})
    study = make(name, pool=pool)
    assert all(params in pool.to_dict("records") for params in run(study, 4))
    assert_distinct(study, 12)


@pytest.mark.parametrize("name", ["gp", "epal", "walsh", "adaptive"])
def test_models_stay_on_their_device(name, device):
    study = make(name, device=device)
    run(study, 4, fails=lambda trial: trial.number == 2)
    study.ask(2), study.ask(2)
    assert_distinct(study, 16)


@pytest.mark.skipif(torch.cuda.is_available(), reason="CUDA has to fail")
@pytest.mark.parametrize("name", ["gp", "epal", "walsh"])
def test_models_carry_on_on_the_cpu_when_the_gpu_fails(name, monkeypatch, caplog):
    def fail():
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "_lazy_init", fail)
    assert run(make(name, device="cuda"), 4) == run(make(name, device="cpu"), 4)
    assert caplog.text.count("carries on on the CPU") == 1


POOL = {"pool": pandas.DataFrame({"a": [1, 2, 3]})}
GROUPS = {"objectives": {"f": "minimize"}, "constraints": ["g <= 1"], "groups": {"f": ["f"], "g": ["g"]}}
TWO = {"direction": ["minimize", "minimize"]}


@pytest.mark.parametrize(
    ("name", "arguments", "works"),
    [
        *((name, POOL, "gp") for name in ("es", "moead", "tpe", "walsh")),
        *((name, GROUPS | {"direction": None}, "gp") for name in ("es", "moead", "tpe", "walsh", "adaptive")),
        ("es", TWO, "moead"),
        ("walsh", TWO, "moead"),
        ("moead", {"direction": "minimize"}, "es"),
        ("walsh", {"constraints": ["area <= 1"]}, "es"),
        ("walsh", {"space": {"a": tb.Float(0, 1)}}, "gp"),
        ("walsh", {"space": {"a": tb.Int(0, 10**9)}}, "es"),
        ("walsh", {"space": {f"x{i}": tb.Int(0, 1) for i in range(400)}}, "es"),
        ("epal", {"acquisition": "parego"}, "gp"),
    ],
)
def test_a_refusal_names_a_strategy_that_works(name, arguments, works):
    with pytest.raises(tb.ConfigError, match=rf"[Uu]se .*\b{works}\b"):
        make(name, **arguments)
    assert make(name, **arguments | {"strategy": works}).ask()


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        ({"name": "es", "stepp": 0.1}, "Did you mean 'step'"),
        ({"name": "es", "step": 0}, "above 0"),
        ({"name": "moead", "population": 1}, "at least 2"),
        ({"name": "moead", "population": 10**6}, "at most"),
        ({"name": "moead", "neighbours": 1.5}, "whole number"),
        ({"name": "walsh", "order": 0}, "at least 1"),
        ({"name": "adaptive", "arms": "gp"}, "two or more"),
        ({"name": "adaptive", "arms": ["gp", "gp"]}, "different"),
        ({"name": "adaptive", "arms": ["gp", "adaptive"]}, "cannot be one"),
        ({"name": "adaptive", "arms": ["gp", "moead"]}, "several objectives"),
        ({"name": "adaptive", "decay": 2}, "below 1"),
        ({"name": "epal", "epsilon": -0.1}, "at least 0"),
        ({"name": "epal", "epsilon": [0.1]}, "one for each"),
        ({"name": "epal", "epsilon": {"value_2": 0.1}}, "Unknown objective"),
        ({"name": "epal", "ranges": float("nan")}, "at least 0"),
        ({"name": "epal", "delta": 1}, "below 1"),
        ({"name": "epal", "beta_scale": "1/9"}, "must be a number"),
        ({"name": "epal", "coregional": "yes"}, "true or false"),
        ({"name": "epal", "regressor": object()}, "needs fit"),
        ({"name": "epal", "regressor": "no_such.Module"}, "Cannot import"),
        ({"name": "epal", "regressor": "sklearn.linear_model.Ridge"}, "no deviation"),
    ],
)
def test_bad_settings_are_refused(strategy, message):
    with pytest.raises(tb.ConfigError, match=message):
        make(strategy["name"], strategy=strategy)


def test_settings_are_stored_without_live_objects(tmp_path):
    epal = {"name": "epal", "n_designs": np.int64(50), "regressor": GaussianProcessRegressor()}
    make("adaptive", strategy={"name": "adaptive", "arms": ("es", epal)}, storage=tmp_path / "study.db")
    assert stored_strategy({"arms": ("es", epal)}) == {"arms": ["es", {"name": "epal", "n_designs": 50}]}
    assert len(run(tb.Study.load(tmp_path / "study.db"), 4)) == 12


def test_no_strategy_loads_torch_or_optuna_before_it_proposes():
    script = f"""
import sys, torchbo as tb
for name in {list(STRATEGIES)}:
    tb.Study({{"a": tb.Int(0, 9)}}, strategy=name, direction=["minimize"] * (1 + (name == "moead")))
print([name for name in ("torch", "optuna") if name in sys.modules])
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"
