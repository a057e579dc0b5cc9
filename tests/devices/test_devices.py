"""The path that a GPU takes, on a stand-in that needs none, and the choice of device and threads."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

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

    before = torch.get_num_threads()
    torch.set_num_threads(4)
    try:
        with at_most_threads(2):
            assert (threads(10), threads(1000)) == (1, 2)
        assert (threads(1000), torch.get_num_threads()) == (4, 4)
    finally:
        torch.set_num_threads(before)
