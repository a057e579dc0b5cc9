import itertools

import numpy as np
import pytest
import torch

import torchbo as tb
from torchbo.space import Space
from torchbo.surrogates.walsh import Basis, Posterior, Relevance
from torchbo.surrogates.walsh_factors import term_count
from torchbo.surrogates.walsh_search import Chains, iterated_local_search

MIXED = {"a": tb.Int(0, 1), "b": tb.Choice(["x", "y", "z"]), "c": tb.Int(2, 5), "d": tb.Choice([0]), "e": tb.Int(0, 1)}
SIZES = [2, 3, 4, 1, 2]


def bits(count):
    return {f"x{i}": tb.Int(0, 1) for i in range(count)}


def every_point(sizes, device):
    return torch.tensor(list(itertools.product(*map(range, sizes))), device=device)


def random_model(parameters, order, rng, device):
    basis = Basis(Space(parameters), order, device)
    rows = torch.tensor(np.flatnonzero(rng.random(len(basis.terms)) < 0.7), device=device)
    return basis, rows, torch.tensor(rng.standard_normal(len(rows)), device=device)


def sparse_quadratic(size, seed):
    rng = np.random.default_rng(seed)
    return rng.integers(-100, 101, (size, size)) * (rng.random((size, size)) < 0.15)


def test_the_terms_of_bits_are_orthonormal(device):
    basis = Basis(Space(bits(5)), 3, device)
    values = basis.values(every_point([2] * 5, device), torch.arange(5 + 10 + 10, device=device))
    np.testing.assert_allclose((values.T @ values / 32).cpu(), np.eye(25), atol=1e-12)


def test_the_full_order_spans_every_function_of_a_mixed_space():
    basis = Basis(Space(MIXED), 5, "cpu")
    assert len(basis.terms) == term_count(Space(MIXED), 5)
    values = basis.values(every_point(SIZES, "cpu"), torch.arange(len(basis.terms)))
    assert np.linalg.matrix_rank(values) == np.prod(SIZES) - 1  # all but the constant


@pytest.mark.parametrize("order", [1, 2, 3])
def test_incremental_moves_agree_with_evaluation(order, device):
    rng = np.random.default_rng(order)
    basis, rows, weights = random_model(MIXED, order, rng, device)
    models = torch.stack([weights, weights.flip(0)])
    chains, own = Chains(basis, rows, models, every_point(SIZES, device)), models.repeat_interleave(24, 0)
    for _ in range(10):
        chains.move(torch.tensor(rng.integers(sum(SIZES), size=48), device=device))
        value = (basis.values(chains.levels, rows) * own).sum(1)
        around = basis.values(basis.neighbours(chains.levels).flatten(0, 1), rows).reshape(48, -1, len(rows))
        around = (around * own[:, None]).sum(-1)
        torch.testing.assert_close(chains.value, value)
        torch.testing.assert_close(chains.changes(), around - value[:, None])


@pytest.mark.parametrize("seed", range(4))
def test_local_search_finds_the_enumerated_optimum(seed, device):
    rng = np.random.default_rng(seed)
    basis, rows, weights = random_model(bits(12), 2 + seed % 2, rng, device)
    chains = Chains(basis, rows, weights[None], torch.zeros(16, 12, dtype=torch.long, device=device))
    found = basis.values(iterated_local_search(chains, 60, rng), rows) @ weights
    torch.testing.assert_close(found.min(), (basis.values(every_point([2] * 12, device), rows) @ weights).min())


def test_the_posterior_is_that_of_bayesian_linear_regression():
    rng = np.random.default_rng(0)
    basis, rows, _ = random_model(bits(4), 2, rng, "cpu")
    levels, targets = torch.tensor(rng.integers(2, size=(6, 4))), torch.tensor(rng.standard_normal(6))
    variances = rng.uniform(0.2, 1, len(rows))
    posterior = Posterior.given(basis, Relevance(rows, torch.tensor(variances), torch.tensor(0.3)), levels, targets)
    design = np.c_[basis.values(levels, rows).numpy(), np.ones(6)]
    covariance = np.linalg.inv(design.T @ design / 0.3 + np.diag(1 / np.r_[variances, 10]))
    np.testing.assert_allclose(posterior.mean, (covariance @ design.T @ targets.numpy() / 0.3)[:-1], atol=1e-6)
    draws = posterior.draw(3000, rng).numpy()
    np.testing.assert_allclose(np.cov(draws.T), covariance[:-1, :-1], atol=0.05)


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
def test_a_sparse_quadratic_is_recovered_from_fewer_results_than_terms(direction):
    matrix, study = sparse_quadratic(20, 0), tb.Study(bits(20), strategy="walsh", direction=direction)
    assert study.strategy.largest_terms(study.history) == []
    for x in np.random.default_rng(1).integers(2, size=(180, 20)):
        study.add(dict(zip(bits(20), x, strict=True)), x @ matrix @ x)
    both = (matrix + matrix.T) / 4
    exact = {f"x{i}=1": both[i].sum() for i in range(20)}
    exact |= {f"x{i}=1 × x{j}=1": both[i, j] for i, j in itertools.combinations(range(20), 2)}
    largest = study.strategy.largest_terms(study.history, count=30)
    assert [weight for _, weight in largest] == pytest.approx([exact[label] for label, _ in largest], abs=0.5)
    assert abs(largest[-1][1]) == pytest.approx(sorted(map(abs, exact.values()))[-30], abs=0.5)


def test_terms_are_labelled_with_the_values_of_their_parameters():
    study = tb.Study(MIXED, strategy={"name": "walsh", "order": 2}, n_startup=48, seed=0)
    for trial in study.ask(48):
        study.tell(trial, 5.0 * (trial.params["b"] == "y") + 2 * (trial.params["c"] > 3))
    assert [label for label, _ in study.strategy.largest_terms(study.history, 2)] == ["b=y", "c>3"]


@pytest.mark.parametrize("hindrance", ["none", "rule", "failure"])
def test_the_optimum_of_a_quadratic_is_found(hindrance):
    matrix, points = sparse_quadratic(14, 2), every_point([2] * 14, "cpu").numpy()
    matrix[0, 0] = -300
    rules = [" + ".join(bits(14)) + " <= 4"] if hindrance == "rule" else []
    study = tb.Study(bits(14), strategy="walsh", constraints=rules, n_trials=120, seed=0)
    while trials := study.ask(4):
        for trial in trials:
            x = np.array(list(trial.params.values()))
            study.tell(trial, None if hindrance == "failure" and x[0] and x[1] else x @ matrix @ x)
    possible = {"none": slice(None), "rule": points.sum(1) <= 4, "failure": points[:, :2].sum(1) < 2}[hindrance]
    assert study.best_value == ((points @ matrix) * points).sum(1)[possible].min()
