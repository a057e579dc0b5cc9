"""How busy 4 slots are, until the last trial starts, when trials sleep for log-normal times.

    python benchmarks/sweep_slots.py [--median SECONDS] [--peer-python PYTHON]

A slot counts as busy only while the task function itself runs, so all of Hydra's and the sweeper's work counts
against it. PYTHON has hydra-optuna-sweeper and hydra-joblib-launcher, whose old Optuna needs its own environment.
"""

import argparse
import random
import subprocess
import sys
import tempfile
from pathlib import Path

SLOTS, TRIALS = 4, 100
APP = """
import time
import hydra
from hydra.core.hydra_config import HydraConfig

@hydra.main(version_base="1.3")
def main(config):
    began = time.time()
    time.sleep({lengths}[HydraConfig.get().job.num])
    with open("spans", "a") as file:
        file.write(f"{{began}} {{time.time()}}\\n")
    return (config.a - 0.3) ** 2 + (config.b - 0.6) ** 2 + 0.01 * config.n

if __name__ == "__main__":
    main()
"""
SWEEP = ["+a=interval(0,1)", "+b=interval(0,1)", "+n=range(1,7)"]
SWEEP += [f"hydra.sweeper.n_trials={TRIALS}", f"hydra.sweeper.n_jobs={SLOTS}"]


def measure(name: str, python: str, overrides: list[str], lengths: list[float]) -> None:
    with tempfile.TemporaryDirectory() as home:
        Path(home, "app.py").write_text(APP.format(lengths=lengths))
        subprocess.run([python, "app.py", "-m", *overrides, *SWEEP], cwd=home, check=True, stdout=subprocess.DEVNULL)
        spans = [[float(time) for time in line.split()] for line in Path(home, "spans").read_text().splitlines()]
    assert len(spans) == TRIALS
    first, last = min(began for began, _ in spans), max(began for began, _ in spans)
    busy = sum(min(ended, last) - began for began, ended in spans)
    idle = (SLOTS * (last - first) - busy) / (TRIALS - SLOTS)
    total = max(ended for _, ended in spans) - first
    print(f"{name:<16} {busy / SLOTS / (last - first):6.1%} busy, {idle:.2f} s idle per trial, {total:.0f} s in all")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--median", type=float, default=3.0, help="median length of a trial, in seconds")
    parser.add_argument("--strategy", default="gp")
    parser.add_argument("--peer-python", type=Path)
    options = parser.parse_args()
    rng = random.Random(0)
    lengths = [options.median * rng.lognormvariate(0, 1) for _ in range(TRIALS)]
    ours = ["hydra/sweeper=torchbo", f"hydra.sweeper.strategy={options.strategy}"]
    measure(f"torchbo ({options.strategy})", sys.executable, ours, lengths)
    if options.peer_python:
        peer = ["hydra/sweeper=optuna", "hydra/launcher=joblib", f"hydra.launcher.n_jobs={SLOTS}"]
        measure("Optuna + joblib", str(options.peer_python.absolute()), peer, lengths)


if __name__ == "__main__":
    main()
