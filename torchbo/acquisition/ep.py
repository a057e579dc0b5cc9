"""Expectation propagation for "these points are feasible, and nothing feasible dominates them".

Garrido-Merchán and Hernández-Lobato (2019, 2020). Each of s samples has n points, of which the first p are its
Pareto set. The first m of the b boxes are losses; the rest are slacks, feasible from zero up.

The factor Ω(i, j) says that point i does not feasibly dominate Pareto point j. It touches each box through one
scalar: loss(j) - loss(i), or slack(i). So a site is two numbers, and sites form tables of s x b x n x p. Pareto
points are feasible anyway, which frees the slack entries (j, j) for the factors that say so.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.special import log_ndtr

LEAST_VARIANCE = 1e-10  # of a difference, below which its two points count as one


class Factors(NamedTuple):
    """Which entries of the site tables belong to a factor."""

    m: int
    dominance: Tensor
    feasibility: Tensor


def build_factors(m: int, b: int, present: Tensor, p: int) -> Factors:
    """`present`, s x n, is false for the padding of small Pareto sets and for repeated points."""
    n, device = present.shape[-1], present.device
    i, j, box = torch.arange(n, device=device)[:, None], torch.arange(p, device=device), torch.arange(b, device=device)
    pairs, loss = present[..., None, :, None] & present[..., None, None, :p], (box < m)[:, None, None]
    return Factors(m, pairs & (i != j) & (loss | (i >= p)), pairs & (i == j) & ~loss)


def marginals(mean: Tensor, covariance: Tensor, m: int, p: int) -> tuple[Tensor, Tensor]:
    """The mean and variance of every site's scalar."""
    variance = covariance.diagonal(dim1=-2, dim2=-1)
    loss = (torch.arange(mean.shape[-2], device=mean.device) < m)[:, None, None]
    gap = variance[..., None, :p] - 2 * covariance[..., :p]
    return torch.where(loss, mean[..., None, :p] - mean[..., None], mean[..., None]), variance[..., None] + gap * loss


def log_normaliser(alpha: Tensor, used: Tensor) -> tuple[Tensor, Tensor]:
    """Ω's log Z = log(1 - Π Φ(α)) over the used boxes, by a sum without cancellation; and each log Φ(α)."""
    log_cdf = log_ndtr(alpha) * used
    terms = log_ndtr(-alpha) + log_cdf.cumsum(-3) - log_cdf
    return terms.masked_fill(~used, -1e300).logsumexp(-3, keepdim=True), log_cdf


def matched_sites(mean: Tensor, variance: Tensor, factors: Factors) -> tuple[Tensor, Tensor]:
    """Precisions τ and shifts ν that give these cavities their tilted moments. Unused entries get zero."""
    deviation = variance.sqrt()
    alpha = mean / deviation
    log_density = -0.5 * alpha.square() - 0.5 * math.log(2 * math.pi)
    log_z, log_cdf = log_normaliser(alpha, factors.dominance)
    log_rho = log_density + log_cdf.sum(-3, keepdim=True) - log_cdf - log_z
    rho = -log_rho.masked_fill(~factors.dominance, -math.inf).exp()
    if mean.shape[-3] > factors.m:
        own = alpha.diagonal(dim1=-2, dim2=-1)
        ratio = (log_density.diagonal(dim1=-2, dim2=-1) - log_ndtr(own)).exp()
        rho = torch.where(factors.feasibility, ratio[..., None, :], rho)
    kappa = rho * (alpha + rho)
    rest = (1 - kappa).clamp_min(1e-10)
    return kappa / (variance * rest), (rho / deviation + mean * kappa / variance) / rest


def without_ties(factors: Factors, variance: Tensor) -> Factors:
    """Drops each Ω whose two points coincide."""
    apart = (variance[..., : factors.m, :, :] > LEAST_VARIANCE).all(-3, keepdim=True)
    return factors._replace(dominance=factors.dominance & apart)


def site_precision(tau: Tensor, m: int) -> Tensor:
    """Λ, the sum of the sites' rank-one precisions: ... x b x n x n."""
    n, p = tau.shape[-2:]
    links = torch.nn.functional.pad(tau[..., :m, :, :], (0, n - p))
    links = links + links.mT
    return torch.cat([links.sum(-1).diag_embed() - links, tau[..., m:, :, :].sum(-1).diag_embed()], -3)


def _site_shift(nu: Tensor, m: int) -> Tensor:
    n, p = nu.shape[-2:]
    losses = torch.nn.functional.pad(nu[:, :m].sum(-2), (0, n - p)) - nu[:, :m].sum(-1)
    return torch.cat([losses, nu[:, m:].sum(-1)], 1)


def condition_on_fronts(
    mean: Tensor, covariance: Tensor, factors: Factors, tolerance: float = 1e-2, sweeps: int = 40
) -> tuple[Tensor, Tensor]:
    """Parallel EP, damped per sample. Returns G (s x b x n x n) and w (s x b x n x 1).

    Anywhere, the conditioned mean is μ + Σ(x, Z) w and the covariance Σ - Σ(x, Z) G Σ(Z, x'). A sample that has not
    converged after `sweeps` keeps its last valid sites.
    """
    m, p = factors.m, factors.dominance.shape[-1]
    identity = torch.eye(mean.shape[-1], dtype=mean.dtype, device=mean.device)
    factors = without_ties(factors, marginals(mean, covariance, m, p)[1])
    used = factors.dominance | factors.feasibility
    prior_deviation = covariance.diagonal(dim1=-2, dim2=-1).clamp_min(LEAST_VARIANCE).sqrt()
    root = torch.linalg.cholesky(covariance + LEAST_VARIANCE * identity)
    tau, nu = mean.new_zeros(2, *used.shape)
    now_mean, now_covariance = mean, covariance
    damping = mean.new_full((len(mean), 1, 1, 1), 0.5)
    for _ in range(sweeps):
        centre, variance = marginals(now_mean, now_covariance, m, p)
        variance = variance.clamp_min(LEAST_VARIANCE)
        cavity_precision = 1 / variance - tau
        improper = used & (cavity_precision <= 0)
        cavity_variance = 1 / cavity_precision.masked_fill(improper | ~used, 1.0)
        new_tau, new_nu = matched_sites(cavity_variance * (centre / variance - nu), cavity_variance, factors)
        step = damping * ~improper.any(1, keepdim=True)
        new_tau, new_nu = tau.lerp(new_tau, step), nu.lerp(new_nu, step)

        precision = site_precision(new_tau, m)
        cholesky, info = torch.linalg.cholesky_ex(identity + root.mT @ precision @ root)
        half = torch.linalg.solve_triangular(cholesky, root.mT, upper=False)
        new_covariance = half.mT @ half
        new_mean = mean + (new_covariance @ (_site_shift(new_nu, m)[..., None] - precision @ mean[..., None]))[..., 0]

        widths = [matrix.diagonal(dim1=-2, dim2=-1).abs().sqrt() for matrix in (now_covariance, new_covariance)]
        change = (((new_mean - now_mean).abs() + (widths[1] - widths[0]).abs()) / prior_deviation).amax((1, 2))
        valid = ((info == 0).all(1) & change.isfinite())[:, None, None, None]
        tau, nu = torch.where(valid, new_tau, tau), torch.where(valid, new_nu, nu)
        now_mean = torch.where(valid[..., 0], new_mean, now_mean)
        now_covariance = torch.where(valid, new_covariance, now_covariance)
        # The change is judged per unit of damping, so that a tiny step cannot pass for convergence.
        if (valid.flatten() & (change < tolerance * damping.flatten())).all():
            break
        damping = torch.where(valid, damping * 0.99, damping * 0.5)
    precision = site_precision(tau, m)
    pull = _site_shift(nu, m)[..., None] - precision @ mean[..., None]
    solved = torch.linalg.solve(identity + precision @ covariance, torch.cat([precision, pull], -1))
    return solved[..., :-1], solved[..., -1:]


def condition_batch(mean: Tensor, covariance: Tensor, m: int, present: Tensor, damping: float = 0.1) -> Tensor:
    """The covariance of a batch after one damped update of its own factors Ω.

    The moments cover the Pareto points and then the batch: ... x s x b x (p + q). `present` is s x p. Sites are
    clipped at zero, so the result is always positive definite.
    """
    n, p = mean.shape[-1], present.shape[-1]
    centre, variance = marginals(mean, covariance, m, p)
    factors = build_factors(m, mean.shape[-2], torch.nn.functional.pad(present, (0, n - p), value=True), p)
    own = factors.dominance & (torch.arange(n, device=mean.device) >= p)[:, None]
    factors = without_ties(Factors(m, own, torch.zeros_like(own)), variance)
    safe = variance.clamp_min(LEAST_VARIANCE).masked_fill(~factors.dominance, 1.0)
    tau = damping * matched_sites(centre, safe, factors)[0].clamp_min(0)
    identity = torch.eye(n, dtype=mean.dtype, device=mean.device)
    return torch.linalg.solve_ex(identity + covariance @ site_precision(tau, m), covariance[..., p:])[0][..., p:, :]
