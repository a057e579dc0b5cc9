"""`moead` beside pymoo's MOEA/D and random search, at equal evaluations. Needs pymoo.

python benchmarks/strategies_moead.py [--seeds 3]
"""

import argparse
import time

import moocore
import numpy as np
from pymoo.algorithms.moo.moead import MOEAD
from pymoo.optimize import minimize
from pymoo.problems import get_problem
from pymoo.util.ref_dirs import get_reference_directions

import torchbo as tb


def directions(problem):
    return get_reference_directions("uniform", problem.n_obj, n_partitions={2: 99, 3: 12}[problem.n_obj])


def run_torchbo(problem, evaluations, seed):
    space = {f"x{i}": tb.Float(0, 1) for i in range(problem.n_var)}
    study = tb.Study(space, direction=["minimize"] * problem.n_obj, strategy="moead", seed=seed)
    found = []
    for _ in range(evaluations):
        (trial,) = study.ask()
        found.append(problem.evaluate(np.array(list(trial.params.values()))))
        study.tell(trial, found[-1].tolist())
    return np.array(found)


def run_pymoo(problem, evaluations, seed):
    found = []
    problem.callback = lambda _, out: found.extend(out["F"].copy())
    minimize(problem, MOEAD(directions(problem)), ("n_eval", evaluations), seed=seed)
    problem.callback = None
    return np.array(found)


def run_random(problem, evaluations, seed):
    return problem.evaluate(np.random.default_rng(seed).random((evaluations, problem.n_var)))


def main():
    players = {"torchbo": run_torchbo, "pymoo": run_pymoo, "random": run_random}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--evaluations", type=int, nargs="+", default=[2000, 5000, 10_000])
    parser.add_argument("--players", nargs="+", default=list(players), choices=players)
    args = parser.parse_args()
    print(f"Mean hypervolume of all evaluated points, reference 1.1, after {args.evaluations} evaluations")
    for name in ("zdt1", "zdt2", "zdt3", "dtlz2"):
        problem, most = get_problem(name), max(args.evaluations)
        for player in args.players:
            start = time.process_time()
            runs = [players[player](problem, most, seed) for seed in range(args.seeds)]
            cost = (time.process_time() - start) / (most * args.seeds)
            volumes = [[moocore.hypervolume(run[:count], ref=1.1) for count in args.evaluations] for run in runs]
            print(f"{name:6} {player:8} {np.mean(volumes, 0).round(4)}  {1e3 * cost:.2f} CPU ms each", flush=True)


if __name__ == "__main__":
    main()
