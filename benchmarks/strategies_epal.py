"""`epal` on real pools: the share measured when it stops, and the hypervolume of the designs it labels Pareto.

python benchmarks/strategies_epal.py TABLES [--seeds 3] [--settings '{"epsilon": 0.01}']
"""

import argparse
import json
import time
from pathlib import Path

import moocore
import numpy as np
import pandas

import torchbo as tb

POOLS = [
    "epal_snw",
    "nmt_ja_en",
    "nmt_sw_en",
    "spector_bfs_dense",
    "spector_fir",
    "spector_hist",
    "vaesa_resnet50",
    "pyepal_polymer",
]


def load(tables, name):
    """The designs and their losses. Of rows with the same parameters, the first is kept."""
    about = json.loads((tables / f"{name}.json").read_text())
    parameters = [parameter["name"] for parameter in about["parameters"]]
    frame = pandas.read_csv(tables / f"{name}.csv.gz").drop_duplicates(parameters)
    signs = {metric["name"]: 1 if metric["direction"] == "min" else -1 for metric in about["metrics"]}
    return frame[parameters], np.array([frame[name] * signs[name] for name in about["suggested_objectives"]]).T


def volume_shares(losses, chosen):
    """Up to the pool's worst values, and up to the nearer corner of its medians or the front's worst."""
    near = np.maximum(moocore.filter_dominated(losses).max(0), np.median(losses, 0))
    return [
        moocore.hypervolume(losses[chosen], ref=corner) / moocore.hypervolume(losses, ref=corner) if len(chosen) else 0
        for corner in (losses.max(0), near)
    ]


def run(pool, losses, settings, batch, seed):
    row_of = {row: number for number, row in enumerate(pool.itertuples(index=False, name=None))}
    study = tb.Study(pool=pool, direction=["minimize"] * losses.shape[1], strategy=settings, seed=seed)
    while trials := study.ask(batch):
        for trial in trials:
            study.tell(trial, losses[row_of[tuple(trial.params.values())]])
    pareto, count = np.flatnonzero(study.classify().label == "pareto"), len(study.trials)
    rng = np.random.default_rng(seed)
    by_chance = np.mean([volume_shares(losses, rng.permutation(len(pool))[:count]) for _ in range(20)], 0)
    return [count, 100 * count / len(pool), len(pareto), *(100 * np.r_[volume_shares(losses, pareto), by_chance])]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, help="the folder of the pools' .json and .csv.gz files")
    parser.add_argument("--pools", nargs="+", default=POOLS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--settings", type=json.loads, default={})
    args = parser.parse_args()
    rows, settings = {}, {"name": "epal"} | args.settings
    for name in args.pools:
        (pool, losses), start = load(args.tables, name), time.process_time()
        runs = [run(pool, losses, settings, args.batch, args.first_seed + seed) for seed in range(args.seeds)]
        rows[name] = [len(pool), *np.mean(runs, 0), (time.process_time() - start) / args.seeds]
    columns = ["designs", "measured", "%", "pareto", "volume %", "near %", "random %", "random near %", "CPU s"]
    table = pandas.DataFrame.from_dict(rows, orient="index", columns=columns, dtype=float)
    table.loc["mean"] = table.mean()
    print(table.round(1).to_string())


if __name__ == "__main__":
    main()
