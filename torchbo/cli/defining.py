"""`init`: a study from a YAML file."""

import inspect
from argparse import Namespace
from pathlib import Path
from typing import Any

from torchbo.cli import Answer
from torchbo.errors import ConfigError, require_known
from torchbo.parameters import Parameter, listed
from torchbo.reports.summary import outline
from torchbo.store import Store, study_file
from torchbo.study import Study

_FORMS = (
    "Write a list like [a, b, c], interval(0, 1), tag(log, interval(0.01, 1)), int(interval(1, 9)) or range(0, 50, 5)."
)


def init(options: Namespace) -> Answer:
    given = _read_definition(options.definition)
    file, name = study_file(options.study or options.definition.with_suffix(".db")), options.study_name or "study"
    stored = None
    if file.exists():
        with Store(file, name).transaction(read_only=True) as transaction:
            stored = transaction.settings()
    if stored and "app_config" in stored.get("notes", {}):
        raise ConfigError(f"{file} is a Hydra sweep's study, which that sweep defines. Choose another file.")
    study = Study(**given, storage=file, study_name=name)
    facts = {"study": str(file), "new": not stored, "space": {n: str(p) for n, p in study.space.parameters.items()}}
    return facts, f"{'Updated' if stored else 'Made'} {file}\n{outline(study)}"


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
            return listed(written)
        if isinstance(written, str) and (override := grammar.parse(f"values={written}")).is_sweep_override():
            return grammar.parameter(override, [])
    except ConfigError as error:
        raise ConfigError(f"The parameter {name!r}: {str(error).replace('In values=', 'in ', 1)}") from None
    except HydraException:
        pass
    raise ConfigError(f"Cannot read {written!r} as the values of the parameter {name!r}. {_FORMS}")
