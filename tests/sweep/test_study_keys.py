"""Keys that reach `Study`: start_from, beliefs, repeats and pool. And the report."""

import csv

import pytest

from torchbo import Study

X = "x=interval(0,1)"


def configs(project, *names):
    return [tuple(event["config"][name] for name in names) for event in project.events()]


@pytest.mark.parametrize(
    ("overrides", "settings", "first"),
    [
        ([X, "optimizer=adam,sgd", "item=1,null"], {}, True),
        ([X], {"start_from": "[]"}, False),
        ([X, "n=2,3"], {}, False),
        ([X, "n=1,2"], {"constraints": "['x * n <= 0.4']"}, False),
    ],
)
def test_the_configs_own_values_run_first_if_the_search_could_propose_them(project, overrides, settings, first):
    project.sweep(*overrides, n_trials=1, **{"start_from": None} | settings)
    own = (0.5, None, {"name": "sgd", "momentum": 0.9})
    assert (configs(project, "x", "item", "optimizer") == [own]) == first


def test_results_from_a_sheet_and_an_earlier_sweep_count_without_running(project):
    (project.home / "old.csv").write_text("x,value\n0.3,0.5\n0.7,\n")
    text = project.sweep(X, n_trials=1, start_from="old.csv")
    assert configs(project, "x") == [(0.7,)]
    assert (project.results()["best_value"], project.results()["best_folder"]) == (0.5, None)
    assert "Best: trial 0, value=0.5, an earlier result" in text

    project.sweep(X, "hydra.sweep.dir=later", n_trials=1, start_from="[sweep,{x:0.25}]")
    project.folder = project.home / "later"
    assert [row["x"] for row in project.rows()] == ["0.3", "0.7", "0.25"]


def test_beliefs_reach_the_study_under_dotted_names(project):
    belief = "{optimizer:{momentum:{value:0.5,width:0.1}}}"
    project.sweep("optimizer.momentum=interval(0,1)", strategy="gp", beliefs=belief, n_trials=1, start_from=None)
    assert Study.load(project.folder).definition.hunches["optimizer.momentum"].width == 0.1


def test_repeats_are_passed_averaged_and_resumed(project):
    text = project.sweep(X, repeats="{n:[1,3]}", n_trials=1)
    assert "[2/2]" in text
    project.edit("conf/toy.yaml", "n: 1", "n: 7")
    project.sweep(X, repeats="{n:[1,3]}", n_trials=2)
    runs = configs(project, "x", "n")
    assert runs == [(x, n) for x in (runs[0][0], runs[2][0]) for n in (1, 3)]
    results = project.results()
    assert list(results["best_params"]) == ["x"]
    assert results["best_value"] == pytest.approx(min((x - 0.3) ** 2 for x, _ in runs) + 2)


def test_a_pool_is_run_row_by_row_and_its_text_stays_text(project):
    (project.home / "pool.csv").write_text('x,optimizer,+note\n0.1,adam,${oc.env:HOME}\n0.2,sgd,"a,b"\n')
    project.sweep(pool="pool.csv", start_from=None)
    ran = sorted((x, optimizer["name"], note) for x, optimizer, note in configs(project, "x", "optimizer", "note"))
    assert ran == [(0.1, "adam", "${oc.env:HOME}"), (0.2, "sgd", "a,b")]


def test_epal_labels_the_pool_and_the_report_has_its_model(project):
    (project.home / "pool.csv").write_text("x,n\n" + "".join(f"{x / 10},{n}\n" for x in range(10) for n in (1, 2)))
    settings = {"strategy": "{name:epal,epsilon:0.05}", "direction": "[minimize,minimize]", "n_startup": 6}
    project.sweep("reports=pair", pool="pool.csv", n_trials=9, n_jobs=2, **settings)
    with (project.folder / "labelled_pool.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 20
    assert {row["label"] for row in rows} <= {"pareto", "discarded", "unclassified"}
    assert (rows[1]["x"], rows[1]["n"]) == ("0.0", "2")
    assert "importance" in (project.folder / "report.html").read_text().partition("<script>")[0].lower()


@pytest.mark.parametrize(
    ("overrides", "header", "settings", "message"),
    [
        ([], "x,optimizer.momentun", {"pool": "pool.csv"}, "Did you mean 'optimizer.momentum'?"),
        ([], "x,hydra.sweep.dir", {"pool": "pool.csv"}, "not a key of the app's config"),
        (["n=1,2"], "x,scale", {"pool": "pool.csv"}, "Remove the sweep of n"),
        ([], "", {"pool": "gone.csv"}, "There is no file"),
        ([X], "", {"repeats": "{seed:[0,1]}"}, "write +seed"),
        ([X], "", {"repeats": 3}, "like {seed: [0,1,2]}"),
    ],
)
def test_bad_settings_are_refused_before_training(project, overrides, header, settings, message):
    (project.home / "pool.csv").write_text(f"{header}\n0.1,0.2\n0.3,0.4\n")
    assert message in project.refusal(*overrides, **settings)


def test_the_report_is_there_from_the_start_and_is_refreshed_by_another_process(project):
    hurry = "import torchbo.reports.live\ntorchbo.reports.live.LEAST_SECONDS = 0\ntorchbo.reports.live.SHARE = 1\n"
    project.edit("toy.py", "CALLS = []", f"{hurry}CALLS = []")
    report = project.folder / "report.html"
    sweep = project.start(X, "gated=true", n_trials=2)
    project.wait_until(report.exists)
    project.open_gate(0)
    project.wait_until(lambda: "1/2 done" in report.read_text())
    assert "python toy.py" in report.read_text()
    project.open_gate(1)
    text = project.finish(sweep)
    assert "2/2 done" in report.read_text()
    assert len([line for line in text.splitlines() if "/2" in line.partition(" ")[0]]) == 2


def test_a_report_that_cannot_be_written_does_not_fail_the_sweep(project):
    (project.folder / "report.html").mkdir(parents=True)
    assert "Could not write" in project.sweep(X, n_trials=1)
    assert project.states() == ["completed"]
