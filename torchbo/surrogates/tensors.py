"""Moves values between the host and a model's device."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from torchbo.coding import Coding
from torchbo.devices import chunk_rows
from torchbo.pareto import spread_out, undominated
from torchbo.space import Space

SIEVED_ROWS = 20_000


def upload(values: Any, device: torch.device | str, dtype: torch.dtype | None = None) -> Tensor:
    """Without waiting for the work that the device has queued, as `torch.tensor` and indexing by a list would."""
    tensor = values if torch.is_tensor(values) else torch.as_tensor(values, dtype=dtype, device="cpu")
    return tensor.to(device, dtype, non_blocking=True)


def torch_coding(space: Space, device: torch.device | str) -> Coding:
    return Coding(space, torch, partial(upload, device=torch.device(device)))


def pareto_mask(losses: Tensor) -> Tensor:
    """Which rows, of c x m, no other row beats. Of equal rows, the first."""
    if len(losses) < SIEVED_ROWS:
        return upload(undominated(losses.cpu().numpy()), losses.device)
    # The front of a sample beats nearly all rows, so only the few that are left go to the host.
    sample, rows = losses[:: len(losses) // 1024], torch.arange(len(losses), device=losses.device)
    front = sample[pareto_mask(sample)]
    for rival in front[upload(spread_out(front.cpu().numpy(), 8), losses.device)].flip(0):
        rows = rows[(losses[rows] <= rival).any(1)]
    left = upload(undominated(losses[rows].cpu().numpy()), losses.device)
    return left.new_zeros(len(losses)).index_copy_(0, rows, left)


def in_chunks(function: Callable[[Tensor], tuple[Tensor, ...]], points: Tensor, entries: int) -> tuple[Tensor, ...]:
    """The function's results, each b x c x ..., at any number of points that each take `entries` of memory."""
    if len(points) <= (size := chunk_rows(points.device, entries)):
        return function(points)
    wholes: tuple[Tensor, ...] = ()
    for start in range(0, len(points), size):
        parts = function(points[start : start + size])
        wholes = wholes or tuple(part.new_empty(len(part), len(points), *part.shape[2:]) for part in parts)
        for whole, part in zip(wholes, parts, strict=True):
            whole[:, start : start + size] = part
    return wholes
