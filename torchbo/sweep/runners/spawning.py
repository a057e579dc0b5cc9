"""Trials in new interpreters, for apps that cannot be forked. Each trial then repeats the app's imports."""

import os
import pickle
import sys
import tempfile
from typing import NoReturn

import cloudpickle
from hydra.core.singleton import Singleton
from hydra.core.utils import setup_globals

from torchbo.errors import ConfigError
from torchbo.sweep.app import App
from torchbo.sweep.task import LEAD_VARIABLE, run_trial
from torchbo.trial_folder import ENVIRONMENT_VARIABLE, TrialFolder


class SpawnedTrial:
    """Runs the user's command again. Where there is none, as in a notebook, the task is pickled instead."""

    def __init__(self, app: App, command: list[str] | None) -> None:
        self.command = command or [sys.executable, "-c", f"from {__name__} import run_pickled; run_pickled()"]
        self.pickled = None if command else _pickle(app)

    def prepare(self) -> None:
        os.environ["PYTHONUNBUFFERED"] = "1"

    def __call__(self, folder: TrialFolder) -> NoReturn:
        os.environ[ENVIRONMENT_VARIABLE] = str(folder.path)
        if self.pickled is None:
            os.environ[LEAD_VARIABLE] = "1"
        else:
            # A file with no name, as standard input: the task's globals may hold anything, and are not left on disk.
            with tempfile.TemporaryFile() as file:
                file.write(self.pickled)
                file.seek(0)
                os.dup2(file.fileno(), 0)
        os.execv(self.command[0], self.command)


def _pickle(app: App) -> bytes:
    try:
        # The import path comes first, since the rest may need it.
        return pickle.dumps((sys.path, sys.argv)) + cloudpickle.dumps((app, Singleton.get_state()))
    except (pickle.PicklingError, TypeError) as error:
        raise ConfigError(
            f"The task must be sent to a new process, and cannot be pickled: {error}. "
            "Create that object inside the task, or move the task into a module."
        ) from error


def run_pickled() -> NoReturn:
    sys.path[:], sys.argv[:] = pickle.load(sys.stdin.buffer)
    app, singletons = pickle.load(sys.stdin.buffer)
    Singleton.set_state(singletons)
    setup_globals()
    folder = TrialFolder.current()
    assert folder is not None
    sys.exit(run_trial(app, folder))
