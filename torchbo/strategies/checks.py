"""What a strategy refuses at the start: settings out of range, and studies that it cannot serve."""

import math
from typing import Any

from torchbo.errors import ConfigError
from torchbo.objectives import Goals
from torchbo.parameters import is_number
from torchbo.space import Space


def refuse_groups(name: str, goals: Goals) -> None:
    if goals.groups:
        raise ConfigError(f"strategy={name} needs every metric from each trial. Remove groups, or use strategy=gp.")


def refuse_pool(name: str, space: Space) -> None:
    if space.pool:
        raise ConfigError(f"strategy={name} makes new configurations, which a pool lacks. Use strategy=gp or epal.")


def refuse_several_objectives(name: str, goals: Goals) -> None:
    if (count := len(goals.objectives)) > 1:
        raise ConfigError(f"strategy={name} takes one objective, not {count}. Use strategy=moead or gp.")


def require_number(name: str, value: Any, low: float, high: float = math.inf, *, from_low: bool = False) -> float:
    """A number between the bounds. It may equal `low` if `from_low`."""
    if not is_number(value) or not (low < value < high or (from_low and value == low)):
        limits = f"{'at least' if from_low else 'above'} {low:g}" + f" and below {high:g}" * (high < math.inf)
        raise ConfigError(f"{name} must be a number {limits}, not {value!r}.")
    return float(value)
