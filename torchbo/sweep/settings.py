"""The keys under `hydra.sweeper`, checked. Those that define the study are checked by Study."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from torchbo.errors import ConfigError, require_known
from torchbo.files import STORE_FILE
from torchbo.parameters import is_number, require_count
from torchbo.sweep import optuna_config
from torchbo.sweep.app import App

_STUDY_KEYS = (
    "objectives",
    "direction",
    "thresholds",
    "groups",
    "costs",
    "early_stopping",
    "n_trials",
    "n_startup",
    "seed",
    "strategy",
    "acquisition",
    "device",
)


@dataclass(frozen=True)
class Settings:
    study: dict[str, Any]  # Passed to Study as they are.
    conditions: dict[str, str]
    constraints: list[str]
    pool: Path | None
    repeats: dict[str, list[Any]]
    start_from: Any
    beliefs: Any
    storage: Path
    group_key: str
    n_jobs: int
    gpus: list[str] | None
    start_method: str
    allow_config_change: bool
    timeout: float | None
    trial_timeout: float | None
    max_failure_rate: float | None
    remarks: list[str]  # For the summary at the start.

    @property
    def strategy_name(self) -> str:
        given = self.study["strategy"]
        return given["name"] if isinstance(given, dict) else given


def read_settings(app: App, defaults: Mapping[str, Any]) -> Settings:
    node = app.config.hydra.sweeper
    given: dict[str, Any] = {
        str(key): OmegaConf.to_container(node[key], resolve=True) if OmegaConf.is_config(node[key]) else node[key]
        for key in node
        if key not in ("_target_", "_recursive_", "params")
    }
    remarks = optuna_config.translate(given, node.get("sampler"))
    for key in given:
        require_known("key under hydra.sweeper:", key, defaults)
    given = {**defaults, **given}

    require_known("hydra.sweeper.start_method", given["start_method"], ("auto", "fork", "spawn"))
    rate, constraints = given["max_failure_rate"], given["constraints"] or []
    _require(given, "max_failure_rate", rate is None or (is_number(rate) and 0 <= rate <= 1), "from 0 to 1")
    _require(given, "allow_config_change", isinstance(given["allow_config_change"], bool), "true or false")
    _require(given, "conditions", isinstance(given["conditions"], dict | None), "a mapping, like `b: a == 1`")
    _require(given, "constraints", isinstance(constraints, list | str), "a list, like ['area <= 1']")
    _require(given, "group_key", isinstance(given["group_key"], str) and given["group_key"] != "", "a config key")
    _require(given, "storage", isinstance(given["storage"], str | None), "a file's path")
    _require(given, "pool", isinstance(given["pool"], str | None), "the path of a CSV file")
    repeats = dotted(given["repeats"]) if isinstance(given["repeats"], dict) else {}
    listed = isinstance(given["repeats"], dict | None) and all(isinstance(v, list) and v for v in repeats.values())
    _require(given, "repeats", listed, "a mapping of config keys to lists, like {seed: [0,1,2]}")
    for key in ("timeout", "trial_timeout"):
        seconds = given[key]
        _require(given, key, seconds is None or (is_number(seconds) and 0 < seconds < math.inf), "seconds, above zero")

    storage = app.sweep_dir / STORE_FILE
    if given["storage"] is not None:
        storage = optuna_config.storage_path(given["storage"], remarks)
    name = "study" if given["study_name"] is None else str(given["study_name"])
    return Settings(
        study={key: given[key] for key in _STUDY_KEYS} | {"study_name": name},
        conditions=dotted(given["conditions"] or {}),
        constraints=[constraints] if isinstance(constraints, str) else [str(text) for text in constraints],
        pool=None if given["pool"] is None else app.path(given["pool"]),
        repeats=repeats,
        start_from=given["start_from"],
        beliefs=given["beliefs"],
        storage=storage,
        group_key=given["group_key"],
        n_jobs=require_count("hydra.sweeper.n_jobs", given["n_jobs"], 1),
        gpus=_gpus(given),
        start_method=given["start_method"],
        allow_config_change=given["allow_config_change"],
        timeout=given["timeout"],
        trial_timeout=given["trial_timeout"],
        max_failure_rate=rate,
        remarks=remarks,
    )


def _require(given: Mapping[str, Any], key: str, holds: bool, expected: str) -> None:
    if not holds:
        raise ConfigError(f"hydra.sweeper.{key} must be {expected}, not {given[key]!r}.")


def _gpus(given: Mapping[str, Any]) -> list[str] | None:
    if (gpus := given["gpus"]) is None:
        return None
    # A lone number could be a count, as in Lightning, or an id.
    _require(given, "gpus", isinstance(gpus, list), "a list of ids, like [0,1]")
    names = [str(name) for name in gpus]
    valid = all(name.isdigit() or name.startswith(("GPU-", "MIG-")) for name in names)
    _require(given, "gpus", valid and len(set(names)) == len(names), "a list of distinct ids, like [0,1]")
    return names


def dotted(mapping: Mapping[Any, Any], leaves: Collection[str] = (), prefix: str = "") -> dict[str, Any]:
    """On the command line, the dots in a key make nested mappings. Those at `leaves` are values, and stay whole."""
    flat: dict[str, Any] = {}
    for key, value in mapping.items():
        name = f"{prefix}{key}"
        flat |= dotted(value, leaves, f"{name}.") if isinstance(value, dict) and name not in leaves else {name: value}
    return flat
