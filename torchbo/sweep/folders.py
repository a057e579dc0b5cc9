"""Gives each attempt at a trial a folder of its own, and finds it again."""

import itertools
import os
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

from torchbo.study import Study
from torchbo.sweep.app import App
from torchbo.sweep.grammar import path_literal
from torchbo.sweep.runners.base import Job
from torchbo.sweep.search import Search
from torchbo.trial import Trial
from torchbo.trial_folder import TrialFolder


class Folders:
    def __init__(self, app: App, search: Search, study: Study, storage: Path, group_key: str) -> None:
        self._app, self._search, self._study, self._group_key = app, search, study, group_key
        # Folders are stored relative to the study's file, so that the two can be moved together.
        self._base = storage.parent.resolve()
        written = OmegaConf.to_container(app.config.hydra.sweep, resolve=False)
        self._rungs = stopping.rungs if (stopping := study.definition.stopping) else []
        self._numbered = isinstance(written, dict) and written["subdir"] == "${hydra.job.num}"

    def of(self, trial: Trial) -> TrialFolder | None:
        """The folder of a trial's latest attempt, if it has had one."""
        stored = trial.notes.get("folder")
        return None if stored is None else TrialFolder(Path(os.path.normpath(self._base / stored)))

    def new_job(self, trial: Trial) -> Job:
        overrides = self._search.overrides(trial.params)
        if trial.group is not None:
            overrides.append(f"++{self._group_key}={path_literal(trial.group)}")
        sweep_dir, stem = self._app.sweep_dir, self._subdir(trial, overrides)
        names = (stem if attempt == 1 else f"{stem}_{attempt}" for attempt in itertools.count(1))
        name = next(name for name in names if not (sweep_dir / name).exists())
        # Spelt out, since a DDP rank or a queued job would resolve `${now:...}` at another time.
        overrides += [f"hydra.sweep.dir={path_literal(sweep_dir)}", f"hydra.sweep.subdir={path_literal(name)}"]
        folder = TrialFolder(sweep_dir / name)
        folder.create(trial.number, overrides, self._rungs)
        with self._study.atomic():
            if "folder" in trial.notes:
                self._study.restart(trial)
            stored = os.path.relpath(folder.path.resolve(), self._base)
            self._study.annotate(trial, folder=stored, job={}, progress_read=0)
        return Job(trial.number, overrides, folder)

    def _subdir(self, trial: Trial, overrides: list[str]) -> str:
        if self._numbered:
            return str(trial.number)
        config, before = self._app.compose(overrides, trial.number), HydraConfig.instance().cfg
        HydraConfig.instance().set_config(config)
        try:
            return str(config.hydra.sweep.subdir)
        finally:
            HydraConfig.instance().cfg = before
