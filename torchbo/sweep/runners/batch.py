"""Trials through Hydra's standard launcher interface, which takes a batch and returns when all of it has ended."""

from itertools import groupby
from typing import Any

from hydra.core.utils import JobReturn, JobStatus

from torchbo.errors import ConfigError
from torchbo.sweep.app import App
from torchbo.sweep.interrupts import Interrupts
from torchbo.sweep.runners.base import Job, Status
from torchbo.sweep.settings import Settings
from torchbo.sweep.task import RecordedTask, failure, success
from torchbo.trial_folder import Result


class BatchRunner:
    def __init__(self, app: App, settings: Settings, interrupts: Interrupts) -> None:
        self.slots = settings.n_jobs
        self.threads: int | None = None
        self.may_use_our_gpus = True
        self._launcher = app.launcher(RecordedTask(app.task))
        self._name = type(self._launcher).__name__
        self._interrupts = interrupts
        self._jobs: dict[int, Job] = {}
        if settings.trial_timeout is not None:
            raise ConfigError(
                f"hydra.sweeper.trial_timeout cannot be enforced: Hydra offers no way to stop a job of {self._name}. "
                "Use that launcher's own time limit, or the default or submitit launcher."
            )
        if settings.study["early_stopping"] not in (None, False):
            raise ConfigError(
                f"hydra.sweeper.early_stopping cannot work with {self._name}, which holds the sweeper until a batch "
                "has ended. Use the default or submitit launcher."
            )

    def describe(self) -> list[str]:
        return [f"in batches of {self.slots} through {self._name}"]

    def start(self, job: Job) -> dict[str, Any]:
        self._jobs[job.number] = job
        return {}

    def poll(self, wait: float) -> dict[int, Status]:
        statuses = {}
        # A launcher numbers a batch's jobs consecutively, and the trials that a resume reruns may have gaps.
        for _, run in groupby(enumerate(sorted(self._jobs)), lambda pair: pair[1] - pair[0]):
            jobs = [self._jobs[number] for _, number in run]
            for job, reported in zip(jobs, self._launch(jobs), strict=True):
                # The folder knows what Lightning logged, but the launcher's machines may not share our disk.
                result = job.folder.result() or reported
                if result.cause is not None:
                    job.folder.check_space()
                statuses[job.number] = Status(result=result)
        self._jobs.clear()
        return statuses

    def _launch(self, jobs: list[Job]) -> list[Result]:
        try:
            with self._interrupts.at_once():
                returns = self._launcher.launch([job.overrides for job in jobs], initial_job_idx=jobs[0].number)
        except (Exception, SystemExit) as error:
            return [failure(error)] * len(jobs)
        return [_result(job_return) for job_return in returns]

    def cancel(self, number: int) -> Result | None:
        return self._jobs.pop(number).folder.result()

    def adopt(self, job: Job, facts: dict[str, Any]) -> bool:
        return False

    def close(self) -> None:
        self._jobs.clear()


def _result(job: JobReturn) -> Result:
    # The public `return_value` raises a failed job's exception, after printing.
    return success(job.return_value, {}) if job.status == JobStatus.COMPLETED else failure(job._return_value)
