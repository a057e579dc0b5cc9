"""What a sweep passes to the app, and what it writes and prints."""

import json
import subprocess
import sys

import pytest

X = "x=interval(0,1)"


def test_the_best_trial_is_written_and_its_command_reproduces_it(project):
    text = project.sweep(X, "n=range(1,4)", "optimizer=sgd,adam", "item='a b, \"c\" $HOME'", n_trials=6, n_jobs=2)
    rows, results = project.rows(), project.results()
    assert list(rows[0]) == ["trial", "state", "x", "n", "optimizer", "value"]
    assert [(row["trial"], row["state"]) for row in rows] == [(str(number), "completed") for number in range(6)]
    best = min(rows, key=lambda row: float(row["value"]))
    assert results["best_value"] == float(best["value"])
    assert results["best_params"] == {"x": float(best["x"]), "n": int(best["n"]), "optimizer": best["optimizer"]}
    assert results["best_folder"] == str(project.folder / best["trial"])
    assert "integer from 1 to 3" in text

    command = project.printed_command(text, "Reproduce it")
    assert command == results["best_command"]
    project.run(command)
    swept = next(event for event in project.events() if event["trial"] == results["best_trial"])
    assert project.events()[-1]["config"] == swept["config"]
    assert project.events("end")[-1]["value"] == best["value"]


def test_choices_keep_their_types_and_a_finite_space_ends_the_sweep(project):
    choices = [None, True, 1, "1", "1e3", "null", "a,b", "it's", "=SUM(A1)", "", [1, "x y"], {"k": [0.5]}]
    text = """item=null,true,1,'1','1e3','null','a,b',"it's",'=SUM(A1)','',[1,'x y'],{k:[0.5]}"""
    project.sweep(text, "reports=pair", direction="[minimize,minimize]", n_trials=50, n_jobs=2)
    expected = sorted(map(json.dumps, choices))
    assert sorted(json.dumps(event["config"]["item"]) for event in project.events()) == expected
    # All tie, so all are on the front.
    assert sorted(json.dumps(solution["params"]["item"]) for solution in project.results()["solutions"]) == expected
    assert {"'=SUM(A1)", "null", '[1, "x y"]'} <= {row["item"] for row in project.rows()}


def test_trials_run_at_once_and_a_slot_is_refilled_as_it_frees(project):
    sweep = project.start(X, "gated=true", n_jobs=2)
    project.wait_for_starts(2)
    project.open_gate(1, 2)
    project.wait_for_starts(4)
    project.wait_until(lambda: project.states() == ["running", "completed", "completed", "running"])
    assert project.results()["best_trial"] in (1, 2)
    project.open_gate("all")
    project.finish(sweep)
    assert len({event["pid"] for event in project.events()}) == 4
    assert [event["calls"] for event in project.events()] == [1] * 4


SPACE = """
hydra:
  sweeper:
    params:
      x: interval(0, ${scale})
      n: 1,2,3
      token: ${oc.env:TOY_TOKEN}
      optimizer: sgd,adam
      optimizer.momentum: interval(0, 0.5)
    conditions:
      optimizer.momentum: optimizer == sgd
    constraints: ["x * n <= 1"]
reports:"""


@pytest.fixture
def configured(project):
    project.edit("conf/toy.yaml", "\nreports:", SPACE)
    project.edit("conf/toy.yaml", "  - _self_\n", "")
    project.edit("conf/toy.yaml", "search: null\n", "search: null\n  - _self_\n")
    project.environment["TOY_TOKEN"] = "hunter2"
    return project


def test_conditions_rules_and_secrets(configured):
    text = configured.sweep(n_trials=8, n_jobs=2)
    configs = [event["config"] for event in configured.events()]
    assert {config["optimizer"]["name"] for config in configs} == {"sgd", "adam"}
    for config in configs:
        assert config["optimizer"].get("momentum", 0) <= 0.5
        assert config["x"] * config["n"] <= 1
        assert config["token"] == "hunter2"
    assert all((row["optimizer.momentum"] == "") == (row["optimizer"] == "adam") for row in configured.rows())
    assert "hunter2" not in text
    assert not [file for file in configured.folder.rglob("*") if file.is_file() and b"hunter2" in file.read_bytes()]
    # The config's sweeper settings need the sweeper to be selected, even for one run.
    configured.run(configured.printed_command(text, "Reproduce it"))


@pytest.mark.parametrize(
    ("fixed", "swept", "optimizers"),
    [
        ("optimizer=adam", {"x", "n"}, [{"name": "adam", "beta": 0.99}]),
        ("optimizer=sgd", {"x", "n", "optimizer.momentum"}, None),
        ("optimizer.momentum=0.7", None, [{"name": "adam", "beta": 0.99}, {"name": "sgd", "momentum": 0.7}]),
    ],
)
def test_a_fixed_value_on_the_command_line_removes_the_dimension(configured, fixed, swept, optimizers):
    configured.sweep(fixed, "n=3", n_trials=6, n_jobs=2)
    configs = [event["config"] for event in configured.events()]
    assert all(config["n"] == 3 and config["x"] <= 1 / 3 for config in configs)
    assert swept is None or set(configured.results()["best_params"]) == swept
    assert optimizers is None or {str(config["optimizer"]) for config in configs} == set(map(str, optimizers))


def test_several_objectives_give_a_front(project):
    text = project.sweep(
        X, "reports=mapping", objectives="{error:minimize,size:minimize}", constraints="['size <= 0.9']"
    )
    points = [(float(row["error"]), float(row["size"])) for row in project.rows() if float(row["size"]) <= 0.9]
    front = [list(p) for p in sorted(points) if not any(q != p and q[0] <= p[0] and q[1] <= p[1] for q in points)]
    assert [solution["values"] for solution in project.results()["solutions"]] == front
    assert "Pareto front" in text
    assert {row["metrics.x"] for row in project.rows()} == {"7.0"}


def test_with_nothing_feasible_the_nearest_misses_are_shown(project):
    text = project.sweep(X, "reports=mapping", objectives="{error:minimize}", constraints="['size <= -1']")
    results = project.results()
    assert results["best_params"] is None
    assert results["nearest_misses"][0]["metrics"]["size"] == min(float(row["size"]) for row in project.rows())
    assert "No trial met the constraints (size <= -1)" in text


def test_a_decoupled_trial_is_told_its_group(project):
    groups = "{cheap:[size],dear:[error]}"
    project.sweep(X, "reports=mapping", objectives="{error:minimize,size:minimize}", groups=groups)
    told = {event["trial"]: event["config"]["measure"] for event in project.events()}
    assert [told[number] for number in range(4)] == [row["group"] for row in project.rows()]
    assert set(told.values()) == {"cheap", "dear"}
    assert all("measure" not in solution["command"] for solution in project.results()["solutions"])


def test_the_default_strategy_finds_the_optimum_and_recommends(project):
    project.sweep(X, strategy=None, n_trials=14, n_startup=4, n_jobs=2)
    results = project.results()
    assert results["best_params"]["x"] == pytest.approx(0.3, abs=0.02)
    assert results["recommended"]["params"]["x"] == pytest.approx(0.3, abs=0.05)


def test_the_users_subdir_is_kept_and_never_shared(project):
    project.sweep(X, "n=choice(5)", "hydra.sweep.subdir='n${n}'", "hydra.job.chdir=true", n_trials=2)
    assert [event["folder"] for event in project.events()] == [str(project.folder / name) for name in ("n5", "n5_2")]
    assert project.states() == ["completed"] * 2


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ([], "nothing to sweep"),
        (["optimizer.momentun=interval(0,1)"], "Did you mean 'optimizer.momentum'?"),
        (["optimizer=sgd,adma"], "Did you mean 'adam'?"),
        (["optimizer=sgd,adam", "optimizer.momentum=interval(0,1)"], "`optimizer.momentum: optimizer != adam`"),
        (["+x=1,2"], "already at 'x'"),
        (["x=tag(lg,interval(1,2))"], "Did you mean 'log'?"),
        ([X, "+hydra.sweeper.n_trails=3"], "Did you mean 'n_trials'?"),
        ([X, "hydra.sweeper.n_jobs=0"], "n_jobs must be a whole number, at least 1"),
        ([X, "hydra.sweeper.timeout=1h"], "timeout must be seconds"),
        ([X, "hydra.sweeper.direction=maximise"], "Did you mean 'maximize'?"),
        ([X, "hydra.sweeper.gpus=2"], "a list of ids"),
        (["+hydra.sweeper.params.x=[1,2]"], "choice(1,2)"),
    ],
)
def test_bad_input_is_refused_before_training(project, overrides, message):
    assert message in project.refusal(*overrides)
    assert not project.folder.exists()


def test_a_value_that_a_schema_rejects_is_refused(project):
    schema = "@dataclass\nclass Typed:\n    n: int = 1\n\nConfigStore.instance().store('toy_schema', Typed)\nCALLS = []"
    imports = "from dataclasses import dataclass\nfrom hydra.core.config_store import ConfigStore\n"
    project.edit("toy.py", "CALLS = []", imports + schema)
    project.edit("toy.py", 'config_name="toy"', 'config_name="toy_schema"')
    assert "does not accept n=many" in project.refusal("n=1,2,many")


def test_a_misspelt_objective_stops_the_sweep_and_lists_the_metrics(project):
    text = project.sweep(X, "reports=mapping", objectives="{eror:minimize}", code=1)
    assert "It reported: error, size, x. Did you mean 'error'?" in text
    assert "Traceback" not in text
    assert len(project.events()) == 1


def test_a_plain_hydra_app_loads_nothing_of_ours(project):
    project.edit("toy.py", "    main()", "    main()\n    print(*sys.modules)")
    modules = project.run([sys.executable, "toy.py"]).split()
    assert "hydra_plugins.torchbo_sweeper" in modules
    assert not {"torch", "numpy", "torchbo"} & set(modules)


def test_outside_a_trial_the_lightning_entry_points_add_and_load_nothing():
    code = (
        "import sys, torchbo.lightning as ours; "
        "print(ours.lightning_callbacks(), ours.pytorch_lightning_callbacks(), {'torch', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[] [] set()"
