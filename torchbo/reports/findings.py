"""What a reader should be told in words before trusting a study's result."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from torchbo.coding import Coding
from torchbo.history import History
from torchbo.parameters import Choice, is_number
from torchbo.reports.summary import show
from torchbo.trial import Trial

if TYPE_CHECKING:
    from torchbo.reports.model import Calibration

NEAR_BOUND = 0.01  # of a real parameter's range
POOR_R2, POOR_COVERAGE = 0.5, 0.8
MANY_FAILURES = 0.2
IDLE_SHARE = 0.005  # of the variance, below which a parameter is taken to have no effect
_WIDEN = "Better results may lie beyond it: widen the range if you can."
_NO_MATTER = "The model finds that it matters little, so this may be chance."


def about_results(history: History, front: Sequence[Trial], idle: Collection[str] = ()) -> Iterator[str]:
    """`idle` are the parameters that a trustworthy model finds no effect of."""
    goals, finished = history.goals, [trial for trial in history.trials if trial.state != "running"]
    if not front and history.nearest_misses():
        yield f"No trial has met the constraints ({', '.join(map(str, goals.constraints))})."
    failed = sum(trial.state == "failed" for trial in finished)
    if failed and failed >= MANY_FAILURES * len(finished):
        yield f"{failed} of {len(finished)} finished trials failed."
    yield from on_bounds(history, front, idle)


def on_bounds(history: History, front: Sequence[Trial], idle: Collection[str]) -> Iterator[str]:
    """Where the best trial, or most of a front, sits at the end of a range that could be widened."""
    space, inside = history.space, {trial.number for trial in history.inside}
    front = [trial for trial in front if trial.number in inside]
    if space.pool or not front:
        return
    coding = Coding(space)
    numbers = np.array([space.numbers(trial.configuration) for trial in front], dtype=float)
    points, active = coding.points(numbers), coding.active(numbers)
    for column, (name, parameter) in enumerate(space.parameters.items()):
        axis = parameter.axis
        words = isinstance(parameter, Choice) and not all(map(is_number, parameter.values))
        if words or not axis.ordered or (not axis.real and axis.high - axis.low < 2):  # of two values, each is a bound
            continue
        for side, end, bound in (("lower", 0, axis.low), ("upper", 1, axis.high)):
            there = np.abs(points[:, column] - end) <= NEAR_BOUND if axis.real else numbers[:, column] == bound
            if 2 * (count := int((there & active[:, column]).sum())) > len(front):
                who = (
                    "The best trial has" if len(front) == 1 else f"{count} of the {len(front)} trials on the front have"
                )
                advice = _NO_MATTER if name in idle else _WIDEN
                yield f"{who} {name} at its {side} bound, {show(parameter.value(bound))}. {advice}"


def about_model(metric: str, found: "Calibration") -> Iterator[str]:
    if np.isnan(found.explained):
        yield f"Every trial gave the same {metric}. Check that the parameters reach what is measured."
    elif found.explained < POOR_R2:
        yield (
            f"The model predicts {metric} poorly (leave-one-out R² {found.explained:.2f}). Results may be noisy or "
            "too few, so read its importance and curves as hints."
        )
    elif found.covered < POOR_COVERAGE:
        yield f"The model is too sure of {metric}: its 95% intervals hold only {found.covered:.0%} of the results."


def failures_by_cause(trials: Sequence[Trial]) -> list[list[Trial]]:
    """The commonest first. Causes that differ only in a size or an address, as out-of-memory errors do, are one."""
    groups: dict[str, list[Trial]] = {}
    for trial in (trial for trial in trials if trial.state == "failed"):
        first_line = (trial.cause or "").partition("\n")[0]
        groups.setdefault(re.sub(r"0x[0-9a-f]+|(?<!code )(?<!signal )\b\d[\d.e+-]*", "#", first_line), []).append(trial)
    return [groups[cause] for cause, _ in Counter({cause: len(group) for cause, group in groups.items()}).most_common()]
