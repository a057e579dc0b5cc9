"""The designs that ε-PAL classifies, and what has been measured of them. Shapes: c designs, b metrics."""

from typing import NamedTuple

import numpy as np
import pandas
import torch
from torch import Tensor

from torchbo.history import History
from torchbo.space import Space
from torchbo.surrogates.tensors import torch_coding, upload


class Designs:
    """A pool's distinct rows, or a sample of the space that the seed fixes. Other configurations tried join them."""

    def __init__(self, space: Space, count: int, seed: int, device: str) -> None:
        self.coding, self.device = torch_coding(space, device), device
        nothing = torch.empty(0, dtype=torch.int64, device=device)
        listed = self.coding.pool[0] if space.pool else self.coding.sample(count, nothing, np.random.default_rng(seed))
        self._keys, self._design_of_row = self.coding.keys(listed).unique(return_inverse=True)
        self._points = listed.new_empty(len(self._keys), len(space)).index_copy_(0, self._design_of_row, listed)

    def including(self, history: History) -> tuple[Tensor, Tensor]:
        """All designs, c x d, and the row among them of each trial inside the space."""
        coding = self.coding
        tried = coding.points(history.numbers)
        keys = coding.keys(tried)
        rows = torch.searchsorted(self._keys, keys).clamp_max(len(self._keys) - 1)
        if not (others := self._keys[rows] != keys).any():
            return self._points, rows
        distinct, places = keys[others].unique(return_inverse=True)
        rows[others] = len(self._keys) + places
        extra = tried.new_empty(len(distinct), tried.shape[1]).index_copy_(0, places, tried[others])
        return torch.cat([self._points, extra]), rows

    def to_dataframe(self, history: History) -> tuple[pandas.DataFrame, np.ndarray]:
        """The pool as it was given, or all designs; and the design in each of its rows."""
        if pool := self.coding.space.pool:
            return pool.to_dataframe(), self._design_of_row.cpu().numpy()
        points, rows = self.including(history)
        configurations = self.coding.decode(points)
        for row, trial in zip(rows.tolist(), history.inside, strict=True):
            configurations[row] = trial.configuration  # to the last digit
        return pandas.DataFrame(configurations, columns=list(self.coding.space.parameters)), np.arange(len(points))


class Measured(NamedTuple):
    rows: Tensor  # the designs with a result
    values: Tensor  # b x rows, NaN where a metric is missing
    errors: Tensor  # b x rows


def measurements(history: History, rows: Tensor) -> Measured:
    """Several results of a design are averaged. The error is the stated one, or that of their scatter if it is more."""
    values, stated = (upload(table, rows.device).T for table in (history.values, history.errors))
    designs, places = rows.unique(return_inverse=True)

    def total(terms: Tensor) -> Tensor:
        return values.new_zeros(len(values), len(designs)).index_add_(1, places, terms.nan_to_num(0.0))

    count = total(values.isfinite().to(values))
    mean = total(values) / count
    scatter = total((values - mean[:, places]).square()) / (count * (count - 1)).clamp_min(1)
    return Measured(designs, mean, scatter.maximum(total(stated.square()) / count.square()).sqrt())
