"""What a sweep knows before its first trial: `start_from`, the config's own values, and `beliefs`."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from torchbo.errors import ConfigError
from torchbo.parameters import Choice
from torchbo.space import Params, Space
from torchbo.sweep.app import App
from torchbo.sweep.search import Search
from torchbo.sweep.settings import dotted


def start_from(given: Any, app: App, search: Search, space: Space) -> list[Any]:
    """`Study`'s argument for what the user wrote."""
    if given is None:
        return [point] if (point := _own_values(app, search, space)) else []
    items = given if isinstance(given, list) else [given]
    return [app.path(item) if isinstance(item, str) else by_name(item, search.varied) for item in items]


def by_name(given: Any, names: Collection[str]) -> Any:
    """A mapping's nested keys as dotted ones, down to the parameters. Anything else is for `Study` to refuse."""
    return dotted(given, names) if isinstance(given, dict) else given


def _own_values(app: App, search: Search, space: Space) -> Params | None:
    """The configuration of a plain run with the sweep's fixed values, if the search could have proposed it."""
    settled = {name: p.values[0] for name, p in space.parameters.items() if isinstance(p, Choice) and not p.axis.high}
    overrides = search.overrides({name: value for name, value in settled.items() if name in search.config_groups})
    try:
        # The sweep's own config is composed with the command line's fixed values, and without its sweeps.
        composed = set(overrides) <= set(search.typed)
        config = app.config if composed else app.compose(overrides)
        choices = config.hydra.runtime.choices
        found = {
            name: choices.get(name) if name in search.config_groups else _value(config, name)
            for name, parameter in space.parameters.items()
        }
        point = space.params(space.numbers(found | settled))
    except (ConfigError, HydraException):
        return None
    return None if space.objection(point) else point


def _value(config: DictConfig, name: str) -> Any:
    absent = object()  # Not None, which may be a choice.
    with suppress(OmegaConfBaseException):
        value = OmegaConf.select(config, name, default=absent)
        return OmegaConf.to_container(value) if OmegaConf.is_config(value) else value
    return absent
