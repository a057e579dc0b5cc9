"""Finds, before any training, the parameters and values that the app's config would refuse."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from torchbo.coding import Coding
from torchbo.errors import ConfigError, did_you_mean, require_known
from torchbo.parameters import Choice, Parameter, identity
from torchbo.space import Params, Space
from torchbo.sweep.app import App, flatten
from torchbo.sweep.grammar import literal
from torchbo.sweep.search import Search

_VALUES_TRIED = 50  # of a choice; ranges written as lists may have thousands, all of one type


def check_search(app: App, search: Search, space: Space) -> list[Params]:
    """Raises if a trial's config could not be composed. Returns the configurations that it tried."""
    for name, options in search.config_groups.items():
        for value in _values(search.varied[name]):
            for option in value if isinstance(value, list) else [value]:
                if not isinstance(option, str):
                    raise ConfigError(f"{name} is a config group, so {literal(option)} must be a name in quotes.")
                # Hydra also finds an option in a subfolder, or with its extension, but does not list it so.
                if "/" not in option:
                    require_known(f"option of the config group {name}:", option.removesuffix(".yaml"), options)
    examples = _examples(search, space)
    configs = [_compose(app, search, groups_of(search, params)) for params in examples]
    keys = [_keys(config) for config in configs]
    for params, config, present in zip(examples, configs, keys, strict=True):
        plain = [name for name in params if name not in search.config_groups]
        for name in plain:
            if name not in present and not search.keys[name].startswith("+"):
                raise ConfigError(_missing(name, groups_of(search, params), set().union(*keys)))
        _compose(app, search, params)
        scratch = copy.deepcopy(config)
        for name in plain:
            for value in _values(search.varied[name])[:_VALUES_TRIED]:
                # Mappings merge, so each needs a clean copy.
                target = copy.deepcopy(config) if isinstance(value, dict) else scratch
                with _explained(f"{name}={literal(value)}"):
                    OmegaConf.update(target, name, value, merge=True, force_add=search.keys[name].startswith("+"))
    return examples


def groups_of(search: Search, params: Mapping[str, Any]) -> Params:
    return {name: value for name, value in params.items() if name in search.config_groups}


def _values(parameter: Parameter) -> list[Any]:
    if isinstance(parameter, Choice):
        return list(parameter.values)
    return [parameter.value(parameter.axis.low), parameter.value(parameter.axis.high)]


def _examples(search: Search, space: Space) -> list[Params]:
    """A few configurations that between them pair every option of a config group with every parameter beside it."""
    count = 64 + 16 * sum(len(_values(search.varied[name])) for name in search.config_groups)
    coding = Coding(space)
    drawn = coding.decode(coding.sample(count, np.empty(0, np.int64), np.random.default_rng(0)))

    def pairs(params: Params) -> set[tuple[str, str]]:
        options = ["", *map(identity, groups_of(search, params).items())]
        return {(option, name) for option in options for name in params}

    uncovered = [pairs(params) for params in drawn]
    examples = []
    while any(uncovered):
        best = max(range(len(drawn)), key=lambda index: len(uncovered[index]))
        examples.append(drawn[best])
        uncovered = [left - uncovered[best] for left in uncovered]
    return examples


def _compose(app: App, search: Search, params: Params) -> DictConfig:
    overrides = search.overrides(params)
    with _explained(" ".join(overrides)):
        return app.compose(overrides)


@contextmanager
def _explained(overrides: str) -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        reasons = [str(part).strip() for part in (error, error.__cause__) if part is not None and str(part)]
        raise ConfigError(f"The app's config does not accept {overrides}\n" + "\n".join(reasons)) from None


def _keys(config: DictConfig) -> set[str]:
    """Every key that an override could set: leaves, their parents, and the items of lists."""
    paths = [key.split(".") for key in flatten(config, into_lists=True)]
    return {".".join(path[:end]) for path in paths for end in range(1, len(path) + 1)}


def _missing(name: str, groups: Params, anywhere: set[str]) -> str:
    if name in anywhere:
        choices = " and ".join(f"{group} == {literal(option)}" for group, option in groups.items())
        group, option = next(
            ((g, o) for g, o in groups.items() if name.startswith(g.replace("/", "."))), ("GROUP", "X")
        )
        return (
            f"The config has no {name} when {choices}. Say when it exists under hydra.sweeper.conditions, "
            f"like `{name}: {group} != {literal(option)}`."
        )
    hint = did_you_mean(name, sorted(anywhere))
    hint = f" {hint}" if hint.startswith("Did") else ""
    return f"The config has no key {name!r} to sweep.{hint} To add a new key, write +{name}."
