import csv
import re

from hypothesis import given, settings
from hypothesis import strategies as st

import torchbo as tb
from torchbo.parameters import identity
from torchbo.sheets import read_results, read_rows, write_trials

TEXT = st.text(st.sampled_from("=+-@'\" \t\r\n;,.|aAé01"), max_size=6) | st.sampled_from(["null", "True", "1", "n/a"])
VALUES = TEXT | st.none() | st.booleans() | st.integers(-2, 2000) | st.floats(-9, 9) | st.lists(TEXT, max_size=2)
NAMES = st.sampled_from(["=cmd()", "trial", "state", "cause", "a;b", "T", "t", " x", "-y", "1", "µ"])


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(
    values=st.lists(VALUES, min_size=1, max_size=5, unique_by=identity),
    names=st.lists(NAMES, min_size=2, max_size=2, unique=True),
    metric=NAMES,
    number=st.floats(-1e300, 1e300),
)
def test_what_is_written_reads_back_and_is_no_formula(tmp_path_factory, values, names, metric, number):
    space = {names[0]: tb.Choice(values), names[1]: tb.Float(-1e300, 1e300)}
    study = tb.Study(space, objectives={metric: "minimize"}, strategy="random")
    for value in values:
        study.add({names[0]: value, names[1]: number}, {metric: number, "extra": 1.234})
    path = tmp_path_factory.getbasetemp() / "trials.csv"
    write_trials(path, study.trials, study.space, study.goals)

    found = [tb.Trial(0, params, metrics=metrics) for params, metrics in read_results(path, study.space, study.goals)]
    assert [repr((trial.params, trial.metrics)) for trial in found] == [
        repr((trial.params, trial.metrics)) for trial in study.trials
    ]
    for delimiter in ",;\t":
        with path.open(encoding="utf-8-sig", newline="") as file:
            cells = [cell for row in csv.reader(file, delimiter=delimiter) for cell in row]
        assert not [cell for cell in cells if re.match(r"\s*[=+@]|-(?![\d.]+(e[-+]\d+)?(,|$))", cell)]


def test_only_completed_trials_read_back_as_results(tmp_path):
    study = tb.Study({"x": tb.Float(0, 1)}, repeats={"seed": [1, 2]}, strategy="random")
    done, failed, stopped, _ = study.ask(4)
    study.tell(done, 1.0)
    study.fail(failed, "=boom\nline two", {"value": 0.0})
    study.tell(stopped, 0.0, stopped=True)
    write_trials(path := tmp_path / "trials.csv", study.trials, study.space, study.goals)

    assert read_results(path, study.space, study.goals, {"seed": [1, 2]}) == [(done.params, {"value": 1.0})]
    rows = read_rows(path, study.space, study.goals)
    assert [(row.trial, row.state, row.cause) for row in rows] == [(t.number, t.state, t.cause) for t in study.trials]
    assert [file.name for file in tmp_path.iterdir()] == ["trials.csv"]
