"""A sweep that is stopped, in any way, loses nothing and goes on where it was."""

import os
import signal
import sys

import psutil
import pytest

X = "x=interval(0,1)"


def start_with_two_done_and_two_running(project, *overrides):
    sweep = project.start(X, "gated=true", *overrides, n_trials=6, n_jobs=2)
    project.open_gate(0, 1)
    project.wait_for_starts(4)
    project.wait_until(lambda: project.states() == ["completed", "completed", "running", "running"])
    return sweep


def ended(project):
    return sorted(event["trial"] for event in project.events("end"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_a_signal_leaves_no_process_and_a_resume_reruns_only_what_was_cut_off(project, number):
    sweep = start_with_two_done_and_two_running(project, "fault=child")
    before = project.rows()
    os.killpg(sweep.pid, number)
    text = project.finish(sweep, -number if number == signal.SIGKILL else 128 + number)
    project.wait_until(lambda: not project.processes())
    assert "Traceback" not in text

    project.open_gate("all")
    project.run(sweep.args if number == signal.SIGKILL else project.printed_command(text, "Resume with"))
    rows = project.rows()
    assert [(row["trial"], row["state"]) for row in rows] == [(str(trial), "completed") for trial in range(6)]
    assert [row["x"] for row in rows[:4]] == [row["x"] for row in before]
    assert ended(project) == list(range(6))
    folders = sorted(event["folder"].rpartition("/")[2] for event in project.events())
    assert folders == ["0", "1", "2", "2_2", "3", "3_2", "4", "5"]


def test_the_resume_command_names_a_folder_that_was_made_from_the_time(project):
    command = [word for word in project.command([X, "gated=true"], "toy.py", {}) if "sweep.dir" not in word]
    sweep = project.launch(command)
    project.wait_for_starts(1)
    sweep.terminate()
    text = project.finish(sweep, 143)
    project.open_gate("all")
    project.run(project.printed_command(text, "Resume with"))
    (project.folder,) = project.home.glob("multirun/*/*")
    assert project.states() == ["completed"] * 4


def test_a_result_that_the_sweeper_never_saw_is_collected(project):
    sweep = start_with_two_done_and_two_running(project)
    sweep.send_signal(signal.SIGSTOP)
    project.open_gate(2)
    project.wait_until((project.folder / "2/.torchbo/result.json").exists)
    sweep.kill()
    project.wait_until(lambda: not project.processes())
    project.open_gate("all")
    project.run(sweep.args)
    assert project.states() == ["completed"] * 6
    assert sorted(event["trial"] for event in project.events()) == [0, 1, 2, 3, 3, 4, 5]


@pytest.mark.skipif(sys.platform != "linux", reason="sets another process's limits")
def test_a_sweeper_that_cannot_write_stops_and_loses_nothing(project):
    sweep = start_with_two_done_and_two_running(project)
    # Room for what it prints, and none for a page of the database. Trials keep their own limits.
    psutil.Process(sweep.pid).rlimit(psutil.RLIMIT_FSIZE, (4000, 4000))
    project.open_gate(2)
    text = project.finish(sweep, 1)
    assert "could not write" in text
    assert "Traceback" not in text
    project.wait_until(lambda: not project.processes())
    project.open_gate("all")
    project.run(project.printed_command(text, "Resume with"))
    assert project.states() == ["completed"] * 6
    assert ended(project) == list(range(6))


def test_a_trial_that_fails_for_want_of_disk_space_is_run_again(project):
    fill = "    if (HOME / 'full').exists():\n        fill_disk()\n    value = ("
    project.edit("toy.py", "    value = (", fill)
    # A limit on the size of files stands in for the full disk, in the trial and in the sweeper.
    definition = """def fill_disk():
    import psutil
    for process in (psutil.Process(), psutil.Process().parent().parent().parent()):
        process.rlimit(psutil.RLIMIT_FSIZE, (100_000, 100_000))
    (HOME / "checkpoint").write_bytes(bytes(200_000))


def misbehave"""
    project.edit("toy.py", "def misbehave", definition)
    (project.home / "full").touch()
    assert "could not write" in project.sweep(X, n_trials=2, code=1)
    (project.home / "full").unlink()
    project.sweep(X, n_trials=2)
    assert project.states() == ["completed"] * 2


def test_a_trial_that_finds_no_space_stops_the_sweep_once_and_then_fails(project):
    project.edit("toy.py", 'ValueError("the toy was told to fail")', 'OSError(28, "No space left on device")')
    assert "could not write, and will run again" in project.sweep("fault=none,raise", code=1)
    assert "failed" not in project.states()
    project.sweep("fault=none,raise")
    assert sorted(project.states()) == ["completed", "failed"]


def test_a_second_sweeper_is_refused(project):
    sweep = start_with_two_done_and_two_running(project)
    text = project.run(sweep.args, code=1)
    assert "another sweep is running it" in text
    project.open_gate("all")
    project.finish(sweep)
    assert ended(project) == list(range(6))


def test_more_trials_a_wider_range_and_a_new_choice_keep_the_history(project):
    project.sweep(X, "optimizer=choice(sgd)", "n=choice(1)", n_trials=2)
    before = project.rows()
    project.sweep(X, "optimizer=choice(sgd)", "n=choice(1)", n_trials=2)
    assert ended(project) == [0, 1]
    # The default of a swept key reaches no trial, so it may change too.
    project.edit("conf/toy.yaml", "x: 0.5", "x: 0.25")
    project.sweep("x=interval(-1,2)", "optimizer=adam,sgd", "n=1,2", n_trials=4)
    assert project.rows()[:2] == before
    assert ended(project) == [0, 1, 2, 3]


def test_a_change_that_would_falsify_the_history_is_refused_by_name(project):
    space = [X, "optimizer=sgd,adam"]
    project.sweep(*space, n_trials=2)
    assert "objectives {'value': 'minimize'}, not" in project.refusal(*space, direction="maximize")
    assert "adds the parameters ['n']" in project.refusal(*space, "n=1,2")
    assert "scale: 1 -> 2" in project.refusal(*space, "scale=2")
    project.edit("conf/optimizer/adam.yaml", "0.99", "0.5")
    assert "optimizer.beta: 0.99 -> 0.5" in project.refusal(*space)
    project.sweep(*space, n_trials=3, allow_config_change="true")
    project.sweep(*space)
    assert project.states() == ["completed"] * 4


def test_an_edit_during_the_sweep_lets_running_trials_finish_and_starts_no_more(project):
    sweep = start_with_two_done_and_two_running(project)
    project.edit("conf/optimizer/sgd.yaml", "0.9", "0.1")
    project.open_gate("all")
    text = project.finish(sweep, 1)
    assert "changed during the sweep" in text
    assert "optimizer.momentum: 0.9 -> 0.1" in text
    assert project.states() == ["completed"] * 4


def test_a_study_goes_on_in_a_new_folder_and_after_a_move(project):
    project.sweep(X, n_trials=2, storage="study.db")
    project.sweep(X, "hydra.sweep.dir=later", n_trials=3, storage="study.db")
    project.folder = project.home / "later"
    assert project.states() == ["completed"] * 3
    assert [path.name for path in project.folder.iterdir() if path.is_dir()] == ["2"]

    project.sweep(X, "hydra.sweep.dir=first", n_trials=1)
    project.folder = (project.home / "first").rename(project.home / "moved")
    project.sweep(X, "hydra.sweep.dir=moved", n_trials=1)
    assert project.results()["best_folder"] == str(project.folder / "0")
