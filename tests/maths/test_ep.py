"""Expectation propagation against fixed values, a slow sequential EP with dense sites, and rejection sampling."""

import math

import moocore
import numpy as np
import pytest
import torch
from problems import TWO, belief_of, observed, random_points

import torchbo as tb
from torchbo.acquisition import ep
from torchbo.acquisition.pesmoc import EntropySearch, sample_fronts
from torchbo.surrogates.belief import Belief, Limits
from torchbo.surrogates.conditioning import condition
from torchbo.surrogates.fitting import Data
from torchbo.surrogates.kernel import Features
from torchbo.surrogates.tensors import torch_coding


def table(values, dtype=torch.float64):
    return torch.tensor(values, dtype=dtype).view(1, -1, 1, 1)


def test_feasibility_site_has_the_fixed_values():
    yes = table([True], torch.bool)
    tau, nu = ep.matched_sites(table([-0.4]), table([1.5]), ep.Factors(0, ~yes, yes))
    assert (tau.item(), nu.item()) == pytest.approx((1.568522, 2.156027), abs=1e-6)
    variance = 1 / (1 / 1.5 + tau.item())
    assert (variance * (nu.item() - 0.4 / 1.5), variance) == pytest.approx((0.845280, 0.447390), abs=1e-6)


def test_dominance_sites_have_the_fixed_values():
    mean, variance, yes = table([0.3, -0.2, 0.5]), table([1.1, 0.7, 0.8]), table([True] * 3, torch.bool)
    tau, nu = ep.matched_sites(mean, variance, ep.Factors(2, yes, ~yes))
    assert tau.flatten().tolist() == pytest.approx([-0.018156, 0.143525, -0.056071], abs=1e-6)
    assert nu.flatten().tolist() == pytest.approx([-0.130955, -0.298882, -0.138009], abs=1e-6)
    assert ep.log_normaliser(mean / variance.sqrt(), yes)[0].exp().item() == pytest.approx(0.823143, abs=1e-6)
    assert ep.log_normaliser(table([40, 45, 50]), yes)[0].item() == pytest.approx(-804.608442, abs=1e-6)


def dense_ep(mean, covariance, m, p, sweeps=40):
    """One factor at a time, with n x n sites, and tilted moments from the derivatives of log Z."""
    b, n = mean.shape
    cdf = torch.special.ndtr

    def log_z(factor, mu, v):
        box, i, j = factor
        if box is not None:
            return cdf(mu[box, j] / v[box, j, j].sqrt()).log()
        beats = cdf((mu[:m, j] - mu[:m, i]) / (v[:m, i, i] + v[:m, j, j] - v[:m, i, j] - v[:m, j, i]).sqrt()).prod()
        return (1 - beats * (cdf(mu[m:, i] / v[m:, i, i].sqrt()).prod() if i >= p else 1)).log()

    factors = [(box, j, j) for box in range(m, b) for j in range(p)]
    factors += [(None, i, j) for i in range(n) for j in range(p) if i != j]
    sites = {factor: (torch.zeros_like(covariance), torch.zeros_like(mean[..., None])) for factor in factors}
    precision = covariance.inverse()
    shift = precision @ mean[..., None]
    for factor in factors * sweeps:
        precision, shift = precision - sites[factor][0], shift - sites[factor][1]
        v = precision.inverse().requires_grad_()
        mu = (v.detach() @ shift).requires_grad_()
        g, h = torch.autograd.grad(log_z(factor, mu[..., 0], v), [mu, v])
        v, mu = v.detach(), mu.detach()
        tilted = (v - v @ (g @ g.mT - h - h.mT) @ v).inverse()
        new = (tilted - precision, tilted @ (mu + v @ g) - shift)
        sites[factor] = tuple((old + fresh) / 2 for old, fresh in zip(sites[factor], new, strict=True))
        precision, shift = precision + sites[factor][0], shift + sites[factor][1]
    return (precision.inverse() @ shift)[..., 0], precision.inverse()


@pytest.mark.parametrize(("m", "c", "p"), [(2, 1, 2), (1, 0, 1), (1, 2, 1), (3, 0, 3)])
def test_fixed_point_matches_a_dense_sequential_ep(m, c, p):
    rng, n = np.random.default_rng(m + c), 5
    mean, root = torch.tensor(rng.normal(size=(m + c, n)) / 2), torch.tensor(rng.normal(size=(m + c, n, 2 * n)))
    covariance = root @ root.mT / (2 * n)
    factors = ep.build_factors(m, m + c, torch.ones(1, n, dtype=torch.bool), p)
    g, w = ep.condition_on_fronts(mean[None], covariance[None], factors, tolerance=1e-8, sweeps=200)
    expected_mean, expected_covariance = dense_ep(mean, covariance, m, p)
    torch.testing.assert_close(mean + (covariance @ w[0])[..., 0], expected_mean, atol=1e-6, rtol=0)
    torch.testing.assert_close(covariance - covariance @ g[0] @ covariance, expected_covariance, atol=1e-6, rtol=0)


def line_problem(rng, constraints):
    """Four noisy results of prior draws on a line, under the hyperparameters that drew them."""
    coding, b = torch_coding(tb.Study({"x": tb.Float(0, 1)}, strategy="random").space, "cpu"), 2 + constraints
    grid, features = coding.array(np.linspace(0, 1, 20)[:, None]), Features(coding)
    rows = np.sort(rng.choice(20, 4, replace=False))
    r = math.sqrt(5) * np.abs(grid[rows].numpy() - grid[rows].numpy().T) / 0.2
    targets = coding.array(rng.multivariate_normal(np.zeros(4), (1 + r + r * r / 3) * np.exp(-r) + 0.01 * np.eye(4), b))
    ones = torch.ones_like(targets)
    data = Data(features(grid[rows]), features.owner, targets, ones, 0 * ones, True)
    gp = condition(features, data, coding.array([[0.2, 0.01, 1.0, 1e-12, 1e-12]] * b).log())
    limits = Limits(list(range(2, b)), ones[2:, :1, None], 0 * ones[2:, :1, None])
    return Belief(gp, None, None, 2, limits, None, grid[rows], data), grid


def correlations_with_rejection_sampling(seed, draws=40_000):
    rng = np.random.default_rng(seed)
    belief, grid = line_problem(rng, 1 + seed % 2)
    at = belief.gp.locate(grid)
    covariance = belief.gp.covariance(at, at).numpy()
    values = np.stack([rng.multivariate_normal(*box, draws) for box in zip(at.mean.numpy(), covariance, strict=True)])
    feasible = (values[2:] <= 0).all(0)
    first, second = values[0].astype(np.float32), values[1].astype(np.float32)
    beaten = ((first[:, None] < first[..., None]) & (second[:, None] < second[..., None]) & feasible[:, None]).any(-1)
    on_front = feasible & ~beaten
    assert (on_front[0][feasible[0]] == moocore.is_nondominated(values[:2, 0, feasible[0]].T)).all()
    fronts, kept = [], []
    for members in on_front[:2000]:
        rows = rng.permutation(np.flatnonzero(members))[:3]
        if len(rows) and (agree := on_front[:, rows].all(1)).sum() >= 300 and len(fronts) < 20:
            fronts.append(grid[rows])
            kept.append([np.cov(box[agree].T) for box in values])

    def truth(batch):
        def entropy(matrix):
            return np.linalg.slogdet(matrix[..., batch, :][..., batch] + 0.01 * np.eye(len(batch)))[1].sum(-1) / 2

        return entropy(covariance) - entropy(np.array(kept)).mean()

    def ours(batch):
        search, total = EntropySearch(belief, fronts, belief.points), 0.0
        for row in batch:
            total += search.gains(grid[row, None]).item()
            search.add(grid[row, None])
        return total

    search, singles = EntropySearch(belief, fronts, belief.points), [truth([row]) for row in range(20)]
    batches = [rng.choice(20, 3, replace=False) for _ in range(12)]
    pairs = [(singles, search.gains(grid)), (singles, search(grid)), ([*map(truth, batches)], [*map(ours, batches)])]
    return [np.corrcoef(expected, np.array([float(value) for value in found]))[0, 1] for expected, found in pairs]


def test_information_follows_rejection_sampling():
    single, quick, batch = np.median([correlations_with_rejection_sampling(seed) for seed in range(7)], axis=0)
    print(f"median correlations: single {single:.3f}, quick {quick:.3f}, batches of 3 {batch:.3f}")
    assert min(single, quick, batch) > 0.9


def test_order_of_a_batch_and_of_a_front_changes_nothing(device):
    belief = belief_of(observed(15, noise=0.01, constraints=["area <= 200"], device=device, **TWO))
    fronts, points = sample_fronts(belief, np.random.default_rng(0)), random_points(belief, 3)

    def total(fronts, order):
        search, information = EntropySearch(belief, fronts), 0.0
        for row in order:
            information += search.gains(points[row, None]).item()
            search.add(points[row, None])
        return information

    assert total(fronts, [0, 1, 2]) == pytest.approx(total([f.flip(0) for f in fronts[::-1]], [2, 0, 1]), abs=1e-6)


def test_a_constraint_that_surely_holds_tells_nothing():
    free, bound = (belief_of(observed(15, constraints=texts, **TWO)) for texts in ([], ["area <= 1e30"]))
    fronts, points = sample_fronts(bound, np.random.default_rng(0)), random_points(free, 5)
    with_limit = EntropySearch(bound, fronts, free.points)
    assert with_limit.gains(points, measured=[2]).abs().max() < 1e-6
    torch.testing.assert_close(with_limit.gains(points), with_limit.gains(points, measured=[0, 1]))


def test_gradient_of_the_information_matches_finite_differences():
    belief = belief_of(observed(12, noise=0.01, constraints=["area <= 200"], **TWO))
    search = EntropySearch(belief, sample_fronts(belief, np.random.default_rng(0)))
    points = random_points(belief, 3)
    search.add(points[:1])
    for score in (search, search.gains):
        reals = points[1:, :2].clone().requires_grad_()
        assert torch.autograd.gradcheck(lambda x, f=score: f(torch.cat([x, points[1:, 2:]], 1)), reals, atol=1e-4)
