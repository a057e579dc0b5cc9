"""Studies that a strategy cannot serve, and refuses at the start."""

from torchbo.errors import ConfigError
from torchbo.objectives import Goals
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
