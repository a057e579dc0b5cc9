"""Keeps the slots busy: asks the study, starts jobs, and tells it what came of them."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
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
LARGEST_ASK = most("trials in one batch of pesmoc")  # More slots are filled in several turns.

# Returns the trials that follow the spare ones, not yet recorded, and calls the function now and then meanwhile.
Propose = Callable[[int, list[Trial], Callable[[], None]], list[Trial]]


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
        self._waiting: list[int] = []  # Trials that were cut off, to run before new ones.
        self._spare: list[Trial] = []  # Proposed, and not yet in the study.
        self._reserve = 0  # Spare trials that would cover the slots that free during one proposal.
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
                if not self._waiting or self.timed_out:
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
        if self._propose is None or not self._active:
            trials = self._take_ready()
            free = min(self._limits.slots - len(self._active), len(trials) + LARGEST_ASK)
            if free > len(trials) and not self._used_up:
                trials += self._study.ask(free - len(trials))
                self._used_up = len(trials) < free
            self._start(trials)
            return True
        self._start(self._take_ready())
        free = self._limits.slots - len(self._active)
        if self._used_up or self._waiting or not (free > 0 or len(self._spare) < self._reserve / 2):
            return True
        wanted, before = min(max(0, free) + self._reserve - len(self._spare), LARGEST_ASK), self._ended
        trials = self._propose(wanted, list(self._spare), self._meanwhile)
        self._spare += trials
        self._used_up = len(trials) < wanted and self._ended == before
        if self._limits.slots >= FEWEST_SLOTS_FOR_SPARES:
            self._reserve = min(self._limits.slots // 4, max(2 * (self._ended - before), self._reserve - 1))
        return False

    def _meanwhile(self) -> None:
        self._collect(0)
        if not (self._halted() or self._host.objection()):
            self._start(self._take_ready())

    def _take_ready(self) -> list[Trial]:
        """For the free slots: trials that were cut off, then spare ones, which only now enter the study."""
        free = max(0, self._limits.slots - len(self._active))
        trials = [self._study.trials[number] for number in self._waiting[:free]]
        del self._waiting[:free]
        while self._spare and len(trials) < free:
            trials.append(replace(self._spare.pop(0), started=time.time()))
            self._study.record(trials[-1])
        return trials

    def _start(self, trials: list[Trial]) -> None:
        for index, trial in enumerate(trials):
            # Asked again, since proposing may have taken a while.
            if self._host.objection():
                self._waiting += [left.number for left in trials[index:]]
                return
            job = self._host.prepare(trial)
            try:
                facts = self._runner.start(job)
            except TorchboError as error:
                # Perhaps a limit on queued jobs, so it is tried again when one ends.
                self._refusal = str(error)
                self._waiting += [left.number for left in trials[index:]]
                return
            self._active[trial.number] = Status()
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
