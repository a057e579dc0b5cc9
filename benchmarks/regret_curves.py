"""Draws mean regret against trials, from runs stored as JSON lines with `player`, `task` and `regret`.

python benchmarks/regret_curves.py PICTURE FOLDER [FOLDER ...]

The folders hold files named single.PLAYER.jsonl and multi.PLAYER.jsonl.
"""

import sys
from pathlib import Path

import numpy as np
import pandas
from matplotlib.figure import Figure

SUITES = {"single": "One objective, 12 tasks", "multi": "Two objectives, 4 tasks"}

if __name__ == "__main__":
    figure, colours = Figure((10, 4), layout="constrained"), {}
    for axes, (suite, title) in zip(figure.subplots(1, 2), SUITES.items(), strict=True):
        files = [path for folder in sys.argv[2:] for path in sorted(Path(folder).glob(f"{suite}.*.jsonl"))]
        for runs in (pandas.read_json(path, lines=True) for path in files):
            player = runs.player[0]
            curve = np.mean([np.mean(list(group.regret), axis=0) for _, group in runs.groupby("task")], axis=0)
            style = {"color": colours.setdefault(player, f"C{len(colours)}"), "lw": 2.5 if player == "torchbo" else 1.2}
            axes.plot(np.arange(len(curve)) + 1, curve, "-" if "torchbo" in player else "--", label=player, **style)
        axes.set(title=title, xlabel="trials", ylabel="log10 normalised regret", xlim=(1, 100))
        axes.grid(alpha=0.3)
        axes.legend(loc="upper right", ncols=2)
    figure.savefig(sys.argv[1], dpi=100)
