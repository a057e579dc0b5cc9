"""The time of one `epal` step (fit, predict, classify, choose) on a large pool of six real columns.

python benchmarks/strategies_step.py [--designs 100000] [--results 50 100 200 400] [--objectives 2] [--device cpu]
"""

import argparse
import time

import numpy as np
import pandas

import torchbo as tb


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--designs", type=int, default=100_000)
    parser.add_argument("--results", type=int, nargs="+", default=[50, 100, 200, 400])
    parser.add_argument("--objectives", type=int, default=2)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    rng = np.random.default_rng(0)
    pool = pandas.DataFrame(rng.random((args.designs, 6)), columns=list("abcdef"))
    centres = rng.random((args.objectives, 6))

    def measure(design):
        x = np.array(list(design.values()))
        return ((x - centres) ** 2).sum(1) + 0.1 * np.sin(10 * centres @ x)

    for count in args.results:
        study = tb.Study(pool=pool, direction=["minimize"] * len(centres), strategy="epal", device=args.device, seed=0)
        study.extend((design, measure(design)) for design in pool[:count].to_dict("records"))
        times = []
        for _ in range(4):
            start = np.array([time.perf_counter(), time.process_time()])
            (trial,) = study.ask()
            times.append([time.perf_counter(), time.process_time()] - start)
            study.tell(trial, measure(trial.params))
        wall, cpu = np.median(times[1:], 0)  # the first step also loads torch and indexes the pool
        print(f"{count:5} results: {wall:.2f} s, {cpu:.2f} CPU s", flush=True)


if __name__ == "__main__":
    main()
