"""What it costs to start a trial of a Lightning app: examples/digits, one trial at a time.

    python benchmarks/sweep_start.py

The gap runs from one task's return to the next one's first line: ending a process, storing its result, proposing,
starting a process and composing its config. Time inside the task is shown too, beside a second fit in one
process, so that imports put off until training cannot hide.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TRIALS = 20
APP = f"""
import sys, time
import hydra
sys.path.insert(0, {str(ROOT / "examples" / "digits")!r})
import train

@hydra.main(config_path={str(ROOT / "conf")!r}, config_name="digits", version_base="1.3")
def main(config):
    began = time.time()
    train.main(config)
    with open("spans", "a") as file:
        file.write(f"{{began}} {{time.time()}}\\n")

if __name__ == "__main__":
    main()
"""


def run(overrides: list[str], app: str = APP) -> list[list[float]]:
    with tempfile.TemporaryDirectory() as home:
        Path(home, "app.py").write_text(app)
        command = [sys.executable, "app.py", *overrides, "trainer.max_epochs=1"]
        subprocess.run(command, cwd=home, check=True, capture_output=True)
        return [[float(time) for time in line.split()] for line in Path(home, "spans").read_text().splitlines()]


def sweep(name: str, trials: int, *overrides: str) -> None:
    # One architecture throughout, so that the time in the task can be compared.
    fixed = ["model.layers=2", "model.units=64", "hydra.sweeper.n_jobs=1", f"hydra.sweeper.n_trials={trials}"]
    spans = run(["-m", *fixed, *overrides])
    gaps = [after[0] - before[1] for before, after in pairwise(spans)]
    inside = statistics.median(ended - began for began, ended in spans)
    print(f"{name:<28} gap {statistics.median(gaps):.2f} s (longest {max(gaps):.2f}), in the task {inside:.2f} s")


def main() -> None:
    launched = time.time()
    print(f"{'a plain run':<28} {run([])[0][0] - launched:.2f} s to the task's first line")
    sweep("torchbo (gp)", TRIALS)
    sweep("torchbo (random)", TRIALS, "hydra.sweeper.strategy=random")
    sweep("torchbo (start_method=spawn)", 4, "hydra.sweeper.strategy=random", "hydra.sweeper.start_method=spawn")
    in_one_process = APP.replace("    began =", "    train.main(config)\n    began =")
    began, ended = run([], in_one_process)[0]
    print(f"{'a second fit in one process':<28} in the task {ended - began:.2f} s")


if __name__ == "__main__":
    main()
