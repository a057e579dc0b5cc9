"""What the scheduler knows of a way to run trials."""

from dataclasses import dataclass
from typing import Any, Protocol

from torchbo.trial_folder import Result, TrialFolder


@dataclass(frozen=True)
class Job:
    """One attempt at a trial."""

    number: int
    overrides: list[str]
    folder: TrialFolder


@dataclass(frozen=True)
class Status:
    """Where a job stands. With `result` or `cut_off` set it is over, and the runner forgets it."""

    seconds: float = 0.0  # How long it has run, not counting time in a queue.
    result: Result | None = None
    queued: bool = False  # It has yet to read the app's config.
    cut_off: bool = False  # Ended through no fault of its own, so it should run again.


class Runner(Protocol):
    def start(self, job: Job) -> dict[str, Any]:
        """Start a job without waiting for it, and return plain facts to store with the trial."""

    def poll(self, wait: float) -> dict[int, Status]:
        """The status of every job, by trial number, after waiting up to `wait` seconds for one to end."""

    def cancel(self, number: int) -> Result | None:
        """End a job and its child processes. Returns its result if it had just finished."""


class Backend(Runner, Protocol):
    """A runner, with what the sweeper needs around the scheduler's loop."""

    slots: int
    threads: int | None  # A slot's share of this machine's cores, if they are divided.
    may_use_our_gpus: bool  # Whether trials can see the GPUs of the sweeper's machine.

    def describe(self) -> list[str]:
        """Lines for the summary at the start."""

    def adopt(self, job: Job, facts: dict[str, Any]) -> bool:
        """Take over a job that an earlier sweeper started, if it is still alive."""

    def close(self) -> None: ...
