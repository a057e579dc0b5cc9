"""A study's progress in the terminal."""

import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Self, TextIO

from torchbo.reports.summary import Standing, printable, standing
from torchbo.study import Study
from torchbo.trial import State

if TYPE_CHECKING:
    from rich.live import Live

REDRAW_SECONDS = 5.0  # with no news, only the time left changes


class Progress:
    """On a terminal, one line that stays below what `say` prints. Elsewhere, only what `say` prints.

    It starts no thread and leaves `sys.stdout` alone, so a process may fork inside it.
    """

    def __init__(self, file: TextIO | None = None) -> None:
        self._file = file or sys.stdout
        self._live: Live | None = None
        self._shown: str | None = None
        self._states: list[State] | None = None
        self._stale_at = 0.0

    def __enter__(self) -> Self:
        if self._file.isatty():
            from rich.console import Console
            from rich.live import Live

            console = Console(file=self._file)
            if console.is_interactive:
                self._live = Live(
                    console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
                )
                self._live.start()
                console.show_cursor()  # a sweep that is killed could not bring it back
        return self

    def __exit__(self, *_: object) -> None:
        live, self._live = self._live, None
        with suppress(OSError):
            if live:
                live.stop()

    def update(self, study: Study) -> None:
        """Cheap enough to call several times a second."""
        if not self._live:
            return
        states = [trial.state for trial in study.trials]
        if states == self._states and time.monotonic() < self._stale_at:
            return
        self._states, self._stale_at = states, time.monotonic() + REDRAW_SECONDS
        now = standing(study)
        # A closed terminal, or a log on a full disk, is no reason to lose a sweep.
        with suppress(OSError):
            if self._shown != str(now):
                self._shown = str(now)
                self._draw(self._live, now)

    def say(self, text: str) -> None:
        """Prints above the line of progress."""
        with suppress(OSError):
            if self._live:
                self._live.console.out(printable(text), highlight=False)
            else:
                print(text, file=self._file, flush=True)

    @staticmethod
    def _draw(live: "Live", now: Standing) -> None:
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        line = Table.grid(padding=(0, 1))
        bar = [ProgressBar(now.planned, now.done, width=10)] if now.planned else []
        line.add_row(*bar, Text(str(now)))
        live.update(line, refresh=True)
