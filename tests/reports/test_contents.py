import numpy as np
import pandas
import pytest
from reports import studies

import torchbo as tb
from torchbo.reports import figures, write_report
from torchbo.reports.contents import sections
from torchbo.reports.findings import failures_by_cause
from torchbo.reports.trial_charts import assign_slots


def run(function, count=20, space=None, **options):
    study = tb.Study(space or {"x": tb.Float(0, 1), "k": tb.Int(1, 4)}, **{"strategy": "random", "seed": 0} | options)
    for trial in study.ask(count):
        study.tell(trial, function(**trial.params))
    return study


def warnings_of(study):
    return " ".join(block.text for block in sections(study)[0].blocks if getattr(block, "warning", False))


def trace(figure, name):
    return next(each for each in figure.data if each.name == name)


def test_figures_of_one_objective():
    study = studies.one_objective()
    found = figures(study)
    views = ["progress", "importance", "pair", "pair_uncertainty", "calibration", "curves"]
    slices = {f"slice/loss/{name}" for name in study.space.parameters}
    assert found.keys() == {"timeline", *slices, *(f"{view}/loss" for view in views)}
    assert trace(found["progress/loss"], "best so far").y[-1] == study.best_value
    steps = trace(found["slice/loss/layers"], "model")
    assert list(steps.x[:4]) == [0.5, 1.5, 1.5, 2.5]
    assert list(steps.y[::2]) == list(steps.y[1::2])
    assert {slot for bars in found["timeline"].data for slot in bars.y} == {0, 1, 2, 3}


def test_the_front_and_the_infeasible_trials_are_marked():
    study = studies.several_objectives()
    found = figures(study)
    view = found["pareto/error/latency"]
    assert list(trace(view, "Pareto front").x) == [trial.metrics["error"] for trial in study.pareto_front]
    assert list(trace(view, "infeasible").y) == [t.metrics["latency"] for t in study.trials if t.metrics["area"] > 1]
    volumes = found["hypervolume"].data[0].y
    assert volumes[-1] == 1
    assert (np.diff(volumes) > -1e-12).all()


def test_epal_draws_each_design_of_the_front():
    study = studies.several_objectives(15, strategy={"name": "epal", "n_designs": 200})
    drawn = [each for each in figures(study)["epal/error/latency"].data if each.mode == "markers"]
    assert {each.name: len(each.x) for each in drawn} == study.classify()["label"].value_counts().to_dict()


def test_walsh_shows_the_largest_term_first():
    bits = {name: tb.Choice([0, 1]) for name in ("first", "second", "third", "fourth")}
    study = run(lambda first, second, third, fourth: 5 * (first ^ third) + second, 16, bits, strategy="walsh")
    largest = figures(study)["walsh"].layout.yaxis.ticktext[0]
    assert [name for name in bits if name in largest] == ["first", "third"]


def test_it_says_when_the_best_is_on_a_bound():
    assert "has k at its upper bound, 4. Better" in warnings_of(run(lambda x, k: (x - 0.5) ** 2 - k / 4))
    assert not warnings_of(run(lambda x, k: (x - 0.5) ** 2 + abs(k - 2) / 10, 30))


def test_it_says_when_the_model_is_poor_or_nothing_varies_or_nothing_is_feasible():
    rng = np.random.default_rng(0)
    assert "predicts value poorly" in warnings_of(run(lambda x, k: rng.normal(), 40))
    assert "Every trial gave the same value" in warnings_of(run(lambda x, k: 1.0))
    assert "No trial has met" in warnings_of(run(lambda x, k: {"value": x, "c": 2 + x}, constraints=["c <= 1"]))


def narrowed(path):
    run(lambda x, k: x + k, storage=path / "study.db")
    return tb.Study({"x": tb.Float(0.3, 1), "k": tb.Int(2, 4)}, storage=path / "study.db")


def partial(_):
    study = tb.Study({"x": tb.Float(0, 1)}, objectives={"a": "minimize", "b": "maximize"}, constraints=["c <= 1"])
    for number in range(9):
        study.add({"x": number / 9}, {"abc"[number % 3]: number, "extra": float("inf")})
    return study


AWKWARD = {
    "all failed": lambda _: run(lambda x, k: float("nan"), 6),
    "one trial": lambda _: run(lambda x, k: (x, k), 1, direction=["minimize", "maximize"]),
    "three objectives": lambda _: studies.several_objectives(12, 3),
    "constant objectives": lambda _: run(lambda x, k: (0, 0), 6, direction=["minimize", "maximize"]),
    "huge values": lambda _: run(lambda x, k: 10 ** (200 * x)),
    "repeats": lambda _: run(lambda x, k, seed: x + seed, 12, repeats={"seed": [0, 1]}),
    "odd choices": lambda _: run(
        lambda a, b: len(str(a)), 6, {"a": tb.Choice([None, [1], {}, "", 1]), "b": tb.Int(3, 3)}
    ),
    "huge integers": lambda _: run(lambda a: a, 6, {"a": tb.Int(0, 2**50)}),
    "a narrowed space": narrowed,
    "partial results": partial,
}


@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_studies_have_a_report(case, tmp_path):
    study = AWKWARD[case](tmp_path)
    write_report(study, tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text("utf-8").endswith("</html>\n")
    assert figures(study)


def test_a_pool_has_no_bounds_to_widen():
    study = tb.Study(pool=pandas.DataFrame({"a": range(8), "b": list("xy") * 4}), strategy="random")
    for trial in study.ask(8):
        study.tell(trial, trial.params["a"])
    assert "bound" not in warnings_of(study)


def test_failures_are_grouped_by_cause():
    causes = ["exit code 1", "OOM: 2.5 GiB", "OOM: 14 GiB", "exit code 9"]
    groups = failures_by_cause([tb.Trial(n, {}, "failed", cause=cause) for n, cause in enumerate(causes)])
    assert [[trial.number for trial in group] for group in groups] == [[1, 2], [0], [3]]


def test_a_trial_takes_the_lowest_free_slot():
    assert list(assign_slots([(0, 5), (0, 2), (1, 3), (2, 9), (6, 7), (6, 8)])) == [0, 1, 2, 1, 0, 2]


def test_credentials_stay_out_of_the_report(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hush-environment")
    study = run(lambda x, k: x, 2)
    study.remember(app_config={"{}": {"db.password": "hush-config", "owner": "hush-unused"}})
    (failed,) = study.ask()
    study.annotate(failed, traceback="login('hush-config') with {'api_key': 'hush-mapping'}: hush-environment refused")
    study.fail(failed, "cannot reach postgres://me:hush-address@db/runs")
    command = "python train.py +wandb.api_key=hush-override 'secret=\"hush quoted\"' max_tokens=512 x=0.5"
    write_report(study, tmp_path / "report.html", describe=lambda trial: {"command": command})
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "hush" not in page
    assert "+wandb.api_key=***" in page
    assert "max_tokens=512 x=0.5" in page
