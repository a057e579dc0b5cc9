"""optimization_results.yaml, which a sweep's folder always holds, and ε-PAL's labelled pool."""

import csv
import io
import re
from pathlib import Path
from typing import Any

import yaml

from torchbo.reports.winners import Describe
from torchbo.sheets.cells import to_cell
from torchbo.sheets.writing import replace_file, save_csv
from torchbo.study import Study
from torchbo.trial import Prediction, Trial


def write_results(path: Path, study: Study, describe: Describe, predictions: list[Prediction]) -> None:
    """The Optuna sweeper's keys, and where to find and how to repeat each winner."""
    objectives = study.goals.objectives

    def entry(trial: Trial) -> dict[str, Any]:
        values = [trial.metrics.get(name) for name in objectives]
        facts = {"params": trial.params, "values": values, "metrics": trial.metrics, "trial": trial.number}
        return facts | dict(describe(trial))

    front = [entry(trial) for trial in study.pareto_front]
    expected = [vars(prediction) for prediction in predictions]
    results: dict[str, Any] = {"name": "torchbo", "objectives": objectives}
    if len(objectives) > 1:
        results["solutions"] = front
    elif front:
        best = front[0]
        results |= {"best_params": best.pop("params"), "best_value": best.pop("values")[0]}
        results |= {f"best_{key}": value for key, value in best.items()}
    else:
        results |= {"best_params": None, "best_value": None}
    if not front and (misses := study.nearest_misses):
        results["nearest_misses"] = [entry(trial) for trial in misses]
    if expected:
        results |= {"predicted_front": expected} if len(objectives) > 1 else {"recommended": expected[0]}
    replace_file(path, yaml.dump(results, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**16))


def write_labels(path: Path, study: Study) -> None:
    frame = study.classify().astype(object)
    rows = [list(frame.columns), *frame.where(frame.notna(), None).to_numpy().tolist()]
    csv.writer(text := io.StringIO()).writerows(
        ["" if value is None else to_cell(value) for value in row] for row in rows
    )
    save_csv(path, text.getvalue())


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


# OmegaConf reads 1e-3 as a number. Told so, PyYAML puts quotes around text that looks like that.
_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?[0-9][0-9_]*(\.[0-9_]*)?[eE][-+]?[0-9]+$"), list("-+0123456789")
)
