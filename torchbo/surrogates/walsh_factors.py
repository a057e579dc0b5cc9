"""The factors that a Walsh model has for each kind of parameter. Loads no torch, so a model can be sized at once."""

import numpy as np

from torchbo.parameters import Axis
from torchbo.space import Space


def factor_count(axis: Axis) -> int:
    """An ordered parameter has a step between each two levels. A category has a factor for each value."""
    levels = int(axis.high - axis.low) + 1
    return levels - 1 if axis.ordered or levels <= 2 else levels


def term_count(space: Space, order: int) -> int:
    counts = [1] + [0] * order
    for parameter in space.parameters.values():
        for size in range(order, 0, -1):
            counts[size] += counts[size - 1] * factor_count(parameter.axis)
    return sum(counts[1:])


def factor_table(axis: Axis) -> np.ndarray:
    """levels x factors, each with mean 0 and variance 1 over the levels."""
    levels, count = np.arange(int(axis.high - axis.low) + 1)[:, None], factor_count(axis)
    holds = (levels == np.arange(count) if count == len(levels) else levels > np.arange(count)).astype(float)
    return (holds - holds.mean(0)) / holds.std(0)
