"""A trial that goes wrong fails alone."""

import psutil
import pytest

X = "x=interval(0,1)"
CAUSES = {
    "raise": "ValueError: the toy was told to fail",
    "memory": "MemoryError",
    "kill": "killed by SIGKILL",
    "exit": "exited with code 0 without a result",
    "not_a_number": "value is nan",
    "infinite": "value is -inf",
    "nothing": "the result has no value",
    "text": "return value is unusable",
}


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("launcher", ["basic", "joblib", "submitit_local"])
def test_each_fault_fails_its_own_trial(project, launcher):
    faults = f"fault={','.join(CAUSES)},child"
    project.sweep(faults, f"hydra/launcher={launcher}", n_trials=20, n_jobs=3, max_failure_rate=1)
    rows = {row["fault"]: row for row in project.rows()}
    assert rows["child"]["state"] == "completed"
    assert project.results()["best_params"] == {"fault": "child"}
    for fault, cause in CAUSES.items():
        assert rows[fault]["state"] == "failed"
        if launcher == "submitit_local":
            assert ("without a result" if fault in ("kill", "exit") else cause) in rows[fault]["cause"]
        else:
            assert cause in rows[fault]["cause"]
            assert f"about to {fault}" in (project.folder / rows[fault]["trial"] / "trial.log").read_text()
    assert len(project.events("child")) == len(rows)
    project.wait_until(lambda: not project.processes())


@pytest.mark.parametrize("launcher", ["basic", "submitit_local"])
def test_a_trial_past_its_timeout_is_ended_with_its_children_and_its_slot_reused(project, launcher):
    text = project.sweep(X, "fault=hang", f"hydra/launcher={launcher}", n_trials=2, trial_timeout=1, code=1)
    assert [row["cause"] for row in project.rows()] == ["ran past trial_timeout (1 s)"] * 2
    assert "Every trial failed" in text
    project.wait_until(lambda: not project.processes())


def test_a_trials_children_are_gone_before_the_next_trial_starts(project):
    sweep = project.start(X, "fault=child", "gated=true", n_trials=2)
    project.open_gate(0)
    project.wait_until(lambda: len(project.events("child")) == 2)
    assert [alive(event["child"]) for event in project.events("child")] == [False, True]
    project.open_gate(1)
    project.finish(sweep)


def test_a_trial_does_not_outlive_its_keeper(project):
    sweep = project.start(X, "gated=true", n_trials=2)
    project.wait_for_starts(1)
    pid = project.events()[0]["pid"]
    psutil.Process(pid).parent().kill()
    project.wait_until(lambda: not alive(pid))
    project.open_gate("all")
    project.finish(sweep)
    assert project.states() == ["failed", "completed"]


def test_when_every_trial_fails_the_sweep_stops_early_with_the_first_traceback(project):
    text = project.sweep(X, "fault=raise", n_trials=100, code=1)
    assert project.states() == ["failed"] * 8
    assert text.count("Traceback") == 1
    assert 'raise ValueError("the toy was told to fail")' in text
    # With the cause removed it goes on, though the config differs: there is no result to falsify.
    project.sweep(X, n_trials=9)
    assert project.states()[8:] == ["completed"]


def test_max_failure_rate_stops_the_sweep(project):
    text = project.sweep(X, "fault=raise", n_trials=10, max_failure_rate=0.2, code=1)
    assert "3 of 10 trials failed, more than max_failure_rate=0.2" in text
    assert project.states() == ["failed"] * 3


def test_timeout_ends_a_sweep_cleanly(project):
    text = project.sweep(X, n_trials="null", timeout=1, n_jobs=2)
    assert set(project.states()) == {"completed"}
    assert "Best: trial" in text
    assert "Stopped at timeout=1" in text
