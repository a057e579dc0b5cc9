"""Studies to report on. Their strategy is random, since only their trials matter."""

import math
from dataclasses import replace

import numpy as np

import torchbo as tb

MARKUP = "</script><img src=x onerror=\"window.pwned=1\"><a href='x'>&amp;"


def one_objective(count=40, **options):
    """Tuning with learning curves, early stops, failures and a conditional parameter, four trials at a time."""
    space = {
        "lr": tb.Float(1e-5, 1e-1, log=True),
        "layers": tb.Int(1, 6),
        "width": tb.Ordinal([64, 128, 256, 512]),
        "optimizer": tb.Choice(["sgd", "adam"]),
        "momentum": tb.Float(0, 0.99),
    }
    options = {"strategy": "random", "seed": 0, "conditions": {"momentum": "optimizer == sgd"}} | options
    study, rng, free = tb.Study(space, objectives={"loss": "minimize"}, **options), np.random.default_rng(0), [1e9] * 4
    for number in range(count):
        (trial,) = study.ask()
        p = trial.params
        loss = 0.1 + (math.log10(p["lr"]) + 3) ** 2 / 4 + 0.6 / p["layers"] + 0.2 * (p["optimizer"] == "sgd")
        stopped = number % 7 == 6
        for step in range(1, 4 if stopped else 9):
            study.report(trial, step, loss + 2 / step**2)
        if p["width"] == 512 and p["layers"] > 4:
            study.annotate(trial, traceback=f'Traceback:\n  File "train.py", line 9\nOutOfMemoryError: {number} MiB')
            study.fail(trial, f"OutOfMemoryError: {number} MiB")
        else:
            study.tell(trial, None if stopped else loss + 0.01 * rng.normal(), stopped=stopped)
        slot, started = np.argmin(free), min(free)
        free[slot] += 60 * p["layers"] * (0.4 if stopped else 1)
        with study.atomic():
            study.record(replace(study.trials[-1], started=started, finished=free[slot]))
    return study


def several_objectives(count=40, objectives=2, **options):
    names = ["error", "latency", "energy"][:objectives]
    space = {"x": tb.Float(0, 1), "y": tb.Float(0, 1), "units": tb.Int(8, 512, log=True)}
    options = {"strategy": "random", "seed": 0, "constraints": ["area <= 1"]} | options
    study = tb.Study(space, objectives=dict.fromkeys(names, "minimize"), **options)
    for trial in study.ask(count):
        x, y, units = trial.params.values()
        error, latency = (x - 0.3) ** 2 / 4 + 2 / units**0.5, units / 50 + 3 * x + y
        study.tell(trial, {"error": error, "latency": latency, "energy": 2 - y + x, "area": y + units / 600})
    return study


def with_markup():
    name, choice, metric = f"x{MARKUP}", f"<b>c</b>{MARKUP}", f"<i>m</i>{MARKUP}"
    space = {name: tb.Float(0, 1), choice: tb.Choice([MARKUP, "<br>", "<a href='x'>link</a>"])}
    study = tb.Study(space, objectives={metric: "maximize"}, strategy="random", seed=0)
    *trials, failed = study.ask(9)
    for trial in trials:
        study.report(trial, 1, {metric: 0.0})
        study.tell(trial, {metric: trial.params[name]})
    study.annotate(failed, traceback=f"traceback{MARKUP}")
    study.fail(failed, f"cause{MARKUP}")
    return study
