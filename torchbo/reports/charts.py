"""What all charts share. A chart is plotly's plain description of a figure, far quicker to make than its objects."""

import html
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from torchbo.reports.summary import pairs
from torchbo.trial import Trial

Chart = dict[str, Any]
# They differ in lightness too, for readers who are colour-blind.
BLUE, ORANGE, GREEN, RED, GREY = "#0072b2", "#e69f00", "#009e73", "#b5223b", "#98a2ae"
PALE_BLUE = "rgba(0,114,178,0.16)"
_HOVER_LINES = 14


def label(text: str, most: int = 40) -> str:
    """Users' text, for plotly, which would otherwise draw the tags and links in it."""
    # Shortened in the middle, since Hydra's keys often differ only at their end.
    short = text if len(text) <= most else f"{text[: most // 3]}…{text[most // 3 + 1 - most :]}"
    return html.escape(short, quote=False)


def hover(trial: Trial, metrics: Sequence[str]) -> str:
    lines = [*pairs({name: trial.metrics[name] for name in metrics if name in trial.metrics}), *pairs(trial.params)]
    return "<br>".join([f"trial {trial.number}", *(label(line, 60) for line in lines[:_HOVER_LINES])])


def chart(traces: Iterable[dict[str, Any]], x: dict[str, Any], y: dict[str, Any], **layout: Any) -> Chart:
    axis = {"gridcolor": "#e8ebef", "zeroline": False, "automargin": True, "exponentformat": "e", "ticksuffix": " "}
    return {
        "data": [trace for trace in traces if len(trace["x"])],
        "layout": {
            "xaxis": axis | x,
            "yaxis": axis | y,
            "height": 340,
            "margin": {"l": 56, "r": 16, "t": 28, "b": 44},
            "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#27313c"},
            "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "traceorder": "normal"},
            "plot_bgcolor": "white",
            "hovermode": "closest",
        }
        | layout,
    }


def titled(name: str, most: int = 34, **more: Any) -> dict[str, Any]:
    return {"title": {"text": label(name, most), "standoff": 8, "font": {"size": 12}}} | more


def spans_decades(values: Any) -> bool:
    values = np.asarray(values, dtype=float)
    values = values[np.isfinite(values)]
    return bool(len(values) and values.min() > 0 and values.max() / 50 > values.min())


def log_scale(values: Any) -> dict[str, Any]:
    """With whole numbers at its ticks, where plotly would write a bare 2 and 5 between the powers of ten."""
    values = np.asarray(values, dtype=float)
    low, high = np.log10([np.nanmin(values), np.nanmax(values[np.isfinite(values)])])
    if not 1 < high - low < 3:
        return {"type": "log"} | ({"dtick": int((high - low) // 6) + 1} if high - low >= 3 else {})
    ticks = [float(f"{digit}e{power}") for power in range(int(low) - 2, int(high) + 2) for digit in (1, 3)]
    return {"type": "log", "tickvals": ticks, "ticktext": [f"{tick:g}" for tick in ticks]}


def metric_axis(name: str, values: Any) -> dict[str, Any]:
    """On a log scale where a few bad results would flatten all the others."""
    return titled(name, **(log_scale(values) if spans_decades(values) else {"type": "linear"}))


def dots(name: str, x: Any, y: Any, texts: Any = None, **marker: Any) -> dict[str, Any]:
    marker = {"size": 7 if len(x) < 500 else 4} | marker
    told = {"hoverinfo": "x+y"} if texts is None else {"hovertext": texts, "hoverinfo": "text"}
    return {"type": "scatter", "mode": "markers", "name": name, "x": x, "y": y, "marker": marker} | told


def line(name: str, x: Any, y: Any, **style: Any) -> dict[str, Any]:
    return {"type": "scatter", "mode": "lines", "name": name, "x": x, "y": y, "line": style, "hoverinfo": "x+y"}


def whiskers(middle: np.ndarray, low: np.ndarray, high: np.ndarray, colour: str) -> dict[str, Any]:
    return {"array": high - middle, "arrayminus": middle - low, "color": colour, "thickness": 1.5, "width": 0}
