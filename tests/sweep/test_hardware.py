"""GPUs, cores and the state that a trial starts with. GPUs are seen only through CUDA_VISIBLE_DEVICES."""

import ctypes.util
import sys

import pytest

from torchbo.sweep.runners.gpus import shares

X = "x=interval(0,1)"


@pytest.mark.parametrize(
    ("gpus", "slots", "expected"),
    [("0123", 2, ["0,1", "2,3"]), ("012", 2, ["0", "1"]), ("45", 3, ["4", "5", "4"]), ("", 2, ["", ""])],
)
def test_slots_get_equal_shares(gpus, slots, expected):
    assert shares(list(gpus), slots) == expected


def seen(project, name="CUDA_VISIBLE_DEVICES"):
    return {event["trial"]: event["environment"][name] for event in project.events()}


def test_running_trials_never_share_a_gpu_or_a_port(project):
    project.environment |= {"CUDA_VISIBLE_DEVICES": "4,5,6,7", "MASTER_PORT": "29500"}
    del project.environment["OMP_NUM_THREADS"]
    sweep = project.start(X, "gated=true", n_trials=3, n_jobs=2)
    project.open_gate(1)
    project.wait_for_starts(3)
    project.open_gate("all")
    project.finish(sweep)
    assert seen(project) == {0: "4,5", 1: "6,7", 2: "6,7"}
    assert seen(project, "MASTER_PORT") == {0: "29500", 1: "29501", 2: "29501"}
    assert all(int(threads) >= 1 for threads in seen(project, "OMP_NUM_THREADS").values())


@pytest.mark.parametrize("inherited", [None, "3, 1"])
def test_a_lone_trial_sees_what_the_app_would(project, inherited):
    project.environment |= {"CUDA_VISIBLE_DEVICES": inherited} if inherited else {}
    del project.environment["OMP_NUM_THREADS"]
    text = project.sweep(X, n_trials=1)
    assert (seen(project), seen(project, "OMP_NUM_THREADS")) == ({0: inherited}, {0: None})
    assert inherited is None or "hydra.sweeper.n_jobs=2 runs one trial on each" in text


@pytest.mark.parametrize(("gpus", "expected"), [(None, "cpu"), ("[]", "auto")])
def test_auto_leaves_the_gpus_that_trials_can_see_to_them(project, gpus, expected):
    spy = """import torchbo.study
torchbo.study.check_device = lambda name: print(f"device is {name}") or name
CALLS = []"""
    project.edit("toy.py", "CALLS = []", spy)
    assert f"device is {expected}" in project.sweep(X, n_trials=1, gpus=gpus)


def test_gpus_must_lie_within_the_inherited_ones(project):
    project.environment["CUDA_VISIBLE_DEVICES"] = "4,5,6"
    assert "CUDA_VISIBLE_DEVICES='4,5,6'" in project.refusal(X, gpus="[0,1]")
    project.sweep(X, n_trials=2, n_jobs=2, gpus="[6,4]")
    assert seen(project) == {0: "6", 1: "4"}


def test_without_the_variable_the_driver_is_asked(project):
    tool = project.home / "bin" / "nvidia-smi"
    tool.parent.mkdir()
    tool.write_text("#!/bin/sh\necho 'GPU 0: Mock (UUID: GPU-a)'\necho 'GPU 1: Mock (UUID: GPU-b)'\n")
    tool.chmod(0o755)
    project.environment["PATH"] = f"{tool.parent}:{project.environment['PATH']}"
    project.sweep(X, n_trials=2, n_jobs=2)
    assert seen(project) == {0: "0", 1: "1"}


def test_a_sweep_started_once_per_rank_is_refused(project):
    project.environment["LOCAL_WORLD_SIZE"] = "2"
    assert "torchrun started 2 copies" in project.refusal(X)


def with_module_code(project, code, value):
    project.edit("toy.py", "CALLS = []", f"CALLS = []\n{code}")
    project.edit("toy.py", "(config.x - 0.3) ** 2 * config.scale + config.n", value)


def values(project):
    assert set(project.states()) == {"completed"}
    return [float(row["value"]) for row in project.rows()]


def test_torch_threads_used_on_import_do_not_hang_trials_and_each_draws_its_own_numbers(project):
    code = "import numpy.random, random, torch\ntorch.set_num_threads(2)\ntorch.ones(10**6).sum()"
    draws = "[torch.rand(10**6).exp().sum(), numpy.random.rand(), random.random()]"
    with_module_code(project, code, draws)
    text = project.sweep(X, n_trials=2, direction="[minimize,minimize,minimize]")
    first, second = project.rows()
    assert all(first[f"value_{index}"] != second[f"value_{index}"] for index in range(3))
    assert sys.platform != "linux" or "repeats the app's imports" not in text


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, trials are never forked")
@pytest.mark.parametrize("used", [False, True])
def test_an_openmp_that_cannot_release_its_threads_is_forked_only_if_it_has_none(project, used):
    code = f"""import ctypes
class Old(ctypes.CDLL):
    def __getitem__(self, name):
        if name == "omp_pause_resource_all":
            raise AttributeError(name)
        return super().__getitem__(name)
ctypes.CDLL = Old
def parallel():
    gomp = ctypes.CDLL("libgomp.so.1")
    gomp.GOMP_parallel_start(ctypes.CDLL(None).getpid, None, 2)
    gomp.GOMP_parallel_end()
    return 1.0
parallel() if {used} else ctypes.CDLL("libgomp.so.1")"""
    if ctypes.util.find_library("gomp") is None:
        pytest.skip("needs the system's libgomp")
    with_module_code(project, code, "parallel()")
    assert ("OpenMP threads were used" in project.sweep(X, n_trials=1)) == used
    assert values(project) == [1]


def test_a_seed_set_on_import_holds_in_every_trial(project):
    with_module_code(
        project, "import numpy, random\nnumpy.random.seed(1)\nrandom.seed(1)", "numpy.random.rand() + random.random()"
    )
    project.sweep(X, n_trials=2)
    project.run([sys.executable, "toy.py"])
    assert values(project) == [float(project.events("end")[-1]["value"])] * 2


def test_exit_handlers_run_in_the_process_that_registered_them(project):
    code = "import atexit\natexit.register(print, 'the module is done')"
    with_module_code(project, code, "atexit.register(print, 'the task is done') and 1.0")
    text = project.sweep(X, n_trials=1)
    assert (project.folder / "0" / "trial.log").read_text() == "the task is done\n" or sys.platform != "linux"
    assert text.count("the module is done") == 1


def test_trials_do_not_share_a_file_that_was_opened_on_import(project):
    (project.home / "numbers").write_text("123456789")
    with_module_code(project, "DATA = open('numbers', 'rb', buffering=0)", "float(DATA.read(1))")
    project.environment["CUDA_VISIBLE_DEVICES"] = "4,5"
    text = project.sweep(X, n_trials=2, n_jobs=2)
    assert values(project) == [1, 1]
    assert seen(project) == {0: "4", 1: "5"}
    assert "each repeats the app's imports" in text


def test_an_app_that_used_cuda_on_import_is_not_forked(project):
    # As torch does it: a flag that is set in the children of a process that has started the driver.
    code = """import types
PID = os.getpid()
sys.modules["torch"] = types.SimpleNamespace(cuda=types.SimpleNamespace(_is_in_bad_fork=lambda: os.getpid() != PID))"""
    with_module_code(project, code, "float(os.getpid() == PID)")
    project.sweep(X, n_trials=2)
    assert values(project) == [1, 1]
