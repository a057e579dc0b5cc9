"""Where Hydra hands a multirun over to torchbo."""

import os
import signal
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

from hydra.errors import CompactHydraException

from torchbo.errors import ConfigError, TorchboError
from torchbo.sweep.app import App
from torchbo.sweep.commands import from_shell
from torchbo.sweep.interrupts import Interrupted, Interrupts
from torchbo.sweep.runners.base import Backend
from torchbo.sweep.runners.batch import BatchRunner
from torchbo.sweep.runners.local import LocalRunner
from torchbo.sweep.settings import Settings, read_settings
from torchbo.sweep.task import join_trial

if TYPE_CHECKING:
    from torchbo.study import Study

_BASIC = "hydra._internal.core_plugins.basic_launcher.BasicLauncher"
_JOBLIB = "hydra_plugins.hydra_joblib_launcher.joblib_launcher.JoblibLauncher"
_SUBMITIT = "hydra_plugins.hydra_submitit_launcher."


class SweepError(TorchboError, CompactHydraException):
    """Hydra prints these without a traceback."""


def sweep(app: App, arguments: Sequence[str], defaults: Mapping[str, Any]) -> "Study":
    join_trial(app)
    interrupts = Interrupts()
    try:
        _require_one_sweeper()
        settings = read_settings(app, defaults)
        with closing(_runner(app, settings, interrupts)) as runner:
            # Imported only now, so that local trials, which are copies of this process, inherit none of it.
            from torchbo.sweep.session import run_sweep

            return run_sweep(app, arguments, settings, runner, interrupts)
    except TorchboError as error:
        raise SweepError(str(error)).with_traceback(error.__traceback__) from None
    except (Interrupted, KeyboardInterrupt) as interrupt:
        number = interrupt.number if isinstance(interrupt, Interrupted) else signal.SIGINT
        if number == signal.SIGINT and not from_shell():
            raise KeyboardInterrupt from None
        raise SystemExit(128 + number) from None


def _require_one_sweeper() -> None:
    for launcher, variable in (("torchrun", "LOCAL_WORLD_SIZE"), ("srun", "SLURM_STEP_NUM_TASKS")):
        # `srun --pty` gives one shell, whatever its count of tasks.
        if (copies := os.environ.get(variable, "1")) != "1" and "SLURM_PTY_PORT" not in os.environ:
            raise ConfigError(
                f"{launcher} started {copies} copies of this sweep ({variable}={copies}), each with its own "
                "parameters. Start it once, with plain python: Lightning or the submitit launcher starts the ranks."
            )


def _runner(app: App, settings: Settings, interrupts: Interrupts) -> Backend:
    launcher = app.config.hydra.launcher
    if launcher._target_ == _BASIC:
        return LocalRunner(app, settings, settings.n_jobs)
    if launcher._target_ == _JOBLIB:
        # Joblib is a request for local processes. Its own pool would wait for whole batches, reuse a process for
        # several trials, and lose a batch to one killed trial.
        limit = launcher.n_jobs if isinstance(launcher.n_jobs, int) and launcher.n_jobs > 0 else settings.n_jobs
        return LocalRunner(app, settings, min(settings.n_jobs, limit))
    if launcher._target_.startswith(_SUBMITIT):
        from torchbo.sweep.runners.cluster import ClusterRunner

        return ClusterRunner(app, settings)
    return BatchRunner(app, settings, interrupts)
