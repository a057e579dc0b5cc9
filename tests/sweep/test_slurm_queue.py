"""Reads squeue's answers, from a mock of it. benchmarks/sweep_slurm.sh runs the same paths on a real SLURM."""

import os

import pytest

from torchbo import TorchboError
from torchbo.sweep.runners.queues import Phase, SlurmQueue

JOB = {"job_id": "7"}


@pytest.fixture
def answer(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(SlurmQueue, "REFRESH_SECONDS", 0)

    def answer(script):
        (tmp_path / "squeue").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "squeue").chmod(0o755)

    return answer


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("7 PENDING N/A", Phase.QUEUED),
        ("7 REQUEUED N/A", Phase.QUEUED),
        ("7 RUNNING N/A", Phase.RUNNING),
        ("7 CANCELLED N/A", Phase.OVER),
        ("7 OUT_OF_MEMORY N/A", Phase.OVER),
        ("8 RUNNING N/A", Phase.OVER),
        ("7 NODE_FAIL N/A", Phase.CUT_OFF),
        ("7 PREEMPTED 2027-01-04T11:00:00", Phase.CUT_OFF),
        ("7 COMPLETED 2027-01-04T11:00:00", Phase.CUT_OFF),
    ],
)
def test_an_end_is_believed_on_the_second_answer(answer, line, expected):
    answer(f"echo {line}")
    queue = SlurmQueue()
    assert queue.phase(JOB)[0] in (Phase.QUEUED, Phase.RUNNING)
    assert queue.phase(JOB)[0] is expected


def test_a_silent_controller_ends_no_job(answer):
    answer("echo 7 RUNNING N/A")
    queue = SlurmQueue()
    assert queue.is_alive(JOB)
    answer("echo 'Unable to contact slurm controller' >&2; exit 1")
    assert [queue.phase(JOB)[0] for _ in range(3)] == [Phase.RUNNING] * 3
    with pytest.raises(TorchboError, match="Unable to contact"):
        SlurmQueue().is_alive(JOB)
