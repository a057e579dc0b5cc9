"""Trials as forks of a process that has done the app's imports, made to behave like new processes."""

import atexit
import ctypes
import logging
import multiprocessing.util
import os
import random
import signal
import sys
import threading
from contextlib import suppress
from functools import partial
from typing import Any

import psutil
from threadpoolctl import ThreadpoolController

from torchbo.sweep.app import App
from torchbo.sweep.runners.keeper import fork, log_handlers
from torchbo.sweep.task import run_trial
from torchbo.trial_folder import TrialFolder


def obstacle(can_rerun: bool) -> str | None:
    """Why a fork of this process could not run a trial, if so."""
    if sys.platform != "linux":
        return "forking is safe only on Linux"
    for library in ("jax", "tensorflow"):
        if library in sys.modules:
            return f"{library} does not survive a fork"
    # Only a child can tell: `torch.cuda.is_available()` may start the driver without initialising torch's CUDA state.
    torch: Any = sys.modules.get("torch")
    if torch and os.waitpid(fork(lambda: int(torch.cuda._is_in_bad_fork())), 0)[1]:
        return "CUDA was used before the sweep began"
    # The child is done in a millisecond, unless it waits for threads that were not copied.
    if any(os.waitpid(fork(partial(_use_openmp, library)), 0)[1] for library in release_openmp_threads()):
        return "OpenMP threads were used before the sweep began"
    if can_rerun and (files := _open_files()):
        return f"{files[0]} was opened before the sweep began, and forks would share one position in it"
    return None


def _open_files() -> list[str]:
    """Files that this process opened and still holds, other than logs."""
    logs = {os.path.realpath(log.baseFilename) for log in log_handlers() if isinstance(log, logging.FileHandler)}
    paths = []
    for file in psutil.Process().open_files():
        # Descriptors that came from the shell are inheritable; those that Python opens are not.
        with suppress(OSError):
            if file.path not in logs and not os.get_inheritable(file.fd):
                paths.append(file.path)
    return paths


def release_openmp_threads() -> list[ctypes.CDLL]:
    """GNU OpenMP hangs in a fork of a process whose thread pool is up. It starts a new pool when it needs one.

    Returns the copies of the library that are too old to release theirs, as those in many wheels are.
    """
    too_old = []
    for controller in ThreadpoolController().select(prefix="libgomp").lib_controllers:
        if hasattr(controller.dynlib, "omp_pause_resource_all"):
            controller.dynlib.omp_pause_resource_all(1)
        else:
            too_old.append(controller.dynlib)
    return too_old


def _use_openmp(library: ctypes.CDLL) -> int:
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(2)
    library.GOMP_parallel_start(ctypes.CDLL(None).getpid, None, 2)
    library.GOMP_parallel_end()
    return 0


class ForkedTrial:
    def __init__(self, app: App, threads: int | None) -> None:
        self.app = app
        self.threads = threads
        # Python reseeds this one in every fork.
        self.random_state = random.getstate()

    def prepare(self) -> None:
        """Runs once, in the template."""
        if self.threads is None:
            return
        # Libraries that are already loaded have read OMP_NUM_THREADS. Torch follows its OpenMP library.
        for library in ThreadpoolController().lib_controllers:
            library.set_num_threads(min(self.threads, library.num_threads))

    def __call__(self, folder: TrialFolder) -> int:
        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
        self._seed()
        # Exit handlers from before the fork clean up what all trials share, and belong to the sweeper.
        atexit._clear()
        atexit.register(logging.shutdown)
        atexit.register(multiprocessing.util._exit_function)  # type: ignore[attr-defined]
        try:
            return run_trial(self.app, folder)
        except SystemExit as request:
            if isinstance(request.code, int | None):
                return request.code or 0
            print(request.code, file=sys.stderr)
            return 1
        finally:
            # What the interpreter does at exit, and what loggers such as W&B's rely on.
            threading._shutdown()  # type: ignore[attr-defined]
            atexit._run_exitfuncs()
            sys.stdout.flush()
            sys.stderr.flush()

    def _seed(self) -> None:
        """As in a new process: a seed set on import holds, and without one each trial draws its own numbers."""
        seeded = False
        if torch := sys.modules.get("torch"):
            # Torch's own seed is a random 64-bit number; a user's is smaller.
            if torch.initial_seed() < 2**32:
                seeded = True
            else:
                torch.seed()
        if numpy_random := sys.modules.get("numpy.random"):
            # `numpy.random.seed` drops the seed sequence that the generator was born with.
            if numpy_random.get_bit_generator().seed_seq is None:
                seeded = True
            else:
                numpy_random.seed()
        if seeded:
            random.setstate(self.random_state)
