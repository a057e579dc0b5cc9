"""Everything that defines a study, validated; its stored form; and the changes to it that a resume may not make."""

import itertools
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from torchbo import parameters as kinds
from torchbo.coding import Coding
from torchbo.errors import ConfigError
from torchbo.hunches import Hunch
from torchbo.limits import require_within
from torchbo.objectives import METRIC_PREFIX, Goals, parse_constraint
from torchbo.parameters import Choice, Parameter, identity, require_mapping
from torchbo.pool import Pool, read_pool
from torchbo.space import Params, Space
from torchbo.stopping import EarlyStopping
from torchbo.trial import Metrics, Trial


def build_space(
    parameters: Mapping[str, Parameter] | None, pool: Any, conditions: Mapping[str, str] | None, texts: list[str]
) -> Space:
    if pool is not None:
        if parameters or conditions:
            raise ConfigError("A pool lists every design, so it takes no parameters or conditions. Remove them.")
        if isinstance(pool, str | os.PathLike):
            from torchbo.sheets import read_frame

            pool = read_frame(Path(pool))
        pool = pool if isinstance(pool, Pool) else read_pool(pool)
    space = Space(pool.parameters if pool else parameters or {}, conditions, texts, pool)
    if space.rules and not len(Coding(space).sample(1, np.empty(0, np.int64), np.random.default_rng(0))):
        rules = " and ".join(repr(rule.text) for rule in space.rules)
        raise ConfigError(f"Found no configuration that meets {rules}. Loosen the constraints, or widen the space.")
    return space


def metric_constraints(texts: list[str], space: Space) -> Iterable[Any]:
    rules = [rule.text for rule in space.rules]
    return [limit for text in texts if text not in rules for limit in parse_constraint(text, space.parameters)]


def parse_repeats(given: Any, space: Space) -> dict[str, list[Any]]:
    given = require_mapping("repeats", given, "{'seed': [0, 1, 2]}")
    for name in given:
        if name in space.parameters:
            raise ConfigError(f"{name!r} is both a parameter and in repeats. Keep it in one.")
    return {str(name): list(Choice(values).values) for name, values in given.items()}


@dataclass(frozen=True)
class Definition:
    space: Space
    goals: Goals
    repeats: dict[str, list[Any]]
    stopping: EarlyStopping | None
    hunches: dict[str, Hunch]
    n_trials: int | None

    def __post_init__(self) -> None:
        require_within("trials in a study", (self.n_trials or 0) * math.prod(map(len, self.repeats.values())))
        if self.space.pool and (leaked := self.goals.objectives.keys() & self.space.parameters.keys()):
            raise ConfigError(f"The pool has the objective {leaked.pop()!r} as a column. Keep only its parameters.")
        if self.goals.groups and (self.repeats or self.stopping):
            raise ConfigError("groups cannot be combined with repeats or early_stopping. Remove one or the other.")
        if self.repeats and self.stopping:
            raise ConfigError("repeats cannot be combined with early_stopping: a stopped run has no value to average.")

    @property
    def runs(self) -> list[Params]:
        """The settings with which each configuration is run."""
        return [dict(zip(self.repeats, values, strict=True)) for values in itertools.product(*self.repeats.values())]

    def checked(self, params: Mapping[str, Any]) -> tuple[Params, Params]:
        """The configuration in the space's own values, and the settings of its repeat. Raises outside the space."""
        repeat = {name: kinds.plain(params[name]) for name in self.repeats if name in params}
        numbers = self.space.numbers({name: value for name, value in params.items() if name not in repeat})
        return self.space.params(numbers), repeat

    def signature(self, params: Params, metrics: Metrics) -> str:
        """Equal for the same result. Other metrics come and go between two readings, and 64 may come back as 64.0."""
        space = self.space.parameters
        numbers = {name: space[name].number(value) if name in space else value for name, value in params.items()}
        numbers = {name: float(value) if isinstance(value, int) else value for name, value in numbers.items()}
        return identity([sorted(numbers.items()), self.goals.among(metrics)])

    def stored(self) -> dict[str, Any]:
        """`Study`'s arguments as plain values."""
        goals = self.goals
        limits = (f"{METRIC_PREFIX}{c.metric} {'<=' if c.sign > 0 else '>='} {c.bound!r}" for c in goals.constraints)
        return {
            "space": {
                name: {"kind": type(parameter).__name__}
                | {field.name: getattr(parameter, field.name) for field in fields(parameter) if field.init}
                for name, parameter in self.space.parameters.items()
            },
            "conditions": {name: condition.text for name, condition in self.space.conditions.items()},
            "objectives": goals.objectives,
            "constraints": [*(rule.text for rule in self.space.rules), *limits],
            "thresholds": goals.thresholds,
            "groups": goals.groups,
            "costs": goals.costs,
            "repeats": self.repeats,
            "early_stopping": self.stopping and vars(self.stopping),
            "beliefs": {name: vars(hunch) for name, hunch in self.hunches.items()},
            "n_trials": self.n_trials,
        }


def stored_parameters(stored: Mapping[str, Mapping[str, Any]]) -> dict[str, Parameter]:
    return {
        name: getattr(kinds, entry["kind"])(**{key: value for key, value in entry.items() if key != "kind"})
        for name, entry in stored.items()
    }


def check_resume(stored: Mapping[str, Any], wanted: Mapping[str, Any], trials: Sequence[Trial]) -> None:
    """Refuses a definition under which the stored trials would mean something else."""
    remedy = "Undo the change, or start a new study with another storage or study_name."
    if any(trial.state != "failed" for trial in trials):
        old, new = ({*settings["space"], *settings["repeats"]} for settings in (stored, wanted))
        for verb, names in (("adds", new - old), ("removes", old - new)):
            if names:
                raise ConfigError(f"This run {verb} the parameters {sorted(names)} of a stored study. {remedy}")
    if any(trial.state == "completed" for trial in trials) and stored["objectives"] != wanted["objectives"]:
        raise ConfigError(
            f"The stored study has objectives {stored['objectives']}, not {wanted['objectives']}. {remedy}"
        )
