"""Studies from Optuna, to continue them, and to Optuna, for its dashboard."""

import logging
import math
import sqlite3
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from torchbo.errors import ConfigError, StorageError, TorchboError, require_known

try:
    import optuna
except ImportError:
    raise TorchboError("This needs Optuna, which is optional. Install it with: pip install 'torchbo[optuna]'") from None
from optuna.trial import FrozenTrial, TrialState

from torchbo import optuna_space
from torchbo.objectives import METRIC_PREFIX, Goals
from torchbo.parameters import is_number
from torchbo.study import Study
from torchbo.trial import Metrics, State, Trial, unnamed_metrics

log = logging.getLogger(__name__)
_STATES: dict[State, TrialState] = {
    "completed": TrialState.COMPLETE,
    "stopped": TrialState.PRUNED,
    "failed": TrialState.FAIL,
    "running": TrialState.RUNNING,
}
_FINISHED = {theirs: ours for ours, theirs in _STATES.items() if ours != "running"}


@dataclass(frozen=True)
class Source:
    """What an Optuna study holds, apart from its storage."""

    trials: list[FrozenTrial]  # the finished ones
    directions: list[str]
    metric_names: list[str] | None


def read_optuna(source: "optuna.Study | str | Path", name: str | None = None) -> Source:
    """From a study, or from an SQLite file, which is never written to. `name` picks one of several studies in it."""
    if not isinstance(source, optuna.Study):
        with _copy_of(sqlite_path(source)) as storage:
            names = optuna.get_all_study_names(storage)
            if name is None and len(names) != 1:
                raise ConfigError(f"{source} holds {len(names)} Optuna studies. Name one of: {', '.join(names)}.")
            require_known("Optuna study", name := names[0] if name is None else name, names)
            return read_optuna(optuna.load_study(study_name=name, storage=storage))
    directions = [direction.name.lower() for direction in source.directions]
    return Source(source.get_trials(states=tuple(_FINISHED)), directions, source.metric_names)


def sqlite_path(given: str | Path) -> Path:
    if "://" in (text := str(given).removeprefix("sqlite:///")):
        raise ConfigError(
            "Only Optuna's SQLite files are supported here. For another storage, copy the study with optuna.copy_study."
        )
    return Path(text).expanduser()


@contextmanager
def _opened(path: Path) -> Iterator[optuna.storages.RDBStorage]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    storage = optuna.storages.RDBStorage(f"sqlite:///{path}", skip_compatibility_check=True)
    try:
        yield storage
    finally:
        optuna.logging.set_verbosity(verbosity)
        storage.remove_session()
        storage.engine.dispose()


@contextmanager
def _copy_of(path: Path) -> Iterator[optuna.storages.RDBStorage]:
    """Optuna writes to any database that it opens, and one from an older Optuna has to be upgraded."""
    with tempfile.TemporaryDirectory() as folder:
        copy, address = Path(folder) / "optuna.db", f"{path.resolve().as_uri()}?mode=ro"
        try:
            with closing(sqlite3.connect(address, uri=True)) as theirs, closing(sqlite3.connect(copy)) as ours:
                theirs.execute("SELECT * FROM version_info")
                theirs.backup(ours)
        except sqlite3.Error as error:
            raise StorageError(f"Cannot read {path} as an Optuna database: {error}.") from None
        with _opened(copy) as storage:
            if storage.get_current_version() != storage.get_head_version():
                storage.upgrade()
            yield storage


def from_optuna(
    source: "Source | optuna.Study | str | Path", names: Sequence[str] | None = None, **options: Any
) -> Study:
    """A study with the same space, objectives and finished trials. `names` are the objectives'; `options`, Study's."""
    source = source if isinstance(source, Source) else read_optuna(source)
    names = names or source.metric_names or unnamed_metrics(len(source.directions))
    if len(set(names)) != len(source.directions):
        raise ConfigError(f"The Optuna study has {len(source.directions)} objective(s), not {list(names)}.")
    completed = [trial for trial in source.trials if trial.state == TrialState.COMPLETE]
    if not completed:
        raise ConfigError("The Optuna study has no completed trial, so its space is not known.")
    parameters = optuna_space.parameters_of(completed)
    points = [{name: optuna_space.own_value(parameters[name], v) for name, v in t.params.items()} for t in completed]
    limits = dict.fromkeys(name for trial in completed for name in _constraints(trial))
    definition: dict[str, Any] = {
        "objectives": dict(zip(names, source.directions, strict=True)),
        "conditions": optuna_space.conditions_of(points, parameters),
        "constraints": [f"{METRIC_PREFIX}{name} <= 0" for name in limits],
    } | options
    # In memory first, so that trials that do not fit leave no empty study behind.
    in_memory = {key: value for key, value in definition.items() if key != "storage"}
    trials = _converted(source, Study(parameters, **in_memory))
    _record(study := Study(parameters, **definition), trials)
    return study


def add_from_optuna(study: Study, source: "Source | optuna.Study | str | Path") -> list[Trial]:
    """Adds the finished trials that the study does not hold yet, and returns them."""
    return _record(study, _converted(source if isinstance(source, Source) else read_optuna(source), study))


def _constraints(trial: FrozenTrial) -> Metrics:
    """Optuna 4 keeps a list, and Optuna 5 also one attribute for each name. They are met at zero and below."""
    found = {f"constraint_{index}": value for index, value in enumerate(trial.system_attrs.get("constraints") or ())}
    prefix = "constraints:"
    return found | {key.removeprefix(prefix): v for key, v in trial.system_attrs.items() if key.startswith(prefix)}


def _converted(source: Source, study: Study) -> list[Trial]:
    goals, space = study.goals, study.space
    names = source.metric_names if set(source.metric_names or ()) == set(goals.objectives) else list(goals.objectives)
    assert names is not None
    if [goals.objectives[name] for name in names] != source.directions:
        raise ConfigError(
            f"The Optuna study's directions are {source.directions}, but this one has {goals.objectives}."
        )
    trials, misfits = [], []
    for theirs in source.trials:
        params = {name: optuna_space.own_value(space.parameters.get(name), v) for name, v in theirs.params.items()}
        repeat = {name: params.pop(name) for name in study.definition.repeats if name in params}
        try:
            params = space.params(space.numbers(params))
        except ConfigError as error:
            misfits.append(f"trial {theirs.number}: {error}")
        else:
            trials.append(replace(_trial(theirs, names, goals), params=params | repeat, repeat=repeat))
    if misfits and not trials:
        raise ConfigError(f"No trial of the Optuna study fits this one. The first is {misfits[0]}")
    if misfits:
        log.warning("Left out %d trials that do not fit the space. The first is %s", len(misfits), misfits[0])
    return trials


def _trial(theirs: FrozenTrial, names: list[str], goals: Goals) -> Trial:
    state, metrics = _FINISHED[theirs.state], {key: float(v) for key, v in theirs.user_attrs.items() if is_number(v)}
    # Optuna's steps usually count from 0, and ours from 1.
    shift = 0 in theirs.intermediate_values
    curve = [[step + shift, value] for step, value in sorted(theirs.intermediate_values.items())]
    values = theirs.values or ([curve[-1][1]] if curve and state == "stopped" else [])
    metrics |= _constraints(theirs) | dict(zip(names, values, strict=False))
    cause = theirs.user_attrs.get("cause", "failed in Optuna") if state == "failed" else goals.fault(metrics)
    started, finished = (
        when.timestamp() if when else None for when in (theirs.datetime_start, theirs.datetime_complete)
    )
    return Trial(
        theirs.number,
        {},
        "failed" if cause else state,
        metrics,
        curves={names[0]: curve} if curve else {},
        cause=cause and str(cause),
        added=True,
        started=started,
        finished=finished,
        cost=finished - started if started and finished else None,
    )


def _record(study: Study, trials: list[Trial]) -> list[Trial]:
    def key(trial: Trial) -> str:
        # An export renames the constrained metrics.
        objectives = {name: value for name, value in trial.metrics.items() if name in study.goals.objectives}
        return study.definition.signature(trial.params, objectives)

    with study.atomic():
        held, first = Counter(map(key, study.trials)), len(study.trials)
        for trial in trials:
            held[key(trial)] -= 1
            if held[key(trial)] < 0:
                study.record(replace(trial, number=len(study.trials)))
    return study.trials[first:]


def to_optuna(study: Study, name: str = "study", storage: Any = None) -> optuna.Study:
    """A new Optuna study, in memory or in any storage of Optuna's, with every trial under its own number."""
    goals = study.goals
    directions = [optuna.study.StudyDirection[word.upper()] for word in goals.objectives.values()]
    theirs = optuna.create_study(study_name=name, storage=storage, directions=directions)
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        theirs.set_metric_names(list(goals.objectives))
    distributions = optuna_space.distributions_of(study.space.parameters, study.trials)
    theirs.add_trials(_frozen(trial, goals, distributions) for trial in study.trials)
    return theirs


def write_optuna(study: Study, path: Path, name: str = "study") -> None:
    """As an SQLite file that appears whole, in place of any that is there."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory(dir=path.parent) as beside:
        # Built elsewhere, since Optuna takes an address, in which a folder's "?" or "%" would mean something else.
        with _opened(built := Path(folder) / "optuna.db") as storage:
            to_optuna(study, name, storage)
        (copy := Path(beside) / path.name).write_bytes(built.read_bytes())
        copy.replace(path)


def _frozen(trial: Trial, goals: Goals, distributions: dict[str, Any]) -> FrozenTrial:
    metrics, state, cause = trial.metrics, _STATES[trial.state], trial.cause
    whole = goals.objectives.keys() <= metrics.keys() and trial.state in ("completed", "stopped")
    if trial.state == "completed" and not whole:
        state, cause = TrialState.FAIL, "only some objectives were measured, which Optuna cannot store"
    others = {
        name: v if math.isfinite(v) else str(v)
        for name, v in metrics.items()
        if not whole or name not in goals.objectives
    }
    # Optuna has no word for a constraint that was not measured. As here, such a trial must not win.
    excess = [limit.excess(metrics[limit.metric]) if limit.metric in metrics else 1.0 for limit in goals.constraints]
    curve = trial.curves.get(next(iter(goals.objectives)), []) if len(goals.objectives) == 1 else []
    frozen = optuna.trial.create_trial(
        state=state,
        values=[metrics[name] for name in goals.objectives] if whole else None,
        params={name: optuna_space.optuna_value(value) for name, value in trial.params.items()},
        distributions={name: distributions[name] for name in trial.params},
        user_attrs=others | ({"cause": cause} if cause else {}),
        system_attrs={"constraints": excess} if excess and whole else {},
        intermediate_values={math.ceil(step): value for step, value in curve},
    )
    if trial.started:
        frozen.datetime_start = datetime.fromtimestamp(trial.started)
        frozen.datetime_complete = (
            datetime.fromtimestamp(trial.finished) if trial.finished else frozen.datetime_complete
        )
    return frozen
