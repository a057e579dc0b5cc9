"""Kills sweeps at random moments, resumes them, and counts what was lost or done twice.

    python benchmarks/sweep_kills.py [--sweeps 100]

Each sweep is struck up to three times, by SIGKILL (half of the strikes), SIGTERM or SIGINT. Trials are short, so that
strikes often land while something is being written. Every run of the task returns a value of its own, so a stored
result can be traced to the run that made it.
"""

import argparse
import csv
import json
import os
import random
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import psutil

TRIALS = 12
APP = """
import random, time
import hydra
from hydra.core.hydra_config import HydraConfig

@hydra.main(version_base="1.3")
def main(config):
    time.sleep(random.uniform(0, 0.1))
    value = random.random()
    with open("journal", "a") as file:
        file.write(f"{HydraConfig.get().job.num} {config.x!r} {value!r}\\n")
    return value

main()
"""
COMMAND = [sys.executable, "app.py", "-m", "hydra/sweeper=torchbo", "hydra.sweep.dir=sweep", "+x=interval(0,1)"]
COMMAND += [f"hydra.sweeper.n_trials={TRIALS}", "hydra.sweeper.n_jobs=3", "hydra.sweeper.strategy=random"]


def start(home: Path) -> subprocess.Popen[bytes]:
    with (home / "output").open("ab") as output:
        return subprocess.Popen(COMMAND, cwd=home, stdout=output, stderr=output, start_new_session=True)


def strays(home: Path) -> int:
    deadline = time.monotonic() + 5
    while True:
        count = 0
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                count += process.cwd() == str(home)
        if count == 0 or time.monotonic() > deadline:
            return count
        time.sleep(0.02)


def finished(home: Path) -> set[tuple[int, float]]:
    """Every result that a trial has handed in."""
    found = set()
    for file in home.glob("sweep/*/.torchbo/result.json"):
        number = json.loads(file.with_name("order.json").read_text())["number"]
        found.add((number, json.loads(file.read_text())["returned"].get("value")))
    return found


def opens(home: Path) -> bool:
    # A copy, so that the resume and not this check has to roll back an interrupted write.
    with tempfile.TemporaryDirectory() as scratch:
        for file in home.glob("sweep/torchbo.db*"):
            Path(scratch, file.name).write_bytes(file.read_bytes())
        try:
            with closing(sqlite3.connect(Path(scratch, "torchbo.db"))) as connection:
                return connection.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        except sqlite3.Error:
            return False


def one_sweep(home: Path, length: float, rng: random.Random, counts: Counter[str]) -> None:
    for strike in range(3):
        sweep, number = start(home), rng.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
        try:
            sweep.wait(rng.uniform(0, length / (1 + strike / 2)))
        except subprocess.TimeoutExpired:
            rng.choice([os.kill, os.killpg])(sweep.pid, number)
            sweep.wait()
            counts["strikes"] += 1
            counts["sweeps struck"] += strike == 0
            counts["stray processes"] += strays(home)
            counts["databases that fail to open"] += not opens(home)
        else:
            break
    counts["resumes that failed"] += start(home).wait() != 0
    with (home / "sweep" / "trials.csv").open() as file:
        rows = list(csv.DictReader(file))
    stored = {(int(row["trial"]), float(row["value"])) for row in rows if row["state"] == "completed"}
    journal = (home / "journal").read_text().splitlines()
    counts["sweeps with a wrong number of results"] += sorted(number for number, _ in stored) != list(range(TRIALS))
    counts["results lost"] += len(finished(home) - stored)
    counts["results duplicated"] += len(rows) - len({row["x"] for row in rows})
    counts["results under the wrong trial"] += sum(f"{r['trial']} {r['x']} {r['value']}" not in journal for r in rows)
    counts["reruns of a task killed between its last line and its record"] += len(journal) - len(finished(home))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sweeps", type=int, default=100)
    options = parser.parse_args()
    rng, counts, length = random.Random(0), Counter[str](), 0.0
    while counts["sweeps struck"] < options.sweeps:
        with tempfile.TemporaryDirectory() as folder:
            home = Path(folder).resolve()
            (home / "app.py").write_text(APP)
            if length:
                one_sweep(home, length, rng, counts)
            else:
                began = time.monotonic()
                assert start(home).wait() == 0
                length = time.monotonic() - began
    for name, count in counts.items():
        print(f"{count:5} {name}")


if __name__ == "__main__":
    main()
