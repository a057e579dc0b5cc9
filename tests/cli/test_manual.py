"""Runs the manual's shell and Python blocks, in order, in a folder that has the examples."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import torchbo as tb

ROOT = Path(__file__).parents[2]


def blocks(page, languages):
    return re.findall(rf"^```({languages})\n(.*?)^```", (ROOT / "docs" / page).read_text("utf-8"), re.M | re.S)


def run_page(page, torchbo):
    for folder in ("examples", "conf"):
        Path(folder).symlink_to(ROOT / folder)
    for language, code in blocks(page, "sh|python"):
        if language == "python":
            exec(code, {})
            continue
        for program, _, arguments in (line.partition(" ") for line in code.splitlines()):
            if program == "torchbo":
                torchbo(arguments)
            else:
                assert program == "python"
                subprocess.run([sys.executable, *shlex.split(arguments)], check=True, stdout=subprocess.DEVNULL)


def test_the_command_line_page(torchbo):
    run_page("command-line.md", torchbo)
    ours, continued = tb.Study.load("coupling.db"), tb.Study.load("continued.db")
    assert [trial.state for trial in ours.trials] == ["completed"] * 8 + ["running"] * 4
    assert continued.best.params == ours.best.params
    assert blocks("command-line.md", "yaml")[0][1] in Path("examples/by_hand/coupling.yaml").read_text("utf-8")


def test_the_report_page(torchbo):
    run_page("report.md", torchbo)
    winner = torchbo("best mixture --json")["front"][0]
    assert Path(winner["folder"]).is_dir()
    assert winner["command"] in Path("mixture/report.html").read_text("utf-8")
    command = [sys.executable, *shlex.split(winner["command"])[1:]]
    assert str(winner["metrics"]["log_likelihood"])[:8] in subprocess.check_output(command, text=True)
