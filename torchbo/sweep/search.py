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
from torchbo.pool import Pool, read_pool
from torchbo.sheets import read_frame
from torchbo.sweep import grammar
from torchbo.sweep.app import App
from torchbo.sweep.settings import Settings


@dataclass
class Search:
    parameters: dict[str, Parameter]
    conditions: dict[str, str]
    keys: dict[str, str]  # A parameter's or repeat's name -> its key in an override, with any `+`.
    fixed: list[str]
    config_groups: dict[str, list[str]]  # The parameters that choose among configs, and all that they could choose.
    typed: list[str]  # The command line's overrides.
    pool: Pool | None
    repeats: dict[str, Choice]

    @property
    def varied(self) -> dict[str, Parameter]:
        """Every key that differs among trials."""
        return {**self.repeats, **self.parameters}

    def overrides(self, params: Mapping[str, Any]) -> list[str]:
        """The overrides that give the app this configuration."""
        # A pool's cells are data, in which `${` means nothing.
        spell = grammar.text_literal if self.pool else grammar.literal
        swept = [f"{self.keys.get(name, name)}={spell(value)}" for name, value in params.items()]
        return [*self.fixed, *swept]


def read_search(app: App, arguments: Sequence[str], settings: Settings) -> Search:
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
    pool, columns = _pool(settings, parameters, final) if settings.pool else (None, {})
    if not parameters and not pool:
        raise ConfigError(
            "There is nothing to sweep. Give a range on the command line, like 'lr=tag(log,interval(1e-5,1e-1))', "
            "or under hydra.sweeper.params."
        )
    unswept = read({name: override for name, override in configured.items() if name in values})
    conditions, absent = _settle(settings.conditions, parameters, unswept, values)
    # A fixed value that a remaining condition or constraint speaks of stays in the space, with nothing to choose.
    known = parameters | {name: Choice([value]) for name, value in values.items() if is_number(value)}
    rules = [rule.names for text in settings.constraints if (rule := parse_rule(text, known))]
    spoken_of = {name for names in rules if names & {*parameters, *unswept} for name in names} | set(conditions)
    spoken_of |= {name for name in unswept for text in conditions.values() if name in text.split()}
    parameters |= {name: Choice([value]) for name, value in values.items() if name in spoken_of}
    parameters = {name: parameter for name, parameter in parameters.items() if name not in absent}

    candidates = [*(override for name, override in configured.items() if final[name] is override), *typed]
    fixed = [o for o in candidates if not o.is_sweep_override() and _name(o) not in {*parameters, *absent}]
    parameters = pool.parameters if pool else parameters
    repeated = {_name(key): key for key in (_key(text, "hydra.sweeper.repeats") for text in settings.repeats)}
    # As for a parameter, a fixed value takes the place of the repeats.
    repeats = {n: Choice(settings.repeats[key.get_key_element()]) for n, key in repeated.items() if n not in values}
    keys = final | columns | {name: repeated[name] for name in repeats if name not in parameters}
    options |= {name: _group_options(app, keys[name]) for name in [*columns, *repeats]}
    varied = {**repeats, **parameters}
    return Search(
        parameters=parameters,
        conditions=conditions,
        keys={name: keys[name].get_key_element() for name in varied},
        fixed=[str(override.input_line) for override in fixed],
        config_groups={n: options[n] for n in varied if options[n] and not _has_mappings(varied[n])},
        typed=list(arguments),
        pool=pool,
        repeats=repeats,
    )


def _pool(
    settings: Settings, swept: Mapping[str, Parameter], given: Mapping[str, Override]
) -> tuple[Pool, dict[str, Override]]:
    """The pool, and its columns as override keys."""
    if swept or settings.conditions:
        extra = f"the sweep of {next(iter(swept))}" if swept else "hydra.sweeper.conditions"
        raise ConfigError(f"hydra.sweeper.pool lists every design. Remove {extra}, or the pool.")
    if (path := settings.pool) is None or not path.is_file():
        raise ConfigError(f"There is no file {path}. hydra.sweeper.pool is relative to where the sweep is launched.")
    frame = read_frame(path)
    keys = [_key(str(column), f"The header of {path}") for column in frame.columns]
    frame.columns = names = [_name(key) for key in keys]
    for name in given.keys() & set(names):
        raise ConfigError(f"{name} is a column of the pool, and is also overridden. Remove one or the other.")
    return read_pool(frame), dict(zip(names, keys, strict=True))


def _key(text: str, source: str) -> Override:
    """An override of this key, which must be nothing but a key of the app's config."""
    with suppress(HydraException):
        override = grammar.parse(f"{text}=0")
        if override.get_key_element() == text and not (override.is_delete() or override.is_hydra_override()):
            return override
    raise ConfigError(f"{source} holds {text!r}, which is not a key of the app's config, like model.lr. Rename it.")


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
