"""Strategies side by side on problems of each kind: the median over seeds, and the CPU time per trial.

python benchmarks/strategies_kinds.py [--seeds 5] [--problems mixed-60 ...] [--strategies es ...]
"""

import argparse
import math
import time

import moocore
import numpy as np

import torchbo as tb

MIXED = (
    {f"x{i}": tb.Float(-2, 2) for i in range(4)}
    | {"rate": tb.Float(1e-5, 1, log=True), "depth": tb.Int(1, 16), "width": tb.Ordinal([16, 32, 64, 128, 256])}
    | {"kind": tb.Choice(["a", "b", "c", "d"])}
)
CHAIN = {f"c{i}": tb.Choice(["a", "b", "c"]) for i in range(20)}
COUPLINGS = np.random.default_rng(0).standard_normal((19, 3, 3))


def mixed(rate, depth, width, kind, **reals):
    """Rippled, with a best rate that depends on the depth. Its minimum is 0."""
    x = np.array(list(reals.values())) - [0.7, -1.1, 0.2, 1.3]
    ripples = (x**2 + 0.1 * (1 - np.cos(6 * x))).sum()
    sizes = (depth - 11) ** 2 / 20 + abs(math.log2(width / 128)) / 2
    return ripples + (math.log10(rate * depth) + 2) ** 2 + sizes + {"a": 1, "b": 0.4, "c": 0, "d": 2}[kind]


def error_and_cost(**params):
    return [mixed(**params), params["depth"] * math.sqrt(params["width"]) / 50 + (params["x0"] + 1) ** 2]


def chain(**letters):
    """Each pair of neighbouring categories adds a random amount. Less the minimum, by dynamic programming."""
    lowest, levels = np.zeros(3), ["abc".index(letter) for letter in letters.values()]
    for table in COUPLINGS:
        lowest = (lowest[:, None] + table).min(0)
    return COUPLINGS[range(19), levels[:-1], levels[1:]].sum() - lowest.min()


PROBLEMS = {  # space, function, objectives, trials, strategies
    "mixed-60": (MIXED, mixed, 1, 60, ["random", "sobol", "gp", "tpe", "es", "adaptive"]),
    "mixed-300": (MIXED, mixed, 1, 300, ["random", "gp", "tpe", "es", "adaptive"]),
    "mixed-2000": (MIXED, mixed, 1, 2000, ["random", "es"]),
    "chain-300": (CHAIN, chain, 1, 300, ["random", "tpe", "es", "walsh"]),
    "two-60": (MIXED, error_and_cost, 2, 60, ["random", "gp", "tpe", "moead", "adaptive"]),
    "two-2000": (MIXED, error_and_cost, 2, 2000, ["random", "moead"]),
}


def score(space, function, m, n_trials, strategy, seed):
    study = tb.Study(space, direction=["minimize"] * m, strategy=strategy, n_trials=n_trials, seed=seed)
    while trials := study.ask(4):
        for trial in trials:
            study.tell(trial, function(**trial.params))
    front = [list(trial.metrics.values()) for trial in study.pareto_front]
    return front[0][0] if m == 1 else moocore.hypervolume(front, ref=[10, 6])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--problems", nargs="+", default=list(PROBLEMS), choices=PROBLEMS)
    parser.add_argument("--strategies", nargs="+")
    args = parser.parse_args()
    for name in args.problems:
        space, function, m, n_trials, strategies = PROBLEMS[name]
        print(f"{name}: {'distance from the minimum' if m == 1 else 'hypervolume, higher is better'}")
        for strategy in args.strategies or strategies:
            scores, costs = [], []
            for seed in range(args.seeds):
                start = time.process_time()
                scores.append(score(space, function, m, n_trials, strategy, seed))
                costs.append(1e3 * (time.process_time() - start) / n_trials)
            spread = f"({min(scores):.3g} to {max(scores):.3g})"
            print(f"  {strategy:9}{np.median(scores):9.3g} {spread:24}{np.median(costs):6.1f} ms", flush=True)


if __name__ == "__main__":
    main()
