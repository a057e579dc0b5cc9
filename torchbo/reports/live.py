"""Keeps a report current during a sweep, at a small share of the sweeper's time."""

import logging
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from torchbo.reports.page import write_report
from torchbo.reports.winners import Describe, describe_from_files
from torchbo.study import Study
from torchbo.trial import State

log = logging.getLogger(__name__)
LEAST_SECONDS = 10.0
SHARE = 0.03  # of the time, at most, goes to refreshing


class LiveReport:
    """Refreshes are left to a process that reads the stored study, so that they hold nothing up."""

    def __init__(self, path: Path, stored: tuple[Path, str], describe: Describe | None, model: bool) -> None:
        """`stored` is the study's file and its name there."""
        self.path, self._describe = path, describe
        self._command = [sys.executable, "-m", __name__, *map(str, stored), str(path), "model" * model]
        self._began = self._due = time.monotonic()
        self._states: list[State] | None = None
        self._process: subprocess.Popen[bytes] | None = None

    def refresh(self, study: Study) -> None:
        """Writes the report if trials have started or ended, and it is time. Otherwise it costs almost nothing."""
        if self._process:
            if self._process.poll() is None:
                return
            self._process = None
            self._rest()
        if time.monotonic() < self._due or self._states == (states := [trial.state for trial in study.trials]):
            return
        if self._states is None:
            # The first page, without a model, costs less than starting a process.
            self.write(study, model=False)
            self._due = self._began + LEAST_SECONDS
            return
        self._began, self._states = time.monotonic(), states
        try:
            # In a session of its own, Ctrl-C leaves it to us to end it. Whatever fails there, `write` will report.
            self._process = subprocess.Popen(
                self._command,
                env=os.environ | {"OMP_NUM_THREADS": "1"},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            os.setpriority(os.PRIO_PROCESS, self._process.pid, 19)  # so that it takes no time from trials
        except OSError as error:
            log.warning("Could not refresh %s: %r", self.path, error)
            self._rest()

    def write(self, study: Study, *, model: bool = True) -> None:
        """Writes it now. A report that fails is logged, since it is no reason to lose a sweep."""
        self.close()
        self._began, self._states = time.monotonic(), [trial.state for trial in study.trials]
        try:
            write_report(study, self.path, describe=self._describe, model=model)
        except Exception as error:
            log.warning("Could not write %s: %r", self.path, error)
        self._rest()

    def close(self) -> None:
        """Ends a refresh that is under way, which would otherwise replace a newer page."""
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None
            with suppress(OSError):
                for partial in self.path.parent.glob(f".{self.path.name}.*.part"):
                    partial.unlink()

    def _rest(self) -> None:
        self._due = self._began + max(LEAST_SECONDS, (time.monotonic() - self._began) / SHARE)


def _write_stored(storage: str, study_name: str, path: str, model: str) -> None:
    study = Study.load(storage, study_name)
    write_report(study, path, describe=describe_from_files(study, Path(storage)), model=bool(model))


if __name__ == "__main__":
    _write_stored(*sys.argv[1:])
