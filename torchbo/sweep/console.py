"""What a sweep prints. Trials' own output goes to their folders."""

import operator
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from torchbo.reports.summary import outline, planned
from torchbo.reports.winners import Describe
from torchbo.study import Study
from torchbo.sweep.curves import last_step
from torchbo.sweep.grammar import literal
from torchbo.trial import Metrics, Prediction, Trial

_SHOWN = 20  # trials of a front


def say(*lines: str, error: bool = False) -> None:
    # A closed terminal, or a log on a full disk, is no reason to lose a sweep.
    with suppress(OSError):
        print("\n".join(lines), file=sys.stderr if error else sys.stdout, flush=True)


def _pairs(values: Mapping[str, Any]) -> str:
    return " ".join(
        f"{name}={value:.6g}" if isinstance(value, float) else f"{name}={literal(value)}"
        for name, value in values.items()
    )


def _scores(study: Study, metrics: Metrics) -> str:
    return _pairs(study.goals.among(metrics))


def opening(study: Study, strategy: str, storage: Path, sweep_dir: Path, running: Sequence[str]) -> None:
    goals, lines = study.goals, [f"torchbo: {outline(study)}"]
    if repeats := study.definition.repeats:
        lines.append(f"Each configuration runs {len(study.definition.runs)} times: {_pairs(repeats)}")
    if stopping := study.definition.stopping:
        lines.append(f"Early stopping watches {', '.join(stopping.watched(goals))}")
    lines.append(f"Trials: {planned(study) or 'no limit'}, by strategy {strategy} with seed {study.seed}; {running[0]}")
    lines += [f"  {line}" for line in running[1:]]
    lines.append(f"Folder: {sweep_dir}")
    if storage.parent != sweep_dir:
        lines.append(f"Study: {storage}")
    if any(not trial.added for trial in study.trials):
        lines.append(f"Resuming: {tally(study.trials)}")
    elif study.trials:
        lines.append(f"Starting from {len(study.trials):,} earlier results")
    say(*lines)


def tally(trials: Iterable[Trial]) -> str:
    states = ["added" if t.added else "unfinished" if t.state == "running" else t.state for t in trials]
    return ", ".join(f"{states.count(state)} {state}" for state in sorted(set(states))) or "no trials"


class TrialLines:
    """The line for each trial that ends."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._leaders: list[Trial] = []  # A front that the study has had. In a large one, finding it takes a while.

    def __call__(self, trial: Trial, log: Path | None) -> str:
        study, params = self._study, _pairs(trial.params)
        done = sum(known.state != "running" and not known.added for known in study.trials)
        head = f"[{done}/{planned(study) or '?'}] trial {trial.number}"
        if trial.state == "failed":
            return f"{head} failed: {trial.cause} | {params}" + (f" | log: {log}" if log else "")
        if trial.state == "stopped":
            return f"{head} stopped at step {last_step(trial):g}: {_scores(study, trial.metrics)} | {params}"
        mark = " (best so far)" if len(study.goals.objectives) == 1 else " (on the front)"
        return f"{head}: {_scores(study, trial.metrics)}{mark * self._leads(trial)} | {params}"

    def _leads(self, trial: Trial) -> bool:
        goals = self._study.goals
        if not trial.repeat and goals.objectives.keys() <= trial.metrics.keys():
            own = goals.losses(trial.metrics)
            if any(all(map(operator.lt, goals.losses(leader.metrics), own)) for leader in self._leaders):
                return False
        self._leaders = self._study.pareto_front
        # A configuration's repeats make one result, under the first one's number.
        return any(w.key == trial.key if trial.repeat else w.number == trial.number for w in self._leaders)


def closing(study: Study, describe: Describe, predictions: Sequence[Prediction], results: Path, report: Path) -> None:
    front, single = study.pareto_front, len(study.goals.objectives) == 1
    lines = ["", f"Trials: {tally(study.trials)}. Results: {results}", f"Report: {report}"]
    if front and single:
        best, facts = front[0], describe(front[0])
        if predictions and predictions[0].params != best.params:
            pick = predictions[0]
            lines.append(f"Allowing for noise, the model prefers trial {pick.trial}: {_pairs(pick.params)}")
        mean = " (the mean of its repeats)" * bool(study.trials[best.number].repeat)
        place = f"in {facts['folder']}" if facts["folder"] else "an earlier result"
        lines.append(f"Best: trial {best.number}, {_scores(study, best.metrics)}{mean}, {place}")
        lines += [f"  {name} = {literal(value)}" for name, value in best.params.items()]
        lines += _reproduce("it", facts)
    elif front:
        lines.append(f"Pareto front, {len(front)} trial{'s' * (len(front) > 1)}:")
        lines += _listing(study, front)
        lines += _reproduce(f"trial {front[0].number} (the results file has the others)", describe(front[0]))
    elif misses := study.nearest_misses:
        lines.append(f"No trial met the constraints ({', '.join(map(str, study.goals.constraints))}). Nearest misses:")
        lines += _listing(study, misses)
    elif any(trial.state == "completed" for trial in study.trials):
        lines.append(f"No configuration has all of {', '.join(study.goals.metrics)} measured, so none can be named.")
    say(*lines)


def _listing(study: Study, trials: Sequence[Trial]) -> list[str]:
    lines = [f"  trial {t.number}: {_scores(study, t.metrics)} | {_pairs(t.params)}" for t in trials[:_SHOWN]]
    return lines + [f"  and {len(trials) - _SHOWN} more"] * (len(trials) > _SHOWN)


def _reproduce(what: str, facts: Mapping[str, Any]) -> list[str]:
    if "command" in facts:
        return [f"Reproduce {what} with:", f"  {facts['command']}"]
    return [f"Reproduce {what} with the overrides:", f"  {facts['overrides']}"]
