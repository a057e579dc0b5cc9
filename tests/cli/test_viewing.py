import subprocess
import sys
from pathlib import Path

import pytest

import torchbo as tb


def stored(path="torchbo.db", **options):
    options = {"objectives": {"loss": "minimize"}, "strategy": "random"} | options
    study = tb.Study({"x": tb.Float(0, 1)}, n_trials=6, storage=path, **options)
    first, second, third, _ = study.ask(4)
    study.tell(first, {"loss": 2, "time": 1, "norm": float("nan")})
    study.tell(second, {"loss": 1, "time": 2, "norm": float("inf")})
    study.fail(third, "crashed\x1b[2J")
    return study


def test_status_and_best(torchbo):
    study = stored()
    status = torchbo("status . --json")
    assert [status[key] for key in ("completed", "failed", "running", "planned")] == [2, 1, 1, 6]
    assert status["best"] == torchbo("best torchbo.db --json")
    assert status["best"]["params"] == study.best.params
    assert "3/6 done (1 failed), 1 running | best loss 1 (trial 1)" in torchbo("status .")
    assert "crashed\\x1b[2J" in torchbo("status .")
    assert torchbo("best .").startswith("Trial 1: loss = 1\n  x = ")


def test_best_gives_the_front_or_the_nearest_misses(torchbo):
    stored(study_name="front", objectives={"loss": "minimize", "time": "minimize"})
    stored(study_name="limited", constraints=["time <= 0"])
    assert "Name one of: front, limited" in torchbo("best .", fails=True)
    assert [entry["trial"] for entry in torchbo("best . --study-name front --json")["front"]] == [1, 0]
    assert "nearest misses:\n  trial 0: loss = 2, time = 1" in torchbo("best . --study-name limited", fails=True)


def test_commands_leave_a_running_sweep_alone(torchbo):
    study = stored()
    Path("more.csv").write_text("x,loss\n0.5,0\n")
    before = Path("torchbo.db").read_bytes()
    with study.exclusive():
        for line in ("status .", "best .", "report .", "export . trials.csv", "export ."):
            assert torchbo(line)
        assert "is busy" in torchbo("import . more.csv", fails=True)
    assert "never replaced" in torchbo("export . torchbo.db --force", fails=True)
    assert "must end in .html" in torchbo("report . -o torchbo.db", fails=True)
    assert Path("torchbo.db").read_bytes() == before
    assert Path("report.html").exists()


def test_an_exported_sheet_is_imported_once(torchbo):
    study = stored()
    torchbo("export . trials.csv")
    assert "exists already" in torchbo("export . trials.csv", fails=True)
    assert "Run torchbo init first" in torchbo("import other.db trials.csv", fails=True)
    tb.Study(study.space.parameters, objectives={"loss": "minimize"}, storage="other.db")
    assert torchbo("import other.db trials.csv --json")["recorded"] == [0, 1]
    assert torchbo("import other.db trials.csv --json")["recorded"] == []
    assert [repr((t.params, t.metrics)) for t in tb.Study.load("other.db").trials] == [
        repr((t.params, t.metrics)) for t in study.trials[:2]
    ]


def test_a_path_without_a_study_is_an_error_and_stays_empty(torchbo):
    for command in ("status", "best", "report", "export", "ask"):
        assert "There is no study at" in torchbo(f"{command} missing", fails=True)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("strategy", ["gp", "epal"])
def test_quick_commands_load_nothing_heavy(tmp_path, strategy):
    stored(tmp_path / "torchbo.db", objectives={"loss": "minimize", "time": "minimize"}, strategy=strategy)
    code = """import sys
from torchbo.cli import main
assert "numpy" not in sys.modules
assert main(["status", "."]) == main(["best", "."]) == 0
heavy = {"torch", "pandas", "scipy", "plotly", "rich", "hydra", "optuna"} & sys.modules.keys()
assert not heavy, heavy"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
