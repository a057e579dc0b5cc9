"""A Hydra callback that draws the front when the sweep ends."""

from pathlib import Path
from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig

import torchbo as tb


class DrawFront(Callback):
    def on_multirun_end(self, config: DictConfig, **kwargs: Any) -> None:
        from matplotlib.figure import Figure
        from matplotlib.ticker import LogLocator

        folder, sweeper = Path(config.hydra.sweep.dir), config.hydra.sweeper
        study = tb.Study.load(sweeper.storage or folder, sweeper.study_name)
        measured = [trial for trial in study.history.results if set(study.goals.metrics) <= trial.metrics.keys()]
        figure = Figure((7, 4.5), layout="constrained")
        axes = figure.subplots()

        def draw(points: list, style: str, label: str, **options: Any) -> None:
            times, errors = ([point.metrics[name] for point in points] for name in ("time_us", "error"))
            axes.plot(times, [100 * error for error in errors], style, label=label, **options)

        draw([t for t in measured if study.goals.violated(t.metrics)], "x", "over a limit", color="tab:red", alpha=0.5)
        draw([t for t in measured if study.goals.feasible(t.metrics)], "o", "feasible", color="silver")
        draw(study.predicted_front(), ".", "the model's front", color="tab:orange")
        draw(study.pareto_front, "o-", "observed front", color="tab:blue", drawstyle="steps-pre")
        axes.set(xscale="log", yscale="log", xlabel="time per prediction, µs (analytical model)", ylabel="error, %")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter("")
        axes.set_title(" and ".join(map(str, study.goals.constraints)))
        axes.legend()
        figure.savefig(folder / "front.png", dpi=110)
        print(f"The front is drawn in {folder / 'front.png'}")
