"""Strategies by name. Each is imported when it is chosen, so the simple ones never load torch."""

import pkgutil

from torchbo.errors import ConfigError, require_known
from torchbo.objectives import Goals
from torchbo.strategies.base import Options, Strategy

STRATEGIES = {"gp": "gp:GaussianProcess", "sobol": "sampling:Sobol", "random": "sampling:Random"}


def create_strategy(name: str, goals: Goals, options: Options) -> Strategy:
    require_known("strategy", name, STRATEGIES)
    if name != "gp" and options.acquisition != "auto":
        raise ConfigError(f"strategy={name} uses no acquisition. Remove acquisition, or use strategy=gp.")
    return pkgutil.resolve_name(f"{__name__}.{STRATEGIES[name]}")(goals, options)
