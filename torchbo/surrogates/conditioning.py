"""From results and hyperparameters to a posterior: the exact one, or a sparse one for many results."""

import torch
from torch import Tensor

from torchbo.devices import chunk_rows, sizes
from torchbo.surrogates.fitting import LENGTHSCALES, NOISE, VARIANCES, Data, best_constant
from torchbo.surrogates.gp import GP, LEAST_VARIANCE, Moments
from torchbo.surrogates.kernel import Features, Kernel
from torchbo.surrogates.roots import Root, invert_lower

INDUCING_JITTER = 1e-8  # of the signal variance


def condition(features: Features, data: Data, hyperparameters: Tensor, earlier: GP | None = None) -> GP:
    """As much of an `earlier` GP's factor is reused as a new one would repeat, so that it changes no result.

    Where rounding leaves a covariance singular, its noise is raised until it is not.
    """
    kernel, noise = _unpack(features, hyperparameters)
    scaled = kernel.scale_features(data.features)
    while True:
        deviations = (noise * data.observed + data.known_noise).sqrt()
        start = _reusable(earlier, kernel, scaled, deviations)
        root, failed = _factor(kernel, scaled, deviations.square(), data.observed, start)
        if not failed.any():
            constant, whitened = best_constant(data, root)
            return GP(kernel, noise, constant, scaled, root, whitened, deviations)
        if noise.max() > kernel.signal.max():
            raise torch.linalg.LinAlgError("The covariance is singular even with more noise than signal.")
        noise = torch.where(failed[:, None], 8 * noise, noise)


def _unpack(features: Features, hyperparameters: Tensor) -> tuple[Kernel, Tensor]:
    values = hyperparameters.exp()
    return Kernel(features, values[:, LENGTHSCALES], values[:, VARIANCES]), values[:, NOISE, None]


def _reusable(earlier: GP | None, kernel: Kernel, scaled: Tensor, deviations: Tensor) -> Root:
    """The whole bands before the first result that differs."""
    band = sizes(scaled.device).band
    if earlier is None or earlier.sparse or earlier.scaled.device != scaled.device:
        return Root()
    n = min(len(earlier.root), scaled.shape[1]) // band * band
    if not n or len(earlier.noise) != len(scaled) or not earlier.kernel.variances.equal(kernel.variances):
        return Root()
    same = (earlier.scaled[:, :n] == scaled[:, :n]).all(-1) & (earlier.deviations[:, :n] == deviations[:, :n])
    return Root(earlier.root.bands[: int(same.all(0).cumprod(0).sum()) // band])


def _factor(kernel: Kernel, scaled: Tensor, noise: Tensor, observed: Tensor, root: Root) -> tuple[Root, Tensor]:
    """Extends a root to all the points, a band at a time, so that their whole covariance is never held.

    Also returns which boxes' covariances are singular. A result that a box lacks gets a row and a column of zeros.
    """
    failed, band = torch.zeros_like(noise[:, 0], dtype=torch.bool), sizes(scaled.device).band
    for start in range(len(root), scaled.shape[1], band):
        rows = slice(start, start + band)
        seen = observed[:, None, rows]
        prior = kernel(scaled[:, rows], scaled[:, : rows.stop]).mul_(seen.mT)
        whitened = root.whiten(prior[..., :start])
        left = torch.baddbmm(prior[..., start:] * seen + noise[:, rows].diag_embed(), whitened, whitened.mT, alpha=-1)
        cholesky, info = torch.linalg.cholesky_ex(left)
        root, failed = root.extended(whitened, invert_lower(cholesky) * seen), failed | (info != 0)
    return root, failed


def condition_sparsely(features: Features, data: Data, rows: Tensor, hyperparameters: Tensor) -> GP:
    """The FITC approximation (Snelson and Ghahramani, 2006), with the results in `rows` as its inducing points.

    Its cost is linear in the results. The posterior has the exact one's form, so the same code serves both.
    """
    kernel, noise = _unpack(features, hyperparameters)
    inducing, ones = kernel.scale_features(data.features[rows]), torch.ones_like(data.observed[:, rows])
    unmix, failed = _factor(kernel, inducing, INDUCING_JITTER * kernel.signal * ones, ones, Root())
    if failed.any():
        raise torch.linalg.LinAlgError("The covariance of the inducing points is singular.")
    # Weighted sums of products among each result's loadings, its target and a one.
    sums, size = ones.new_zeros(len(ones), len(rows) + 2, len(rows) + 2), chunk_rows(rows.device, ones.numel(), 256)
    for start in range(0, len(data.features), size):
        chunk = data.take(slice(start, start + size))
        loadings = unmix.whiten(kernel(kernel.scale_features(chunk.features), inducing))
        unexplained = (kernel.signal - loadings.square().sum(-1)).clamp_min(0)
        weights = chunk.observed / (noise * chunk.observed + chunk.known_noise + unexplained)
        terms = torch.cat([loadings, torch.stack([chunk.targets, chunk.observed], -1)], -1)
        sums = sums.baddbmm((terms * weights[..., None]).mT, terms)
    gains, directions = torch.linalg.eigh(sums[:, :-2, :-2])
    gains = gains.clamp_min(1e-12)
    pulls = sums[:, -2:, :-2] @ directions / (1 + gains).sqrt()[:, None]
    with_targets, with_ones = (sums[:, -1:, -2:] - pulls[:, 1:] @ pulls.mT).unbind(-1)
    constant = with_targets / with_ones
    root = Root((unmix.weigh((gains / (1 + gains)).sqrt()[..., None] * directions.mT),))
    whitened = (pulls[:, 0] - constant * pulls[:, 1]) / gains.sqrt()
    return GP(kernel, noise, constant, inducing, root, whitened, (1 + gains).rsqrt(), sparse=True)


def given_first(gp: GP, data: Data, count: int) -> GP:
    """The exact GP of the earliest results alone, with the same kernel, noise and constant."""
    data, scaled = data.take(slice(count)), gp.scaled[:, :count]
    noise = gp.noise * data.observed + data.known_noise
    root = _factor(gp.kernel, scaled, noise, data.observed, Root())[0]
    whitened = root.whiten((data.targets - gp.constant)[:, None])[:, 0]
    return GP(gp.kernel, gp.noise, gp.constant, scaled, root, whitened, noise.sqrt())


def moments_at_results(gp: GP, points: Tensor, data: Data) -> Moments:
    """Where an exact GP has every result, they follow from its factor, with no pass through the kernel."""
    if gp.sparse or not data.complete:
        return gp.moments(points)
    noise = gp.deviations.square()
    variance = noise - noise.square() * gp.root.precisions()
    return Moments(data.targets - noise * gp.weights, variance.clamp_min(LEAST_VARIANCE))
