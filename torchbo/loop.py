"""`Study.optimize`: runs a function on one trial after another, in this process."""

import logging
import time
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any

from tqdm.auto import tqdm

from torchbo.errors import TorchboError
from torchbo.limits import HOPELESS_FAILURES
from torchbo.parameters import plain
from torchbo.progress import reporting_to
from torchbo.trial import Trial, first_failure

log = logging.getLogger(__name__)
RUNNER = {"runner": "optimize"}


def optimize(study: Any, function: Callable[..., Any], limit: int | None, progress: bool) -> None:
    cut_off = [trial for trial in study.trials if trial.state == "running" and RUNNER.items() <= trial.notes.items()]
    remaining = None if study.remaining is None else study.remaining + len(cut_off)
    total, done = min((count for count in (limit, remaining) if count is not None), default=None), 0
    with tqdm(total=total, unit="trial", disable=not progress) as bar:
        while done != total:
            with study.atomic():
                trials = [study.restart(trial) for trial in cut_off[done : done + 1]]
                trials = trials or [study.annotate(trial, **RUNNER) for trial in study.ask()]
            if not trials:
                break
            _run(study, function, trials[0])
            done += 1
            # Finding the front takes a pass over all trials, so it is done only as often as the bar is drawn.
            if bar.update() and (front := study.pareto_front):
                name, *others = study.goals.objectives
                bar.set_postfix({"front": len(front)} if others else {name: front[0].metrics[name]}, refresh=False)
    if not study.pareto_front and (misses := study.nearest_misses):
        lines = (f"  trial {trial.number}: {trial.metrics} at {trial.params}" for trial in misses)
        log.warning("No trial met every constraint. The nearest misses:\n%s", "\n".join(lines))


def _run(study: Any, function: Callable[..., Any], trial: Trial) -> None:
    start = time.perf_counter()
    try:
        with reporting_to(partial(study.report, trial)):
            result = function(**plain(trial.params), **({"measure": trial.group} if trial.group else {}))
    except TorchboError:
        raise
    except Exception as error:
        log.warning("Trial %d failed: %r", trial.number, error)
        study.annotate(trial, traceback=traceback.format_exc())
        finished = study.fail(trial, f"{type(error).__name__}: {error}")
    else:
        metrics = study.goals.read(result, trial.group)
        study.require_metrics(trial, metrics)
        finished = study.tell(trial, metrics, cost=time.perf_counter() - start)
    if finished.state == "failed" and all(known.state != "completed" for known in study.trials):
        failed = [known for known in study.trials if known.state == "failed"]
        if len(failed) >= HOPELESS_FAILURES:
            raise TorchboError(f"All {len(failed)} trials failed. {first_failure(failed)}")
