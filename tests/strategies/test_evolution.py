"""The strategies that learn from one result at a time: es, moead, tpe and adaptive."""

import math
from collections import Counter
from importlib import metadata

import moocore
import numpy as np
import pytest

import torchbo as tb
from torchbo.objectives import Goals
from torchbo.space import Space
from torchbo.strategies.adaptive import Bandit, Credit
from torchbo.strategies.es import Lineage
from torchbo.strategies.journal import Outcome
from torchbo.strategies.moead import Population, simplex_lattice

TWO = ["minimize", "minimize"]


def reals(count):
    return {f"x{i}": tb.Float(0, 1) for i in range(count)}


def run(function, space, strategy, n_trials, q=1, **arguments):
    study = tb.Study(space, strategy=strategy, n_trials=n_trials, **{"seed": 0} | arguments)
    while trials := study.ask(q):
        for trial in reversed(trials):
            study.tell(trial, function(np.array(list(trial.params.values()))))
    return study


def outcome(number, losses, point=(0.5,), **notes):
    return Outcome(tb.Trial(number, {}, notes=notes), np.array(point), np.array(losses, dtype=float), np.empty(0))


def sphere(x):
    return ((x - 0.3) ** 2).sum()


def test_es_solves_onemax_in_about_n_log_n_trials():
    study = run(np.sum, {f"x{i}": tb.Int(0, 1) for i in range(40)}, "es", round(math.e * 40 * math.log(40)))
    assert study.best_value == 0


@pytest.mark.parametrize("q", [1, 8])
def test_es_adapts_its_steps_to_converge(q):
    assert run(sphere, reals(4), "es", 900, q).best_value < 1e-6


def test_the_incumbent_is_the_latest_best_in_any_order():
    rng = np.random.default_rng(0)
    lineage, seen = Lineage(Space(reals(1)), Goals(), 0.2), []
    for number in rng.permutation(50):
        seen.append(outcome(number, [rng.choice([0, 1, 2, 3, np.inf])] if seen else [3]))
        lineage.learn(seen[-1])
        assert lineage.incumbent is min(reversed(seen), key=lambda known: known.losses[0])


def test_steps_balance_at_one_success_in_five():
    lineage = Lineage(Space(reals(2)), Goals(), 0.2)
    lineage.learn(outcome(0, [1], (0.5, 0.5)))
    lineage.learn(outcome(1, [0], (0.6, 0.5), es={"parent": 0, "workers": 1}))
    assert lineage.steps == pytest.approx([0.2 * math.exp(1 / 3), 0.2])
    for number in range(2, 6):
        lineage.learn(outcome(number, [2], (0.7, 0.5), es={"parent": 1, "workers": 1}))
    assert lineage.steps == pytest.approx([0.2, 0.2])


@pytest.mark.parametrize(("strategy", "n_trials", "within"), [("es", 300, 0.02), ("tpe", 70, 0.1)])
def test_a_constrained_maximum_is_approached_from_inside(strategy, n_trials, within):
    def function(x):
        return {"gain": x[0] - abs(x[1] - 0.5), "area": 1e6 * x[0]}

    study = run(function, reals(2), strategy, n_trials, objectives={"gain": "maximize"}, constraints=["area <= 2e5"])
    assert 0.2 - within < study.best_value <= 0.2


@pytest.mark.parametrize(("m", "most", "size"), [(2, 100, 100), (3, 100, 91), (3, 3, 3), (8, 100, 36)])
def test_directions_cover_the_simplex(m, most, size):
    directions = simplex_lattice(m, most)
    assert len(np.unique(directions, axis=0)) == size
    assert directions.min() == 0 and np.allclose(directions.sum(1), 1)


def test_on_a_linear_front_each_subproblem_holds_the_point_in_its_direction():
    directions, rng = simplex_lattice(2, 9), np.random.default_rng(0)
    population = Population(directions, 1, Goals(direction=TWO), 4)
    for number, share in enumerate([0, 1, *rng.random(2000)]):
        population.learn(outcome(number, [1000 * share + 5, 1 - share], [share]))
    assert population.points[:, 0] == pytest.approx(directions[:, 0], abs=0.01)


def test_one_result_replaces_at_most_two_others():
    population = Population(simplex_lattice(2, 9), 1, Goals(direction=TWO), 4)
    for number in range(9):
        population.learn(outcome(number, [10 + number, 20 - number]))
    population.learn(outcome(9, [0, 0]))
    assert (population.losses == 0).all(1).sum() == 2


def concave(x):
    distance = 1 + 5 * ((x[1:] - 0.3) ** 2).sum()
    return [distance * math.cos(x[0] * math.pi / 2), distance * math.sin(x[0] * math.pi / 2)]


def test_moead_finds_the_inside_of_a_concave_front():
    front = [list(t.metrics.values()) for t in run(concave, reals(8), "moead", 1000, 4, direction=TWO).pareto_front]
    assert moocore.hypervolume(front, ref=1.1) > 0.9 * (1.21 - math.pi / 4)


def test_moead_reaches_a_small_feasible_region():
    def function(x):
        return {"f": x[0], "g": 1 - x[0], "far": ((x[1:] - 0.8) ** 2).sum()}

    objectives = {"f": "minimize", "g": "minimize"}
    study = run(function, reals(7), "moead", 800, objectives=objectives, constraints=["far <= 0.02"])
    assert np.ptp([trial.metrics["f"] for trial in study.pareto_front]) > 0.7


def test_tpe_beats_random_search_and_avoids_failures():
    def function(x):
        return None if x[0] > 0.6 else sphere(x)

    tpe, chance = (run(function, reals(4), name, 70, 2) for name in ("tpe", "random"))
    assert tpe.best_value < chance.best_value / 3
    assert sum(trial.state == "failed" for trial in tpe.trials[20:]) <= 8


def test_tpe_takes_several_objectives():
    study = run(lambda x: None if x[1] > 0.8 else concave(x), reals(3), "tpe", 30, 3, direction=TWO)
    assert len(study.pareto_front) > 3


def test_tpe_says_how_to_install_optuna(monkeypatch):
    def absent(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "version", absent)
    with pytest.raises(tb.ConfigError, match=r"pip install .*torchbo\[optuna\]"):
        tb.Study(reals(1), strategy="tpe")


def test_the_best_arm_takes_over_and_is_replaced_when_rewards_switch():
    bandit, rng = Bandit(["a", "b", "c"], 0.97), np.random.default_rng(0)
    for best in "ab":
        for _ in range(150):
            (arm,) = bandit.draw(1, rng)
            bandit.reward(arm, 0.6 * (arm == best))
        shares = Counter(bandit.draw(1000, rng))
        assert shares[best] > 600 and min(shares[arm] for arm in "abc") > 10


def test_large_improvements_earn_more_than_small_ones():
    credit, loss = Credit(Goals(), ["large", "small"], 0.97), 100.0
    for number in range(60):
        arm = ["large", "small"][number % 2]
        loss -= {"large": 1, "small": 0.001}[arm]
        credit.learn(outcome(number, [loss], arm=arm))
    assert Counter(credit.bandit.draw(1000, np.random.default_rng(0)))["large"] > 900


@pytest.mark.parametrize(("function", "arm", "direction"), [(sphere, "es", "minimize"), (concave, "moead", TWO)])
def test_adaptive_gives_most_trials_to_the_arm_that_improves(function, arm, direction):
    study = run(function, reals(10), {"name": "adaptive", "arms": ["random", arm]}, 300, 4, direction=direction)
    assert sum(trial.notes.get("arm") == arm for trial in study.trials) > 180
