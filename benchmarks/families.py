"""Trials needed on kinds of problem that tuning tables lack. No default was tuned on these.

    python benchmarks/families.py [--players torchbo "Optuna GP" ...] [--problems ...]

A score is log10 of the regret as a share of the median configuration's, floored at -3, averaged over seeds. Each
seed moves the optimum. The last column says when the first player reaches the best other player's final score.
"""

import argparse
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from peers import losses_of

import torchbo as tb

TRIALS = 100


class Problem(NamedTuple):
    parameters: dict
    function: Callable[..., float]  # zero at its optimum
    conditions: dict = {}  # noqa: RUF012


def unit(*names: str) -> dict:
    return {name: tb.Float(0, 1) for name in names}


def ripples(values, centre) -> float:
    gap = np.asarray(values) - centre[: len(values)]
    return float((gap**2 + 0.02 * (1 - np.cos(12 * gap))).sum())


def optimisers(rng: np.random.Generator) -> Problem:
    """Three optimisers with their own settings, and an optional schedule."""
    centres, offsets = rng.uniform(0.1, 0.9, (4, 4)), rng.permutation([0, 0.05, 0.1])
    own = {"sgd": ["momentum", "dampening"], "adam": ["beta1", "beta2"], "rmsprop": ["alpha", "eps"]}
    parameters = {"opt": tb.Choice(list(own)), "schedule": tb.Choice([False, True])}
    parameters |= unit("lr", "decay", *(name for names in own.values() for name in names), "gamma")
    conditions = {name: f"opt == {opt}" for opt, names in own.items() for name in names} | {"gamma": "schedule == true"}

    def function(opt, schedule, lr, decay, gamma=None, **rest):
        index = list(own).index(opt)
        shared = ripples([decay, gamma], centres[3]) if schedule else 0.08 + ripples([decay], centres[3])
        return offsets[index] + ripples([lr, *rest.values()], centres[index]) + shared

    return Problem(parameters, function, conditions)


def tree(rng: np.random.Generator) -> Problem:
    """Nested choices with a real at each leaf and one shared by each half, after Jenatton et al. (2017)."""
    centres, offsets = rng.uniform(0.1, 0.9, (6, 2)), rng.permutation(4) / 10
    parameters = {name: tb.Choice([0, 1]) for name in ("root", "fork0", "fork1")} | unit("half0", "half1")
    parameters |= unit(*(f"leaf{i}{j}" for i in range(4) for j in "ab"))
    conditions = {f"{name}{i}": f"root == {i}" for name in ("fork", "half") for i in range(2)}
    conditions |= {f"leaf{i}{j}": f"fork{i // 2} == {i % 2}" for i in range(4) for j in "ab"}

    def function(root, **p):
        leaf = 2 * root + p[f"fork{root}"]
        own = ripples([p[f"leaf{leaf}a"], p[f"leaf{leaf}b"]], centres[leaf])
        return offsets[leaf] + own + ripples([p[f"half{root}"]], centres[4 + root])

    return Problem(parameters, function, conditions)


def crashes(rng: np.random.Generator) -> Problem:
    """Half of the space gives no result, and the optimum is near the edge of that half."""
    centre = np.r_[rng.uniform(0.3, 0.6), 0, rng.uniform(0.1, 0.9, 3)]
    centre[1] = 0.9 - centre[0]
    return Problem(unit(*"abcde"), lambda **p: math.nan if p["a"] + p["b"] > 1 else ripples([*p.values()], centre))


def mixed(rng: np.random.Generator) -> Problem:
    """Categories that move the optimum of the numbers."""
    centres, offsets = rng.uniform(0.1, 0.9, (4, 3)), [rng.permutation(4) / 20 for _ in range(3)]
    parameters = unit(*"abc") | {"n": tb.Int(1, 12), "m": tb.Int(1, 256, log=True)}
    parameters |= {name: tb.Choice([0, 1, 2, 3]) for name in "uvw"}

    def function(a, b, c, n, m, u, v, w):
        whole = ((n - 9) / 12) ** 2 + (math.log2(m / 40) / 8) ** 2
        return ripples([a, b, c], centres[u]) + whole + offsets[0][u] + offsets[1][v] + offsets[2][w]

    return Problem(parameters, function)


def wide(d: int, rng: np.random.Generator) -> Problem:
    """Many reals, of which a few matter much and most a little."""
    centre, weights = rng.uniform(0.1, 0.9, d), rng.permutation(0.7 ** np.arange(d))
    return Problem(unit(*(f"x{i}" for i in range(d))), lambda **p: float(weights @ ([*p.values()] - centre) ** 2))


def training(rng: np.random.Generator) -> Problem:
    """A real training: the validation error of a kernel classifier on scikit-learn's digits."""
    from sklearn.datasets import load_digits
    from sklearn.svm import SVC

    x, y = load_digits(return_X_y=True)
    train, test = np.split(rng.permutation(len(y))[:900], [300])
    parameters = {"kernel": tb.Choice(["rbf", "poly", "sigmoid"]), "C": tb.Float(1e-3, 1e3, log=True)}
    parameters |= {"gamma": tb.Float(1e-6, 1, log=True), "degree": tb.Int(1, 5), "coef0": tb.Float(-1, 1)}
    conditions = {"degree": "kernel == poly", "coef0": "kernel != rbf"}
    return Problem(parameters, lambda **p: 1 - SVC(**p).fit(x[train], y[train]).score(x[test], y[test]), conditions)


PROBLEMS = {"optimisers": optimisers, "tree": tree, "crashes": crashes, "mixed": mixed, "training": training}
PROBLEMS |= {f"wide{d}": lambda rng, d=d: wide(d, rng) for d in (30, 100)}


def regret_curve(name: str, player: str, seed: int) -> np.ndarray:
    problem = PROBLEMS[name](np.random.default_rng(seed))
    given = (problem.parameters, problem.conditions, problem.function)
    median, losses = np.nanmedian(losses_of("random", *given, 50, seed + 1000)), losses_of(player, *given, TRIALS, seed)
    return np.log10(np.fmin.accumulate(np.fmin(np.array(losses) / median, 1)) + 1e-3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--players", nargs="+", default=["torchbo", "Optuna GP", "Optuna TPE"])
    parser.add_argument("--problems", nargs="+", default=list(PROBLEMS), choices=PROBLEMS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    print("| Problem |", " | ".join(f"{player} at 50, 100" for player in args.players), "| Trials to match |")
    for name in args.problems:
        curves = [np.mean([regret_curve(name, player, seed) for seed in seeds], axis=0) for player in args.players]
        reached = np.flatnonzero(curves[0] <= min((curve[-1] for curve in curves[1:]), default=-np.inf))
        cells = [f"{curve[49]:.2f}, {curve[-1]:.2f}" for curve in curves]
        print(f"| {name} |", " | ".join(cells), "|", reached[0] + 1 if len(reached) else "never", "|", flush=True)


if __name__ == "__main__":
    main()
