"""`init`: a study from a YAML file."""

import inspect
from argparse import Namespace
from pathlib import Path
from typing import Any

from torchbo.cli import Answer
from torchbo.errors import ConfigError, require_known
from torchbo.parameters import Choice, Ordinal, Parameter, is_number
from torchbo.reports.summary import printable
from torchbo.store import FILE_NAME, Store
from torchbo.study import Study

_FORMS = (
    "Write a list like [a, b, c], interval(0, 1), tag(log, interval(0.01, 1)), int(interval(1, 9)) or range(0, 50, 5)."
)


def init(options: Namespace) -> Answer:
    given = _read_definition(options.definition)
    file = options.study or options.definition.with_suffix(".db")
    file, name = file / FILE_NAME if file.is_dir() else file, options.study_name or "study"
    stored = None
    if file.exists():
        with Store(file, name).transaction(read_only=True) as transaction:
            stored = transaction.settings()
    if stored and "app_config" in stored.get("notes", {}):
        raise ConfigError(f"{file} is a Hydra sweep's study, which that sweep defines. Choose another file.")
    study = Study(**given, storage=file, study_name=name)
    facts = {"study": str(file), "new": not stored, "space": {n: str(p) for n, p in study.space.parameters.items()}}
    return facts, f"{'Updated' if stored else 'Made'} {file}\n{describe_study(study)}"


def describe_study(study: Study) -> str:
    space, goals = study.space, study.goals
    width = max(map(len, space.parameters))
    lines = [", ".join(f"{word} {name}" for name, word in goals.objectives.items())]
    for name, parameter in space.parameters.items():
        lines.append(
            f"  {name:<{width}}  {parameter}"
            + (f", if {space.conditions[name].text}" if name in space.conditions else "")
        )
    if limits := [*map(str, goals.constraints), *(rule.text for rule in space.rules)]:
        lines.append(f"subject to {', '.join(limits)}")
    if space.pool:
        lines.append(f"among the pool's {len(space.pool.numbers):,} designs")
    return printable("\n".join(lines))


def _read_definition(path: Path) -> dict[str, Any]:
    """`Study`'s arguments. Paths in the file are relative to it."""
    import yaml
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    try:
        text = path.read_text(encoding="utf-8-sig")
        # OmegaConf reads 1e-3 as a number and refuses a key given twice, as it does for a sweep.
        given: Any = OmegaConf.to_container(OmegaConf.create(text)) if isinstance(yaml.safe_load(text), dict) else None
    except (UnicodeDecodeError, yaml.YAMLError, OmegaConfBaseException) as error:
        raise ConfigError(f"Cannot read {path} as YAML in UTF-8: {error}") from None
    if not given or not (given.get("pool") or isinstance(given.get("params"), dict)):
        raise ConfigError(f"{path} needs `params`, with a line like `temperature: interval(20, 80)`, or a `pool`.")
    keys = {"params", *inspect.getfullargspec(Study).kwonlyargs} - {"storage", "study_name"}
    for key in given:
        require_known(f"key in {path}:", key, sorted(keys))
    if not isinstance(params := given.pop("params", None) or {}, dict):
        raise ConfigError(f"In {path}, `params` must give each parameter's name and its values, not {params!r}.")
    given["space"] = {name: _parameter(name, written) for name, written in params.items()}

    def located(item: Any) -> Any:
        return path.parent / Path(item).expanduser() if isinstance(item, str) else item

    for key in given.keys() & {"pool", "start_from"}:
        given[key] = list(map(located, given[key])) if isinstance(given[key], list) else located(given[key])
    return given


def _parameter(name: str, written: Any) -> Parameter:
    from hydra.errors import HydraException

    from torchbo.sweep import grammar

    try:
        if isinstance(written, list):
            return Ordinal(written) if len(written) > 2 and all(map(is_number, written)) else Choice(written)
        if isinstance(written, str) and (override := grammar.parse(f"values={written}")).is_sweep_override():
            return grammar.parameter(override, [])
    except ConfigError as error:
        raise ConfigError(f"The parameter {name!r}: {str(error).replace('In values=', 'in ', 1)}") from None
    except HydraException:
        pass
    raise ConfigError(f"Cannot read {written!r} as the values of the parameter {name!r}. {_FORMS}")
