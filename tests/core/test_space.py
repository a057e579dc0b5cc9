import itertools
import math

import numpy as np
import pandas
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from problems import observed

import torchbo as tb
from torchbo import limits
from torchbo.coding import Coding
from torchbo.space import Space
from torchbo.surrogates.tensors import torch_coding

NOTHING = np.empty(0, np.int64)
values = st.one_of(st.none(), st.booleans(), st.integers(), st.text(max_size=3), st.lists(st.integers(), max_size=2))
parameters = st.one_of(
    st.builds(lambda low, width: tb.Float(low, low + width), st.floats(-1e3, 1e3), st.floats(1e-3, 1e6)),
    st.builds(lambda low, ratio: tb.Float(low, low * ratio, log=True), st.floats(1e-9, 1e3), st.floats(1.1, 1e9)),
    st.builds(lambda low, width, step: tb.Int(low, low + width, step=step), *(st.integers(a, 99) for a in (-99, 0, 1))),
    st.builds(lambda low, width: tb.Int(low, low + width, log=True), st.integers(1, 99), st.integers(0, 10**6)),
    st.builds(tb.Choice, st.lists(values, min_size=1, max_size=5, unique_by=repr)),
    st.builds(tb.Ordinal, st.lists(st.integers(), min_size=1, max_size=5, unique=True)),
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(parameters, min_size=1, max_size=4))
def test_points_decode_to_legal_values_and_back_in_numpy_and_torch(listed):
    space, rng = Space({f"p{i}": parameter for i, parameter in enumerate(listed)}), np.random.default_rng(0)
    coding = Coding(space)
    raw = np.r_[rng.random((20, len(space))), np.zeros((1, len(space))), np.ones((1, len(space)))]
    for points in (coding.snap(raw), coding.move(coding.snap(raw), rng)):
        np.testing.assert_allclose(coding.encode(coding.decode(points)), points, atol=1e-9)
    np.testing.assert_allclose(torch_coding(space, "cpu").snap(torch.tensor(raw)), coding.snap(raw), atol=1e-12)


def test_every_integer_has_an_equal_cell_and_bounds_come_back_exactly():
    coding = Coding(Space({"n": tb.Int(2, 11, step=3), "x": tb.Float(1e-5, 0.1, log=True)}))
    found = coding.decode(np.linspace(0, 1, 400)[:, None].repeat(2, 1))
    assert np.unique([params["n"] for params in found], return_counts=True)[1].tolist() == [100] * 4
    assert (found[0], found[-1]) == ({"n": 2, "x": 1e-5}, {"n": 11, "x": 0.1})


def test_a_move_always_changes_something():
    coding, rng = (
        Coding(Space({"a": tb.Int(0, 1), "b": tb.Choice([1, 2, 3]), "c": tb.Int(1, 900, log=True)})),
        np.random.default_rng(0),
    )
    points = coding.snap(rng.random((500, 3)))
    assert (coding.keys(coding.move(points, rng)) != coding.keys(points)).all()


def everything(space):
    return Coding(space).decode(Coding(space).sample(10_000, NOTHING, np.random.default_rng(0)))


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("opt == sgd", lambda opt, n: opt == "sgd"),
        ("opt != 'a and b'", lambda opt, n: opt != "a and b"),
        ("opt in [sgd, null]", lambda opt, n: opt in ("sgd", None)),
        ("opt not in (sgd, 1e-3)", lambda opt, n: opt not in ("sgd", 0.001)),
        ("model.n >= 4 and opt == None", lambda opt, n: n >= 4 and opt is None),
        ("model.n<4 or opt == 1e-3", lambda opt, n: n < 4 or opt == 0.001),
    ],
)
def test_conditions_say_when_a_parameter_exists(text, holds):
    space = {"opt": tb.Choice(["sgd", "a and b", None, 0.001]), "model.n": tb.Int(2, 6, step=2), "child": tb.Int(0, 1)}
    found = everything(Space(space, {"child": text}))
    assert all(("child" in params) == holds(params["opt"], params["model.n"]) for params in found)
    assert len(found) == sum(1 + holds(*pair) for pair in itertools.product(space["opt"].values, (2, 4, 6)))


def test_a_parameter_whose_parent_does_not_exist_does_not_either():
    space = Space({name: tb.Int(0, 1) for name in "cba"}, {"c": "b != 1", "b": "a == 1"})
    expected = [{"a": 0}, {"a": 1, "b": 1}, {"a": 1, "b": 0, "c": 0}, {"a": 1, "b": 0, "c": 1}]
    assert len(found := everything(space)) == 4 and all(params in found for params in expected)


def test_rules_keep_exactly_the_legal_points():
    parameters = {"model.w": tb.Ordinal([8, 16, 64]), "model.w/2": tb.Int(1, 9), "n": tb.Int(2, 8, step=3)}
    found = everything(Space(parameters, constraints=["20 < model.w * model.w/2 - n**2 <= 100", "model.w % n >= 1"]))
    grid = itertools.product([8, 16, 64], range(1, 10), (2, 5, 8))
    assert {tuple(p.values()) for p in found} == {(w, h, n) for w, h, n in grid if 20 < w * h - n * n <= 100 and w % n}


X = {"lr": tb.Float(0, 1), "layers": tb.Int(1, 4), "opt": tb.Choice(["sgd", "adam"])}
TWO = {"a": "minimize", "b": "maximize"}
REFUSALS = {
    "reversed": lambda: tb.Float(1, 0),
    "is empty. Widen": lambda: tb.Float(1, 1),
    "reaches zero": lambda: tb.Float(0, 1, log=True),
    "finite numbers": lambda: tb.Float(0, math.inf),
    "whole number": lambda: tb.Int(0.5, 3),
    "log scale and a step": lambda: tb.Int(1, 9, log=True, step=2),
    "Choice is empty": lambda: tb.Choice([]),
    "twice": lambda: tb.Ordinal([1, 2, 1]),
    "list of values": lambda: tb.Choice("abc"),
    "must name parameters": lambda: tb.Study({}),
    "must be a Float": lambda: tb.Study({"x": (0, 1)}),
    "Did you mean 'minimize'": lambda: tb.Study(X, objectives={"a": "minimise"}),
    "Did you mean 'sobol'": lambda: tb.Study(X, strategy="sobel"),
    "Did you mean 'qei'": lambda: tb.Study(X, acquisition="qEI"),
    "does not work with 2 objectives": lambda: tb.Study(X, objectives=TWO, acquisition="ucb"),
    "does not work with 5 objectives": lambda: tb.Study(X, direction=["minimize"] * 5, acquisition="qehvi"),
    "Unknown device": lambda: tb.Study(X, device="mps"),
    "PyTorch sees": lambda: tb.Study(X, device="cuda:99"),
    "n_trials must be": lambda: tb.Study(X, n_trials=0),
    "Did you mean 'layers'": lambda: tb.Study(X, constraints=["lr * layrs <= 3"]),
    "Cannot read the constraint": lambda: tb.Study(X, constraints=["__import__('os').getpid() + lr <= 3"]),
    "not all numbers": lambda: tb.Study(X, constraints=["opt + lr <= 3"]),
    "Found no configuration": lambda: tb.Study(X, constraints=["lr + layers <= 0.5"]),
    "Nothing can meet both": lambda: tb.Study(X, constraints=["area <= 1", "area >= 2"]),
    "Did you mean 'adam'": lambda: tb.Study(X, conditions={"lr": "opt == adm"}),
    "circle": lambda: tb.Study(X, conditions={"lr": "layers > 1", "layers": "lr < 0.5"}),
    "no order": lambda: tb.Study(X, conditions={"lr": "opt < sgd"}),
    "in 0 groups": lambda: tb.Study(X, objectives=TWO, groups={"g": ["a"]}),
    "costs lacks": lambda: tb.Study(X, objectives=TWO, groups={"g": ["a"], "h": ["b"]}, costs={"g": 1}),
    "objective in thresholds": lambda: tb.Study(X, objectives=TWO, thresholds={"c": 1}),
    "both a parameter and in repeats": lambda: tb.Study(X, repeats={"lr": [0, 1]}),
    "Did you mean 'metric'": lambda: tb.Study(X, early_stopping={"metrik": "a"}),
    "lies outside": lambda: tb.Study(X, beliefs={"lr": 2}),
    "'layers' is missing": lambda: tb.Study(X, start_from={"lr": 0.1}),
    "breaks the constraint": lambda: tb.Study({"n": tb.Int(1, 9)}, constraints=["n <= 3"], start_from={"n": 5}),
    "the limit is 1,000": lambda: tb.Study({f"x{i}": tb.Float(0, 1) for i in range(1001)}),
    "the limit is 16": lambda: tb.Study(X, direction=["minimize"] * 17),
    "the limit is 10,000": lambda: tb.Study(X).ask(10_001),
    "batch of a GP are too many": lambda: observed(9).ask(1_001),
    "batch of pesmoc are too many": lambda: observed(9, acquisition="pesmoc").ask(257),
    "1,200,000 trials in a study": lambda: tb.Study(X, n_trials=400_000, repeats={"seed": [0, 1, 2]}),
    "1,000,001 trials in a study": lambda: tb.Study(X).extend([({}, 0.0)] * 1_000_001),
    "not a row of the pool": lambda: tb.Study(
        pool=pandas.DataFrame({"a": [1, 2], "b": [3, 4]}), start_from={"a": 1, "b": 4}
    ),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_bad_input_is_refused_with_its_cause(message):
    with pytest.raises(tb.ConfigError, match=message):
        REFUSALS[message]()


def test_a_full_study_refuses_more_and_keeps_what_it_has(monkeypatch, tmp_path):
    monkeypatch.setitem(limits.LIMITS, "trials in a study", (3, ""))
    monkeypatch.setitem(limits.LIMITS, "results for surrogate()", (1, ""))
    study = tb.Study(space := {"x": tb.Float(0, 1)}, storage=tmp_path / "study.db")
    study.extend([({"x": 0.1}, 1), ({"x": 0.2}, 2)])
    (sheet := tmp_path / "results.csv").write_text("x,value\n" + "0.5,1\n" * 4)
    for call in (lambda: study.ask(2), study.surrogate, lambda: tb.Study(space, start_from=sheet)):
        with pytest.raises(tb.ConfigError, match="too many"):
            call()
    assert len(study.trials) == len(tb.Study.load(tmp_path / "study.db").trials) == 2


@pytest.mark.parametrize("sizes", [(0, 5), (5, 0), (40, 40), (900, 900), (200_000, 1)])
def test_keys_are_found_among_others_as_by_isin(sizes):
    keys, others = (np.random.default_rng(seed).integers(-500, 500, size) for seed, size in enumerate(sizes))
    for coding in (Coding(Space(X)), torch_coding(Space(X), "cpu")):
        assert coding.among(coding.indices(keys), coding.indices(others)).tolist() == np.isin(keys, others).tolist()
