"""One run of a sweep: opens the study, picks up what an earlier run left, and keeps the sweep's folder current."""

import errno
import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from torchbo.errors import MissingMetricError, StorageError, TorchboError
from torchbo.reports.live import LiveReport
from torchbo.reports.terminal import Progress
from torchbo.reports.winners import RESULTS_FILE
from torchbo.sheets.writing import replace_file, write_trials
from torchbo.space import Params, Space
from torchbo.study import Study
from torchbo.sweep import console, results
from torchbo.sweep.app import App
from torchbo.sweep.commands import Commands
from torchbo.sweep.config_guard import ConfigGuard
from torchbo.sweep.curves import Curves
from torchbo.sweep.folders import Folders
from torchbo.sweep.head_start import by_name, start_from
from torchbo.sweep.interrupts import Interrupted, Interrupts
from torchbo.sweep.preflight import check_search
from torchbo.sweep.proposing import Proposer
from torchbo.sweep.runners.base import Backend, Job
from torchbo.sweep.scheduler import Limits, Scheduler
from torchbo.sweep.search import Search, read_search
from torchbo.sweep.settings import Settings
from torchbo.trial import Prediction, Trial, first_failure

_UNWRITABLE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EROFS, errno.ENAMETOOLONG)
_FILES_SHARE = 0.05  # of the time, at most, goes to rewriting trials.csv and the results
_MODEL_STRATEGIES = ("gp", "epal", "walsh")


def run_sweep(app: App, arguments: Sequence[str], settings: Settings, runner: Backend, interrupts: Interrupts) -> Study:
    search = read_search(app, arguments, settings)
    examples = check_search(app, search, Space(search.varied, search.conditions, settings.constraints))
    space = Space(search.parameters, search.conditions, settings.constraints, search.pool)
    options = dict(settings.study)
    if options["device"] == "auto" and runner.may_use_our_gpus:
        options["device"] = "cpu"  # The memory that CUDA takes could be what a trial lacks.
    study = Study(
        None if search.pool else search.parameters,
        pool=search.pool,
        repeats={name: choice.values for name, choice in search.repeats.items()},
        start_from=start_from(settings.start_from, app, search, space),
        beliefs=by_name(settings.beliefs, search.parameters),
        conditions=search.conditions,
        constraints=settings.constraints,
        storage=settings.storage,
        **options,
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
        self._curves = Curves(study, self._folders)
        self._proposer = Proposer(study, runner.threads)
        self._scheduler = Scheduler(study, runner, self, limits, propose=self._proposer)
        self._progress, self._line = Progress(), console.TrialLines(study)
        self._has_model = settings.strategy_name in _MODEL_STRATEGIES
        stored = (settings.storage, settings.study["study_name"])
        self._report = LiveReport(app.sweep_dir / "report.html", stored, self._describe, self._has_model)
        self._files_are_current = False
        self._files_due = 0.0
        self._has_warned = False

    def run(self) -> None:
        settings, study = self._settings, self._study
        running = [*self._runner.describe(), *settings.remarks]
        console.opening(study, settings.strategy_name, settings.storage, self._app.sweep_dir, running)
        try:
            with self._interrupts.handled(), self._progress, closing(self._report), closing(self._proposer):
                self._run()
        except Interrupted as interrupt:
            with suppress(OSError):
                self._close([], model=False)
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
            self._report.write(study, model=False)
            keys = "objectives" + " and hydra.sweeper.early_stopping.metric" * bool(study.definition.stopping)
            raise MissingMetricError(f"{error}\nMetrics are named under hydra.sweeper.{keys}.") from None
        except TorchboError as error:
            self._close([])
            raise TorchboError(
                f"{error}\n\nOnce that is dealt with, resume with:\n  {self._commands.resume()}"
            ) from None

        self._write_files([])
        if settings.strategy_name == "epal" and study.space.pool:
            results.write_labels(self._app.sweep_dir / "labelled_pool.csv", study)
        self._close(self._predictions())
        own = [trial for trial in study.trials if not trial.added]
        if (failed := [trial for trial in own if trial.state == "failed"]) and len(failed) == len(own):
            raise TorchboError(f"Every trial failed. {first_failure(failed)}")
        if self._scheduler.timed_out and study.remaining != 0:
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
                # The last sweeper may have died between reaching a verdict and passing it on.
                self._curves.answer(trial.number, folder, trial.notes.get("progress_read", 0))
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

    def follow(self, numbers: Sequence[int]) -> None:
        self._curves.follow(numbers)

    def was_cut_short(self, number: int) -> bool:
        return self._curves.was_cut_short(number)

    def finished(self, trial: Trial) -> None:
        self._files_are_current = False
        folder = self._folders.of(trial)
        logs = [trial.notes.get("job", {}).get("log"), folder and folder.log]
        log = next((Path(log) for log in logs if log and Path(log).exists()), None)
        self._progress.say(self._line(trial, log))
        if self._study.definition.stopping and trial.state == "completed" and not (trial.curves or self._has_warned):
            self._has_warned = True
            self._progress.say(
                f"early_stopping cannot act: trial {trial.number} reported no progress. Log metrics during a "
                "Lightning fit, or call torchbo.report(epoch, metrics) in the training loop."
            )

    def tick(self) -> None:
        self._interrupts.check()
        if not self._files_are_current and (began := time.monotonic()) >= self._files_due:
            self._write_files([])
            self._files_due = began + (time.monotonic() - began) / _FILES_SHARE
        self._progress.update(self._study)
        # A refresh reads the winners' commands from the results file.
        if self._files_are_current:
            self._report.refresh(self._study)

    # The results.

    def _describe(self, trial: Trial) -> dict[str, Any]:
        folder, overrides = self._folders.of(trial), self._search.overrides(trial.params)
        facts = {"folder": folder and str(folder.path), "overrides": overrides}
        return facts if (command := self._commands.reproduce(overrides)) is None else facts | {"command": command}

    def _write_files(self, predictions: list[Prediction]) -> None:
        write_trials(self._app.sweep_dir / "trials.csv", self._study.trials, self._study.space, self._study.goals)
        results.write_results(self._app.sweep_dir / RESULTS_FILE, self._study, self._describe, predictions)
        self._files_are_current = True

    def _predictions(self) -> list[Prediction]:
        if self._settings.strategy_name != "gp":
            return []
        if len(self._study.goals.objectives) > 1:
            return self._study.predicted_front()
        return [pick] if (pick := self._study.recommended) else []

    def _close(self, predictions: list[Prediction], model: bool = True) -> None:
        self._write_files(predictions)
        self._report.write(self._study, model=model and (self._has_model or "torch" in sys.modules))
        console.closing(self._study, self._describe, predictions, self._app.sweep_dir / RESULTS_FILE, self._report.path)
