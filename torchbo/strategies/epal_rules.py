"""The rules of ε-PAL (Zuluaga, Krause and Püschel, 2016), on boxes of losses. Shapes: c designs, m objectives."""

import math

import torch
from torch import Tensor

from torchbo.devices import chunk_rows
from torchbo.surrogates.tensors import pareto_mask

UNCLASSIFIED, PARETO, DISCARDED = range(3)
LABELS = ("unclassified", "pareto", "discarded")


def beta(m: int, designs: int, step: int, delta: float, scale: float) -> float:
    """The square of the intervals' half-width in deviations. At scale 1 all hold with probability 1 − δ."""
    return scale * 2 * math.log(m * designs * math.pi**2 * (step + 1) ** 2 / (6 * delta))


def interval(centre: Tensor, deviation: Tensor, reach: float) -> tuple[Tensor, Tensor, Tensor]:
    """Its low end, centre and high end, where `reach` is √β."""
    return centre - reach * deviation, centre, centre + reach * deviation


def dominated(losses: Tensor, rivals: Tensor, own: Tensor | None = None) -> Tensor:
    """Which rows of `losses` some rival dominates. `own` gives each row the rival that does not count against it."""
    # Most rows fall to the rivals' front, so it goes first, and only the few survivors meet the rest.
    front = pareto_mask(rivals)
    order = front.nonzero()[:, 0] if own is None else front.argsort(descending=True, stable=True)
    standing, start = torch.arange(len(losses), device=losses.device), 0
    while start < len(order) and len(standing):
        block = order[start : (start := start + chunk_rows(losses.device, len(standing) // 4, least=1))]
        columns = list(zip(rivals[block].T, losses[standing].T[..., None], strict=True))
        beats = torch.stack([rival < loss for rival, loss in columns]).any(0)
        for rival, loss in columns:
            beats &= rival <= loss
        if own is not None:
            beats &= own[standing, None] != block
        standing = standing[~beats.any(1)]
    return torch.ones(len(losses), dtype=torch.bool, device=losses.device).index_fill_(0, standing, False)


def classify(best: Tensor, worst: Tensor, tolerance: Tensor, labels: Tensor, feasible: Tensor) -> Tensor:
    """One round, which labels some of the unclassified designs. Each design's losses lie from `best` to `worst`.

    Only a design known to be `feasible` can discard another or become Pareto, but any can keep one from becoming so.
    """
    labels, assured = labels.clone(), worst - tolerance

    def discard(rows: Tensor, by: Tensor) -> None:
        labels[rows[dominated(best[rows], assured[by])]] = DISCARDED

    discard((labels == UNCLASSIFIED).nonzero()[:, 0], by=labels == PARETO)
    contenders = ((labels != DISCARDED) & feasible).nonzero()[:, 0]
    pessimistic_front = contenders[pareto_mask(worst[contenders])]
    discard((labels == UNCLASSIFIED).index_fill_(0, pessimistic_front, False).nonzero()[:, 0], by=pessimistic_front)
    alive = (labels != DISCARDED).nonzero()[:, 0]
    places = ((labels[alive] == UNCLASSIFIED) & feasible[alive]).nonzero()[:, 0]
    labels[alive[places[~dominated(assured[alive[places]], best[alive], own=places)]]] = PARETO
    return labels


def widest(widths: Tensor, eligible: Tensor) -> int | None:
    """The eligible design whose box has the longest diagonal."""
    # Past the last design stands one that wins only if none is eligible.
    lengths = torch.nn.functional.pad(widths.norm(dim=1).masked_fill(~eligible, -2), (0, 1), value=-1)
    return row if (row := int(lengths.argmax())) < len(widths) else None
