"""Strategies by name. Each is imported when it is chosen, so the simple ones never load torch."""

import inspect
import pkgutil
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from torchbo.errors import ConfigError, require_known
from torchbo.objectives import Goals
from torchbo.parameters import plain
from torchbo.space import Space
from torchbo.strategies.base import Options, Strategy

STRATEGIES = {
    "gp": "gp:GaussianProcess",
    "sobol": "sampling:Sobol",
    "random": "sampling:Random",
    "epal": "epal:EpsilonPal",
    "walsh": "walsh:Walsh",
    "moead": "moead:Moead",
    "es": "es:EvolutionStrategy",
    "tpe": "tpe:Tpe",
    "adaptive": "adaptive:Adaptive",
}


def create_strategy(given: str | Mapping[str, Any], space: Space, goals: Goals, options: Options) -> Strategy:
    """From a name, or a mapping of `name` and the strategy's own settings: its class's keyword-only arguments."""
    settings: dict[str, Any] = dict(given) if isinstance(given, Mapping) else {"name": given}
    require_known("strategy", name := settings.pop("name", None), STRATEGIES)
    if name != "gp" and options.acquisition != "auto":
        raise ConfigError(f"strategy={name} uses no acquisition. Remove acquisition, or use strategy=gp.")
    if name != "gp" and options.hunches:
        raise ConfigError(f"strategy={name} does not use beliefs. Remove them, or use strategy=gp.")
    kind = pkgutil.resolve_name(f"{__name__}.{STRATEGIES[name]}")
    for key in settings:
        require_known(f"setting of strategy {name}:", key, inspect.getfullargspec(kind).kwonlyargs)
    return kind(space, goals, options, **settings)


def stored_strategy(given: Any) -> Any:
    """Without settings that are live objects, such as a regressor, at any depth."""
    if isinstance(given, Mapping):
        storable = str | Real | Sequence | Mapping
        return {key: stored_strategy(value) for key, value in given.items() if isinstance(value, storable)}
    if isinstance(given, Sequence) and not isinstance(given, str):
        return [stored_strategy(item) for item in given]
    return plain(given)
