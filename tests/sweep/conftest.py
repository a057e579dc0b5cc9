"""Runs the apps in `apps/` as a user would: from a shell, in a folder of their own."""

import csv
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from omegaconf import OmegaConf

PATIENCE = 240  # Seconds. Only a broken test waits this long.


class Project:
    def __init__(self, home):
        self.home, self.folder = home, home / "sweep"
        shutil.copytree(Path(__file__).parent / "apps", home, ignore=shutil.ignore_patterns("__pycache__"))
        inherited = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
        self.environment = inherited | {"TOY_HOME": str(home), "OMP_NUM_THREADS": "1"}
        self._started = []

    def command(self, overrides, app, settings):
        """Keyword arguments are keys under hydra.sweeper. The random strategy keeps torch out of most tests."""
        settings = {"strategy": "random", "n_trials": 4, "seed": 0} | settings
        words = [f"hydra.sweeper.{key}={value}" for key, value in settings.items() if value is not None]
        return [sys.executable, app, "hydra/sweeper=torchbo", "hydra.sweep.dir=sweep", *words, *overrides, "-m"]

    def launch(self, command):
        output = self.home / f"output-{len(self._started)}"
        with output.open("w") as file:
            process = subprocess.Popen(
                command,
                shell=isinstance(command, str),
                cwd=self.home,
                env=self.environment,
                stdout=file,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        process.output = output
        self._started.append(process)
        return process

    def finish(self, process, code=0):
        process.wait(PATIENCE)
        text = process.output.read_text()
        assert process.returncode == code, text
        return text

    def run(self, command, code=0):
        return self.finish(self.launch(command), code)

    def start(self, *overrides, app="toy.py", **settings):
        return self.launch(self.command(overrides, app, settings))

    def sweep(self, *overrides, app="toy.py", code=0, **settings):
        return self.finish(self.start(*overrides, app=app, **settings), code)

    def refusal(self, *overrides, **settings):
        """The message of a sweep that must stop before it trains, with no traceback."""
        before = self.events()
        text = self.sweep(*overrides, code=1, **settings)
        assert "Traceback" not in text, text
        assert self.events() == before
        return text

    def events(self, kind="start"):
        journal = self.home / "journal"
        lines = journal.read_text().split("\n")[:-1] if journal.exists() else []
        return [entry for entry in map(json.loads, lines) if entry["event"] == kind]

    def rows(self):
        with (self.folder / "trials.csv").open(newline="", encoding="utf-8-sig") as file:
            return list(csv.DictReader(file))

    def states(self):
        return [row["state"] for row in self.rows()] if (self.folder / "trials.csv").exists() else []

    def results(self):
        return OmegaConf.to_container(OmegaConf.load(self.folder / "optimization_results.yaml"))

    def open_gate(self, *names):
        for name in names:
            (self.home / f"open-{name}").touch()

    def edit(self, file, old, new):
        text = (self.home / file).read_text()
        assert old in text
        (self.home / f"{file}.new").write_text(text.replace(old, new))
        (self.home / f"{file}.new").replace(self.home / file)

    def wait_until(self, holds):
        deadline = time.monotonic() + PATIENCE
        while not holds():
            assert time.monotonic() < deadline, self._started[-1].output.read_text()
            time.sleep(0.02)

    def wait_for_starts(self, count):
        self.wait_until(lambda: len(self.events()) >= count or self._started[-1].poll() is not None)
        assert len(self.events()) >= count, self._started[-1].output.read_text()

    def processes(self):
        """Every live process that came from this project's commands."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("TOY_HOME") == str(self.home):
                    found.append(process)
        return found

    def printed_command(self, text, heading):
        lines = text.splitlines()
        return next(lines[index + 1].strip() for index, line in enumerate(lines) if heading in line)


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "my project")
    yield project
    for process in project.processes():
        with suppress(psutil.Error):
            process.kill()
    for process in project._started:
        process.wait()
