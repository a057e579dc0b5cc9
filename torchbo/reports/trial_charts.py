"""Charts of what the trials showed. They need no model."""

import heapq
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from torchbo.history import History
from torchbo.reports.charts import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    RED,
    Chart,
    chart,
    dots,
    hover,
    label,
    line,
    metric_axis,
    titled,
)
from torchbo.reports.summary import show
from torchbo.trial import Prediction, Trial

MOST_CURVES = 150
_CURVE_POINTS = 200
_HYPERVOLUME_POINTS, _HYPERVOLUME_OBJECTIVES = 100, 5
_STATE_COLOURS = {"completed": BLUE, "stopped": GREY, "failed": RED, "running": GREEN}


class TrialCharts:
    def __init__(self, history: History) -> None:
        self._trials, self._goals = history.trials, history.goals
        self.front = history.pareto_front()
        winners, results = {trial.number for trial in self.front}, history.results
        others = [trial for trial in results if trial.number not in winners]
        self._feasible = [trial for trial in results if self._goals.feasible(trial.metrics)]
        unmeasured = [t for t in others if not (self._goals.feasible(t.metrics) or self._goals.violated(t.metrics))]
        self._kinds: list[tuple[str, list[Trial], dict[str, Any]]] = [
            (
                "stopped early",
                [t for t in self._trials if t.state == "stopped"],
                {"color": GREY, "symbol": "diamond-open"},
            ),
            ("constraint not measured", unmeasured, {"color": GREY, "symbol": "circle-open"}),
            (
                "infeasible",
                [t for t in others if self._goals.violated(t.metrics)],
                {"color": RED, "symbol": "x-thin-open"},
            ),
            ("completed", [t for t in others if self._goals.feasible(t.metrics)], {"color": BLUE, "opacity": 0.55}),
            (
                "best" if len(self._goals.objectives) == 1 else "Pareto front",
                self.front,
                {"color": ORANGE, "size": 10 if len(self.front) < 30 else 6},
            ),
        ]
        self._hovers = {t.number: hover(t, self._goals.metrics) for _, trials, _ in self._kinds for t in trials}

    def _scatter(self, across: str | None, up: str) -> list[dict[str, Any]]:
        """One trace for each kind of trial. With no metric `across`, against the trials' numbers."""
        traces = []
        for kind, trials, marker in self._kinds:
            trials = [trial for trial in trials if {across or up, up} <= trial.metrics.keys()]
            x = [trial.metrics[across] if across else trial.number for trial in trials]
            y, texts = [trial.metrics[up] for trial in trials], [self._hovers[trial.number] for trial in trials]
            traces.append(dots(kind, x, y, texts, **marker))
        return traces

    def _trial_axis(self) -> dict[str, Any]:
        return titled("trial", **({"dtick": 1} if len(self._trials) < 10 else {}))

    def progress(self, name: str) -> Chart:
        traces, sign = self._scatter(None, name), self._goals.signs[list(self._goals.objectives).index(name)]
        usable = [trial for trial in self._feasible if name in trial.metrics]
        if usable:
            best = sign * np.minimum.accumulate([sign * trial.metrics[name] for trial in usable])
            x = [*(trial.number for trial in usable), self._trials[-1].number]
            traces.insert(
                -1, line("best so far", x, [*best, best[-1]], color=ORANGE, shape="hv") | {"hoverinfo": "skip"}
            )
        return chart(traces, self._trial_axis(), metric_axis(name, _column(traces, "y")))

    def hypervolume(self) -> Chart:
        """As a share of the present one, up to the thresholds or to a little beyond the typical result."""
        import moocore

        goals = self._goals
        usable = [trial for trial in self._feasible if goals.objectives.keys() <= trial.metrics.keys()]
        if not usable or len(goals.objectives) > _HYPERVOLUME_OBJECTIVES:
            return chart([], {}, {})
        losses = np.array([goals.losses(trial.metrics) for trial in usable])
        worst = np.maximum(np.median(losses, 0), np.max([goals.losses(trial.metrics) for trial in self.front], 0))
        span = np.where(worst > losses.min(0), worst - losses.min(0), 1.0)
        given = np.array(goals.losses({name: goals.thresholds.get(name, np.nan) for name in goals.objectives}))
        scaled = (losses - np.where(np.isnan(given), worst + 0.1 * span, given)) / span
        counts = np.unique(np.linspace(1, len(usable), _HYPERVOLUME_POINTS).astype(int))
        volumes = np.array([moocore.hypervolume(scaled[:count], ref=np.zeros(len(span))) for count in counts])
        x = [usable[count - 1].number for count in counts]
        trace = line("hypervolume", x, volumes / (volumes[-1] or 1), color=ORANGE, shape="hv")
        return chart([trace], self._trial_axis(), titled("hypervolume (now = 100%)", tickformat=".0%"))

    def trade_off(self, across: str, up: str, expected: Sequence[Prediction] = ()) -> Chart:
        """Two metrics against each other, with the constraints' bounds and the front that the model expects."""
        traces = self._scatter(across, up)
        x, y = ([prediction.metrics[name] for prediction in expected] for name in (across, up))
        traces.insert(-1, line("model's front", x, y, color=GREEN, dash="dot", width=1.5))
        axes = [metric_axis(name, _column(traces, side)) for name, side in ((across, "x"), (up, "y"))]
        bounds = [
            {"type": "line", "line": {"color": RED, "dash": "dash", "width": 1}, f"{other}ref": "paper"}
            | {f"{side}0": limit.bound, f"{side}1": limit.bound, f"{other}0": 0, f"{other}1": 1}
            for name, side, other in ((across, "x", "y"), (up, "y", "x"))
            for limit in self._goals.constraints
            if limit.metric == name
        ]
        return chart(traces, axes[0], axes[1], shapes=bounds, height=400)

    def front_profiles(self) -> Chart:
        """For three objectives or more: a line for each winner, through its place in each."""
        losses = np.array([self._goals.losses(trial.metrics) for trial in self.front])
        places = (losses.max(0) - losses) / np.where(np.ptp(losses, axis=0) > 0, np.ptp(losses, axis=0), 1)
        names, count = list(self._goals.objectives), len(self.front)
        trace = line(
            "", [*range(len(names)), None] * count, np.c_[places, [np.nan] * count].ravel(), color=ORANGE, width=1
        )
        texts = [self._hovers[trial.number] for trial in self.front for _ in range(len(names) + 1)]
        return chart(
            [trace | {"mode": "lines+markers", "hovertext": texts, "hoverinfo": "text", "opacity": 0.7}],
            {"tickvals": list(range(len(names))), "ticktext": [label(name, 20) for name in names]},
            titled("on the front", tickvals=[0, 1], ticktext=["worst", "best"]),
            height=400,
        )

    def learning_curves(self, name: str) -> Chart:
        """Of some winners and of the latest trials."""
        having = [trial for trial in self._trials if trial.curves.get(name)]
        winners = {trial.number for trial in self.front[:10]}
        groups = {state: [t for t in having[-MOST_CURVES:] if t.state == state] for state in _STATE_COLOURS}
        traces = []
        for kind, trials in (groups | {self._kinds[-1][0]: [t for t in having if t.number in winners]}).items():
            points = [(*point, f"trial {t.number}") for t in trials for point in (*_thin(t.curves[name]), (None, None))]
            x, y = ([point[side] for point in points] for side in (0, 1))
            texts = [f"{who}: {show(value)}" if value is not None else "" for _, value, who in points]
            ordinary = kind in _STATE_COLOURS
            trace = line(kind, x, y, color=_STATE_COLOURS.get(kind, ORANGE), width=1 if ordinary else 2.5)
            # A trial stopped at its first step has one point, which a line alone would not show.
            dotted = (
                {"mode": "lines+markers", "marker": {"size": 3}}
                if any(len(t.curves[name]) == 1 for t in trials)
                else {}
            )
            traces.append(trace | dotted | {"hovertext": texts, "hoverinfo": "text", "opacity": 0.5 if ordinary else 1})
        return chart(traces, titled("step"), metric_axis(name, _column(traces, "y")))

    def timeline(self, now: float) -> Chart:
        """Trials do not record their slot, so each is drawn in the first that was free."""
        timed = sorted((trial for trial in self._trials if trial.started), key=lambda trial: trial.started or 0)
        if not timed:
            return chart([], {}, {})
        spans = np.array([[trial.started, trial.finished or now] for trial in timed]) - timed[0].started
        units = (("days", 86_400), ("hours", 3_600), ("minutes", 60))
        unit, size = next((entry for entry in units if spans.max() > 3 * entry[1]), ("seconds", 1))
        slots, traces = np.array(list(assign_slots(spans.tolist()))), []
        for state, colour in _STATE_COLOURS.items():
            rows = [row for row, trial in enumerate(timed) if trial.state == state]
            (start, end), texts = spans[rows].T / size, [f"trial {timed[row].number}" for row in rows]
            marker = {"color": colour, "line": {"color": "white", "width": 0.7 * (len(timed) < 500)}}
            bars = {"type": "bar", "orientation": "h", "name": state, "base": start, "x": end - start, "y": slots[rows]}
            traces.append(bars | {"marker": marker, "width": 0.7, "hovertext": texts, "hoverinfo": "text"})
        lanes = int(slots.max()) + 1
        y = titled("slot", range=[lanes - 0.5, -0.5], dtick=1 + lanes // 16)
        height = min(120 + 26 * lanes, 480)
        return chart(
            traces, titled(f"{unit} since the first trial"), y, barmode="overlay", showlegend=True, height=height
        )


def assign_slots(spans: Sequence[Sequence[float]]) -> Iterator[int]:
    """For (start, end) pairs in order of their start, the lowest slot that is free for each."""
    free: list[int] = []
    busy: list[tuple[float, int]] = []
    for start, end in spans:
        while busy and busy[0][0] <= start:
            heapq.heappush(free, heapq.heappop(busy)[1])
        slot = heapq.heappop(free) if free else len(busy)
        heapq.heappush(busy, (end, slot))
        yield slot


def _thin(curve: list[list[float]]) -> list[list[float]]:
    return curve[:: -(1 + len(curve) // _CURVE_POINTS)][::-1]


def _column(traces: list[dict[str, Any]], side: str) -> list[float]:
    return [value for value in itertools.chain(*(trace[side] for trace in traces)) if value is not None]
