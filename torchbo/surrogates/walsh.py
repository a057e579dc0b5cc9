"""Sparse Walsh models of discrete spaces (Verel et al., 2018), fitted by sparse Bayesian learning (Tipping, 2001).

A model is a weighted sum of terms, and a term is a product of factors of different parameters. A bit has one factor,
−1 for its first value and +1 for its second. Shapes: n points, d parameters, f factors, t terms.
"""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchbo.space import Space
from torchbo.surrogates.roots import invert_lower
from torchbo.surrogates.tensors import upload
from torchbo.surrogates.walsh_factors import factor_count, factor_table

FIT_STEPS = 16
STRIDE = 0.75  # of a full fixed-point step, so that terms are not dropped before the others settle
INTERCEPT_VARIANCE = 10.0
LEAST_NOISE = 1e-5  # a variance, of targets whose own is 1
PRUNED = 1e-3  # a term is dropped when the results determine less than this share of its weight


class Basis:
    """All terms up to an order. Points are rows of levels, counted from 0.

    A *setting* is one level of one parameter. Factor f is the constant 1, and pads the terms of lower order.
    """

    def __init__(self, space: Space, order: int, device: str) -> None:
        self._space = space
        tables = [factor_table(parameter.axis) for parameter in space.parameters.values()]
        levels, counts = np.array([table.shape for table in tables]).T
        self._first_factor, f = counts.cumsum() - counts, int(counts.sum())
        owned = [range(first, first + count) for first, count in zip(self._first_factor, counts, strict=True) if count]
        terms = [
            (*term, *[f] * (order - size))
            for size in range(1, order + 1)
            for parameters in itertools.combinations(owned, size)
            for term in itertools.product(*parameters)
        ]
        self.terms = torch.tensor(terms, device=device).view(-1, order)  # t x order
        self.orders = (self.terms < f).sum(1)
        self.factor_owner = torch.tensor([*np.arange(len(space)).repeat(counts), len(space)], device=device)
        self.setting_owner = torch.tensor(np.arange(len(space)).repeat(levels), device=device)
        self.first_setting = torch.tensor(levels.cumsum() - levels, device=device)
        table = torch.block_diag(*(upload(table, "cpu") for table in tables)).to(device)
        self.table = torch.cat([table, table.new_zeros(len(table), 1)], 1)  # settings x (f + 1)

    def factors(self, levels: Tensor) -> Tensor:
        """n x d -> n x (f + 1)"""
        factors = self.table.new_zeros(len(levels), len(self.table)).scatter_(1, levels + self.first_setting, 1.0)
        factors = factors @ self.table
        factors[:, -1] = 1
        return factors

    def values(self, levels: Tensor, rows: Tensor) -> Tensor:
        """Of the terms in these rows: n x rows."""
        factors = self.factors(levels).T.contiguous()
        return functools.reduce(torch.mul, (factors[column] for column in self.terms[rows].T)).T

    def neighbours(self, levels: Tensor) -> Tensor:
        """n x d -> n x settings x d: where each setting would take each point."""
        settings = torch.arange(len(self.table), device=levels.device)
        moved = levels[:, None].repeat(1, len(settings), 1)
        moved[:, settings, self.setting_owner] = settings - self.first_setting[self.setting_owner]
        return moved

    def label(self, row: int) -> str:
        """Each factor as the test under which it is positive."""
        parts = []
        for factor in self.terms[row, : int(self.orders[row])].tolist():
            name, parameter = list(self._space.parameters.items())[column := int(self.factor_owner[factor])]
            axis, level = parameter.axis, factor - int(self._first_factor[column])
            sign = ">" if axis.ordered and factor_count(axis) > 1 else "="
            parts.append(f"{name}{sign}{parameter.value(axis.low + level + (factor_count(axis) == 1))}")
        return " × ".join(parts)


class Relevance(NamedTuple):
    """The terms that matter, with the prior variances of their weights, for targets of variance 1."""

    rows: Tensor
    variances: Tensor
    noise: Tensor


def _cholesky(scaled: Tensor, noise: Tensor) -> Tensor:
    """Of the targets' covariance."""
    covariance = (scaled @ scaled.T).add_(INTERCEPT_VARIANCE)
    covariance.diagonal().add_(noise)
    return torch.linalg.cholesky_ex(covariance)[0]  # the noise keeps it positive definite


def fit_relevance(basis: Basis, levels: Tensor, targets: Tensor, order: int) -> Relevance:
    """Raises the evidence by fixed-point steps, from a prior that gives each order an equal share of the variance.

    Unlike the LASSO it has no penalty to cross-validate, and leaves a posterior to draw from.
    """
    rows = (basis.orders <= order).nonzero()[:, 0]
    values, orders = basis.values(levels, rows), basis.orders[rows]
    variances, noise = 1 / (order * orders.bincount()[orders].to(targets)), targets.new_tensor(0.1)
    for _ in range(FIT_STEPS):
        root = invert_lower(_cholesky(values * variances.sqrt(), noise))
        alpha = root.T @ (root @ targets)
        determined = variances * (root @ values).square_().sum(0)
        weights = variances * (alpha @ values)
        updated = weights.square() / determined.clamp_min(1e-300)
        variances = variances ** (1 - STRIDE) * updated**STRIDE
        noise = (noise * alpha.square().sum() / root.square().sum()).clamp_min(LEAST_NOISE)
        kept = ((determined > PRUNED) | (basis.orders[rows] == 1)).nonzero()[:, 0]
        rows, values, variances = rows[kept], values[:, kept], variances[kept].clamp(1e-12, 100)
    return Relevance(rows, variances, noise)


@dataclass(frozen=True)
class Posterior:
    """The Gaussian over the relevant terms' weights."""

    relevance: Relevance
    values: Tensor  # n x rows
    targets: Tensor
    cholesky: Tensor

    @classmethod
    def given(cls, basis: Basis, relevance: Relevance, levels: Tensor, targets: Tensor) -> "Posterior":
        values = basis.values(levels, relevance.rows)
        return cls(relevance, values, targets, _cholesky(values * relevance.variances.sqrt(), relevance.noise))

    def _weights(self, targets: Tensor) -> Tensor:
        """k x n -> k x rows"""
        return self.relevance.variances * (torch.cholesky_solve(targets.T, self.cholesky).T @ self.values)

    @property
    def mean(self) -> Tensor:
        return self._weights(self.targets[None])[0]

    def draw(self, count: int, rng: np.random.Generator) -> Tensor:
        """count x rows: prior draws, each corrected by what it fails to explain."""
        (n, t), device = self.values.shape, self.targets.device
        weights, noise, intercept = upload(rng.standard_normal((count, t + n + 1)), device).split([t, n, 1], 1)
        weights = weights * self.relevance.variances.sqrt()
        imagined = (
            intercept * math.sqrt(INTERCEPT_VARIANCE) + weights @ self.values.T + noise * self.relevance.noise.sqrt()
        )
        return weights + self._weights(self.targets - imagined)
