"""What torchbo raises. Each message names the fault, the value received and the remedy."""

import difflib
from collections.abc import Collection, Iterable


class TorchboError(Exception):
    """The base of every error that is meant for the user to read."""


class ConfigError(TorchboError, ValueError):
    """A space, an option or a result is not valid."""


class MissingMetricError(ConfigError):
    """A result lacks a metric that the study needs, probably because a name is misspelt."""


class StorageError(TorchboError, OSError):
    """A study file cannot be read or written."""


def did_you_mean(name: object, options: Iterable[object]) -> str:
    """A sentence that offers the nearest option, or lists them all."""
    names = [str(option) for option in options]
    folded = {option.casefold(): option for option in names}
    if near := difflib.get_close_matches(str(name).casefold(), folded, n=1):
        return f"Did you mean {folded[near[0]]!r}?"
    return f"Choose from: {', '.join(names)}." if names else "There is none to choose from."


def require_known(what: str, name: object, options: Collection[object]) -> None:
    if not any(name == option for option in options):
        raise ConfigError(f"Unknown {what} {name!r}. {did_you_mean(name, options)}")
