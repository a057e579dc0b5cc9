import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from problems import MIXED, mixed, run

import torchbo as tb
from torchbo.store import FORMAT_VERSION

LOSS = {"objectives": {"loss": "minimize"}}
FIXTURES = Path(__file__).parent / "formats"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "folder" / "study.db"


def test_reopening_at_every_step_proposes_what_an_unbroken_study_does(path):
    seed = tb.Study(MIXED, storage=path, **LOSS).seed
    for _ in range(6):
        study = tb.Study(MIXED, storage=path, **LOSS)
        for trial in study.ask(2):
            tb.Study.load(path, writable=True).tell(trial, mixed(**trial.params))
    unbroken = run(tb.Study(MIXED, seed=seed, n_trials=12, **LOSS), mixed, 2)
    assert [repr((t.params, t.metrics)) for t in tb.Study.load(path).trials] == [
        repr((t.params, t.metrics)) for t in unbroken.trials
    ]


def test_choices_keep_their_types(path):
    values = [1, 1.5, True, "1", None, (64, 64), [2], {3: "a"}, "'; DROP TABLE trials; --"]
    run(tb.Study({"c": tb.Choice(values)}, storage=path, strategy="random"), lambda c: 0)
    study = tb.Study({"c": tb.Choice(values)}, storage=path)
    assert sorted(repr(trial.params["c"]) for trial in study.trials) == sorted(map(repr, values)) and not study.ask()


def test_live_objects_are_choices_only_in_memory(path):
    assert {trial.params["c"] for trial in tb.Study({"c": tb.Choice([min, max])}).ask(3)} == {min, max}
    with pytest.raises(tb.ConfigError, match="Use a name for it"):
        tb.Study({"c": tb.Choice([min, max])}, storage=path)


def test_a_wider_or_narrower_space_keeps_the_history(path):
    before = run(tb.Study(MIXED, n_trials=10, storage=path, **LOSS), mixed).trials
    changed = MIXED | {"layers": tb.Int(3, 9), "kind": tb.Choice(["d", "c", "b", "a"])}
    after = run(tb.Study(changed, n_trials=14, storage=path, **LOSS), mixed).trials
    assert after[:10] == before and [trial.params["layers"] >= 3 for trial in after[10:]] == [True] * 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"objectives": {"loss": "maximize"}}, "has objectives"),
        ({"space": MIXED | {"new": tb.Int(0, 1)}}, r"adds the parameters \['new'\]"),
        ({"space": {"rate": MIXED["rate"]}}, "removes the parameters"),
    ],
)
def test_a_change_that_would_falsify_the_history_is_refused(path, change, message):
    run(tb.Study(MIXED, n_trials=1, storage=path, **LOSS), mixed)
    before = path.read_bytes()
    with pytest.raises(tb.ConfigError, match=message):
        tb.Study(**{"space": MIXED, "storage": path} | LOSS | change)
    assert path.read_bytes() == before


def test_an_interrupted_trial_is_run_again_and_counted_once(path):
    calls = []

    def interrupted(**params):
        calls.append(params)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return mixed(**params)

    with pytest.raises(KeyboardInterrupt):
        tb.Study(MIXED, n_trials=5, storage=path, **LOSS).optimize(interrupted, progress=False)
    (study := tb.Study(MIXED, n_trials=5, storage=path, **LOSS)).optimize(interrupted, progress=False)
    assert len(calls) == 6 and calls[2] == calls[3] and [trial.state for trial in study.trials] == ["completed"] * 5


def test_two_programs_share_a_study_unless_one_holds_it(path):
    first, second = (tb.Study(MIXED, storage=path, **LOSS) for _ in range(2))
    trials = [*first.ask(2), *second.ask(2), *first.ask()]
    assert [trial.number for trial in trials] == [0, 1, 2, 3, 4] and len({trial.key for trial in trials}) == 5
    with first.exclusive():
        with pytest.raises(tb.StorageError, match="busy"):
            second.tell(0, 1.0)
        assert len(tb.Study.load(path).trials) == 5
        assert tb.Study(MIXED, storage=path, study_name="other").trials == []


@pytest.mark.parametrize("stored", [False, True])
def test_a_change_is_recorded_whole_or_not_at_all(path, stored):
    study = tb.Study(MIXED, storage=path if stored else None, **LOSS)
    (trial,) = study.ask()
    with pytest.raises(tb.ConfigError), study.atomic():
        study.tell(trial, 1.0)
        study.extend([(trial.params, 2.0), (trial.params | {"layers": 99}, 3.0)])
    assert study.trials == [trial] and (not stored or tb.Study.load(path).trials == [trial])


@pytest.mark.parametrize(
    ("statement", "message"),
    [("PRAGMA application_id = 0", "another program's database"), ("PRAGMA user_version = 99", "Upgrade torchbo")],
)
def test_a_file_that_is_not_ours_to_write_is_left_alone(path, statement, message):
    tb.Study(MIXED, storage=path)
    with closing(sqlite3.connect(path)) as connection:
        connection.execute(statement)
    before = path.read_bytes()
    with pytest.raises(tb.StorageError, match=message):
        tb.Study(MIXED, storage=path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_format_opens_whole_and_goes_on(tmp_path, version):
    path = shutil.copy(FIXTURES / f"v{version}.db", tmp_path)
    for name, records in json.loads((FIXTURES / f"v{version}.json").read_text()).items():
        study = tb.Study.load(path, name, writable=True)
        assert [
            {key: vars(t)[key] for key in record} for t, record in zip(study.trials, records, strict=True)
        ] == records
        assert study.ask()[0].number == len(records)
