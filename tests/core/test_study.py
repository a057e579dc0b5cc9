import logging
import math

import numpy as np
import pandas
import pytest
import torch
from problems import MIXED, TWO, mixed, observed, run

import torchbo as tb
from torchbo.surrogates import belief, fitting

LOSS = {"objectives": {"loss": "minimize"}}
LINE = {"x": tb.Float(0, 1)}


@pytest.mark.parametrize("q", [1, 5])
def test_finds_the_optimum_of_a_mixed_space(device, q):
    study = run(tb.Study(MIXED, n_trials=40, seed=0, device=device, **LOSS), mixed, q)
    assert len(study.trials) == 40 and study.best_value < 4 / 64 + 0.01
    assert [study.best.params[name] for name in ("layers", "width", "kind")] == [4, 64, "b"]


@pytest.mark.parametrize("acquisition", ["pi", "ucb", "thompson", "kg", "hedge", "pesmoc"])
def test_every_acquisition_optimises_under_a_constraint_in_batches(device, acquisition):
    space = {"x": tb.Float(-2, 2), "y": tb.Float(-2, 2), "c": tb.Choice(["a", "b"])}
    study = tb.Study(space, constraints=["sum >= 1"], acquisition=acquisition, n_trials=36, seed=0, device=device)
    run(study, lambda x, y, c: {"value": x * x + y * y + (c == "a"), "sum": x + y}, q=3)
    assert 0.5 <= study.best_value < 0.6 or 0.5 <= study.predicted_front()[0].metrics["value"] < 0.55


def test_maximising_mirrors_minimising():
    low, high = (
        run(tb.Study(LINE, direction=word, n_trials=10, seed=3), lambda x, sign=sign: sign * (x - 0.3) ** 2)
        for word, sign in (("minimize", 1), ("maximize", -1))
    )
    assert [trial.params for trial in low.trials] == [trial.params for trial in high.trials]
    assert low.best_value == -high.best_value < 1e-3


@pytest.mark.parametrize("q", [1, 3, 50])
def test_a_finite_space_is_measured_once_and_then_ends(q):
    study = run(tb.Study({"n": tb.Int(1, 5), "c": tb.Choice([None, "a", [1], 1.5])}, seed=0), lambda n, c: n, q)
    assert len({trial.key for trial in study.trials}) == len(study.trials) == 20
    assert study.ask(3) == []


def test_running_trials_push_the_next_ones_away():
    study = observed(12)
    points = study.surrogate().encode([study.ask()[0].params for _ in range(5)])
    assert torch.pdist(points).min() > 0.02


def test_proposals_leave_global_random_state_and_threads_alone():
    study, state, threads = observed(12), torch.get_rng_state(), torch.get_num_threads()
    with torch.no_grad():
        first = study.ask(2)
    with torch.inference_mode():
        second = observed(12).ask(2)
    assert [trial.params for trial in first] == [trial.params for trial in second]
    assert torch.equal(state, torch.get_rng_state()) and threads == torch.get_num_threads()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: 3.0,
        lambda x: 1e300 * (x - 0.5),
        lambda x: 1e-300 * x,
        lambda x: 1e308 if x > 0.5 else x,
        lambda x: x > 0.7,
    ],
    ids=["constant", "huge", "tiny", "outliers", "step"],
)
def test_awkward_values_need_no_fallback(function, caplog):
    assert len(run(tb.Study(LINE, n_trials=15, seed=0), function, 2).trials) == 15
    assert not caplog.records


def test_a_fit_that_goes_wrong_falls_back_to_the_prior(monkeypatch):
    terms = fitting.likelihood_terms
    monkeypatch.setattr(fitting, "likelihood_terms", lambda *given: [part * math.nan for part in terms(*given)])
    assert run(tb.Study(LINE, n_trials=15, seed=0), lambda x: (x - 0.3) ** 2).best_value < 1e-3


def test_a_surrogate_that_fails_does_not_end_the_study(monkeypatch, caplog):
    def singular(*given):
        raise torch.linalg.LinAlgError("singular")

    monkeypatch.setattr(belief, "condition", singular)
    assert len(observed(12).ask(3)) == 3 and "space-filling" in caplog.text


@pytest.mark.parametrize("result", [math.nan, math.inf, None, {}])
def test_a_bad_result_fails_its_trial_and_is_never_best(result):
    study = tb.Study(LINE, direction="maximize")
    assert study.tell(study.ask()[0], result).state == "failed" and study.best is None


@pytest.mark.parametrize(
    "result", [[1, 2], np.array([1.0, 2]), torch.tensor([1, 2]), {"speed": torch.tensor(2), "loss": 1, "tag": "a"}]
)
def test_results_come_in_many_shapes(result):
    study = tb.Study(LINE, **TWO)
    assert study.tell(study.ask()[0], result).metrics == {"loss": 1, "speed": 2}


def test_a_misspelt_metric_is_refused_and_can_be_told_again():
    study = tb.Study(LINE, objectives={"val_loss": "minimize"})
    (trial,) = study.ask()
    with pytest.raises(tb.MissingMetricError, match=r"reported: val/loss, acc\. Did you mean 'val/loss'"):
        study.tell(trial, {"val/loss": 1, "acc": 2})
    study.tell(trial, {"val_loss": 1})
    with pytest.raises(tb.ConfigError, match="already completed"):
        study.tell(trial, 2)
    with pytest.raises(tb.ConfigError, match="did not come from this study"):
        study.tell(tb.Study(LINE).ask()[0], 2)


def test_optimize_stops_when_the_first_result_lacks_an_objective():
    study = tb.Study(LINE, n_trials=9, **TWO)
    with pytest.raises(tb.MissingMetricError, match="lacks the objective 'speed'"):
        study.optimize(lambda x: {"loss": x}, progress=False)
    assert [(trial.state, set(trial.metrics)) for trial in study.trials] == [("failed", {"loss"})]


def test_optimize_gives_up_when_everything_fails():
    with pytest.raises(tb.TorchboError, match=r"(?s)trials failed.*ZeroDivisionError"):
        tb.Study(LINE).optimize(lambda x: 1 / 0, progress=False)


def test_changing_a_trials_params_does_not_change_the_study():
    study = tb.Study({"sizes": tb.Choice([[1, 2]])})
    (trial,) = study.ask()
    trial.params.pop("sizes").append(3)
    assert study.tell(trial, 1).params == {"sizes": [1, 2]}


def test_added_results_do_not_count_and_show_in_the_data_frame():
    study = tb.Study({"loss": tb.Int(0, 9)}, objectives={"metrics.loss": "minimize"}, n_trials=1)
    study.add({"loss": np.int64(3)}, {"loss": 0.5})
    assert len(study.ask(5)) == 1
    assert study.to_dataframe().iloc[0].to_dict() == {"trial": 0, "state": "completed", "loss": 3, "metrics.loss": 0.5}


def test_the_search_leaves_a_region_that_crashes():
    def cliff(x, y):
        return math.nan if x > 0.5 else (x - 0.45) ** 2 + (y - 0.3) ** 2

    study = run(tb.Study({"x": tb.Float(0, 1), "y": tb.Float(0, 1)}, n_trials=40, seed=0), cliff)
    assert sum(trial.state == "failed" for trial in study.trials[10:]) <= 10 and study.best_value < 1e-3


def test_one_stray_failure_does_not_poison_the_best_region():
    study = tb.Study({"x": tb.Float(0, 1), "y": tb.Float(0, 1)}, n_trials=25, seed=0)
    study.add({"x": 0.3, "y": 0.6}, math.nan)
    assert run(study, lambda x, y: (x - 0.3) ** 2 + (y - 0.6) ** 2).best_value < 1e-3


def test_a_conditional_space_is_searched_by_the_model():
    space = {
        "opt": tb.Choice(["sgd", "adam"]),
        "momentum": tb.Float(0, 1),
        "beta": tb.Float(0, 1),
        "lr": tb.Float(0, 1),
    }
    study = tb.Study(space, conditions={"momentum": "opt == sgd", "beta": "opt == adam"}, n_trials=30, seed=0)
    run(
        study,
        lambda opt, lr, momentum=None, beta=None: (
            (lr - 0.2) ** 2 + ((momentum - 0.8) ** 2 if opt == "sgd" else 0.1 + beta)
        ),
    )
    assert study.best_value < 1e-3 and set(study.best.params) == {"opt", "lr", "momentum"}


def test_only_a_pools_rows_are_proposed_to_the_last_digit(device, tmp_path):
    rng = np.random.default_rng(0)
    pool = pandas.DataFrame({"x": 10 ** rng.uniform(-4, 0, 20_000), "n": rng.integers(99, size=20_000), "on": True})
    pool["kind"] = rng.choice(["a", "b"], len(pool))

    def loss(x, n, on, kind):
        return (np.log10(x) + 3) ** 2 + (n / 50 - 1) ** 2 + (kind == "a")

    study = run(tb.Study(pool=pool, n_trials=28, seed=0, device=device, storage=tmp_path / "s.db"), loss, 4)
    assert len(pandas.DataFrame([trial.params for trial in study.trials]).merge(pool)) == 28
    assert study.best_value <= np.sort(loss(**pool))[20]
    assert tb.Study.load(tmp_path / "s.db").space.pool.to_dataframe().to_dict() == pool.to_dict()


def test_a_small_pool_is_used_up_and_a_gap_in_one_is_named():
    pool = pandas.DataFrame({"a": [1, 2, 3, 3, 5, 8, 9, 9], "b": list("xyzzxyzx")})
    assert len(run(tb.Study(pool=pool, constraints=["a <= 8"], seed=0), lambda a, b: a).trials) == 5
    with pytest.raises(tb.ConfigError, match="no usable 'a' in row 1"):
        tb.Study(pool=pandas.DataFrame({"a": [1, None]}))


def test_nothing_feasible_is_said_with_the_nearest_misses(caplog):
    study = tb.Study(LINE, constraints=["size <= -1"], n_trials=12, seed=0)
    with caplog.at_level(logging.WARNING):
        assert study.optimize(lambda x: {"value": x, "size": (x - 0.7) ** 2}, progress=False) is None
    assert "No trial met every constraint" in caplog.text and study.nearest_misses[0].metrics["size"] < 0.01
