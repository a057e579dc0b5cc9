"""A study's definition as plain values, and the changes to it that a resume may not make."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from torchbo.errors import ConfigError
from torchbo.objectives import Goals
from torchbo.space import Space
from torchbo.strategies.base import Options
from torchbo.trial import Trial


def describe(space: Space, goals: Goals, options: Options, strategy: str, n_trials: int | None) -> dict[str, Any]:
    """All that is needed to open the study again without the program that made it."""
    return {
        "space": {
            name: {"kind": type(parameter).__name__}
            | {field.name: getattr(parameter, field.name) for field in fields(parameter) if field.init}
            for name, parameter in space.parameters.items()
        },
        "conditions": {name: condition.text for name, condition in space.conditions.items()},
        "rules": [rule.text for rule in space.rules],
        "objectives": goals.objectives,
        "constraints": [vars(limit) for limit in goals.constraints],
        "thresholds": goals.thresholds,
        "groups": goals.groups,
        "costs": goals.costs,
        "strategy": strategy,
        "n_trials": n_trials,
        **vars(options),
    }


def check_resume(stored: dict[str, Any], wanted: dict[str, Any], trials: Sequence[Trial]) -> None:
    """Refuses a definition under which the stored trials would mean something else."""
    remedy = "Undo the change, or start a new study with another storage or study_name."
    if any(trial.state != "failed" for trial in trials):
        for verb, names in (
            ("adds", wanted["space"].keys() - stored["space"].keys()),
            ("removes", stored["space"].keys() - wanted["space"].keys()),
        ):
            if names:
                raise ConfigError(f"This run {verb} the parameters {sorted(names)} of a stored study. {remedy}")
    if any(trial.state == "completed" for trial in trials) and stored["objectives"] != wanted["objectives"]:
        raise ConfigError(f"The stored study has objectives {stored['objectives']}, not {wanted['objectives']}. {remedy}")
