"""Each acquisition against BoTorch or against plain Monte Carlo."""

import moocore
import mpmath
import numpy as np
import pytest
import torch
from botorch.acquisition import qNoisyExpectedImprovement
from botorch.sampling import SobolQMCNormalSampler
from hypothesis import given, settings
from hypothesis import strategies as st
from problems import TWO, belief_of, observed, random_points

from torchbo.acquisition.feasibility import Feasibility
from torchbo.acquisition.kg import KnowledgeGradient, expected_drop
from torchbo.acquisition.parego import ParEGO
from torchbo.acquisition.pi import MARGIN, ProbabilityOfImprovement
from torchbo.acquisition.qehvi import HypervolumeImprovement
from torchbo.acquisition.qei import ExpectedImprovement, log_unit_improvement
from torchbo.acquisition.scoring import Scorer
from torchbo.acquisition.thompson import Thompson
from torchbo.acquisition.ucb import ConfidenceBound
from torchbo.pareto import OpenBoxes, undominated
from torchbo.strategies.hedge import chances
from torchbo.surrogates.tensors import SIEVED_ROWS, pareto_mask


def rng():
    return np.random.default_rng(0)


def promising(belief, score, count):
    points = random_points(belief, 300)
    return points[score(points).topk(count * 4).indices[::4]]


def joint_draws(belief, points, count):
    """b x (results, then points) x draws"""
    at = belief.gp.locate(torch.cat([belief.points, points]))
    moments = zip(at.mean.cpu().numpy(), belief.gp.covariance(at, at).cpu().numpy(), strict=True)
    source = rng()
    return belief.coding.array(np.stack([source.multivariate_normal(*box, count).T for box in moments]))


def batch_value(score, batch):
    total = 0.0
    for point in batch.split(1):
        total += score(point).exp().item()
        score.add(point)
    return total


@pytest.mark.parametrize("z", [8, 0.5, -3, -12, -29])
def test_log_improvement_is_exact_far_into_the_tail(z):
    with mpmath.workdps(60):
        expected = float(mpmath.log(mpmath.npdf(z) + z * mpmath.ncdf(z)))
    assert log_unit_improvement(torch.tensor(z, dtype=torch.float64)).item() == pytest.approx(expected, abs=1e-8)


def test_log_improvement_keeps_its_gradient_past_underflow():
    z = torch.tensor([-31.0, -1e3, -1e6], dtype=torch.float64, requires_grad=True)
    assert (torch.autograd.grad(log_unit_improvement(z).sum(), z)[0] > 0).all()


@pytest.mark.filterwarnings("ignore:.*numerical issues")
@pytest.mark.parametrize("q", [1, 4])
def test_qei_matches_botorchs_monte_carlo_value(device, q):
    study = observed(20, noise=0.1, device=device)
    belief = belief_of(study)
    score = ExpectedImprovement(belief, rng(), draws=8192, widening=1)
    batch = promising(belief, ExpectedImprovement(belief, rng()), q)
    ours = batch_value(score, batch)
    with torch.device(device):
        sampler = SobolQMCNormalSampler(torch.Size([2**15]), seed=0)
        stock = qNoisyExpectedImprovement(study.surrogate(), belief.points, sampler, prune_baseline=False)
        assert ours == pytest.approx(stock(batch[None]).item(), rel=0.03)


def test_constrained_improvements_match_monte_carlo(device):
    belief = belief_of(observed(20, noise=0.05, constraints=["area <= 150"], device=device))
    batch = promising(belief, ExpectedImprovement(belief, rng()), 3)
    values = joint_draws(belief, batch, 100_000)
    met = belief.limits.met(values)
    losses = values[0].masked_fill(~met, torch.inf)
    gain = (losses[:-3].amin(0) - losses[-3:].amin(0)).clamp_min(0).mean().item()
    assert batch_value(ExpectedImprovement(belief, rng(), draws=4096, widening=1), batch) == pytest.approx(
        gain, rel=0.05
    )
    chance = (losses[-3] < losses[:-3].amin(0) - MARGIN).double().mean().item()
    assert ProbabilityOfImprovement(belief, rng(), draws=4096)(batch[:1]).exp().item() == pytest.approx(
        chance, abs=0.02
    )


def test_feasibility_search_scores_the_chance_that_a_batch_holds_a_feasible_point(device):
    belief = belief_of(observed(8, constraints=["loss <= 0.25"], device=device, **TWO))
    batch = promising(belief, Feasibility(belief, rng()), 3)
    chance = belief.limits.met(joint_draws(belief, batch, 100_000))[-3:].any(0).double().mean().item()
    assert batch_value(Feasibility(belief, rng(), draws=4096), batch) == pytest.approx(chance, abs=0.02)


@pytest.mark.parametrize(
    "options", [TWO | {"constraints": ["area <= 200"]}, {"objectives": TWO["objectives"] | {"area": "minimize"}}]
)
def test_hypervolume_improvement_matches_monte_carlo_in_the_metrics_units(device, options):
    belief = belief_of(observed(25, noise=0.02, device=device, **options))
    batch = promising(belief, HypervolumeImprovement(belief, rng()), 3)
    score, values = HypervolumeImprovement(belief, rng(), draws=1024, widening=1), joint_draws(belief, batch, 6000)
    m = belief.m
    losses = belief.warp.inverse(values.flatten(1)).view_as(values)[:m].masked_fill(~belief.limits.met(values), 1e9)
    reference = belief.warp.select(slice(m)).inverse(score.reference[:, None])[:, 0].tolist()
    gains = [
        moocore.hypervolume(draw, ref=reference) - moocore.hypervolume(draw[:-3], ref=reference)
        for draw in losses.permute(2, 1, 0).cpu().numpy()
    ]
    assert batch_value(score, batch) == pytest.approx(np.mean(gains), rel=0.06)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(2, 4), st.integers(1, 12), st.integers(0, 1000))
def test_open_boxes_are_what_the_hypervolume_leaves(m, count, seed):
    fronts = np.random.default_rng(seed).integers(0, 7, (count, 2, m)) / 5  # with ties, and points past the reference
    boxes = OpenBoxes(np.ones(m), 2)
    for losses in fronts:
        boxes.insert(losses)
    volumes = (boxes.upper - boxes.lower.clip(0)).prod(-1)
    for front in range(2):
        expected = 1 - moocore.hypervolume(fronts[:, front], ref=np.ones(m))
        assert volumes[boxes.front == front].sum().item() == pytest.approx(expected)


def test_parego_matches_monte_carlo(device):
    belief = belief_of(observed(20, noise=0.02, device=device, **TWO))
    score = ParEGO(belief, rng(), draws=512)
    points = promising(belief, score, 3)
    scalars = score.scaled(joint_draws(belief, points, 100_000)).amax(0)
    expected = (scalars[:-3].amin(0).clamp_max(0) - scalars[-3:]).clamp_min(0).mean(-1)
    torch.testing.assert_close(score(points).exp(), expected, rtol=0.1, atol=0)


def test_expected_drop_matches_monte_carlo():
    source = rng()
    intercepts, slopes = source.normal(size=(2, 6, 5))
    slopes[:, 1] = slopes[:, 0]
    lines = intercepts[..., None] + slopes[..., None] * source.normal(size=400_000)
    expected = intercepts.min(1) - lines.min(1).mean(-1)
    assert expected_drop(torch.tensor(intercepts), torch.tensor(slopes)).numpy() == pytest.approx(expected, abs=0.01)


def test_knowledge_gradient_is_expected_improvement_without_noise(device):
    belief = belief_of(observed(25, device=device))
    points = promising(belief, improvement := ExpectedImprovement(belief, rng(), draws=512, widening=1), 3)
    torch.testing.assert_close(KnowledgeGradient(belief, rng())(points), improvement(points), atol=0.3, rtol=0)


def test_confidence_bound_ranks_by_the_bound(device):
    belief = belief_of(observed(40, device=device))
    at = belief.gp.locate(points := random_points(belief, 200))
    bound = 2 * at.variance[0].sqrt() - at.mean[0]
    assert set(ConfidenceBound(belief, rng())(points).topk(3).indices.tolist()) <= set(bound.topk(4).indices.tolist())


def test_thompson_picks_each_point_as_often_as_it_is_the_best():
    belief = belief_of(observed(12))
    points = promising(belief, ExpectedImprovement(belief, rng()), 4)
    expected = np.bincount(joint_draws(belief, points, 50_000)[0, -4:].argmin(0), minlength=4) / 50_000
    score, picks = Thompson(belief, rng()), []
    for _ in range(1500):
        picks.append(score(points).argmax().item())
        score.add(points[:0])
    assert np.bincount(picks, minlength=4) / 1500 == pytest.approx(expected, abs=0.05)


def test_hedge_follows_the_best_arm_and_leaves_it_when_rewards_switch():
    first, second = np.tile([1.0, 0, 0, 0], (40, 1)), np.tile([0, 1.0, 0, 0], (15, 1))
    assert chances(first[:0]).tolist() == [0.25] * 4
    assert chances(first)[0] > 0.95 and chances(np.r_[first, second])[1] > 0.95


@pytest.mark.parametrize("m", [1, 2, 4])
def test_a_sieved_front_is_the_whole_front(m, device):
    losses = rng().integers(200, size=(SIEVED_ROWS + 5, m)).astype(float)  # with ties
    assert pareto_mask(torch.tensor(losses, device=device)).tolist() == undominated(losses).tolist()


@pytest.mark.parametrize("acquisition", ["qei", "thompson", "pesmoc"])
def test_remembering_the_pool_changes_no_batch(acquisition, monkeypatch):
    remembered = observed(30, acquisition=acquisition).ask(4)
    monkeypatch.setattr(Scorer, "reserve", lambda *_: None)
    assert [t.params for t in observed(30, acquisition=acquisition).ask(4)] == [
        pytest.approx(t.params) for t in remembered
    ]
