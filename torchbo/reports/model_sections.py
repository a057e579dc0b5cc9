"""The sections of a report that rest on the surrogate."""

import itertools
from collections.abc import Iterator

import numpy as np

from torchbo.reports import model_charts
from torchbo.reports.blocks import Block, Group, Table, Text, drawn
from torchbo.reports.model import Calibration, Model

MOST_SLICES = 12


def model_sections(model: Model, calibrations: dict[str, Calibration]) -> Iterator[Group]:
    goals = model.history.goals
    bars = {f"importance/{name}": model_charts.importance(model, box) for box, name in enumerate(goals.objectives)}
    about = (
        "Sobol indices of the model: the share of its variation over the whole space that each parameter causes, "
        "alone and together with others. A wide range with a bad end makes a parameter important."
    )
    yield Group("Importance", [Text(about), *drawn(bars), *_landscape(model)])

    views = [Group(name, _views(model, box), folded=box > 0) for box, name in enumerate(goals.metrics)]
    about = (
        "The model's prediction and its 95% interval as one parameter varies, the most important first. The others "
        "stay as in the best trial, the orange dot. In the maps two vary, and yellow is better."
    )
    yield Group("Model", [Text(about), *(views if len(views) > 1 else views[0].blocks)])

    about = "Each result against its prediction from all the others. A good model's points lie on the diagonal."
    rows = [[name, len(c.observed), _rounded(c.explained), f"{c.covered:.0%}"] for name, c in calibrations.items()]
    charts = {f"calibration/{name}": model_charts.calibration(found, name) for name, found in calibrations.items()}
    table = Table(["metric", "results", "leave-one-out R²", "inside the 95% interval"], rows)
    yield Group("Calibration", [Text(about), table, *drawn(charts)])


def _rounded(value: float) -> float | None:
    return round(float(value), 2) if np.isfinite(value) else None


def _landscape(model: Model) -> list[Block]:
    goals, found = model.history.goals, model.landscape
    names = list(goals.objectives)
    about = (
        "The model's landscape, along random walks that change one parameter a step. A short correlation length "
        "means rugged; neutral steps change the prediction by under 1% of its standard deviation."
    )
    rows = [
        [
            name,
            _rounded(found.autocorrelation[box]),
            _rounded(found.correlation_length[box]),
            f"{found.neutrality[box]:.0%}",
        ]
        for box, name in enumerate(names)
    ]
    blocks: list[Block] = [
        Text(about),
        Table(["objective", "autocorrelation", "correlation length", "neutral steps"], rows),
    ]
    rows = []
    for first, second in itertools.combinations(range(len(names)), 2):
        correlation = found.rank_correlation[first, second]
        agreement = correlation * goals.signs[first] * goals.signs[second]
        verdict = "improve together" if agreement > 0.3 else "conflict" if agreement < -0.3 else "little related"
        rows.append([f"{names[first]} and {names[second]}", _rounded(correlation), verdict])
    return blocks + [Table(["objectives", "rank correlation", "over the whole space"], rows)] * bool(rows)


def _views(model: Model, box: int) -> list[Block]:
    space, goals = model.history.space, model.history.goals
    metric, is_objective = goals.metrics[box], box < len(goals.objectives)
    shares = dict(zip(space.parameters, model.importance.total[:, box if is_objective else 0], strict=True))
    varied = (name for name, parameter in space.parameters.items() if parameter.axis.high > parameter.axis.low)
    names = sorted(varied, key=lambda name: -shares[name])[:MOST_SLICES]
    slices = {f"slice/{metric}/{name}": model_charts.along(model, box, name) for name in names}
    model_charts.share_scale(list(slices.values()))
    maps = (model_charts.over_pair(model, box, list(pair)) for pair in itertools.combinations(names, 2) if is_objective)
    pair = dict(zip([f"pair/{metric}", f"pair_uncertainty/{metric}"], next(filter(None, maps), ()), strict=False))
    return [*drawn(slices, small=True), *drawn(pair)]
