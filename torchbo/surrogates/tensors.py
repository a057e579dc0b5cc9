"""Moves values between the host and a model's device."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from torchbo.coding import Coding
from torchbo.devices import chunk_rows
from torchbo.pareto import undominated
from torchbo.space import Space


def upload(values: Any, device: torch.device | str, dtype: torch.dtype | None = None) -> Tensor:
    """Without waiting for the work that the device has queued, as `torch.tensor` and indexing by a list would."""
    tensor = values if torch.is_tensor(values) else torch.as_tensor(values, dtype=dtype, device="cpu")
    return tensor.to(device, dtype, non_blocking=True)


def torch_coding(space: Space, device: torch.device | str) -> Coding:
    return Coding(space, torch, partial(upload, device=torch.device(device)))


def pareto_mask(losses: Tensor) -> Tensor:
    """Which rows, of c x m, no other row beats. Of equal rows, the first."""
    return upload(undominated(losses.cpu().numpy()), losses.device)


def in_chunks(function: Callable[[Tensor], tuple[Tensor, ...]], points: Tensor, entries: int) -> tuple[Tensor, ...]:
    """The function's results, each b x c x ..., at any number of points that each take `entries` of memory."""
    if len(points) <= (size := chunk_rows(points.device, entries)):
        return function(points)
    return tuple(torch.cat(parts, 1) for parts in zip(*map(function, points.split(size)), strict=True))
