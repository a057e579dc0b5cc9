"""The path that a GPU takes, on a stand-in that needs none, and the choice of device and threads."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from threadpoolctl import threadpool_limits

from torchbo.devices import Placement, at_most_threads

INNER_LOOPS = ("likelihood_terms", "Maximiser._review", "Maximiser._climb", "Scorer.", "Fantasies.add", "_factor:")
INNER_LOOPS += ("EntropySearch.add", "EntropySearch.gains", "iterated_local_search", "Shrinking.measure")


def test_a_gpu_proposes_what_the_cpu_does_and_is_not_waited_for_in_inner_loops():
    folder = Path(__file__).parent
    printed = subprocess.check_output(
        [sys.executable, folder / "tour.py"], env=os.environ | {"PYTHONPATH": str(folder.parent)}
    )
    for name, case in json.loads(printed).items():
        assert len(case["asked"]) == 3 and case["waits"], name
        assert case["asked"] == [pytest.approx(params) for params in case["on the CPU"]], name
        assert [stack for stack in case["waits"] if any(call.startswith(INNER_LOOPS) for call in stack)] == [], name


@pytest.mark.parametrize(
    ("results", "boxes", "expected"), [(1200, 1, "cpu"), (1201, 1, "cuda"), (600, 9, "cpu"), (601, 9, "cuda")]
)
def test_auto_takes_a_gpu_only_where_the_cpu_would_approximate(monkeypatch, results, boxes, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert Placement("auto").run(str, results, boxes) == expected
    assert Placement("cpu").run(str, results, boxes) == "cpu"


def test_a_proposal_keeps_to_its_share_of_the_threads():
    def threads(results):
        return Placement("cpu").run(lambda device: torch.get_num_threads(), results)

    torch.get_num_threads()  # the first call in a thread resets the count
    with threadpool_limits(4, "openmp"):
        with at_most_threads(2):
            assert (threads(10), threads(1000)) == (1, 2)
        assert (threads(1000), torch.get_num_threads()) == (4, 4)


def test_batched_inverses_still_work_after_a_proposal():
    code = """import torch, torchbo as tb
tb.Study({"x": tb.Float(0, 1)}).optimize(lambda x: x, 7)
matrices = torch.rand(8, 200, 200, dtype=torch.float64) + 200 * torch.eye(200)
assert (torch.linalg.inv(matrices) @ matrices - torch.eye(200)).abs().max() < 1e-9"""
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True, capture_output=True, timeout=240)
