"""The scheduler on a simulated clock."""

import threading
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest

from torchbo import Float, Study, TorchboError
from torchbo.objectives import Goals
from torchbo.sweep.proposing import Proposer
from torchbo.sweep.runners.base import Status
from torchbo.sweep.scheduler import Limits, Scheduler, trial_metrics
from torchbo.trial_folder import Result

GOOD, BAD = Status(result=Result(returned={"value": 1.0})), Status(result=Result(cause="broken"))


class World:
    """A runner and a host. `script(trial, attempt)` gives a job's length and how it ends."""

    def __init__(self, script, capacity=100):
        self.script, self.capacity = script, capacity
        self.now, self.jobs, self.starts = 0.0, {}, []

    def run(self, n_trials, **limits):
        self.study = Study({"x": Float(0, 1)}, strategy="random", n_trials=n_trials)
        Scheduler(self.study, self, self, Limits(**limits), lambda: self.now).run()
        return [trial.state for trial in self.study.trials]

    def start(self, job):
        if len(self.jobs) >= self.capacity:
            raise TorchboError("the queue is full")
        attempt = sum(number == job.number for number, _ in self.starts)
        self.jobs[job.number] = (self.now, *self.script(job.number, attempt))
        self.starts.append((job.number, self.now))
        return {}

    def poll(self, wait):
        self.now += 1
        statuses = {}
        for number, (began, length, end) in list(self.jobs.items()):
            statuses[number] = Status(self.now - began)
            if self.now - began >= length:
                statuses[number] = end
                del self.jobs[number]
        return statuses

    def cancel(self, number):
        del self.jobs[number]

    def prepare(self, trial):
        return SimpleNamespace(number=trial.number)

    def objection(self):
        return None

    def follow(self, numbers):
        pass

    def was_cut_short(self, number):
        return False

    def finished(self, trial):
        pass

    def tick(self):
        pass


def test_a_slot_is_refilled_the_moment_it_frees():
    world = World(lambda number, attempt: (100 if number == 0 else 2, GOOD))
    assert world.run(5, slots=2) == ["completed"] * 5
    assert world.starts == [(0, 0), (1, 0), (2, 2), (3, 4), (4, 6)]


def test_a_study_with_no_more_to_give_is_not_asked_while_the_last_trial_runs(monkeypatch):
    asked, ask = [], Study.ask
    monkeypatch.setattr(Study, "ask", lambda study, q: asked.append(q) or ask(study, q))
    World(lambda number, attempt: (100, GOOD)).run(1, slots=2)
    assert len(asked) == 2


def test_results_are_recorded_while_a_proposal_is_computed(monkeypatch):
    study, collected = Study({"x": Float(0, 1)}, strategy="random", n_trials=4), threading.Event()
    world, propose = World(lambda number, attempt: (5 if number == 1 else 1, GOOD)), study.strategy.propose

    def slow(history, q, rng):
        assert not history.trials or collected.wait(240)
        return propose(history, q, rng)

    monkeypatch.setattr(study.strategy, "propose", slow)
    world.finished = lambda trial: trial.number == 1 and collected.set()
    with closing(Proposer(study, None)) as proposer:
        Scheduler(study, world, world, Limits(slots=2), lambda: world.now, proposer).run()
    assert [trial.state for trial in study.trials] == ["completed"] * 4
    assert world.starts[2][1] >= 5


def test_many_slots_are_refilled_from_spare_trials_while_a_slow_proposal_runs():
    study = Study({"x": Float(0, 1)}, strategy="random", n_trials=128)
    world = World(lambda number, attempt: (32 + number * (number < 32), GOOD))

    def slow(spare, meanwhile, count):
        trials = study.draft(spare).ask(count)
        for _ in range(3):
            meanwhile()
        return trials

    Scheduler(study, world, world, Limits(slots=32), lambda: world.now, slow).run()
    assert [trial.state for trial in study.trials] == ["completed"] * 128
    ends = sorted(began + world.script(number, 0)[0] for number, began in world.starts)
    waits = [began - freed for (_, began), freed in zip(world.starts[32:], ends, strict=False)]
    assert waits[0] == 3
    assert sum(waits[16:]) < len(waits[16:]) / 2


def test_spare_trials_are_made_anew_once_results_pause():
    study = Study({"x": Float(0, 1)}, strategy="random", n_trials=24)
    world = World(lambda number, attempt: (100 * (number + 1), GOOD))

    def slow(spare, meanwhile, count):
        known = sum(trial.state == "completed" for trial in study.trials)
        trials = [replace(trial, notes={"known": known}) for trial in study.draft(spare).ask(count)]
        world.now += bool(trials)
        return trials

    Scheduler(study, world, world, Limits(slots=16), lambda: world.now, slow).run()
    # Each misses only the result that frees its slot, and does not wait for it to be modelled.
    assert [trial.notes["known"] for trial in study.trials[16:]] == [1, 1, 2, 3, 4, 5, 6, 7]
    assert [began for _, began in world.starts[17:]] == list(range(200, 900, 100))


def test_more_slots_than_a_batch_holds_are_filled_in_turns(monkeypatch):
    asked, ask = [], Study.ask
    monkeypatch.setattr(Study, "ask", lambda study, q: asked.append(q) or ask(study, q))
    world = World(lambda number, attempt: (10, GOOD), capacity=600)
    assert world.run(600, slots=600) == ["completed"] * 600
    assert asked[:3] == [256, 256, 88] and {began for _, began in world.starts} == {0}


def test_an_objection_that_comes_while_proposing_holds_the_trial_back():
    world = World(lambda number, attempt: (1, GOOD))
    world.objection = lambda: "edited" if len(world.study.trials) == 2 else None
    with pytest.raises(TorchboError, match="edited"):
        world.run(2, slots=1)
    assert world.starts == [(0, 0)]


def test_timeout_starts_nothing_more_and_waits_for_what_runs():
    world = World(lambda number, attempt: (4, GOOD))
    assert world.run(None, slots=1, timeout=10) == ["completed"] * 3


def test_a_trial_that_entered_the_study_as_the_timeout_passed_still_runs(monkeypatch):
    world, ask = World(lambda number, attempt: (3, GOOD)), Study.ask
    monkeypatch.setattr(Study, "ask", lambda study, q: setattr(world, "now", world.now + 1) or ask(study, q))
    assert world.run(3, slots=1, timeout=8.5) == ["completed"] * 3


def test_trial_timeout_fails_only_the_slow_trial():
    world = World(lambda number, attempt: (100 if number == 1 else 3, GOOD))
    assert world.run(3, slots=1, trial_timeout=5) == ["completed", "failed", "completed"]


def test_a_preempted_trial_runs_again_first_and_counts_once():
    world = World(lambda number, attempt: (1, Status(cut_off=True) if (number, attempt) == (0, 0) else GOOD))
    assert world.run(2, slots=1) == ["completed"] * 2
    assert [number for number, _ in world.starts] == [0, 0, 1]


def test_quick_failures_do_not_end_a_sweep_whose_slow_trial_succeeds():
    world = World(lambda number, attempt: (50, GOOD) if number == 0 else (1, BAD))
    assert len(world.run(12, slots=2)) == 12
    assert world.starts[9] == (9, 50)


def test_a_full_queue_delays_trials_and_a_closed_one_ends_the_sweep():
    assert World(lambda number, attempt: (3, GOOD), capacity=1).run(4, slots=3) == ["completed"] * 4
    with pytest.raises(TorchboError, match="the queue is full"):
        World(lambda number, attempt: (3, GOOD), capacity=0).run(4, slots=3)


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (Result(returned={"value": 2}), {"loss": 2}),
        (Result(logged={"other": 1}, returned={"value": 2}), {"other": 1, "loss": 2}),
        (Result(logged={"loss": 1}, returned={"value": 2}), {"loss": 1, "value": 2}),
        (Result(logged={"loss": 1}, returned={"loss": 2}, returned_names=True), {"loss": 2}),
    ],
)
def test_a_bare_number_is_the_objective_unless_that_was_logged(result, expected):
    assert trial_metrics(result, Goals({"loss": "minimize"}), None) == expected
