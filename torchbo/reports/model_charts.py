"""Charts of what the surrogate believes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from torchbo.parameters import Choice, Int
from torchbo.reports.charts import (
    BLUE,
    GREY,
    ORANGE,
    PALE_BLUE,
    Chart,
    chart,
    dots,
    hover,
    label,
    line,
    log_scale,
    metric_axis,
    spans_decades,
    titled,
    whiskers,
)
from torchbo.reports.summary import show
from torchbo.trial import Trial

if TYPE_CHECKING:
    from torchbo.reports.model import Calibration, Model

MOST_BARS = 20
_DOUBT = [[0, "#ffffff"], [1, "#4a6078"]]
_ALONG, _ACROSS = 64, 32  # values of a parameter in a slice, and on each side of a pair


@dataclass(frozen=True)
class Ruler:
    """Values along one parameter, and where they are drawn: a number at itself, a choice at its rank."""

    model: "Model"
    name: str
    most: int

    @property
    def column(self) -> int:
        return list(self.model.history.space.parameters).index(self.name)

    @property
    def numbers(self) -> np.ndarray:
        axis = self.model.coding.axes[self.column]
        numbers = (np.geomspace if axis.log else np.linspace)(axis.low, axis.high, self.most)
        if axis.real:
            return numbers
        return np.arange(axis.low, axis.high + 1) if axis.high - axis.low < self.most else np.unique(numbers.round())

    def place(self, numbers: Any) -> Any:
        parameter = self.model.history.space.parameters[self.name]
        return parameter.origin + numbers * parameter.step if isinstance(parameter, Int) else numbers

    @property
    def edges(self) -> np.ndarray:
        """Where the cell of each value ends and the next begins."""
        numbers, half = self.numbers, 0.5 * (not self.model.coding.axes[self.column].real)
        return self.place(np.r_[numbers[0] - half, (numbers[1:] + numbers[:-1]) / 2, numbers[-1] + half])

    @property
    def axis(self) -> dict[str, Any]:
        parameter, numbers = self.model.history.space.parameters[self.name], self.numbers
        if isinstance(parameter, Choice) or (isinstance(parameter, Int) and len(numbers) <= 8):
            ticks = numbers[:: 1 + len(numbers) // 16]
            texts = [label(show(parameter.value(number)), 16) for number in ticks]
            return titled(
                self.name, tickvals=self.place(ticks), ticktext=texts, showgrid=False, range=self.edges[[0, -1]]
            )
        return titled(self.name, **(log_scale(numbers) if parameter.axis.log else {}))


def importance(model: "Model", box: int) -> Chart:
    names, total, alone = (
        list(model.history.space.parameters),
        model.importance.total[:, box],
        model.importance.alone[:, box],
    )
    rows = np.argsort(-total, kind="stable")[:MOST_BARS]
    bars = {"type": "bar", "orientation": "h", "y": list(range(len(rows))), "hoverinfo": "x+name"}
    return chart(
        [
            bars | {"name": "alone", "x": alone[rows], "marker": {"color": BLUE}},
            bars | {"name": "with others", "x": (total - alone)[rows], "marker": {"color": "#9cc8e2"}},
        ],
        titled(f"share of the variance of {model.history.goals.metrics[box]}", 60, tickformat=".0%"),
        {"tickvals": bars["y"], "ticktext": [label(names[row], 36) + " " for row in rows], "autorange": "reversed"},
        barmode="stack",
        height=110 + 28 * len(rows),
    )


def anchor(model: "Model", box: int, names: list[str]) -> Trial | None:
    """Among the trials in which these parameters exist, the feasible one that is best in a metric.

    A metric that is only constrained is seen from the best trial in the first objective.
    """
    history, goals = model.history, model.history.goals
    box = box if box < (m := len(goals.objectives)) else 0
    ranked = [
        (trial.state != "completed", not goals.feasible(trial.metrics), losses[box], losses.tolist(), row)
        for row, (trial, losses) in enumerate(zip(history.inside, history.values[:, :m] * goals.signs, strict=True))
        if np.isfinite(losses[box]) and trial.params.keys() >= set(names)
    ]
    return history.inside[min(ranked)[-1]] if ranked else None


def _numbers(model: "Model", trial: Trial) -> np.ndarray:
    return np.array(model.history.space.numbers(trial.configuration), dtype=float)


def _star(model: "Model", trial: Trial, x: float, y: float) -> dict[str, Any]:
    texts = [hover(trial, model.history.goals.metrics)]
    return dots(f"trial {trial.number}", [x], [y], texts, color=ORANGE, size=11, line={"color": "white", "width": 1})


def along(model: "Model", box: int, name: str) -> Chart:
    """One parameter varies, and the others stay as in the best trial."""
    if not (best := anchor(model, box, [name])):
        return chart([], {}, {})
    ruler, metric, fixed = Ruler(model, name, _ALONG), model.history.goals.metrics[box], _numbers(model, best)
    numbers = np.tile(fixed, (len(ruler.numbers), 1))
    numbers[:, ruler.column] = ruler.numbers
    middle, low, high = model.predict(model.coding.points(numbers), box)
    axis, x = model.coding.axes[ruler.column], ruler.place(ruler.numbers)
    if not axis.ordered:
        traces = [
            dots("model", x, middle, color=BLUE) | {"error_y": whiskers(middle, low, high, BLUE), "hoverinfo": "y"}
        ]
    else:
        if not axis.real:
            x, (middle, low, high) = ruler.edges.repeat(2)[1:-1], (y.repeat(2) for y in (middle, low, high))
        band = line("95% interval", np.r_[x, x[::-1]], np.r_[low, high[::-1]], width=0)
        traces = [
            band | {"fill": "toself", "fillcolor": PALE_BLUE, "hoverinfo": "skip"},
            line("model", x, middle, color=BLUE),
        ]
    if metric in best.metrics:
        traces.append(_star(model, best, ruler.place(fixed[ruler.column]), best.metrics[metric]))
    return chart(traces, ruler.axis, metric_axis(metric, np.r_[low, high]), height=250, showlegend=False)


def share_scale(charts: list[Chart]) -> None:
    """Gives the slices of one metric one scale, so that a parameter that does not matter looks flat."""
    values = np.concatenate([trace["y"] for each in charts for trace in each["data"]] or [[]])
    middles = np.concatenate([trace["y"] for each in charts for trace in each["data"] if "fill" not in trace] or [[]])
    if not len(middles) or not np.ptp(values):
        return
    log = spans_decades(middles)
    ends = np.clip([values.min(), values.max()], middles.min() - np.ptp(middles), middles.max() + np.ptp(middles))
    ends = np.array([max(ends[0], middles.min() / 3), ends[1]]) if log else ends
    scale, ends = (log_scale(ends), np.log10(ends)) if log else ({"type": "linear"}, ends)
    for each in charts:
        kept = {
            key: value for key, value in each["layout"]["yaxis"].items() if key not in ("tickvals", "ticktext", "dtick")
        }
        each["layout"]["yaxis"] = kept | scale | {"range": ends + np.ptp(ends) * np.array([-0.06, 0.06])}


def over_pair(model: "Model", box: int, names: list[str]) -> tuple[Chart, Chart] | None:
    """The prediction and the width of its interval as two parameters vary. None if they never exist together."""
    if not (best := anchor(model, box, names)):
        return None
    across, up = (Ruler(model, name, _ACROSS) for name in names)
    history, fixed = model.history, _numbers(model, best)
    numbers = np.tile(fixed, (len(up.numbers), len(across.numbers), 1))
    numbers[..., across.column], numbers[..., up.column] = np.meshgrid(across.numbers, up.numbers)
    middle, low, high = model.predict(model.coding.points(numbers.reshape(-1, len(fixed))), box)
    ran = history.numbers[[trial.params.keys() >= set(names) for trial in history.inside]]
    marks = [
        dots("trials", *(r.place(ran[:, r.column]) for r in (across, up)), color="white", size=5, line={"width": 0.7}),
        _star(model, best, across.place(fixed[across.column]), up.place(fixed[up.column])),
    ]

    def picture(values: np.ndarray, title: str, colours: Any, reverse: bool) -> Chart:
        z, log = values.reshape(numbers.shape[:2]), spans_decades(values)
        bar: dict[str, Any] = {"title": {"text": label(title), "side": "right"}, "thickness": 12, "outlinewidth": 0}
        if log:
            ticks = np.linspace(np.log10(z.min()), np.log10(z.max()), 5)
            bar |= {"tickvals": ticks, "ticktext": [f"{float(f'{10**tick:.2g}'):g}" for tick in ticks]}
        heat = {"type": "heatmap", "x": across.edges, "y": up.edges, "z": np.log10(z) if log else z, "colorbar": bar}
        heat |= {"colorscale": colours, "reversescale": reverse, "hoverinfo": "text"}
        heat["hovertext"] = [[f"{value:.4g}" for value in row] for row in z]
        x, y = (
            r.axis | {"range": (np.log10 if r.axis.get("type") else np.array)(r.edges[[0, -1]])} for r in (across, up)
        )
        return chart([heat, *(mark | {"cliponaxis": False} for mark in marks)], x, y, showlegend=False, height=380)

    metric, minimised = history.goals.metrics[box], history.goals.signs[box] > 0
    return picture(middle, metric, "Viridis", minimised), picture(
        high - low, "width of the 95% interval", _DOUBT, False
    )


def calibration(found: "Calibration", metric: str) -> Chart:
    both = np.r_[found.observed, found.predicted]
    ends = [both.min(), both.max()]
    points = dots("results", found.observed, found.predicted, color=BLUE, size=6)
    x, y = (metric_axis(f"{word} {metric}", both) for word in ("observed", "predicted"))
    shown = np.log10(ends) if spans_decades(both) else np.array(ends)
    limits = {"range": shown + np.ptp(shown) * np.array([-0.08, 0.08])} if np.ptp(shown) else {}
    return chart(
        [
            line("perfect", ends, ends, color=GREY, dash="dash", width=1),
            points | {"error_y": whiskers(found.predicted, found.low, found.high, "rgba(0,114,178,0.25)")},
        ],
        x | limits,
        y | limits,
        showlegend=False,
    )
