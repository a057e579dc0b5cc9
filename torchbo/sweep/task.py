"""The trial's side of a sweep: run the user's task and leave its result in the trial's folder."""

import errno
import os
import sys
import time
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobStatus, env_override
from hydra.types import TaskFunction
from omegaconf import DictConfig

from torchbo.progress import reporting_to
from torchbo.sweep.app import App
from torchbo.sweep.commands import flags_first, from_shell
from torchbo.trial import as_metrics
from torchbo.trial_folder import ENVIRONMENT_VARIABLE, ProgressWriter, Result, TrialFolder

# Set for a new interpreter that re-runs the user's command in order to run one trial.
LEAD_VARIABLE = "TORCHBO_TRIAL_LEAD"


@dataclass
class RecordedTask:
    """Stands in for the task function. It returns and raises what the task does, so Hydra's callbacks see no change.

    SystemExit and KeyboardInterrupt leave no result: that is how Lightning ends on SIGTERM, and submitit on a requeue.
    """

    task: TaskFunction

    def __call__(self, config: DictConfig) -> Any:
        folder = TrialFolder(Path(HydraConfig.get().runtime.output_dir))
        if folder.cancelled:
            raise SystemExit("This trial was cancelled.")
        if self.reports():
            folder.begin()
        began = time.monotonic()
        listening = _listening(folder) if self.reports() else nullcontext()
        try:
            with env_override({ENVIRONMENT_VARIABLE: str(folder.path)}), listening:
                value = self.task(config)
        except Exception as error:
            with suppress(OSError):
                folder.check_space()
                self._record(folder, failure(error), began)
            raise
        if self.reports():
            self._record(folder, success(value, folder.logged()), began)
        return value

    def reports(self) -> bool:
        """Whether this process speaks for the trial."""
        return True

    def _record(self, folder: TrialFolder, result: Result, began: float) -> None:
        if self.reports() and not folder.cancelled:
            folder.finish(replace(result, seconds=time.monotonic() - began))


@contextmanager
def _listening(folder: TrialFolder) -> Iterator[None]:
    """Sends the task's calls of `torchbo.report` to its folder."""
    writer = ProgressWriter(folder)

    def listener(step: float, metrics: Any) -> bool:
        numbers = as_metrics(metrics)
        if stop := writer.report(float(step), numbers if hasattr(metrics, "items") else list(numbers.values())):
            folder.mark_loop_told()
        return stop

    try:
        with reporting_to(listener):
            yield
    finally:
        writer.flush()


def success(value: Any, logged: dict[str, float]) -> Result:
    try:
        returned = as_metrics(value)
    except (TypeError, ValueError) as error:
        # An app whose metrics are logged may return anything, such as its model.
        return Result(logged=logged, cause=None if logged else f"the task's return value is unusable: {error}")
    return Result(logged=logged, returned=returned, returned_names=isinstance(value, Mapping))


def failure(error: BaseException) -> Result:
    frames = error.__traceback__
    while frames is not None and frames.tb_frame.f_code.co_filename == __file__:
        frames = frames.tb_next
    details = "".join(traceback.format_exception(type(error), error, frames))
    summary = ": ".join([type(error).__name__, *str(error).strip().splitlines()[:1]])
    full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    return Result(cause=summary[:300], details=details[-16_000:], out_of_space=full)


def run_trial(app: App, folder: TrialFolder) -> int:
    """Run a trial in this process, which is the trial's own, and return the exit code."""
    number, overrides = folder.order()
    if from_shell():
        # Lightning starts DDP ranks with these arguments and then overrides of its own, even after a final `-m`.
        sys.argv[1:] = flags_first()
    try:
        job = app.run(RecordedTask(app.task), app.compose(overrides, number))
    except Exception as error:
        # Hydra failed around the task: the config did not compose, for instance.
        if folder.result() is None:
            folder.check_space()
            folder.finish(failure(error))
        traceback.print_exc()
        return 1
    if job.status == JobStatus.COMPLETED:
        return 0
    traceback.print_exception(job._return_value)
    return 1


def join_trial(app: App) -> None:
    """If this process was started for a running trial, play its part and exit. Otherwise return.

    Lightning starts DDP ranks by running the user's command again, `--multirun` included, so they arrive here.
    """
    folder = TrialFolder.current()
    if folder is None:
        return
    if os.environ.pop(LEAD_VARIABLE, None):
        sys.exit(run_trial(app, folder))
    if os.environ.get("LOCAL_RANK", "0") != "0":
        number, overrides = folder.order()
        # Lightning's own overrides keep the rank from writing over the first one's log and saved config.
        _ = app.run(app.task, app.compose(overrides, number)).return_value
        sys.exit(0)
