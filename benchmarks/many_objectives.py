"""Hypervolume improvement against ParEGO as objectives are added, which is how `auto` chooses between them.

python benchmarks/many_objectives.py

The problem is DTLZ2 with 6 parameters. A score is the hypervolume of 60 trials in batches of 4, as a share of the
true front's, at the reference point 1.5.
"""

import math
import time

import moocore
import numpy as np

import torchbo as tb

SEEDS = 3


def dtlz2(x: np.ndarray, m: int) -> np.ndarray:
    angles = x[: m - 1] * np.pi / 2
    return (1 + ((x[m - 1 :] - 0.4) ** 2).sum()) * np.cumprod(np.r_[1, np.cos(angles)]) * np.r_[np.sin(angles), 1]


def share(m: int, seed: int, **options) -> float:
    study = tb.Study(
        {f"x{i}": tb.Float(0, 1) for i in range(6)}, direction=["minimize"] * m, n_trials=60, seed=seed, **options
    )
    while trials := study.ask(4):
        for trial in trials:
            study.tell(trial, dtlz2(np.array([*trial.params.values()]), m))
    whole = 1.5**m - (math.pi / 4) ** (m / 2) / math.gamma(m / 2 + 1)
    return moocore.hypervolume([[*trial.metrics.values()] for trial in study.trials], ref=[1.5] * m) / whole


if __name__ == "__main__":
    for m in (2, 3, 4):
        for options in ({"acquisition": "qehvi"}, {"acquisition": "parego"}, {"strategy": "random"}):
            start, score = time.process_time(), np.mean([share(m, seed, **options) for seed in range(SEEDS)])
            print(m, *options.values(), f"{score:.3f}", f"{(time.process_time() - start) / SEEDS:.1f} s", flush=True)
