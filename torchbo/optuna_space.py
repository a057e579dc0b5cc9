"""Optuna's distributions as parameters, and back."""

import json
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial

from torchbo.errors import ConfigError
from torchbo.parameters import Choice, Float, Int, Ordinal, Parameter, identity, is_number, listed
from torchbo.trial import Trial

MOST_STEPS = 1_000  # a real with more is taken as continuous


def parameters_of(trials: Sequence[FrozenTrial]) -> dict[str, Parameter]:
    """Optuna lets a range change from trial to trial, so each parameter covers all of its ranges."""
    seen: dict[str, dict[BaseDistribution, None]] = {}
    for trial in trials:
        for name, distribution in trial.distributions.items():
            seen.setdefault(name, {})[distribution] = None
    return {name: _parameter(name, list(distributions)) for name, distributions in seen.items()}


def _parameter(name: str, seen: list[Any]) -> Parameter:
    if len(set(map(type, seen))) > 1:
        raise ConfigError(f"The Optuna study uses {name!r} as several kinds of parameter: {seen[0]}, {seen[-1]}.")
    if isinstance(seen[0], CategoricalDistribution):
        return listed(_distinct([value for each in seen for value in each.choices]))
    low, high, log = min(each.low for each in seen), max(each.high for each in seen), all(each.log for each in seen)
    if isinstance(seen[0], IntDistribution):
        grids = {(each.step, (each.low - low) % each.step) for each in seen}
        return Int(low, high, log, seen[0].step if len(grids) == 1 else 1)
    if all(each.step and (each.high - each.low) / each.step <= MOST_STEPS for each in seen):
        steps = ((each, index) for each in seen for index in range(round((each.high - each.low) / each.step) + 1))
        return Ordinal(_distinct([float(Decimal(str(d.low)) + index * Decimal(str(d.step))) for d, index in steps]))
    return Float(low, high, log) if low < high else Choice([low])


def _distinct(values: list[Any]) -> list[Any]:
    return list({identity(value): value for value in values}.values())


def conditions_of(completed: Sequence[Mapping[str, Any]], parameters: Mapping[str, Parameter]) -> dict[str, str]:
    """Optuna stores no conditions. Where one discrete parameter decides whether another exists, that is taken."""
    counts = {name: sum(name in params for params in completed) for name in parameters}
    discrete = (name for name, parameter in parameters.items() if not parameter.axis.real)
    parents = sorted(discrete, key=lambda name: parameters[name].axis.high - parameters[name].axis.low)
    conditions = {}
    for name in (name for name, count in counts.items() if 0 < count < len(completed)):
        for parent in (parent for parent in parents if counts[parent] > counts[name]):
            present = _distinct([params.get(parent, ...) for params in completed if name in params])
            absent = [params[parent] for params in completed if name not in params and parent in params]
            if ... in present or any(value in absent for value in present):
                continue
            if not isinstance(parameters[parent], Int):
                conditions[name] = f"{parent} in {json.dumps(present, ensure_ascii=False)}"
                break
            if min(present) > max(absent):
                conditions[name] = f"{parent} >= {min(present)}"
                break
    return conditions


def own_value(parameter: Parameter | None, value: Any) -> Any:
    """Undoes `optuna_value`, and the rounding by which Optuna's steps of 0.1 reach 0.30000000000000004."""
    if not isinstance(parameter, Choice) or parameter.number(value) is not None:
        return value
    rounded = float(f"{value:.12g}") if isinstance(value, float) else value
    return next((own for own in parameter.values if optuna_value(own) == rounded), value)


def optuna_value(value: Any) -> Any:
    """Optuna stores only scalars."""
    return value if value is None or isinstance(value, int | float | str) else json.dumps(value, default=str)


def distributions_of(parameters: Mapping[str, Parameter], trials: Sequence[Trial]) -> dict[str, BaseDistribution]:
    """They hold every trial's value, also where a resume has narrowed the space since."""
    distributions: dict[str, BaseDistribution] = {}
    for name in dict.fromkeys([*parameters, *(name for trial in trials for name in trial.params)]):
        parameter, values = parameters.get(name), [trial.params[name] for trial in trials if name in trial.params]
        if isinstance(parameter, Float | Int) and all(map(is_number, values)):
            low, high = min([parameter.low, *values]), max([parameter.high, *values])
            if isinstance(parameter, Int) and all(parameter.number(value) is not None for value in values):
                distributions[name] = IntDistribution(
                    parameter.low, parameter.value(parameter.axis.high), parameter.log, parameter.step
                )
            else:
                kind: Any = (
                    IntDistribution
                    if all(isinstance(v, int) for v in (low, high, *values)) and isinstance(parameter, Int)
                    else FloatDistribution
                )
                distributions[name] = kind(low, high, log=parameter.log and low > 0)
        else:
            own = parameter.values if isinstance(parameter, Choice) else ()
            distributions[name] = CategoricalDistribution(_distinct([optuna_value(v) for v in (*own, *values)]))
    return distributions
