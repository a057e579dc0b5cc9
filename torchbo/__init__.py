"""Fast Bayesian optimisation for PyTorch. Names load on first use, so importing the package costs nothing."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torchbo.errors import ConfigError, MissingMetricError, StorageError, TorchboError
    from torchbo.parameters import Choice, Float, Int, Ordinal
    from torchbo.progress import report
    from torchbo.study import Study
    from torchbo.trial import Prediction, Trial

__all__ = [
    "Choice",
    "ConfigError",
    "Float",
    "Int",
    "MissingMetricError",
    "Ordinal",
    "Prediction",
    "StorageError",
    "Study",
    "TorchboError",
    "Trial",
    "report",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        for home in ("errors", "parameters", "progress", "trial", "study"):
            if found := getattr(importlib.import_module(f"{__name__}.{home}"), name, None):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
