"""Trials as submitit jobs, submitted one by one as slots free. Hydra's own `launch` would wait for a whole batch."""

import signal
import time
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any, cast

import submitit
from hydra.core.singleton import Singleton
from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf
from omegaconf import DictConfig, OmegaConf
from submitit.core.utils import FailedJobError

from torchbo.errors import ConfigError, TorchboError
from torchbo.sweep.app import App
from torchbo.sweep.runners.base import Job, Status
from torchbo.sweep.runners.queues import LocalQueue, Phase, Queue, SlurmQueue
from torchbo.sweep.settings import Settings
from torchbo.sweep.task import RecordedTask
from torchbo.trial_folder import Result, tail


class ClusterTask(RecordedTask):
    terminated = False

    def __call__(self, config: DictConfig) -> Any:
        # SLURM ends a job by sending SIGTERM to all of its processes, and submitit ignores it. What the task raises or
        # returns afterwards, such as an error about its dead DataLoader workers, says nothing about the parameters.
        previous = signal.getsignal(signal.SIGTERM)

        def note(number: int, frame: FrameType | None) -> None:
            self.terminated = True
            if callable(previous):
                previous(number, frame)

        self.terminated = False
        signal.signal(signal.SIGTERM, note)
        return super().__call__(config)

    def reports(self) -> bool:
        return not self.terminated and submitit.JobEnvironment().global_rank == 0


@dataclass
class _Submission:
    job: Job
    facts: dict[str, Any]
    # The folder's stamp, and when we first saw it on our own clock.
    began: tuple[int | None, float] = field(default=(None, 0.0))


class ClusterRunner:
    def __init__(self, app: App, settings: Settings) -> None:
        self.slots = settings.n_jobs
        self.threads: int | None = None
        self._launcher = cast(Any, app.launcher(ClusterTask(app.task)))
        self._kind: str = self._launcher._EXECUTOR
        self.may_use_our_gpus = self._kind != "slurm"
        self._executor = _executor(self._kind, self._launcher.params)
        self._queue: Queue = SlurmQueue() if self._kind == "slurm" else LocalQueue()
        self._ignores_gpus = settings.gpus is not None
        self._submissions: dict[int, _Submission] = {}
        if "mode" in app.config.hydra.sweep:
            app.sweep_dir.mkdir(parents=True, exist_ok=True)
            app.sweep_dir.chmod(int(str(app.config.hydra.sweep.mode), 8))

    def describe(self) -> list[str]:
        lines = [f"{self.slots} at a time, each a submitit job ({self._kind})"]
        if self._ignores_gpus:
            lines.append("hydra.sweeper.gpus is for local trials: jobs get hydra.launcher.gpus_per_node")
        return lines

    def start(self, job: Job) -> dict[str, Any]:
        arguments = (job.overrides, "hydra.sweep.dir", job.number, f"job_id_for_{job.number}", Singleton.get_state())
        try:
            # The launcher is the job's function, as in its own `launch`; its `checkpoint` method allows a requeue.
            submitted = self._executor.submit(self._launcher, *arguments)
        except FailedJobError as error:
            raise TorchboError(f"Trial {job.number} could not be submitted: {error}") from error
        first = submitted.task(0).paths
        log = first.stdout if self._launcher.params.get("stderr_to_stdout") else first.stderr
        facts = {"queue": self._kind, "log": str(log), **self._queue.identify(submitted.job_id)}
        self._submissions[job.number] = _Submission(job, facts)
        return facts

    def adopt(self, job: Job, facts: dict[str, Any]) -> bool:
        if facts.get("queue") != self._kind or job.folder.cancelled or not self._queue.is_alive(facts):
            return False
        self._submissions[job.number] = _Submission(job, facts)
        return True

    def poll(self, wait: float) -> dict[int, Status]:
        time.sleep(min(wait, self._queue.interval))
        statuses = {number: self._status(submission) for number, submission in self._submissions.items()}
        for number, status in statuses.items():
            if status.result is not None or status.cut_off:
                del self._submissions[number]
        return statuses

    def _status(self, submission: _Submission) -> Status:
        folder = submission.job.folder
        # The queue is asked first, so that a job seen to be over has already written whatever it will write.
        phase, cause = self._queue.phase(submission.facts)
        result = folder.result()
        if result is not None and (phase is Phase.OVER or not self._queue.cleans_up_by_hand):
            return Status(result=result)
        if phase is Phase.CUT_OFF:
            return Status(cut_off=True)
        if phase is Phase.OVER:
            folder.check_space()
            return Status(result=Result(cause=cause, details=tail(Path(submission.facts["log"]))))
        stamp = folder.began()
        if stamp != submission.began[0]:
            submission.began = (stamp, time.monotonic())
        elif phase is Phase.QUEUED:
            # A requeued job starts from nothing, so the time in the queue and before it does not count.
            submission.began = (stamp, time.monotonic())
            return Status(queued=True)
        return Status(queued=True) if stamp is None else Status(time.monotonic() - submission.began[1])

    def cancel(self, number: int) -> Result | None:
        submission = self._submissions.pop(number)
        try:
            submission.job.folder.cancel()
        finally:
            self._queue.cancel(submission.facts)
        return submission.job.folder.result()

    def close(self) -> None:
        """Jobs that were not cancelled go on, and a resume takes them over."""
        self._submissions.clear()


def _executor(kind: str, params: dict[str, Any]) -> Any:
    """The executor that Hydra's launcher would build from its parameters."""
    params = dict(params)
    folder = params.pop("submitit_folder")
    creation = {f"{kind}_{key}": params.pop(key) for key in ("max_num_timeout", "python") if key in params}
    shared = set(OmegaConf.structured(BaseQueueConf))
    try:
        executor = submitit.AutoExecutor(folder=folder, cluster=kind, **creation)
        executor.update_parameters(**{key if key in shared else f"{kind}_{key}": params[key] for key in params})
    except (RuntimeError, ValueError) as error:
        raise ConfigError(f"hydra/launcher=submitit_{kind} cannot be used as it is set up: {error}") from error
    return executor
