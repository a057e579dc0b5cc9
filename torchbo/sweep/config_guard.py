"""Keeps a study's results comparable, by noticing when the app's other settings change."""

import importlib.util
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf.errors import OmegaConfBaseException

from torchbo.errors import ConfigError
from torchbo.space import Params
from torchbo.study import Study
from torchbo.sweep.app import App, flatten
from torchbo.sweep.preflight import groups_of
from torchbo.sweep.search import Search

# Choices of the swept config groups, as JSON -> the settings that they compose to, unresolved.
Snapshot = dict[str, dict[str, Any]]
_SHOWN = 20


class ConfigGuard:
    def __init__(self, app: App, search: Search, study: Study, examples: Iterable[Params], allow_change: bool) -> None:
        """Refuses a resume under other settings, and otherwise stores the present ones with the study."""
        self._app, self._search, self._allow_change = app, search, allow_change
        stored: Snapshot = study.notes.get("app_config", {})
        choices = [json.dumps(groups_of(search, params), sort_keys=True) for params in examples]
        choices = list(dict.fromkeys([*filter(self._still_swept, stored), *choices]))
        self._files = self._config_files(choices)
        self._stamps = self._stamp()
        self._snapshot = self._take(choices)
        self._objection: str | None = None
        # Failed trials say nothing that a change could falsify, and fixing their cause is the usual change.
        comparable = any(trial.state != "failed" for trial in study.trials)
        if comparable and not allow_change and (difference := _difference(stored, self._snapshot)):
            raise ConfigError(_explain("differs from the one that this study ran with", difference))
        study.remember(app_config=stored | self._snapshot)

    def objection(self) -> str | None:
        """Why no trial may start now. Trials read the config files anew, so an edit would reach them."""
        if not self._allow_change and (stamps := self._stamp()) != self._stamps:
            self._stamps = stamps
            try:
                difference = _difference(self._snapshot, self._take(self._snapshot))
            except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
                difference = [f"it no longer composes: {error}"]
            self._objection = _explain("changed during the sweep", difference) if difference else None
        return self._objection

    def _still_swept(self, choice: str) -> bool:
        parameters, groups = self._search.varied, json.loads(choice)
        return all(name in parameters and parameters[name].number(groups[name]) is not None for name in groups)

    def _take(self, choices: Iterable[str]) -> Snapshot:
        swept = {name for name in self._search.varied if name not in self._search.config_groups}
        snapshot = {}
        for choice in choices:
            settings = flatten(self._app.compose(self._search.overrides(json.loads(choice))))
            kept = {key: value for key, value in settings.items() if key not in swept}
            # Through JSON, so that it equals its stored form.
            snapshot[choice] = json.loads(json.dumps(kept, default=str))
        return snapshot

    def _config_files(self, choices: Iterable[str]) -> list[Path]:
        hydra = self._app.config.hydra
        names = set()
        for choice in choices:
            overrides = [*self._app.hydra_overrides, *self._search.overrides(json.loads(choice))]
            defaults = self._app.context.config_loader.compute_defaults_list(
                hydra.job.config_name, overrides, RunMode.RUN
            )
            names |= {str(default.config_path).removesuffix(".yaml") for default in defaults.defaults}
        sources = [source for source in hydra.runtime.config_sources if source.provider != "hydra"]
        folders = [folder for source in sources for folder in _folders(source.schema, source.path)]
        return [file for folder in folders for name in names if (file := folder / f"{name}.yaml").is_file()]

    def _stamp(self) -> list[tuple[int, int] | None]:
        def stamp(file: Path) -> tuple[int, int] | None:
            try:
                status = file.stat()
            except FileNotFoundError:
                return None
            return status.st_mtime_ns, status.st_size

        return [stamp(file) for file in self._files]


def _folders(scheme: str, path: str) -> list[Path]:
    if scheme == "file":
        return [Path(path)]
    try:
        spec = importlib.util.find_spec(path.strip("/").replace("/", ".")) if scheme == "pkg" else None
    except (ImportError, ValueError):
        return []  # Hydra only warns of a search path that does not exist.
    return [Path(folder) for folder in (spec and spec.submodule_search_locations) or []]


def _difference(before: Snapshot, after: Snapshot) -> list[str]:
    lines = set()
    for choice in before.keys() & after.keys():
        for key in before[choice].keys() | after[choice].keys():
            old, new = (
                json.dumps(side[key]) if key in side else "(absent)" for side in (before[choice], after[choice])
            )
            if old != new:
                lines.add(f"{key}: {old} -> {new}")
    return sorted(lines)


def _explain(what: str, difference: list[str]) -> str:
    shown = difference[:_SHOWN] + [f"and {len(difference) - _SHOWN} more"] * (len(difference) > _SHOWN)
    return (
        f"The app's config {what}, so results would not be comparable:\n  "
        + "\n  ".join(shown)
        + "\nUndo the change, start a new study, or go on with hydra.sweeper.allow_config_change=true."
    )
