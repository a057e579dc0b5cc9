"""One run of a sweep: opens the study, picks up what an earlier run left, and keeps the sweep's folder current."""

import errno
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from torchbo.errors import MissingMetricError, StorageError, TorchboError
from torchbo.sheets.writing import replace_file, write_trials
from torchbo.space import Params, Space
from torchbo.study import Study
from torchbo.sweep import console, results
from torchbo.sweep.app import App
from torchbo.sweep.commands import Commands
from torchbo.sweep.config_guard import ConfigGuard
from torchbo.sweep.folders import Folders
from torchbo.sweep.interrupts import Interrupted, Interrupts
from torchbo.sweep.preflight import check_search
from torchbo.sweep.runners.base import Backend, Job
from torchbo.sweep.scheduler import Limits, Scheduler, first_failure
from torchbo.sweep.search import Search, read_search
from torchbo.sweep.settings import Settings
from torchbo.trial import Prediction, Trial

_UNWRITABLE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EROFS, errno.ENAMETOOLONG)


def run_sweep(app: App, arguments: Sequence[str], settings: Settings, runner: Backend, interrupts: Interrupts) -> Study:
    search = read_search(app, arguments, settings.conditions, settings.constraints)
    examples = check_search(app, search, Space(search.parameters, search.conditions, settings.constraints))
    study = Study(
        search.parameters,
        conditions=search.conditions,
        constraints=settings.constraints,
        storage=settings.storage,
        **settings.study,
    )
    with study.exclusive():
        Session(app, search, settings, study, examples, runner, interrupts).run()
    return study


class Session:
    def __init__(
        self,
        app: App,
        search: Search,
        settings: Settings,
        study: Study,
        examples: list[Params],
        runner: Backend,
        interrupts: Interrupts,
    ) -> None:
        self._app, self._search, self._settings, self._study = app, search, settings, study
        self._runner, self._interrupts = runner, interrupts
        self._guard = ConfigGuard(app, search, study, examples, settings.allow_config_change)
        self._commands = Commands(app, search.overrides(examples[0]))
        self._folders = Folders(app, search, study, settings.storage, settings.group_key)
        limits = Limits(runner.slots, settings.timeout, settings.trial_timeout, settings.max_failure_rate)
        self._scheduler = Scheduler(study, runner, self, limits)
        self._files_are_current = False

    def run(self) -> None:
        settings, study = self._settings, self._study
        running = [*self._runner.describe(), *settings.remarks]
        console.opening(study, settings.study["strategy"], settings.storage, self._app.sweep_dir, running)
        try:
            with self._interrupts.handled():
                self._run()
        except Interrupted as interrupt:
            with suppress(OSError):
                self._close([])
            console.say(f"\nInterrupted by {interrupt}. Resume with:\n  {self._commands.resume()}", error=True)
            raise
        except OSError as error:
            # StorageError is one too. Whatever could not be recorded is still in the trials' folders.
            if not isinstance(error, StorageError) and error.errno not in _UNWRITABLE:
                raise
            raise StorageError(
                f"The sweep stopped because it could not write: {error}\n"
                f"No finished result is lost. If the disk is full, free some space. Resume with:\n"
                f"  {self._commands.resume()}"
            ) from error
        except MissingMetricError as error:
            self._write_files([])
            raise MissingMetricError(f"{error}\nMetrics are named under hydra.sweeper.objectives.") from None
        except TorchboError as error:
            self._close([])
            raise TorchboError(
                f"{error}\n\nOnce that is dealt with, resume with:\n  {self._commands.resume()}"
            ) from None

        self._write_files([])
        self._close(self._predictions())
        failed = [trial for trial in study.trials if trial.state == "failed"]
        if failed and len(failed) == len(study.trials):
            raise TorchboError(f"Every trial failed. {first_failure(failed)}")
        if self._scheduler.timed_out and len(study.trials) != study.n_trials:
            console.say(f"Stopped at timeout={settings.timeout:g}. To go on:\n  {self._commands.resume()}")

    def _run(self) -> None:
        self._app.sweep_dir.mkdir(parents=True, exist_ok=True)
        replace_file(self._app.sweep_dir / "multirun.yaml", OmegaConf.to_yaml(self._app.config))
        try:
            self._scheduler.run(*self._pick_up())
        except (Interrupted, MissingMetricError):
            # After any other error, jobs on a cluster are left to finish, and a resume takes them over.
            for number, result in self._scheduler.stop():
                # If it cannot be recorded now, a resume collects it from its folder.
                with suppress(OSError, MissingMetricError):
                    self._scheduler.record(number, result)
            raise

    def _pick_up(self) -> tuple[list[int], list[int]]:
        """Records the results that arrived with no sweeper. Returns the trials that still run, and those cut off."""
        running, cut_off = [], []
        for trial in self._study.trials:
            if trial.state != "running":
                continue
            folder = self._folders.of(trial)
            if folder is None:
                cut_off.append(trial.number)
            elif self._runner.adopt(Job(trial.number, [], folder), trial.notes.get("job", {})):
                running.append(trial.number)
            else:
                # Marked first, so that a job we do not know of cannot finish between the look and the rerun.
                folder.cancel()
                if (result := folder.result()) is None or result.out_of_space:
                    cut_off.append(trial.number)
                else:
                    self._scheduler.record(trial.number, result)
        return running, cut_off

    # What the scheduler asks of its host.

    def prepare(self, trial: Trial) -> Job:
        self._files_are_current = False
        return self._folders.new_job(trial)

    def objection(self) -> str | None:
        self._interrupts.check()
        return self._guard.objection()

    def finished(self, trial: Trial) -> None:
        self._files_are_current = False
        folder = self._folders.of(trial)
        logs = [trial.notes.get("job", {}).get("log"), folder and folder.log]
        console.finished(self._study, trial, next((Path(log) for log in logs if log and Path(log).exists()), None))

    def tick(self) -> None:
        self._interrupts.check()
        if not self._files_are_current:
            self._write_files([])

    # The results.

    def _describe(self, trial: Trial) -> dict[str, Any]:
        folder, overrides = self._folders.of(trial), self._search.overrides(trial.params)
        facts = {"folder": folder and str(folder.path), "overrides": overrides}
        return facts if (command := self._commands.reproduce(overrides)) is None else facts | {"command": command}

    def _write_files(self, predictions: list[Prediction]) -> None:
        write_trials(self._app.sweep_dir / "trials.csv", self._study.trials, self._study.space, self._study.goals)
        results.write_results(self._app.sweep_dir / results.NAME, self._study, self._describe, predictions)
        self._files_are_current = True

    def _predictions(self) -> list[Prediction]:
        if self._settings.study["strategy"] != "gp":
            return []
        if len(self._study.goals.objectives) > 1:
            return self._study.predicted_front()
        return [pick] if (pick := self._study.recommended) else []

    def _close(self, predictions: list[Prediction]) -> None:
        self._write_files(predictions)
        console.closing(self._study, self._describe, predictions, self._app.sweep_dir / results.NAME)
