"""What a user may set for ε-PAL, validated. Loads no torch."""

import inspect
import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torchbo.errors import ConfigError, require_known
from torchbo.objectives import Goals
from torchbo.parameters import require_number

PerObjective = float | Sequence[float] | Mapping[str, float]


@dataclass(frozen=True)
class Settings:
    epsilon: list[float]
    ranges: list[float]  # NaN where the model is to estimate it
    delta: float
    beta_scale: float
    coregional: bool | None  # None: when some results lack a metric
    regressor: Any


def per_objective(setting: str, given: Any, goals: Goals, default: float) -> list[float]:
    names = list(goals.objectives)
    if isinstance(given, Sequence) and not isinstance(given, str):
        if len(given) != len(names):
            raise ConfigError(f"{setting} lists {len(given)} numbers for the objectives {names}. Give one for each.")
        given = dict(zip(names, given, strict=True))
    elif not isinstance(given, Mapping):
        given = dict.fromkeys(names, given)
    for name in given:
        require_known(f"objective in {setting}:", name, names)
    return [
        require_number(f"{setting} for {name!r}", given[name], 0, from_low=True) if name in given else default
        for name in names
    ]


def read_regressor(given: Any) -> Any:
    """From an instance, a class, or a class's import path."""
    found = given
    if isinstance(given, str):
        try:
            found = pkgutil.resolve_name(given)
        except (ImportError, AttributeError, ValueError) as error:
            raise ConfigError(f"Cannot import the regressor {given!r}: {error}. Write package.module.Class.") from None
    if not all(callable(getattr(found, method, None)) for method in ("fit", "predict")):
        raise ConfigError(f"The regressor needs fit(X, y) and predict(X, return_std=True), which {given!r} lacks.")
    parameters = inspect.signature(found.predict).parameters.values()
    if not any(parameter.name == "return_std" or parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        raise ConfigError(f"The regressor {given!r} gives no deviation. Its predict must accept return_std=True.")
    return found() if isinstance(found, type) else found
