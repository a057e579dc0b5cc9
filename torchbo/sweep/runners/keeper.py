"""The processes that stand between the sweeper and a local trial.

    sweeper -> template -> keeper -> trial -> its DataLoader workers, DDP ranks, ...

The template is a copy of the sweeper made before it opens the study or does any numerical work. It holds the app's
imports and nothing else, and forks one keeper per trial. A keeper is tied to the sweeper by a socket, its lifeline.
When that closes, whether by a cancellation or by the sweeper's death, it kills the trial. Once the trial is gone it
kills whatever the trial left behind, and then sends the exit code.
"""

import ctypes
import gc
import json
import logging
import os
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import psutil

from torchbo.trial_folder import TrialFolder

# After its result is written, how long a trial, and then its other DDP ranks, may take to exit.
LINGER_SECONDS = 60

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_SHIELDED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def fork(body: Callable[[], int]) -> int:
    """Run `body` in a copy of this process, which exits with its value and never returns to the caller's stack."""
    pid = os.fork()
    if pid == 0:
        _exit_with(body)
    return pid


def _exit_with(body: Callable[[], int]) -> NoReturn:
    code = 1
    try:
        code = body()
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
    finally:
        os._exit(code)


class Template:
    """The sweeper's handle on the template process. `trial` runs in each trial's process."""

    def __init__(self, trial: Callable[[TrialFolder], int], prepare: Callable[[], None]) -> None:
        self._trial = trial
        self._handlers = {number: signal.getsignal(number) for number in (*_SHIELDED, signal.SIGCHLD)}
        self._socket, theirs = socket.socketpair()
        # Otherwise every trial would write out the same buffered text again.
        sys.stdout.flush()
        sys.stderr.flush()
        self._pid = fork(lambda: self._serve(theirs, prepare))
        theirs.close()

    def start(self, folder: TrialFolder, environment: dict[str, str]) -> socket.socket:
        """Start a trial and return its lifeline, on which the keeper sends two lines: a pid and an exit code."""
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._socket, [b"."], [theirs.fileno()])
        ours.sendall(json.dumps([str(folder.path), environment]).encode() + b"\n")
        return ours

    def close(self) -> None:
        self._socket.close()
        with suppress(ChildProcessError):
            os.waitpid(self._pid, 0)

    def _serve(self, requests: socket.socket, prepare: Callable[[], None]) -> int:
        self._socket.close()
        # Signals for the sweeper's terminal or group must not take the processes that clean up after it.
        os.setsid()
        signal.set_wakeup_fd(-1)
        for number in (*_SHIELDED, signal.SIGCHLD):
            signal.signal(number, signal.SIG_IGN)
        _use_standard_streams()
        prepare()
        # A collection in a trial would walk, and so copy, every object of the app's imports.
        gc.freeze()
        while descriptors := socket.recv_fds(requests, 1, 1)[1]:
            with socket.socket(fileno=descriptors[0]) as lifeline:
                fork(lambda: self._keep(requests, lifeline))
        return 0

    def _keep(self, requests: socket.socket, lifeline: socket.socket) -> int:
        requests.close()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        # Orphans become the keeper's children, so even a process that made itself a daemon can be found.
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)
        with lifeline.makefile() as lines:
            request = lines.readline()
        if not request:
            return 0
        path, environment = json.loads(request)
        folder = TrialFolder(Path(path))
        with folder.log.open("ab") as log, Path(os.devnull).open("rb") as nothing:
            os.dup2(nothing.fileno(), 0)
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        os.environ.update(environment)

        pid = fork(lambda: self._run(lifeline, folder))
        _send(lifeline, pid)
        released = threading.Event()
        threading.Thread(target=_watch, args=(lifeline, pid, folder, released), daemon=True).start()
        while (ended := os.wait())[0] != pid:
            pass
        code = os.waitstatus_to_exitcode(ended[1])
        if code == 0:
            _wait_for_ranks(released)
        _kill_descendants(pid)
        _send(lifeline, code)
        return 0

    def _run(self, lifeline: socket.socket, folder: TrialFolder) -> int:
        lifeline.close()
        os.setpgid(0, 0)
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        for number, handler in self._handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        return self._trial(folder)


def log_handlers() -> list[logging.Handler]:
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    return [handler for logger in loggers for handler in getattr(logger, "handlers", [])]


def _use_standard_streams() -> None:
    """A notebook's streams lead to the notebook, and not to the descriptors that are pointed at a trial's log."""
    for handler in log_handlers():
        for ours, standard in ((sys.stdout, sys.__stdout__), (sys.stderr, sys.__stderr__)):
            if isinstance(handler, logging.StreamHandler) and vars(handler).get("stream") is ours:
                handler.stream = standard
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


def _send(lifeline: socket.socket, number: int) -> None:
    with suppress(OSError):
        lifeline.sendall(b"%d\n" % number)


def _watch(lifeline: socket.socket, pid: int, folder: TrialFolder, released: threading.Event) -> None:
    lifeline.settimeout(LINGER_SECONDS)
    finished = False
    while True:
        try:
            lifeline.recv(1)
            break
        except TimeoutError:
            if finished:
                break
            with suppress(OSError):
                finished = folder.result() is not None
        except OSError:
            break
    released.set()
    # Not SIGTERM: an app that catches it would report the metrics of a training run that was cut short.
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


def _has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _wait_for_ranks(released: threading.Event) -> None:
    """Nothing makes DDP's first rank wait for the others, which may still be writing their files."""

    def is_rank(process: psutil.Process) -> bool:
        try:
            return process.environ().get("LOCAL_RANK", "0") != "0"
        except psutil.Error:
            return False

    deadline = time.monotonic() + LINGER_SECONDS
    while _has_children() and any(map(is_rank, psutil.Process().children())):
        if released.wait(0.05) or time.monotonic() > deadline:
            return


def _kill_descendants(group: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)
    # A process stuck in a driver may never die, and must not hold the slot for ever.
    deadline = time.monotonic() + 10
    while _has_children() and time.monotonic() < deadline:
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.005)
