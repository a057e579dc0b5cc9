"""What a sweep varies and what it holds fixed, from `hydra.sweeper.params` and the command line."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf

from torchbo.errors import ConfigError
from torchbo.expressions import parse_condition, parse_rule
from torchbo.parameters import Choice, Parameter, is_number
from torchbo.sweep import grammar
from torchbo.sweep.app import App


@dataclass
class Search:
    parameters: dict[str, Parameter]
    conditions: dict[str, str]
    keys: dict[str, str]  # A parameter's name -> its key in an override, with any `+`.
    fixed: list[str]
    config_groups: dict[str, list[str]]  # The parameters that choose among configs, and all that they could choose.

    def overrides(self, params: Mapping[str, Any]) -> list[str]:
        """The overrides that give the app this configuration."""
        swept = [f"{self.keys.get(name, name)}={grammar.literal(value)}" for name, value in params.items()]
        return [*self.fixed, *swept]


def read_search(
    app: App, arguments: Sequence[str], conditions: Mapping[str, str], constraints: Sequence[str]
) -> Search:
    configured = {_name(override): override for override in _configured(app.config.hydra.sweeper.get("params"))}
    typed = [grammar.parse(line) for line in arguments]
    # The command line wins, and its last word on a key decides whether that key is swept.
    final = configured | {_name(override): override for override in typed}
    for name, override in final.items():
        if override.is_hydra_override():
            raise ConfigError(f"hydra.sweeper.params cannot set {name}. Put Hydra's own settings under `hydra:`.")
    options = {name: _group_options(app, override) for name, override in final.items() if not override.is_delete()}

    def read(overrides: Mapping[str, Override]) -> dict[str, Parameter]:
        sweeps = {name: override for name, override in overrides.items() if override.is_sweep_override()}
        return {name: grammar.parameter(override, options.get(name, [])) for name, override in sweeps.items()}

    parameters = read(final)
    values = {name: final[name].value() for name in options if name not in parameters}
    if not parameters:
        raise ConfigError(
            "There is nothing to sweep. Give a range on the command line, like 'lr=tag(log,interval(1e-5,1e-1))', "
            "or under hydra.sweeper.params."
        )
    unswept = read({name: override for name, override in configured.items() if name in values})
    conditions, absent = _settle(conditions, parameters, unswept, values)
    # A fixed value that a remaining condition or constraint speaks of stays in the space, with nothing to choose.
    known = parameters | {name: Choice([value]) for name, value in values.items() if is_number(value)}
    rules = [rule.names for text in constraints if (rule := parse_rule(text, known))]
    spoken_of = {name for names in rules if names & {*parameters, *unswept} for name in names} | set(conditions)
    spoken_of |= {name for name in unswept for text in conditions.values() if name in text.split()}
    parameters |= {name: Choice([value]) for name, value in values.items() if name in spoken_of}
    parameters = {name: parameter for name, parameter in parameters.items() if name not in absent}

    candidates = [*(override for name, override in configured.items() if final[name] is override), *typed]
    fixed = [o for o in candidates if not o.is_sweep_override() and _name(o) not in {*parameters, *absent}]
    return Search(
        parameters=parameters,
        conditions=conditions,
        keys={name: final[name].get_key_element() for name in parameters},
        fixed=[str(override.input_line) for override in fixed],
        config_groups={n: options[n] for n in parameters if options[n] and not _has_mappings(parameters[n])},
    )


def _name(override: Override) -> str:
    return override.get_key_element().lstrip("+~")


def _has_mappings(parameter: Parameter) -> bool:
    # Hydra takes a mapping as a value even where a config group has the same name.
    return isinstance(parameter, Choice) and any(isinstance(value, dict) for value in parameter.values)


def _group_options(app: App, override: Override) -> list[str]:
    hydra = app.config.hydra
    search_path = [line for line in app.hydra_overrides if grammar.override_key(line) == "hydra.searchpath"]
    loader = app.context.config_loader
    return loader.get_group_options(override.key_or_group, config_name=hydra.job.config_name, overrides=search_path)


def _configured(params: Any, prefix: str = "") -> Iterator[Override]:
    if params is None:
        return
    if not isinstance(params, DictConfig):
        raise ConfigError(f"hydra.sweeper.params must map keys to sweeps, like `lr: interval(0, 1)`, not {params!r}.")
    written: Any = OmegaConf.to_container(params, resolve=False)
    for key, value in written.items():
        name = f"{prefix}{key}"
        if isinstance(value, dict):
            # What `+hydra.sweeper.params.model.lr=...` makes.
            yield from _configured(params[key], f"{name}.")
        elif isinstance(value, list):
            raise ConfigError(
                f"hydra.sweeper.params gives {name} a YAML list. To sweep its items write "
                f"choice({grammar.literal(value)[1:-1]}); to fix it to the list, put quotes around it."
            )
        elif isinstance(value, str) and "${" in value:
            yield _interpolated(f"{name}={value}", f"{name}={params[key]}")
        else:
            yield grammar.parse(f"{name}={value if isinstance(value, str) else grammar.literal(value)}")


def _interpolated(written: str, resolved: str) -> Override:
    """Resolves only what shapes a sweep, like `interval(0, ${top})`. A value may be a secret, and is left alone."""
    with suppress(HydraException):
        if (override := grammar.parse(written)).is_choice_sweep():
            return override
    with suppress(HydraException):
        if (override := grammar.parse(resolved)).is_sweep_override():
            return override
    return grammar.parse(written)


def _settle(
    conditions: Mapping[str, str],
    swept: Mapping[str, Parameter],
    unswept: Mapping[str, Parameter],
    values: Mapping[str, Any],
) -> tuple[dict[str, str], set[str]]:
    """Decides the conditions whose parents the command line fixed. Returns the rest, and the keys that never exist."""
    parents = dict(swept)
    for name, parameter in unswept.items():
        listed = list(parameter.values) if isinstance(parameter, Choice) else []
        parents[name] = parameter if parameter.number(values[name]) is not None else Choice([*listed, values[name]])
    pending = {name: parse_condition(str(text), parents) for name, text in conditions.items()}
    numbers = {name: parents[name].number(values[name]) for name in unswept}
    absent: set[str] = set()

    def is_decided(parent: str) -> bool:
        return parent in absent or (parent in unswept and parent not in pending)

    while name := next((name for name, test in pending.items() if all(map(is_decided, test.parents))), ""):
        if not pending.pop(name).holds(lambda parent: numbers.get(parent, 0), lambda parent: parent not in absent):
            absent.add(name)
    return {name: test.text for name, test in pending.items()}, absent
