import csv
from pathlib import Path

import pytest

import torchbo as tb

DEFINITION = """
params:
  heat: interval(20, 120)
  stir rate: [100, 200, 400]
  base: [KOH, "=NaH"]
objectives: {yield: maximize}
constraints: [cost <= 5]
strategy: random
seed: 1
"""


@pytest.fixture
def batch(torchbo):
    Path("lab.yaml").write_text(DEFINITION)
    torchbo("init lab.yaml")
    torchbo("ask lab.db -n 3 -o batch.csv")
    with Path("batch.csv").open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def tell(torchbo):
    def run(rows, flags="", fails=False):
        with Path("filled.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        return torchbo(f"tell lab.db filled.csv --json {flags}", fails)

    return run


def trials():
    return tb.Study.load("lab.db").trials


def filled(rows, **cells):
    return [row | {"yield": 10 + number, "cost": 1} | cells for number, row in enumerate(rows)]


def test_a_batch_is_told_once(batch, tell, torchbo):
    assert list(batch[0]) == ["trial", "heat", "stir rate", "base", "yield", "cost"]
    asked = [trial.params for trial in trials()]
    assert tell(filled(batch)) == {"recorded": [0, 1, 2], "known": 0, "empty": 0}
    before = trials()
    assert [trial.params for trial in before] == asked
    assert tell(filled(batch)) == {"recorded": [], "known": 3, "empty": 0}
    assert trials() == before
    assert torchbo("best lab.db --json")["metrics"] == {"yield": 12, "cost": 1}


@pytest.mark.parametrize("numbers", [{}, {"trial": ""}])
def test_a_sheet_is_filled_in_over_days_and_rounded_by_a_spreadsheet(batch, tell, torchbo, numbers):
    rows = [row | {"heat": f"{float(row['heat']):.9g}"} | numbers for row in batch]
    assert tell([rows[0] | {"yield": 10}, rows[1] | {"yield": "failed"}, rows[2]])["recorded"] == [0, 1]
    assert [trial["trial"] for trial in torchbo("ask lab.db --pending --json")["trials"]] == [2]
    rows = filled(rows)
    rows[1] |= {"yield": "failed", "cost": ""}
    assert tell(rows) == {"recorded": [0, 2], "known": 1, "empty": 0}
    assert [trial.state for trial in trials()] == ["completed", "failed", "completed"]
    assert trials()[0].metrics == {"yield": 10, "cost": 1}
    assert trials()[0].params["heat"] == float(batch[0]["heat"])


def test_a_setting_is_recorded_as_it_was_run(batch, tell):
    rows = filled([row | {"heat": round(float(row["heat"]))} for row in batch])
    tell(rows)
    assert [trial.params["heat"] for trial in trials()] == [row["heat"] for row in rows]
    assert tell(rows)["recorded"] == []


def test_own_experiments_and_their_replicates_are_added_once(batch, tell):
    rows = [{"heat": 50, "stir rate": 100, "base": "KOH", "yield": value, "cost": 1} for value in (7, 7, 8)]
    assert tell(rows)["recorded"] == [3, 4, 5]
    assert tell([row | {"page": 12} for row in rows])["recorded"] == []


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"yield": "12 g"}, "row 4, column 'yield': '12 g' is not a number"),
        ({"trial": 7}, "row 4: the study has no trial 7"),
        ({"trial": 0}, "row 4: trial 0 is in row 2 too"),
        ({"heat": 20}, "row 4: trial 2 has heat ="),
    ],
)
def test_one_bad_row_records_nothing(batch, tell, cells, message):
    rows = filled(batch)
    rows[2] |= cells
    assert message in tell(rows, fails=True)
    assert {trial.state for trial in trials()} == {"running"}


def test_a_result_is_corrected_only_on_request(batch, tell):
    tell(rows := filled(batch))
    rows[1]["yield"] = 11.00001
    assert "trial 1 has yield = 11.0, not 11.00001. If the sheet is right, use --overwrite" in tell(rows, fails=True)
    assert tell(rows, "--overwrite")["recorded"] == [1]
    assert [trial.metrics["yield"] for trial in trials()] == [10, 11.00001, 12]


def test_an_unfilled_sheet_is_pointed_out_and_never_replaced(batch, torchbo):
    assert "holds no result. Fill in yield, cost" in torchbo("tell lab.db batch.csv", fails=True)
    assert "exists already" in torchbo("ask lab.db -o batch.csv", fails=True)
    assert "no folder" in torchbo("ask lab.db -o nowhere/batch.csv", fails=True)
    assert len(trials()) == 3


def test_init_again_widens_the_space_and_keeps_the_results(batch, tell, torchbo):
    tell(filled(batch))
    Path("lab.yaml").write_text(DEFINITION.replace("120", "150") + "n_trials: 3")
    assert "real from 20 to 150" in torchbo("init lab.yaml")
    assert torchbo("status lab.db --json")["completed"] == 3
    assert "has reached n_trials=3" in torchbo("ask lab.db", fails=True)


def test_init_leaves_a_sweeps_study_alone(batch, torchbo):
    tb.Study.load("lab.db", writable=True).remember(app_config={})
    assert "a Hydra sweep's study" in torchbo("init lab.yaml", fails=True)


def test_a_pool_and_a_head_start_beside_the_definition(torchbo):
    (folder := Path("lab")).mkdir()
    (folder / "pool.csv").write_text("dose;salt\n0,5;NaCl\n1,5;KCl\n2,5;NaCl\n3,5;KCl\n")
    (folder / "old.csv").write_text("dose,salt,value\n0.5,NaCl,1\n3.5,KCl,\n")
    (folder / "lab.yaml").write_text("{pool: pool.csv, start_from: old.csv, strategy: random}")
    torchbo("init lab/lab.yaml")
    torchbo("init lab/lab.yaml")
    doses = [trial["params"]["dose"] for trial in torchbo("ask lab/lab.db -n 9 --json")["trials"]]
    assert (doses[0], sorted(doses[1:])) == (3.5, [1.5, 2.5])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs `params`"),
        ("params: [", "as YAML"),
        ("params: {x: [1, 2], x: [3]}", "duplicate key"),
        ("params: {x: 5}", "Cannot read 5 as the values of the parameter 'x'"),
        ("params: {x: 'interval(1'}", "Cannot read 'interval(1'"),
        ("params: {x: 'interval(2, 1)'}", "The parameter 'x': in interval(2, 1): The range"),
        ("params: {x: [1, 2]}\nobjective: {y: minimize}", "Did you mean 'objectives'"),
        ("pool: nowhere.csv", "Cannot read nowhere.csv"),
    ],
)
def test_a_bad_definition_makes_no_study(torchbo, text, message):
    Path("lab.yaml").write_text(text)
    assert message in torchbo("init lab.yaml", fails=True)
    assert not Path("lab.db").exists()
