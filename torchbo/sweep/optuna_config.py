"""Reads the parts of a config that were written for Hydra's Optuna sweeper."""

import dataclasses
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from torchbo.errors import ConfigError

_STRATEGIES = {
    "TPESampler": "gp",
    "MOTPESampler": "gp",
    "GPSampler": "gp",
    "BoTorchSampler": "gp",
    "RandomSampler": "random",
    "QMCSampler": "sobol",
}
_GRID = "hydra.sweeper.strategy=sobol with n_trials=null, which runs every point of a finite space once"
_SAMPLER_KEYS = {"seed": "seed", "n_startup_trials": "n_startup"}
_REPLACED_KEYS = {
    "search_space": "hydra.sweeper.params, like `lr: tag(log, interval(1e-5, 1e-1))`",
    "custom_search_space": "hydra.sweeper.conditions and constraints for parameters that depend on others",
    "pruner": "hydra.sweeper.early_stopping=true",
}


def translate(given: dict[str, Any], sampler_node: Any) -> list[str]:
    """Replaces Optuna's keys in `given` by ours, and returns what the user should know about that."""
    for key, replacement in _REPLACED_KEYS.items():
        if given.pop(key, None) is not None:
            raise ConfigError(f"hydra.sweeper.{key} is not supported. Use {replacement}.")
    sampler = given.pop("sampler", None) or {}
    if not isinstance(sampler, dict):
        raise ConfigError(f"hydra.sweeper.sampler cannot be {sampler!r}. Choose with hydra.sweeper.strategy.")
    remarks = []
    if target := sampler.pop("_target_", None):
        name = str(target).rpartition(".")[2]
        if name not in _STRATEGIES:
            replacement = _GRID if name in ("GridSampler", "BruteForceSampler") else "the default, strategy=gp"
            raise ConfigError(f"Optuna's {name} is not supported. Remove the sampler, and use {replacement}.")
        if given.get("strategy", "gp") == "gp":
            given["strategy"] = _STRATEGIES[name]
        remarks.append(f"strategy={given['strategy']} takes the place of Optuna's {name}")
    unset = _schema_defaults(sampler_node)
    for key, value in sampler.items():
        if key in _SAMPLER_KEYS:
            if given.get(_SAMPLER_KEYS[key]) is None:
                given[_SAMPLER_KEYS[key]] = value
        elif value is not None and value != unset.get(key):
            replacement = "hydra.sweeper.constraints" if key == "constraints_func" else "hydra.sweeper.acquisition"
            raise ConfigError(
                f"hydra.sweeper.sampler.{key} is not supported: of a sampler, only seed and n_startup_trials are read. "
                f"Remove it; the nearest setting is {replacement}."
            )
    return remarks


def _schema_defaults(node: Any) -> dict[str, Any]:
    """Where the Optuna plugin is installed, its schema fills in every setting of the sampler."""
    schema = OmegaConf.get_type(node) if isinstance(node, DictConfig) else None
    return (
        {field.name: field.default for field in dataclasses.fields(schema)} if dataclasses.is_dataclass(schema) else {}
    )


def storage_path(storage: str, remarks: list[str]) -> Path:
    """The study file for a path or a `sqlite:///` URL. An Optuna database gets a file of ours beside it."""
    scheme, is_url, rest = storage.partition("://")
    if is_url:
        name = rest.removeprefix("/").partition("?")[0]
        if not scheme.startswith("sqlite") or not rest.startswith("/") or name in ("", ":memory:"):
            # Only the scheme is shown, since the rest may hold a password.
            raise ConfigError(
                f"hydra.sweeper.storage cannot be this {scheme}:// URL. Use a file, like sqlite:///study.db, or leave "
                "it out to keep the study in the sweep's folder. Trials need no database, even on a cluster."
            )
        storage = name
    path = Path(storage).expanduser().absolute()
    ours = path.with_name(f"{path.stem}.torchbo{path.suffix}")
    if ours.is_file() or _is_optuna_database(path):
        remarks.append(f"{path} is left to Optuna: this study is kept beside it, and starts without Optuna's trials")
        return ours
    return path


def _is_optuna_database(path: Path) -> bool:
    try:
        # Immutable, so that SQLite takes no lock and creates no journal beside it.
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable=1", uri=True)) as connection:
            return bool(connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'version_info'").fetchone())
    except sqlite3.Error:
        return False  # The store says what is wrong with it, if anything.
