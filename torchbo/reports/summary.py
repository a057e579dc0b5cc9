"""Where a study stands, in a few numbers and words. Quick, since it uses no model."""

import json
import math
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from torchbo.study import Study
from torchbo.trial import Trial

_RECENT = 20  # trials whose duration sets the pace


@dataclass(frozen=True)
class Standing:
    completed: int
    stopped: int
    failed: int
    running: int
    added: int  # of the finished ones, results from elsewhere
    planned: int | None  # trials that the study itself runs in all, repeats included
    seconds_left: float | None
    objectives: dict[str, str]
    front: list[Trial]

    @property
    def done(self) -> int:
        return self.completed + self.stopped + self.failed - self.added

    @property
    def lead(self) -> str:
        if not self.front:
            return "no feasible result yet" if self.completed else "no result yet"
        if len(self.objectives) > 1:
            return f"{len(self.front)} on the front"
        (name,), best = self.objectives, self.front[0]
        return f"best {name} {show(best.metrics[name])} (trial {best.number})"

    def __str__(self) -> str:
        done = f"{self.done} done" if self.planned is None else f"{self.done}/{self.planned} done"
        parts = [done + f" and {self.added} added" * bool(self.added)]
        if ends := [f"{n} {word}" for n, word in ((self.stopped, "stopped early"), (self.failed, "failed")) if n]:
            parts[0] += f" ({', '.join(ends)})"
        parts += [f"{self.running} running"] * bool(self.running)
        left = [f"about {duration(self.seconds_left)} left"] if self.seconds_left else []
        return printable(" | ".join([", ".join(parts), self.lead, *left]))


def planned(study: Study) -> int | None:
    remaining = study.remaining
    return None if remaining is None else remaining + sum(not trial.added for trial in study.trials)


def outline(study: Study) -> str:
    """What the study searches for, and where."""
    space, goals, width = study.space, study.goals, max(map(len, study.space.parameters))
    lines = [str(goals), *(f"  {name:<{width}}  {values}" for name, values in space.describe().items())]
    if limits := [*map(str, goals.constraints), *(rule.text for rule in space.rules)]:
        lines.append(f"Subject to: {', '.join(limits)}")
    if space.pool:
        lines.append(f"Pool: {len(space.pool.numbers):,} designs")
    return printable("\n".join(lines))


def standing(study: Study, now: float | None = None) -> Standing:
    trials, remaining = study.trials, study.remaining
    own, states = [trial for trial in trials if not trial.added], Counter(trial.state for trial in trials)
    return Standing(
        completed=states["completed"],
        stopped=states["stopped"],
        failed=states["failed"],
        running=states["running"],
        added=len(trials) - len(own),
        planned=planned(study),
        seconds_left=_seconds_left(own, remaining, time.time() if now is None else now),
        objectives=study.goals.objectives,
        front=study.pareto_front,
    )


def _seconds_left(trials: list[Trial], remaining: int | None, now: float) -> float | None:
    """If the coming trials take as long as the latest did, and as many run at once as now."""
    ages = [now - trial.started for trial in trials if trial.state == "running" and trial.started]
    spans = sorted(
        (trial.finished, trial.finished - trial.started) for trial in trials if trial.started and trial.finished
    )
    if remaining is None or not ages or not spans:
        return None
    typical = sum(seconds for _, seconds in spans[-_RECENT:]) / len(spans[-_RECENT:])
    rests = [max(typical - age, 0.0) for age in ages]
    return max(*rests, (sum(rests) + remaining * typical) / len(ages))


def duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(seconds, 1):.0f} s"


def show(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def pairs(values: Mapping[str, Any]) -> list[str]:
    return [f"{name} = {show(value)}" for name, value in values.items()]


def for_json(value: Any) -> Any:
    """As JSON can hold it: without arrays, and with null for NaN and the infinities."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [for_json(item) for item in value]
    return for_json(value.tolist()) if hasattr(value, "tolist") else value


def printable(text: str) -> str:
    """Without the control characters by which users' text could steer a terminal."""
    return "".join(letter if letter.isprintable() or letter == "\n" else ascii(letter)[1:-1] for letter in text)
