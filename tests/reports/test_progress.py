import io
import subprocess
import sys

import pytest

import torchbo as tb
from torchbo.reports import LiveReport, Progress
from torchbo.reports.summary import standing


@pytest.fixture
def study():
    return tb.Study({"x": tb.Float(0, 1)}, objectives={"[red]loss": "minimize"}, n_trials=10, strategy="random")


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_log_gets_one_plain_line_for_each_trial_that_ends(study):
    with Progress(log := io.StringIO()) as progress:
        first, second = study.ask(2)
        progress.update(study)
        study.tell(first, 0.25)
        study.fail(second, "crashed")
        progress.update(study)
        study.ask()
        progress.update(study)
    assert log.getvalue().splitlines() == [
        "0/10 done, 2 running | no result yet",
        "2/10 done (1 failed) | best [red]loss 0.25 (trial 0)",
    ]


def test_a_terminal_gets_one_line_that_is_redrawn(study, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    stdout = sys.stdout
    with Progress(screen := Terminal()) as progress:
        progress.update(study)
        study.tell(study.ask()[0], 0.25)
        progress.say("trial 0 ended\x1b]0;title\x07")
        progress.update(study)
        assert sys.stdout is stdout
    erased = screen.getvalue().split("\x1b[2K")
    assert any(part.startswith("trial 0 ended\\x1b]0;title\\x07\n") for part in erased)
    assert any("1/10 done | best [red]loss 0.25" in part and "0/10" not in part for part in erased)


def test_time_left_allows_for_the_trials_that_run_at_once(study, monkeypatch):
    monkeypatch.setattr("time.time", lambda: now)
    now = 1000.0
    trials = study.ask(2)
    now += 600
    for trial in trials:
        study.tell(trial, 1.0)
    study.ask(2)
    now += 120
    assert standing(study).seconds_left == 480 + 3 * 600
    assert str(standing(study)).endswith("about 38 min left")


def test_a_live_report_is_refreshed_only_with_news_and_as_its_cost_allows(study, tmp_path, monkeypatch):
    now, written = 0.0, []

    def write(*_, **__):
        nonlocal now
        written.append(now)
        now += 3

    monkeypatch.setattr("torchbo.reports.live.write_report", write)
    live = LiveReport(tmp_path / "report.html", clock=lambda: now)
    for now, news in [(0, True), (50, True), (101, False), (500, False), (501, True)]:  # noqa: B007
        study.ask(int(news))
        live.refresh(study)
    assert written == [0, 101, 501]


def test_a_report_that_cannot_be_written_does_not_end_a_sweep(study, tmp_path, caplog):
    LiveReport(tmp_path / "gone" / "report.html").refresh(study)
    assert "Could not write" in caplog.text


def test_progress_and_a_report_without_a_model_load_no_torch(tmp_path):
    code = """import sys, torchbo as tb, torchbo.reports as reports
study = tb.Study({"x": tb.Float(0, 1)})
for x in range(9):
    study.add({"x": x / 9}, x)
reports.Progress().update(study)
assert not {"plotly", "rich"} & sys.modules.keys()
reports.write_report(study, "report.html", model=False)
assert not {"torch", "scipy"} & sys.modules.keys()"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
