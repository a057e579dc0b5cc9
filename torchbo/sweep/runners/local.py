"""Trials as processes on this machine, each with its share of the GPUs and cores."""

import os
import selectors
import signal
import socket
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from torchbo.errors import TorchboError
from torchbo.sweep.app import App
from torchbo.sweep.commands import rerun_command
from torchbo.sweep.runners import forking, gpus
from torchbo.sweep.runners.base import Job, Status
from torchbo.sweep.runners.keeper import Template
from torchbo.sweep.runners.spawning import SpawnedTrial
from torchbo.sweep.settings import Settings
from torchbo.trial_folder import Result, tail


@dataclass
class _Process:
    job: Job
    slot: int
    lifeline: socket.socket
    started: float = field(default_factory=time.monotonic)
    received: bytes = b""

    def receive(self) -> bool:
        """Read from the keeper, and return whether it may send more."""
        try:
            chunk = self.lifeline.recv(64)
        except OSError:
            return False
        self.received += chunk
        return bool(chunk) and self.received.count(b"\n") < 2


class LocalRunner:
    """Make it before the study is opened: trials are copies of this process as it is now."""

    def __init__(self, app: App, settings: Settings, slots: int) -> None:
        self.slots = slots
        self._gpus = gpus.usable_gpus(settings.gpus)
        self.may_use_our_gpus = settings.gpus != []
        # A lone trial sees what the app would see without us.
        divided = settings.gpus is not None or (slots > 1 and self._gpus)
        self._shares = gpus.shares(self._gpus, slots) if divided else None
        self.threads = max(1, _cores() // slots) if slots > 1 and "OMP_NUM_THREADS" not in os.environ else None

        command = rerun_command()
        self._obstacle = forking.obstacle(command is not None) if settings.start_method == "auto" else None
        trial: SpawnedTrial | forking.ForkedTrial
        if self._obstacle or settings.start_method == "spawn":
            trial = SpawnedTrial(app, command)
        else:
            forking.release_openmp_threads()
            trial = forking.ForkedTrial(app, self.threads)
        self._template = Template(trial, trial.prepare)
        self._processes: dict[int, _Process] = {}
        self._selector = selectors.DefaultSelector()

    def describe(self) -> list[str]:
        lines = [f"{self.slots} at a time, each in its own process on this machine"]
        if self._shares and self._gpus:
            lines.append("GPUs by slot: " + " | ".join(self._shares))
        if len(self._gpus) > 1 and (self.slots == 1 or len(self._gpus) % self.slots) and self.slots < len(self._gpus):
            count = len(self._gpus)
            lines.append(f"{count} GPUs are visible: hydra.sweeper.n_jobs={count} runs one trial on each")
        if self._obstacle:
            lines.append(f"each repeats the app's imports: {self._obstacle}")
        return lines

    def start(self, job: Job) -> dict[str, Any]:
        slot = min(set(range(self.slots)) - {process.slot for process in self._processes.values()})
        try:
            lifeline = self._template.start(job.folder, self._environment(slot))
        except ConnectionError as error:
            raise TorchboError("The process that starts trials was killed, perhaps for lack of memory.") from error
        process = self._processes[job.number] = _Process(job, slot, lifeline)
        self._selector.register(lifeline, selectors.EVENT_READ, process)
        return {}

    def _environment(self, slot: int) -> dict[str, str]:
        environment = {}
        if self._shares is not None:
            environment["CUDA_VISIBLE_DEVICES"] = self._shares[slot]
        if self.threads is not None:
            environment["OMP_NUM_THREADS"] = str(self.threads)
        # On one port, the ranks of different DDP trials would join each other.
        if os.environ.get("MASTER_PORT", "").isdigit():
            environment["MASTER_PORT"] = str(int(os.environ["MASTER_PORT"]) + slot)
        return environment

    def poll(self, wait: float) -> dict[int, Status]:
        ended = [key.data for key, _ in self._selector.select(wait) if not key.data.receive()]
        now = time.monotonic()
        statuses = {number: Status(now - process.started) for number, process in self._processes.items()}
        for process in ended:
            code = self._release(process)
            folder, seconds = process.job.folder, now - process.started
            result = folder.result()
            if result is None:
                folder.check_space()
                result = Result(cause=_cause(code), details=tail(folder.log), seconds=seconds)
            statuses[process.job.number] = Status(result=result)
        return statuses

    def cancel(self, number: int) -> Result | None:
        process = self._processes[number]
        with suppress(OSError):
            process.lifeline.shutdown(socket.SHUT_WR)
        process.lifeline.settimeout(30)
        while process.receive():
            pass
        self._release(process)
        return process.job.folder.result()

    def _release(self, process: _Process) -> int | None:
        """Free the slot, and return the trial's exit code if the keeper lived to send it."""
        del self._processes[process.job.number]
        self._selector.unregister(process.lifeline)
        process.lifeline.close()
        numbers = [int(line) for line in process.received.split()]
        if len(numbers) == 1:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(numbers[0], signal.SIGKILL)
        return numbers[1] if len(numbers) == 2 else None

    def adopt(self, job: Job, facts: dict[str, Any]) -> bool:
        return False  # Local trials die with their sweeper.

    def close(self) -> None:
        for number in list(self._processes):
            self.cancel(number)
        self._selector.close()
        self._template.close()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _cause(code: int | None) -> str:
    if code is None or code == -signal.SIGKILL:
        return "killed by SIGKILL, which is also how the system ends a process that runs out of memory"
    if code < 0:
        return f"killed by {next((known.name for known in signal.Signals if known == -code), f'signal {-code}')}"
    return f"exited with code {code} without a result"
