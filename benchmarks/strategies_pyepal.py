"""Holds ε-PAL's rules to the values in PyePAL's tests, which maximise where torchbo minimises.

python benchmarks/strategies_pyepal.py TABLES
"""

import argparse
import json
from collections import Counter
from pathlib import Path

import moocore
import numpy as np
import pandas
import torch

import torchbo as tb
from torchbo.strategies.epal_rules import DISCARDED, LABELS, PARETO, beta, classify, dominated, interval, widest
from torchbo.surrogates.tensors import pareto_mask

LEFT_OUT = {
    "intersect": "intervals are made afresh at each step, and never intersected",
    "next_sample_any": "discarded designs are never measured",
    "pareto_error": "torchbo has no such score",
}


def tensor(values):
    return torch.tensor(values, dtype=torch.float64)


def uncertainty_region(mu, std, beta_sqrt):
    low, _, high = interval(tensor(mu), tensor(std), beta_sqrt)
    return {"low": low.tolist(), "up": high.tolist()}


def next_sample(low, up, mean, pareto, unclassified, sampled, pooling):
    """torchbo always takes the norm, and scales widths by its model's spread. Here they get PyePAL's scale."""
    eligible = (torch.tensor(pareto) | torch.tensor(unclassified)) & ~torch.tensor(sampled)
    return widest((tensor(up) - tensor(low)) / tensor(mean), eligible)


def labels(low, up, epsilon, fixed_epsilon, pareto, discarded, unclassified):
    before = PARETO * torch.tensor(pareto) + DISCARDED * torch.tensor(discarded)
    tolerance = tensor(epsilon) * (1 if fixed_epsilon else tensor(low).abs())
    after = classify(-tensor(up), -tensor(low), tolerance, before, before >= 0)
    return {name: (after == code).tolist() for code, name in enumerate(LABELS)}


def any_dominates(points, point, ignore_row=None):
    own = None if ignore_row is None else torch.tensor([ignore_row])
    return bool(dominated(-tensor([point]), -tensor(points), own))


ANSWERS = {
    "uncertainty_region": uncertainty_region,
    "uncertainty_regions": uncertainty_region,
    "next_sample": next_sample,
    "classify": labels,
    "dominates": lambda a, b: any_dominates([a], b),
    "any_dominates": any_dominates,
    "pareto_mask": lambda points: pareto_mask(-tensor(points)).tolist(),
    "hypervolume": lambda points, reference: moocore.hypervolume(points, ref=reference, maximise=True),
    "beta": lambda n_objectives, n_points, iteration, delta, beta_scale: beta(
        n_objectives, n_points, iteration, delta, beta_scale
    ),
}


def end_to_end(problem):
    pool, values, case = pandas.DataFrame(problem["X"], columns=["x", "y"]), problem["Y"], problem["end_to_end"]
    designs, strategy = pool.to_dict("records"), {"name": "epal", "beta_scale": case["beta_scale"], "epsilon": 0.01}
    study = tb.Study(pool=pool, direction=["maximize"] * 2, strategy=strategy, seed=0, n_startup=0)
    study.extend((designs[row], values[row]) for row in case["initial_rows"])
    study.optimize(lambda **design: values[designs.index(design)], progress=False)
    found = Counter(study.classify().label)
    print(f"Binh-Korn: {dict(found)} after {len(study.trials)} measurements; PyePAL: {case['expected']}")
    return all(found[name] == count for name, count in case["expected"].items())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, help="the folder of pyepal_cases.json")
    known = json.loads((parser.parse_args().tables / "pyepal_cases.json").read_text())
    verdicts = Counter()
    for number, case in enumerate(known["cases"]):
        if (kind := case["kind"]) in LEFT_OUT:
            verdicts[f"left out: {LEFT_OUT[kind]}"] += 1
            continue
        answer, expected = ANSWERS[kind](**case["inputs"]), case["expected"]
        if isinstance(expected, dict):  # some cases state only part of the answer
            answer = {key: answer[key] for key in expected}
        agrees = np.isclose(answer, expected) if isinstance(expected, float) else answer == expected
        verdicts["agree" if agrees else f"DISAGREE: case {number}, {kind}"] += 1
    verdicts["agree" if end_to_end(known["binh_korn"]) else "DISAGREE: Binh-Korn"] += 1
    for verdict, count in verdicts.items():
        print(f"{count:3} {verdict}")
    raise SystemExit(any("DISAGREE" in verdict for verdict in verdicts))


if __name__ == "__main__":
    main()
