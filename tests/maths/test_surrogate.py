from dataclasses import replace

import gpytorch
import numpy as np
import pytest
import torch
from botorch.acquisition import LogExpectedImprovement, qLogNoisyExpectedImprovement
from botorch.acquisition.multi_objective.logei import qLogNoisyExpectedHypervolumeImprovement
from botorch.optim import optimize_acqf
from linear_operator import to_linear_operator
from problems import MIXED, TWO, belief_of, mixed, observed, random_points

import torchbo as tb
from torchbo import devices
from torchbo.acquisition.botorch import TorchboAcquisition
from torchbo.surrogates import fitting
from torchbo.surrogates.belief import fit_belief
from torchbo.surrogates.conditioning import condition, condition_sparsely
from torchbo.surrogates.draws import FunctionDraws


def hyperparameters_of(gp):
    return torch.cat([gp.kernel.lengthscales, gp.noise, gp.kernel.variances], 1).log()


def likelihood_terms(belief, hyperparameters):
    likenesses = fitting.effect_likenesses(belief.gp.kernel.features.effects(belief.data.features))
    return fitting.likelihood_terms(belief.data, likenesses, hyperparameters)


class Stock(gpytorch.models.ExactGP):
    """The same model from GPyTorch's own kernels, on the four ordered columns and a one-hot block."""

    def __init__(self, belief, box):
        rows, gp, kernels = belief.data.observed[box] > 0, belief.gp, gpytorch.kernels
        likelihood = gpytorch.likelihoods.GaussianLikelihood(noise_constraint=gpytorch.constraints.Positive())
        super().__init__(self.inputs(belief.points[rows]), belief.data.targets[box, rows], likelihood)
        self.mean, self.variances = gpytorch.means.ConstantMean(), gp.kernel.variances[box]
        self.matern = kernels.MaternKernel(2.5, ard_num_dims=7)
        self.cosines = torch.nn.ModuleList(kernels.CosineKernel() for _ in range(3))
        self.to(belief.points)
        self.matern.lengthscale = gp.kernel.lengthscales[box, [0, 1, 2, 3, 4, 4, 4]]
        for harmonic, cosine in enumerate(self.cosines, 1):
            cosine.period_length = belief.points.new_tensor(np.pi / (2.5 * harmonic))
        self.mean.constant, likelihood.noise = gp.constant[box, 0], gp.noise[box]

    @staticmethod
    def inputs(points):
        one_hot = torch.nn.functional.one_hot((points[:, 4] * 3).long(), 3).double()
        return torch.cat([points[:, :4], one_hot / 2**0.5], 1)

    def forward(self, x):
        power = np.array([1, 2, 2, 2]) / (3 / 0.55**2 + (2.5 * np.arange(4)) ** 2) ** 2
        waves = sum(w * k(x[:, [i]]).to_dense() for w, k in zip(power[1:], self.cosines, strict=True) for i in range(4))
        likeness = ((waves + 4 * power[0]) / power.sum() + 2 * x[:, 4:] @ x[:, 4:].T) / 5
        terms = torch.stack([self.matern(x).to_dense(), likeness, likeness**2], -1)
        return gpytorch.distributions.MultivariateNormal(self.mean(x), to_linear_operator(terms @ self.variances))


def partly_measured(device):
    study = observed(25, noise=0.05, device=device, **TWO)
    for trial in tb.Study(MIXED, strategy="random", seed=9).ask(5):
        study.add(trial.params, {"speed": mixed(**trial.params)["speed"]})
    return study


def use_bands(monkeypatch, rows):
    for name in ("CPU", "GPU"):
        monkeypatch.setattr(devices, name, getattr(devices, name)._replace(band=rows))


@pytest.mark.parametrize(("box", "band"), [(0, 7), (1, 7), (0, 256)])
def test_likelihood_and_posterior_match_stock_gpytorch(device, box, band, monkeypatch):
    use_bands(monkeypatch, band)
    belief = belief_of(partly_measured(device))
    points, loss = random_points(belief, 8), likelihood_terms(belief, hyperparameters_of(belief.gp))[0]
    at = belief.gp.locate(points)
    with torch.device(device), gpytorch.settings.fast_computations(False, False, False):
        stock = Stock(belief, box)
        assert loss[box].item() == pytest.approx(
            -stock.likelihood(stock(*stock.train_inputs)).log_prob(stock.train_targets).item(), abs=1e-6
        )
        posterior = stock.eval()(stock.inputs(points))
        torch.testing.assert_close(at.mean[box], posterior.mean, atol=1e-6, rtol=0)
        torch.testing.assert_close(belief.gp.covariance(at, at)[box], posterior.covariance_matrix, atol=1e-6, rtol=0)


def test_closed_form_gradient_matches_finite_differences(device):
    study = partly_measured(device)
    study.add(study.trials[0].params, {"loss": 0.7}, errors={"loss": 0.2})
    belief = belief_of(study)
    at = hyperparameters_of(belief.gp) + 0.3
    gradient = likelihood_terms(belief, at)[1]
    for column, step in enumerate(1e-5 * torch.eye(at.shape[1], dtype=at.dtype, device=device)):
        up, down = (likelihood_terms(belief, at + sign * step)[0] for sign in (1, -1))
        torch.testing.assert_close(gradient[:, column], (up - down) / 2e-5, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_fit_reaches_the_optimum_that_scipy_finds(seed):
    from scipy.optimize import minimize

    belief = belief_of(observed(60, seed, noise=0.05))
    prior = fitting.default_prior(5, belief.points)

    def objective(row):
        loss, gradient, _ = likelihood_terms(belief, torch.tensor(row)[None])
        gap = torch.tensor(row) - prior.mean
        return (loss + (gap * gap * prior.precision).sum() / 2).item(), (gradient[0] + gap * prior.precision).numpy()

    best = minimize(objective, prior.mean.numpy(), jac=True, bounds=list(zip(prior.low, prior.high, strict=True)))
    assert objective(hyperparameters_of(belief.gp)[0].numpy())[0] < best.fun + 0.5


def test_noise_is_learned():
    quiet, loud = (belief_of(observed(80, noise=noise)).gp.noise.item() for noise in (0, 0.2))
    assert quiet < 0.01 and 0.08 < loud < 0.6


@pytest.mark.parametrize("errors", [False, True])
def test_surrogate_is_the_model_that_proposals_use(device, errors):
    study = partly_measured(device)
    if errors:
        study.add(study.trials[0].params, {"loss": 0.7}, errors={"loss": 0.2})
    belief = belief_of(study)
    at = belief.gp.locate(points := random_points(belief, 8))
    with torch.device(device):
        model = study.surrogate()
        posterior = model.posterior(points)
        torch.testing.assert_close(posterior.mean, -at.mean.T, atol=1e-6, rtol=0)
        torch.testing.assert_close(posterior.variance, at.variance.T, atol=1e-6, rtol=0)
        predicted = model.to_metrics(model.posterior(model.encode([study.trials[3].params])).mean)
    assert predicted[0].tolist() == pytest.approx([study.trials[3].metrics[n] for n in ("loss", "speed")], abs=0.3)


def test_uncertainty_vanishes_over_a_whole_evaluated_cell():
    study = tb.Study({"n": tb.Int(1, 20, log=True), "c": tb.Choice(["a", "b", "c"])})
    for n in (1, 2, 3, 5, 8, 13):
        study.add({"n": n, "c": "a"}, np.log(n))
    model = study.surrogate()
    points = torch.rand(2000, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    cell = points[[params == {"n": 2, "c": "a"} for params in model.decode(points)]]
    posterior = model.posterior(cell[:, None])
    assert len(cell) > 50 and posterior.mean.std() < 1e-9 and posterior.variance.std() < 1e-9
    assert posterior.variance.max() < 0.02 * model.posterior(model.encode([{"n": 2, "c": "b"}])).variance


def test_relabelling_categories_changes_no_prediction():
    study, relabelled = (
        observed(20),
        tb.Study(MIXED | {"kind": tb.Choice(["c", "a", "b"])}, objectives={"loss": "minimize"}),
    )
    relabelled.extend((trial.params, trial.metrics) for trial in study.trials)
    asked = [trial.params for trial in tb.Study(MIXED, strategy="random", seed=5).ask(5)]
    first, second = (model.posterior(model.encode(asked)).mean for model in (study.surrogate(), relabelled.surrogate()))
    torch.testing.assert_close(first, second)


def test_inactive_values_change_nothing_and_the_kernel_stays_positive():
    space = {"kind": tb.Choice(["a", "b"]), "depth": tb.Int(1, 3), "rate": tb.Float(0, 1), "mode": tb.Choice([0, 1])}
    conditions = {"depth": "kind == a", "rate": "depth >= 2", "mode": "depth != 2"}
    study = tb.Study(space, conditions=conditions, strategy="random", n_trials=20, seed=0)
    study.optimize(lambda kind, depth=0, rate=0, mode=0: depth + rate + mode, progress=False)
    kernel = study.surrogate().covar_module
    points = torch.rand(80, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    gram, other = kernel(points).to_dense(), points[:, 0] > 0.5
    assert torch.linalg.eigvalsh(gram).min() > -1e-9
    assert gram[other].std(0).max() < 1e-9


def test_function_draws_have_the_posteriors_moments(device):
    belief = belief_of(partly_measured(device))
    at = belief.gp.locate(points := random_points(belief, 6))
    rng = np.random.default_rng(0)
    values = torch.cat([FunctionDraws(belief, 20, rng)(points) for _ in range(200)], -1)
    assert ((values.mean(-1) - at.mean).abs() < 0.1 * at.variance.sqrt()).all()
    torch.testing.assert_close(values.var(-1), at.variance, rtol=0.3, atol=0)


def test_stock_botorch_acquisitions_run_on_the_surrogate():
    torch.manual_seed(0)
    model = observed(30).surrogate()
    settings = {"bounds": model.bounds, "num_restarts": 2, "raw_samples": 64, "options": {"maxiter": 20}}
    for score, q in (
        (LogExpectedImprovement(model, model.train_targets.max()), 1),
        (qLogNoisyExpectedImprovement(model, model.train_inputs[0]), 2),
        (TorchboAcquisition(model, "qei"), 2),
    ):
        found = model.decode(optimize_acqf(score, q=q, sequential=True, **settings)[0])
        assert len(found) == q and min(mixed(**params)["loss"] for params in found) < 0.35
    model = (study := observed(15, **TWO)).surrogate()
    baseline = model.encode([trial.params for trial in study.trials])
    score = qLogNoisyExpectedHypervolumeImprovement(model, [-1.0, -1.0], baseline)
    assert score(torch.rand(3, 2, 5, dtype=torch.float64)).isfinite().all()


def test_sparse_gp_is_exact_when_every_result_is_an_inducing_point(device):
    belief = belief_of(partly_measured(device))
    rows, points = torch.arange(len(belief.points), device=device), random_points(belief, 8)
    sparse = condition_sparsely(belief.gp.kernel.features, belief.data, rows, hyperparameters_of(belief.gp))
    for found, expected in zip(sparse.locate(points)[2:], belief.gp.locate(points)[2:], strict=True):
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
    rng, at = np.random.default_rng(0), sparse.locate(belief.points[:8])
    values = torch.cat([FunctionDraws(replace(belief, gp=sparse), 20, rng)(belief.points[:8]) for _ in range(100)], -1)
    torch.testing.assert_close(values.var(-1), at.variance, rtol=0.3, atol=0)


def test_many_results_make_a_sparse_gp_close_to_the_exact_one_and_reuse_the_fit(monkeypatch):
    study = observed(1500, noise=0.05)
    sparse, exact = belief_of(study), fit_belief(study.history, "cpu", exact=True)
    found, expected = (each.gp.locate(random_points(exact, 200)) for each in (sparse, exact))
    assert len(sparse.points) < 1500 and ((found.mean - expected.mean) / found.variance.sqrt()).square().mean() < 0.3
    monkeypatch.setattr("torchbo.surrogates.learning.fit_hyperparameters", None)
    study.add(study.trials[0].params, 1.0)
    assert mixed(**study.ask()[0].params)["loss"] < 0.15


def test_the_moments_at_the_results_follow_from_the_factor(device, monkeypatch):
    use_bands(monkeypatch, 7)
    belief = belief_of(observed(30, noise=0.05, device=device, **TWO))
    torch.testing.assert_close(tuple(belief.at_results), tuple(belief.gp.moments(belief.points)), atol=1e-8, rtol=0)


@pytest.mark.parametrize("fails", [False, True])
def test_a_reused_factor_changes_no_proposal(fails, monkeypatch):
    use_bands(monkeypatch, 64)
    study = observed(405, noise=0.05, constraints=["area <= 200"])
    study.add(study.trials[0].params, None if fails else mixed(**study.trials[0].params))
    early, late = study.ask(2)
    first_band = belief_of(study).gp.root.bands[0]
    for trial in (late, early):
        study.tell(trial, mixed(**trial.params))
        assert belief_of(study).gp.root.bands[0] is first_band
        resumed = tb.Study(MIXED, objectives={"loss": "minimize"}, constraints=["area <= 200"], seed=0, device="cpu")
        for known in study.trials:
            resumed.record(known)
        assert [trial.params for trial in study.ask(2)] == [trial.params for trial in resumed.ask(2)]


def test_a_singular_covariance_gets_more_noise():
    belief = belief_of(observed(10))
    twice, hyperparameters = belief.data.take(torch.arange(20) % 10), hyperparameters_of(belief.gp)
    hyperparameters[:, fitting.NOISE] = np.log(1e-18)
    gp = condition(belief.gp.kernel.features, twice, hyperparameters)
    assert 1e-18 < gp.noise.item() < 1e-9
    torch.testing.assert_close(gp.moments(belief.points).mean, belief.data.targets, atol=1e-3, rtol=0)


def test_with_several_objectives_each_gets_the_warp_that_makes_it_simple():
    space, rng = {name: tb.Float(0, 1) for name in "abc"}, np.random.default_rng(0)
    study = tb.Study(space, direction=["minimize"] * 2, device="cpu")
    study.extend((dict(zip(space, x, strict=True)), [x.sum(), np.exp(4 * x.sum())]) for x in rng.random((150, 3)))

    def offsets():
        values = study.history.values
        return belief_of(study).warp.offset[:, 0].numpy() / np.median(values - values.min(0), axis=0)

    assert offsets() == pytest.approx([20, 0.1], rel=0.1)
    study.add(dict.fromkeys(space, 0.5), [1e9, np.exp(6)])
    assert offsets()[0] < 2
