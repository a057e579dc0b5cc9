"""Strategies on Beasley's UBQP instances: the evaluations that each needs to reach the best-known value.

python benchmarks/strategies_walsh.py TABLES [--strategies walsh es random] [--bits 50] [--budget 600]
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import pandas

import torchbo as tb


def run(matrix, best_known, strategy, budget, batch, seed):
    """Evaluations made, the share of the best-known value still missing, and the CPU seconds of each ask."""
    study = tb.Study({f"x{i}": tb.Int(0, 1) for i in range(len(matrix))}, strategy=strategy, n_trials=budget, seed=seed)
    lowest, seconds = np.inf, []
    while lowest > best_known:
        start = time.process_time()
        if not (trials := study.ask(batch)):
            break
        seconds.append(time.process_time() - start)
        for trial in trials:
            bits = np.array(list(trial.params.values()))
            lowest = min(lowest, study.tell(trial, bits @ matrix @ bits).metrics["value"])
    return len(study.trials), 1 - lowest / best_known, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, help="the folder of ubqp_beasley.json and ubqp_beasley.csv.gz")
    parser.add_argument("--strategies", nargs="+", default=["walsh", "es", "random"])
    parser.add_argument("--bits", type=int, default=50, choices=[50, 100, 250])
    parser.add_argument("--instances", type=int, nargs="+", default=range(1, 11))
    parser.add_argument("--budget", type=int, default=600)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    known = json.loads((args.tables / "ubqp_beasley.json").read_text())["instances"]
    entries = pandas.read_csv(args.tables / "ubqp_beasley.csv.gz").groupby("instance")
    for strategy in args.strategies:
        runs = []
        for number in args.instances:
            own, matrix = entries.get_group(name := f"bqp{args.bits}-{number}"), np.zeros((args.bits, args.bits))
            matrix[own.i, own.j] = matrix[own.j, own.i] = own.q
            seed = 100 * args.seed + number
            runs.append(run(matrix, known[name]["best_known"], strategy, args.budget, args.batch, seed))
        counts, gaps, seconds = zip(*runs, strict=True)
        seconds = 1e3 * np.concatenate(seconds)
        print(
            f"{strategy}: solved {gaps.count(0)} of {len(gaps)}, mean gap {np.mean(gaps):.2%}; CPU ms per ask: "
            f"mean {seconds.mean():.1f}, median {np.median(seconds):.1f}, longest {seconds.max():.0f}\n  evaluations:",
            *(f"({gap:.1%} short)" if gap else count for count, gap in zip(counts, gaps, strict=True)),
            flush=True,
        )


if __name__ == "__main__":
    main()
