import io
import subprocess
import sys
from types import SimpleNamespace

import pytest

import torchbo as tb
from torchbo.reports.live import LiveReport
from torchbo.reports.summary import standing
from torchbo.reports.terminal import Progress


@pytest.fixture
def study():
    return tb.Study({"x": tb.Float(0, 1)}, objectives={"[red]loss": "minimize"}, n_trials=10, strategy="random")


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_log_gets_only_the_lines_that_are_said(study):
    with Progress(log := io.StringIO()) as progress:
        study.tell(study.ask()[0], 0.25)
        progress.say("trial 0 ended")
        progress.update(study)
    assert log.getvalue() == "trial 0 ended\n"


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
    now, started = 0.0, []

    def start(*_, **__):
        started.append(now)
        return SimpleNamespace(pid=0, poll=lambda began=now: 0 if now >= began + 3 else None)

    monkeypatch.setattr("torchbo.reports.live.time", SimpleNamespace(monotonic=lambda: now))
    monkeypatch.setattr("torchbo.reports.live.write_report", start)
    monkeypatch.setattr("subprocess.Popen", start)
    monkeypatch.setattr("os.setpriority", lambda *_: None)
    live = LiveReport(tmp_path / "report.html", (tmp_path, "study"), None, False)
    for now, news in [(0, 1), (5, 1), (11, 0), (14, 1), (110, 0), (112, 0), (115, 0), (500, 0), (501, 1)]:  # noqa: B007
        study.ask(news)
        live.refresh(study)
    assert started == [0, 11, 112, 501]


def test_a_report_that_cannot_be_written_does_not_end_a_sweep(study, tmp_path, caplog):
    LiveReport(tmp_path / "gone" / "report.html", (tmp_path, "study"), None, False).refresh(study)
    assert "Could not write" in caplog.text


def test_progress_and_a_report_without_a_model_load_no_torch(tmp_path):
    code = """import sys, torchbo as tb, torchbo.reports as reports
study = tb.Study({"x": tb.Float(0, 1)})
for x in range(9):
    study.add({"x": x / 9}, x)
from torchbo.reports.terminal import Progress
with Progress() as progress:
    progress.update(study)
assert not {"plotly", "rich"} & sys.modules.keys()
reports.write_report(study, "report.html", model=False)
assert not {"torch", "scipy"} & sys.modules.keys()"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
