"""Early stopping on LCBench's learning curves, replayed on a simulated clock with 4 workers.

    python benchmarks/early_stopping.py TABLES

TABLES holds lcbench_surrogate.onnx and .json: YAHPO Gym's surrogate (Pfisterer et al., 2022) of LCBench (Zimmer et
al., 2021). Every player gets the training time of 100 average trials. Only trials that ran to the last epoch count
towards accuracy. Proposals take no simulated time.
"""

import argparse
import heapq
import itertools
import json
from pathlib import Path

import numpy as np
import onnxruntime
import optuna
from peers import SAMPLERS, suggest

import torchbo as tb
from torchbo.space import Space

EPOCHS, WORKERS, FULL_TRIALS = 52, 4, 100
GRID = np.linspace(0, 1, 301)[1:]  # shares of the budget


class Curves:
    def __init__(self, tables: Path, instance: str) -> None:
        meta = json.loads((tables / "lcbench_surrogate.json").read_text())
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._model = onnxruntime.InferenceSession(str(tables / "lcbench_surrogate.onnx"), options)
        self._code = meta["task_encoding"][instance]
        kinds = {"int": tb.Int, "float": tb.Float}
        self.parameters = {p["name"]: kinds[p["type"]](*p["bounds"], log=p["log"]) for p in meta["parameters"]}
        sample = tb.Study(self.parameters, strategy="random", seed=0).ask(200)
        self.budget = FULL_TRIALS * np.mean([self(trial.params)[0][-1] for trial in sample])

    def __call__(self, params: dict) -> tuple[np.ndarray, np.ndarray]:
        """Seconds of training so far, and validation accuracy, after each epoch."""
        rows = np.array([[epoch, *params.values()] for epoch in range(1, EPOCHS + 1)], "float32")
        found = self._model.run(None, {"x_cat": np.full((EPOCHS, 1), self._code, "int32"), "x_cont": rows})[0]
        return np.maximum.accumulate(found[:, 0].astype(float)), found[:, 1].astype(float)


class Torchbo:
    def __init__(self, parameters: dict, seed: int, **options) -> None:
        self._study = tb.Study(parameters, direction="maximize", seed=seed, **options)
        self.report = self._study.report

    def ask(self):
        (trial,) = self._study.ask()
        return trial, trial.params

    def tell(self, trial, accuracy: float, stopped: bool, seconds: float) -> None:
        self._study.tell(trial, accuracy, stopped=stopped, cost=seconds)


class Optuna:
    def __init__(self, parameters: dict, seed: int, sampler: str, pruner: optuna.pruners.BasePruner) -> None:
        self._space = Space(parameters)
        sampler = SAMPLERS[sampler](seed=seed)
        self._study = optuna.create_study(direction="maximize", sampler=sampler, pruner=pruner, study_name=str(seed))

    def ask(self):
        return (trial := self._study.ask()), suggest(trial, self._space)

    def report(self, trial, epoch: int, accuracy: float) -> bool:
        trial.report(accuracy, epoch)
        return trial.should_prune()

    def tell(self, trial, accuracy: float, stopped: bool, seconds: float) -> None:
        self._study.tell(trial, state=optuna.trial.TrialState.PRUNED) if stopped else self._study.tell(trial, accuracy)


PLAYERS = {
    "torchbo, early stopping": lambda *given: Torchbo(*given, early_stopping=True),
    "torchbo": Torchbo,
    "Optuna GP": lambda *given: Optuna(*given, "Optuna GP", optuna.pruners.NopPruner()),
    "Optuna TPE, Hyperband": lambda *given: Optuna(*given, "Optuna TPE", optuna.pruners.HyperbandPruner(1, EPOCHS)),
}


def replay(player, curves: Curves, share: float, most_trials: int) -> np.ndarray:
    """The best finished accuracy at each share of the budget. A player stops asking after `most_trials`."""
    events, order, best, trials = [], itertools.count(), np.zeros(len(GRID)), itertools.count()

    def start(now: float) -> None:
        if next(trials) < most_trials:
            trial, params = player.ask()
            seconds, accuracy = curves(params)
            heapq.heappush(events, (now + seconds[0], next(order), trial, 1, now, seconds, accuracy))

    for _ in range(WORKERS):
        start(0.0)
    while events and events[0][0] * WORKERS <= share * curves.budget:
        now, _, trial, epoch, began, seconds, accuracy = heapq.heappop(events)
        if not player.report(trial, epoch, accuracy[epoch - 1]) and epoch < EPOCHS:
            heapq.heappush(events, (began + seconds[epoch], next(order), trial, epoch + 1, began, seconds, accuracy))
            continue
        player.tell(trial, accuracy[epoch - 1], epoch < EPOCHS, now - began)
        if epoch == EPOCHS:
            best = np.maximum(best, accuracy[-1] * (now * WORKERS / curves.budget <= GRID))
        start(now)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--instances", nargs="+", default=["167152", "167168", "189906", "168910", "126025", "168331"])
    parser.add_argument("--players", nargs="+", default=list(PLAYERS), choices=PLAYERS)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--our-share", type=float, default=0.5, help="of the budget, after which torchbo's runs end")
    args = parser.parse_args()
    tasks, means = [Curves(args.tables, instance) for instance in args.instances], {}
    print("| Player | At 1/6 | At 1/3 | At 1/2 | At the end | Last, by task |")
    for name in args.players:
        share, most = (args.our_share, 300) if name.startswith("torchbo") else (1.0, 10_000)
        runs = [
            [replay(PLAYERS[name](t.parameters, seed), t, share, most) for seed in range(args.seeds)] for t in tasks
        ]
        means[name] = curve = np.mean(runs, axis=(0, 1))
        cells = [f"{curve[i]:.2f}" if GRID[i] <= share + 1e-9 else "" for i in (49, 99, 149, -1)]
        print(
            f"| {name} |", " | ".join(cells), "|", *(f"{a:.2f}" for a in np.mean(runs, axis=1)[:, -1]), "|", flush=True
        )
    goal = max((curve[-1] for name, curve in means.items() if name.startswith("Optuna")), default=np.inf)
    for name in (name for name in means if name.startswith("torchbo")):
        reached = GRID[means[name] >= goal]
        print(
            f"{name} reaches the best peer's {goal:.2f}",
            f"at {reached[0]:.0%} of its time" if len(reached) else "never",
        )


if __name__ == "__main__":
    main()
