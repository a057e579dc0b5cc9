"""How busy 4 slots are, until the last trial starts, when trials sleep for log-normal times.

    python benchmarks/sweep_slots.py [--median SECONDS] [--peer-python PYTHON]
    python benchmarks/sweep_slots.py --large [--results N]

`--large` has 64 slots, trials that sleep for 30 seconds, and 2,000 results behind the sweep unless `--results` says
otherwise. It counts from the start of the first trial, so filling the slots counts against it.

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
LARGE_SLOTS, LARGE_TRIALS, LARGE_SECONDS = 64, 320, 30.0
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


def measure(name: str, python: str, overrides: list[str], lengths: list[float], results: int = 0) -> None:
    slots, trials = (LARGE_SLOTS, LARGE_TRIALS) if results else (SLOTS, TRIALS)
    overrides = [*overrides, f"hydra.sweeper.n_trials={trials}", f"hydra.sweeper.n_jobs={slots}"]
    with tempfile.TemporaryDirectory() as home:
        Path(home, "app.py").write_text(APP.format(lengths=lengths))
        if results:
            Path(home, "earlier.csv").write_text(earlier_results(results))
            overrides.append("hydra.sweeper.start_from=earlier.csv")
        subprocess.run([python, "app.py", "-m", *overrides, *SWEEP], cwd=home, check=True, stdout=subprocess.DEVNULL)
        spans = [[float(time) for time in line.split()] for line in Path(home, "spans").read_text().splitlines()]
    assert len(spans) == trials
    starts = sorted(began for began, _ in spans)
    first, last = starts[0], starts[-1]
    busy = sum(max(0, min(ended, last) - max(began, first)) for began, ended in spans)
    idle = (slots * (last - first) - busy) / (trials - slots)
    total = max(ended for _, ended in spans) - starts[0]
    print(f"{name:<16} {busy / slots / (last - first):6.1%} busy, {idle:.2f} s idle per trial, {total:.0f} s in all")
    if results:
        full, ends = starts[slots - 1], sorted(ended for _, ended in spans)
        later = sum(max(0, min(ended, last) - max(began, full)) for began, ended in spans) / slots / (last - full)
        waits = [began - freed for began, freed in zip(starts[slots:], ends, strict=False)]
        rounds = ", ".join(f"{sum(waits[at : at + slots]) / slots:.2f}" for at in range(0, len(waits), slots))
        print(f"Filled in {full - first:.1f} s, and {later:.1%} busy from then on. Mean wait by round: {rounds} s.")


def earlier_results(count: int) -> str:
    rng = random.Random(0)
    points = [(rng.random(), rng.random(), rng.randrange(1, 7)) for _ in range(count)]
    return "a,b,n,value\n" + "".join(
        f"{a},{b},{n},{(a - 0.3) ** 2 + (b - 0.6) ** 2 + 0.01 * n}\n" for a, b, n in points
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--median", type=float, default=3.0, help="median length of a trial, in seconds")
    parser.add_argument("--strategy", default="gp")
    parser.add_argument("--peer-python", type=Path)
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--results", type=int, default=2000)
    options = parser.parse_args()
    rng = random.Random(0)
    lengths = [options.median * rng.lognormvariate(0, 1) for _ in range(TRIALS)]
    ours = ["hydra/sweeper=torchbo", f"hydra.sweeper.strategy={options.strategy}"]
    if options.large:
        lengths = [LARGE_SECONDS] * (options.results + LARGE_TRIALS)  # By trial number, and earlier results have one.
    measure(f"torchbo ({options.strategy})", sys.executable, ours, lengths, options.results * options.large)
    if options.peer_python and not options.large:
        peer = ["hydra/sweeper=optuna", "hydra/launcher=joblib", f"hydra.launcher.n_jobs={SLOTS}"]
        measure("Optuna + joblib", str(options.peer_python.absolute()), peer, lengths)


if __name__ == "__main__":
    main()
