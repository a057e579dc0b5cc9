"""Keeps a report current during a sweep, at a small share of the sweeper's time."""

import logging
import time
from collections.abc import Callable
from pathlib import Path

from torchbo.reports.page import write_report
from torchbo.reports.winners import Describe
from torchbo.study import Study

log = logging.getLogger(__name__)
LEAST_SECONDS = 10.0
SHARE = 0.03  # of the time, at most, goes to refreshing


class LiveReport:
    def __init__(
        self, path: Path, describe: Describe | None = None, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._path, self._describe, self._clock = path, describe, clock
        self._due = clock()
        self._states: list[str] | None = None

    def refresh(self, study: Study) -> None:
        """Writes the report if trials have started or ended, and it is time. Otherwise it costs almost nothing."""
        if self._clock() >= self._due and self._states != [trial.state for trial in study.trials]:
            self.write(study)

    def write(self, study: Study, *, model: bool = True) -> None:
        """Writes it now. A report that fails is logged, since it is no reason to lose a sweep."""
        began = self._clock()
        self._states = [trial.state for trial in study.trials]
        try:
            write_report(study, self._path, describe=self._describe, model=model)
        except Exception as error:
            log.warning("Could not write %s: %r", self._path, error)
        self._due = began + max(LEAST_SECONDS, (self._clock() - began) / SHARE)
