"""Asks what became of a submitit job, and ends one. Jobs are known by plain facts, so a later sweeper can do both."""

import enum
import os
import subprocess
import time
from contextlib import suppress
from typing import Any, Protocol

import psutil

from torchbo.errors import TorchboError


class Phase(enum.Enum):
    QUEUED = enum.auto()
    RUNNING = enum.auto()
    CUT_OFF = enum.auto()
    OVER = enum.auto()


class Queue(Protocol):
    interval: float  # Seconds between looks at the trials' folders.
    cleans_up_by_hand: bool  # The job's processes are ours to end, so it must be watched until it is over.

    def identify(self, job_id: str) -> dict[str, Any]: ...

    def is_alive(self, facts: dict[str, Any]) -> bool: ...

    def phase(self, facts: dict[str, Any]) -> tuple[Phase, str]:
        """Where the job stands, and the cause to record if it is over without a result."""

    def cancel(self, facts: dict[str, Any]) -> None: ...


class SlurmQueue:
    """Uses squeue. Submitit's own watcher needs sacct, which not every cluster has, and asks up to 10 minutes apart."""

    interval = 1.0
    cleans_up_by_hand = False

    # Results are found in the trials' folders, so the controller is asked only to learn of jobs that died.
    REFRESH_SECONDS = 10.0
    _CUT_OFF = frozenset({"PREEMPTED", "NODE_FAIL", "BOOT_FAIL"})
    _OVER = frozenset({"COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY", "DEADLINE"})

    def __init__(self) -> None:
        self._asked = -float("inf")
        self._jobs: dict[str, tuple[str, bool]] = {}  # Id -> state, and whether it was picked for preemption.
        self._ended: dict[str, float] = {}

    def _refresh(self) -> str | None:
        """Returns squeue's complaint if it gave no answer."""
        self._asked = time.monotonic()
        command = ["squeue", "--me", "--all", "--noheader", "--states=all", "--Format=JobID:32,State:32,PreemptTime:32"]
        # A user's SQUEUE_PARTITION and the like would hide jobs, which would then look finished.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
        answer = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
        if answer.returncode != 0:
            return answer.stderr.strip()
        rows = [line.split() for line in answer.stdout.splitlines()]
        self._jobs = {row[0]: (row[1], row[2][0].isdigit()) for row in rows if len(row) >= 3}
        return None

    def identify(self, job_id: str) -> dict[str, Any]:
        self._jobs[job_id] = ("PENDING", False)
        return {"job_id": job_id}

    def is_alive(self, facts: dict[str, Any]) -> bool:
        if self._asked < 0 and (complaint := self._refresh()) is not None:
            raise TorchboError(f"squeue cannot say whether the earlier jobs are still running: {complaint}")
        return self._jobs.get(facts["job_id"], ("COMPLETED", False))[0] not in self._CUT_OFF | self._OVER

    def phase(self, facts: dict[str, Any]) -> tuple[Phase, str]:
        if time.monotonic() - self._asked > self.REFRESH_SECONDS:
            # A controller that is busy or restarting says nothing about the jobs, so the last answer stands.
            self._refresh()
        job_id = facts["job_id"]
        state, preempted = self._jobs.get(job_id, ("GONE", False))
        if state not in self._CUT_OFF | self._OVER | {"GONE"}:
            self._ended.pop(job_id, None)
            return Phase.RUNNING if state in ("RUNNING", "COMPLETING") else Phase.QUEUED, ""
        # Believed only when a second answer agrees: a requeue passes through these states, and a shared disk may be
        # slow to show the result.
        if self._ended.setdefault(job_id, self._asked) == self._asked:
            return Phase.QUEUED, ""
        # A Lightning job that is given a grace period exits by itself, and SLURM may then call it completed.
        if state in self._CUT_OFF or preempted:
            return Phase.CUT_OFF, ""
        return Phase.OVER, f"SLURM job {job_id} ended without a result ({state})"

    def cancel(self, facts: dict[str, Any]) -> None:
        subprocess.run(["scancel", facts["job_id"]], check=False)


class LocalQueue:
    """Submitit's local mode, where a job's id is the pid of the process that runs its tasks."""

    interval = 0.05
    cleans_up_by_hand = True

    def identify(self, job_id: str) -> dict[str, Any]:
        # The start time tells the job from a later process with the same pid.
        return {"job_id": job_id, "created": psutil.Process(int(job_id)).create_time()}

    def _controller(self, facts: dict[str, Any]) -> psutil.Process | None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(int(facts["job_id"]))
            if abs(process.create_time() - facts["created"]) < 2 and process.status() != psutil.STATUS_ZOMBIE:
                return process
        return None

    def is_alive(self, facts: dict[str, Any]) -> bool:
        return self._controller(facts) is not None

    def phase(self, facts: dict[str, Any]) -> tuple[Phase, str]:
        if self.is_alive(facts):
            return Phase.RUNNING, ""
        self.cancel(facts)
        return Phase.OVER, f"submitit job {facts['job_id']} ended without a result"

    def cancel(self, facts: dict[str, Any]) -> None:
        # Submitit ends only the tasks. Whatever they started is found by the environment that it inherited.
        controller = self._controller(facts)
        if controller is not None:
            with suppress(psutil.Error):
                controller.kill()
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("SUBMITIT_LOCAL_JOB_ID") == facts["job_id"]:
                    process.kill()
