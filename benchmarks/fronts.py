"""Constrained two-objective design problems: PESMOC, parallel PESMOC, hypervolume improvement and random search.

    python benchmarks/fronts.py methods
    python benchmarks/fronts.py decoupling

A score is log10 of the share of hypervolume that the model's recommended front misses, on the true functions.
Recommended points that are in truth infeasible add nothing. Random search gets the same model for its front.
"""

import argparse
import logging
from collections.abc import Callable
from typing import NamedTuple

import moocore
import numpy as np

import torchbo as tb


class Problem(NamedTuple):
    bounds: list[tuple[float, float]]
    function: Callable[..., list[float]]  # two losses, then constraints that are met at or below zero
    reference: tuple[float, float]
    volume: float


def bnh(x, y):
    return [
        4 * x**2 + 4 * y**2,
        (x - 5) ** 2 + (y - 5) ** 2,
        (x - 5) ** 2 + y**2 - 25,
        7.7 - (x - 8) ** 2 - (y + 3) ** 2,
    ]


def srn(x, y):
    return [2 + (x - 2) ** 2 + (y - 1) ** 2, 9 * x - (y - 1) ** 2, x**2 + y**2 - 225, x - 3 * y + 10]


def tnk(x, y):
    return [x, y, 1 + 0.1 * np.cos(16 * np.arctan2(x, y)) - x**2 - y**2, (x - 0.5) ** 2 + (y - 0.5) ** 2 - 0.5]


def constr(x, y):
    return [x, (1 + y) / x, 6 - 9 * x - y, 1 - 9 * x + y]


def osy(a, b, c, d, e, f):
    first = -(25 * (a - 2) ** 2 + (b - 2) ** 2 + (c - 1) ** 2 + (d - 4) ** 2 + (e - 1) ** 2)
    limits = [2 - a - b, a + b - 6, b - a - 2, a - 3 * b - 2, (c - 3) ** 2 + d - 4, 4 - (e - 3) ** 2 - f]
    return [first, a**2 + b**2 + c**2 + d**2 + e**2 + f**2, *limits]


def truss(a, b, y):
    long, short = np.sqrt(16 + y**2), np.sqrt(1 + y**2)
    stress = np.maximum(20 * long / (y * a), 80 * short / (y * b))
    return [a * long + b * short, stress, stress - 1e5]


def beam(h, b, length, t):
    radius = np.sqrt(length**2 + (h + t) ** 2) / 2
    inertia = np.sqrt(2) * h * length * (length**2 / 12 + (h + t) ** 2 / 4)
    direct, torsion = 6000 / (np.sqrt(2) * h * length), 6000 * (14 + length / 2) * radius / inertia
    shear = np.sqrt(direct**2 + torsion**2 + direct * torsion * length / radius)
    limits = [shear - 13600, 504000 / (b * t**2) - 30000, h - b, 6000 - 64746.022 * (1 - 0.0282346 * t) * t * b**3]
    return [1.10471 * h**2 * length + 0.04811 * t * b * (14 + length), 2.1952 / (b * t**3), *limits]


PROBLEMS = {
    "BNH": Problem([(0, 5), (0, 3)], bnh, (140, 50), 5285.3),
    "SRN": Problem([(-20, 20)] * 2, srn, (250, 0), 30666),
    "TNK": Problem([(0, np.pi)] * 2, tnk, (1.2, 1.2), 0.6508),
    "OSY": Problem([(0, 10), (0, 10), (1, 5), (0, 6), (1, 5), (0, 10)], osy, (0, 80), 16796),
    "CONSTR": Problem([(0.1, 1), (0, 5)], constr, (1.1, 10), 5.3326),
    "truss": Problem([(1e-5, 0.01), (1e-5, 0.01), (1, 3)], truss, (0.06, 1e5), 4492),
    "beam": Problem([(0.125, 5), (0.125, 5), (0.1, 10), (0.1, 10)], beam, (40, 0.015), 0.5048),
}
METHODS = {
    "random": (1, {"strategy": "random"}),
    "pesmoc": (1, {"acquisition": "pesmoc"}),
    "pesmoc q=4": (4, {"acquisition": "pesmoc"}),
    "qehvi q=4": (4, {"acquisition": "qehvi"}),
    "parego q=4": (4, {"acquisition": "parego"}),
}
NOISE = 0.05  # of each metric's interquartile range over the box
DEAR = 10  # in `decoupling`, the second objective costs this many times all the other metrics together


def missed_volume(problem: Problem, study: tb.Study) -> float:
    values = np.array([problem.function(*point.params.values()) for point in study.predicted_front()])
    feasible = values[(values[:, 2:] <= 0).all(1), :2]
    volume = moocore.hypervolume(feasible, ref=problem.reference) if len(feasible) else 0
    return np.log10(max(1 - volume / problem.volume, 1e-3))


def solve(
    problem: Problem, seed: int, budget: float, q: int, noise: float = 0, split: bool = False, **options
) -> float:
    """`budget` counts measurements of every metric."""
    rng, (low, high) = np.random.default_rng(seed), np.transpose(problem.bounds)
    sample = problem.function(*rng.uniform(low, high, (4096, len(low))).T)
    deviations = noise * np.subtract(*np.percentile(sample, [75, 25], axis=1))
    names = ["f0", "f1", *(f"c{i}" for i in range(len(sample) - 2))]
    costs = {"dear": DEAR / (DEAR + 1), "cheap": 1 / (DEAR + 1)}
    study = tb.Study(
        {f"x{i}": tb.Float(*bounds) for i, bounds in enumerate(problem.bounds)},
        objectives=dict.fromkeys(names[:2], "minimize"),
        constraints=[f"{name} <= 0" for name in names[2:]],
        thresholds=dict(zip(names, problem.reference, strict=False)),
        seed=seed,
        **options | ({"groups": {"dear": ["f1"], "cheap": ["f0", *names[2:]]}, "costs": costs} if split else {}),
    )
    while budget > 0:
        for trial in study.ask(q):
            if (budget := budget - costs.get(trial.group, 1)) > -1e-9:
                values = dict(zip(names, rng.normal(problem.function(*trial.params.values()), deviations), strict=True))
                study.tell(trial, {name: values[name] for name in study.goals.wanted(trial.group)})
    return missed_volume(problem, study)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", choices=["methods", "decoupling"])
    parser.add_argument("--seeds", type=int, default=2)
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    rows = {
        f"{name}{', noisy' * bool(noise)}": {"budget": 32, "q": q, "noise": noise, **options}
        for noise in (0, NOISE)
        for name, (q, options) in METHODS.items()
    }
    if args.table == "decoupling":
        rows = {
            f"{'decoupled' if split else 'coupled'}, cost {budget}": {"budget": budget, "q": 4, "split": split}
            for budget, split in ((16, True), (16, False), (24, False), (32, False))
        }
        rows = {name: settings | {"acquisition": "pesmoc"} for name, settings in rows.items()}
    print("| Method |", " | ".join(PROBLEMS), "| Mean |")
    for name, settings in rows.items():
        scores = [np.mean([solve(each, seed, **settings) for seed in range(args.seeds)]) for each in PROBLEMS.values()]
        print(f"| {name} |", " | ".join(f"{score:.2f}" for score in [*scores, np.mean(scores)]), "|", flush=True)


if __name__ == "__main__":
    main()
