"""Carries the running trials' progress from their folders to the study, and its verdicts back."""

import time
from collections.abc import Iterable
from typing import Any

from torchbo.study import Study
from torchbo.sweep.folders import Folders
from torchbo.trial import Metrics, Trial
from torchbo.trial_folder import TrialFolder

IDLE_SECONDS = 5.0  # between two readings, when no trial waits for a verdict
MOST_OTHERS = 12  # curves kept of metrics that the study does not use; each report stores the trial's curves anew


class Curves:
    def __init__(self, study: Study, folders: Folders) -> None:
        self._study, self._folders, stopping = study, folders, study.definition.stopping
        self._used = {*study.goals.metrics, *(stopping.watched(study.goals) if stopping else ())}
        self._due = 0.0

    def follow(self, numbers: Iterable[int]) -> None:
        if self._study.definition.stopping or time.monotonic() >= self._due:
            self.read(numbers)
            self._due = time.monotonic() + IDLE_SECONDS

    def read(self, numbers: Iterable[int]) -> None:
        """Every step is reported, in order, so the verdict is the same however many came at once."""
        study, trials, news = self._study, self._study.trials, []
        for trial in (trials[number] for number in numbers):
            if folder := self._folders.of(trial):
                entries, position = folder.progress(trial.notes.get("progress_read", 0))
                news += [(trial, folder, entries, position)] if entries else []
        if not news:
            return
        with study.atomic():
            for trial, _, entries, position in news:
                for entry in entries:
                    if entry is None:
                        study.restart(trial)
                    else:
                        study.report(trial, entry[0], self._kept(trial, entry[1]))
                # Stored with the steps, so that a resume judges none of them a second time.
                study.annotate(trial, progress_read=position)
        for trial, folder, _, position in news:
            self.answer(trial.number, folder, position)

    def answer(self, number: int, folder: TrialFolder, position: int) -> None:
        if self._study.definition.stopping:
            folder.answer(position, self._study.trials[number].told_to_stop)

    def _kept(self, trial: Trial, reported: Any) -> Metrics:
        metrics = self._study.goals.read(reported, trial.group)
        others = [name for name in metrics if name not in self._used][:MOST_OTHERS]
        return {name: value for name, value in metrics.items() if name in self._used or name in others}

    def was_cut_short(self, number: int) -> bool:
        """Reads the rest of an ended trial's progress. Its folder knows whether it obeyed; the study does not."""
        self.read([number])
        trials = self._study.trials
        folder = self._folders.of(trials[number])
        if folder is None or not (folder.cut_short or folder.loop_was_told):
            return False
        # A plain loop does not say where it would have ended. One that got as far as any other lost nothing.
        ends = [last_step(trial) for trial in trials if trial.state == "completed" and trial.curves]
        return folder.cut_short or not ends or last_step(trials[number]) < max(ends)


def last_step(trial: Trial) -> float:
    return max((curve[-1][0] for curve in trial.curves.values()), default=0)
