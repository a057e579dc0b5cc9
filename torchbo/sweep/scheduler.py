"""Keeps the slots busy: asks the study, starts jobs, and tells it what came of them."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from torchbo.errors import TorchboError
from torchbo.limits import HOPELESS_FAILURES, most
from torchbo.objectives import Goals
from torchbo.study import Study
from torchbo.sweep.runners.base import Job, Runner, Status
from torchbo.trial import Metrics, Trial, first_failure, unnamed_metrics
from torchbo.trial_folder import Result

POLL_SECONDS = 0.2
VERDICT_POLL_SECONDS = 0.05  # With early stopping, a trial may be waiting for an answer.

# A trial that is proposed ahead of time misses a few results, which matters little only when many are pending anyway.
FEWEST_SLOTS_FOR_SPARES = 16
SLOW_SECONDS = 0.1  # For a quicker proposal, slots wait.
QUIET = 10  # Times a proposal's length with no result, after which spare trials that missed one are made anew.
LARGEST_ASK = most("trials in one batch of pesmoc")  # More slots are filled in several turns.

# Returns the trials that follow the spare ones, not yet recorded, and calls the function now and then meanwhile.
Propose = Callable[[list[Trial], Callable[[], None], int], list[Trial]]


@dataclass(frozen=True)
class Limits:
    slots: int
    timeout: float | None = None
    trial_timeout: float | None = None
    max_failure_rate: float | None = None


class Host(Protocol):
    """What surrounds the scheduler."""

    def prepare(self, trial: Trial) -> Job:
        """A job for a new attempt at this trial."""

    def objection(self) -> str | None:
        """Why no trial may start now. If that lasts until none is running, it ends the sweep."""

    def follow(self, numbers: Sequence[int]) -> None:
        """Passes on the progress of these running trials."""

    def was_cut_short(self, number: int) -> bool:
        """Whether early stopping ended a trial, whose result has come, before its time."""

    def finished(self, trial: Trial) -> None: ...

    def tick(self) -> None:
        """Called when the slots are filled, before each wait. Raises to interrupt the sweep."""


class Scheduler:
    def __init__(
        self,
        study: Study,
        runner: Runner,
        host: Host,
        limits: Limits,
        clock: Callable[[], float] = time.monotonic,
        propose: Propose | None = None,
    ) -> None:
        self._propose = propose
        self._study, self._runner, self._host, self._limits, self._clock = study, runner, host, limits, clock
        self._active: dict[int, Status] = {}
        self._waiting: list[int] = []  # Trials of the study that have to start, or to start again.
        self._spare: list[Trial] = []  # Proposed, and not yet in the study.
        self._reserve = 0  # How many of them to keep.
        self._pace = 0.0  # Seconds that the last proposal took.
        self._last_result = math.inf  # When it came, unless the spare trials have been renewed since.
        self._ended = 0
        self._failures: list[Trial] = []  # In this run of the sweep.
        self._succeeded = False
        self._refusal: str | None = None  # Why the runner would not start the last job.
        self._full_disk: str | None = None
        self._used_up = False  # The study had no more to give, and is not asked again until a result comes.
        self._began = clock()

    @property
    def timed_out(self) -> bool:
        return self._limits.timeout is not None and self._clock() - self._began >= self._limits.timeout

    def run(self, running: Sequence[int] = (), cut_off: Sequence[int] = ()) -> None:
        """Runs the study to its end. `running` are trials that the runner has taken over from an earlier sweeper."""
        self._active, self._waiting = dict.fromkeys(running, Status()), list(cut_off)
        self._began = self._clock()
        while True:
            if changed := self._host.objection():
                self._withdraw_queued()
            # Trials that are running are never thrown away: one of them may yet succeed, or the objection be lifted.
            objection = self._full_disk or changed or self._too_many_failures()
            if not (objection or self._refusal or self.timed_out) and not self._fill():
                continue
            if not self._active:
                # An edit that came after the last trial had started did no harm.
                harmless = changed and objection == changed and self._study.remaining == 0 and not self._waiting
                if (reason := objection or self._refusal) and not harmless:
                    raise TorchboError(reason)
                if not (self._waiting or self._spare) or self.timed_out:
                    return
                continue
            self._collect(VERDICT_POLL_SECONDS if self._study.definition.stopping else POLL_SECONDS)

    def _collect(self, wait: float) -> None:
        self._host.tick()
        statuses = self._runner.poll(wait)
        self._active |= statuses
        # Results first. The signal that interrupts us may have reached the trials too, and that is not a failure.
        for number, status in statuses.items():
            if status.result is not None and status.result.cause is None:
                self._handle(number, status)
        if any(status.result is not None and status.result.cause for status in statuses.values()):
            self._host.tick()
        for number in statuses.keys() & self._active.keys():
            self._handle(number, statuses[number])
        self._host.follow(list(self._active))

    def stop(self) -> list[tuple[int, Result]]:
        """Ends every job. Returns the results that arrived in time; the other trials stay running, for a resume."""
        results = []
        while self._active:
            number, status = self._active.popitem()
            result = status.result
            if result is None and not status.cut_off:
                result = self._runner.cancel(number)
            if result is not None and result.cause is None:
                results.append((number, result))
        return results

    def _halted(self) -> bool:
        return bool(self._full_disk or self._refusal or self.timed_out or self._too_many_failures())

    def _fill(self) -> bool:
        """Starts trials in the free slots. Returns False if there is news, which calls for another look."""
        if len(self._active) >= self._limits.slots and self._clock() >= self._last_result + QUIET * self._pace:
            self._used_up, self._spare, self._last_result = self._used_up and not self._spare, [], math.inf
        lacking = self._limits.slots - len(self._active) - len(self._waiting) - len(self._spare)
        if self._propose and self._active:
            if not (self._used_up or self._waiting) and lacking > -self._reserve / 2:
                trials = self._ask(partial(self._propose, list(self._spare), self._meanwhile), lacking + self._reserve)
                self._spare += trials
                return False
        else:
            while lacking > 0 and not (self._used_up or self._spare):  # Spare trials hold the next numbers.
                trials = self._ask(self._study.ask, lacking)
                self._waiting += [trial.number for trial in trials]
                lacking -= len(trials)
        self._start_ready()
        return True

    def _ask(self, ask: Callable[[int], list[Trial]], wanted: int) -> list[Trial]:
        began, ended, wanted = self._clock(), self._ended, min(wanted, LARGEST_ASK)
        informed = any(trial.state == "completed" for trial in self._study.trials)
        trials = ask(wanted)
        self._used_up = len(trials) < wanted and self._ended == ended
        self._pace = self._clock() - began if trials else self._pace
        worthwhile = informed and self._pace >= SLOW_SECONDS and self._limits.slots >= FEWEST_SLOTS_FOR_SPARES
        self._reserve = self._limits.slots // 4 if worthwhile else 0
        return trials

    def _meanwhile(self) -> None:
        if not self._halted():
            self._start_ready()
        self._collect(0)
        if not self._halted():
            self._start_ready()

    def _start_ready(self) -> None:
        """Fills free slots with the trials that wait, then with spare ones, which only now enter the study."""
        while len(self._active) < self._limits.slots and (self._waiting or self._spare):
            # Asked each time, since proposing and starting take a while.
            if self._host.objection():
                return
            with self._study.atomic():
                if not self._waiting:
                    self._study.record(trial := replace(self._spare.pop(0), started=time.time()))
                    self._waiting.append(trial.number)
                job = self._host.prepare(trial := self._study.trials[self._waiting[0]])
            try:
                facts = self._runner.start(job)
            except TorchboError as error:
                # Perhaps a limit on queued jobs, so it is tried again when one ends.
                self._refusal = str(error)
                return
            self._active[self._waiting.pop(0)] = Status()
            if facts:
                self._study.annotate(trial, job=facts)

    def _withdraw_queued(self) -> None:
        for number, status in list(self._active.items()):
            if status.queued:
                result = self._runner.cancel(number)
                self._handle(number, Status(result=result, cut_off=result is None))

    def _handle(self, number: int, status: Status) -> None:
        limit, result = self._limits.trial_timeout, status.result
        if status.cut_off:
            del self._active[number]
            self._waiting.append(number)
            return
        if result is None and limit is not None and status.seconds > limit:
            overdue = Result(cause=f"ran past trial_timeout ({limit:g} s)", seconds=status.seconds)
            result = self._runner.cancel(number) or overdue
        if result is None:
            return
        del self._active[number]
        self._refusal, self._used_up, self._ended = None, False, self._ended + 1
        self._last_result = self._clock()
        # Only once: a trial that fills the disk again after a resume must not block the study for ever.
        if result.out_of_space and not self._study.trials[number].notes.get("ran_out_of_space"):
            self._study.annotate(number, ran_out_of_space=True)
            self._full_disk = f"Trial {number} could not write, and will run again: {result.cause}"
        else:
            self.record(number, result)

    def record(self, number: int, result: Result) -> None:
        study, cut_short = self._study, self._host.was_cut_short(number)
        metrics = trial_metrics(result, study.goals, study.trials[number].group)
        if result.cause is not None:
            if result.details:
                study.annotate(number, traceback=result.details)
            trial = study.fail(number, result.cause, metrics)
        else:
            study.require_metrics(number, metrics)
            trial = study.tell(number, metrics, cost=result.seconds, stopped=cut_short)
        if trial.state == "failed":
            self._failures.append(trial)
        else:
            self._succeeded = True
        self._host.finished(trial)

    def _too_many_failures(self) -> str | None:
        rate = self._limits.max_failure_rate
        if rate is None:
            if self._succeeded or len(self._failures) < HOPELESS_FAILURES:
                return None
            return f"{len(self._failures)} trials failed and none succeeded. {first_failure(self._failures)}"
        trials = [trial for trial in self._study.trials if not trial.added]
        failed = [trial for trial in trials if trial.state == "failed"]
        remaining = self._study.remaining
        total = max(len(trials), HOPELESS_FAILURES) if remaining is None else len(trials) + remaining
        if len(failed) / total <= rate:
            return None
        return f"{len(failed)} of {total} trials failed, more than max_failure_rate={rate:g}. {first_failure(failed)}"


def trial_metrics(result: Result, goals: Goals, group: str | None) -> Metrics:
    """What Lightning logged, overlaid with what the task returned."""
    returned = result.returned
    if not result.returned_names and returned:
        named = goals.read(list(returned.values()), group)
        # An objective that was logged under its own name must not be replaced by whatever number the task returns,
        # which may be another metric altogether.
        if list(named) == unnamed_metrics(len(named)) or not named.keys() <= result.logged.keys():
            returned = named
    return result.logged | returned
