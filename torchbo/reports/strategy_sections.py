"""The sections of a report that only some strategies have."""

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from torchbo.errors import ConfigError
from torchbo.reports.blocks import Group, Text, drawn
from torchbo.reports.charts import BLUE, GREY, ORANGE, RED, Chart, chart, dots, label, line, metric_axis, titled
from torchbo.study import Study

if TYPE_CHECKING:
    import pandas

MOST_BOXES, MOST_TERMS = 300, 15
_MOST_DOTS = 2_000
_LABELS = {"discarded": GREY, "unclassified": BLUE, "pareto": ORANGE}


def strategy_sections(study: Study) -> Iterator[Group]:
    objectives = list(study.goals.objectives)
    try:
        strategy = study.strategy
    except ConfigError as error:  # a stored study may name a module that is not installed here
        yield Group("Strategy", [Text(f"The strategy's own views are left out. {error}")])
        return
    if hasattr(strategy, "classify"):
        designs = study.classify()
        counts = {word: int((designs["label"] == word).sum()) for word in _LABELS}
        about = (
            f"Of {len(designs):,} designs, {counts['pareto']:,} are within ε of the front, {counts['discarded']:,} are "
            f"discarded and {counts['unclassified']:,} are unclassified. A design's true values probably lie in its "
            f"box, which shrinks to a point once it is measured. Up to {MOST_BOXES} boxes of each kind are drawn, and "
            "discarded designs as dots."
        )
        couples: list[tuple[str | None, str]] = [*itertools.combinations(objectives[:3], 2)] or [(None, objectives[0])]
        charts = {"/".join(filter(None, ["epal", *couple])): _boxes(designs, *couple) for couple in couples}
        yield Group("ε-PAL", [Text(about), *drawn(charts)])
    if hasattr(strategy, "largest_terms") and (terms := strategy.largest_terms(study.history, MOST_TERMS)):
        about = "The Walsh model's largest terms. A product is an interaction. Blue terms improve the objective."
        yield Group("Walsh terms", [Text(about), *drawn({"walsh": _terms(terms, objectives[0], study.goals.signs[0])})])


def _boxes(designs: "pandas.DataFrame", across: str | None, up: str) -> Chart:
    """With one objective, and so nothing `across`, a box is an interval at its design's row."""
    traces, rng, rows = [], np.random.default_rng(0), np.arange(len(designs))
    (left, right), (low, high) = (
        [designs[f"{name}_{end}"].to_numpy(float) if name else rows for end in ("low", "high")] for name in (across, up)
    )
    x, y = (left + right) / 2, (low + high) / 2
    for word, colour in _LABELS.items():
        shown = rng.permutation(rows[designs["label"] == word])[: _MOST_DOTS if word == "discarded" else MOST_BOXES]
        if word != "discarded":
            gap = np.full(len(designs), np.nan)
            corners = [np.c_[left, right, right, left, left, gap], np.c_[low, low, high, high, low, gap]]
            outline = line(word, *(side[shown].ravel() for side in corners), color=colour, width=1)
            traces.append(outline | {"opacity": 0.4, "hoverinfo": "skip", "legendgroup": word, "showlegend": False})
        texts = [f"design {row}" for row in shown]
        traces.append(dots(word, x[shown], y[shown], texts, color=colour, size=4) | {"legendgroup": word})
    first = metric_axis(across, np.r_[left, right]) if across else titled("design")
    return chart(traces, first, metric_axis(up, np.r_[low, high]), height=440)


def _terms(terms: list[tuple[str, float]], objective: str, sign: float) -> Chart:
    terms = [term for term in terms if abs(term[1]) >= 1e-3 * abs(terms[0][1])]
    weights, places = [weight for _, weight in terms], list(range(len(terms)))
    marker = {"color": [RED if sign * weight > 0 else BLUE for weight in weights]}
    return chart(
        [{"type": "bar", "orientation": "h", "x": weights, "y": places, "marker": marker, "hoverinfo": "x"}],
        titled(f"weight, in units of {objective}", 60, zeroline=True),
        {"tickvals": places, "ticktext": [label(name, 60) for name, _ in terms], "autorange": "reversed"},
        height=100 + 24 * len(terms),
    )
