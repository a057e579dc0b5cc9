"""Where a winning trial ran, and what reproduces it."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from torchbo.study import Study
from torchbo.trial import Trial

Describe = Callable[[Trial], Mapping[str, Any]]  # any of a trial's `folder`, `overrides` and `command`
RESULTS_FILE = "optimization_results.yaml"
_FACTS = ("folder", "overrides", "command")


def describe_from_files(study: Study, study_file: Path) -> Describe:
    """From the results file of the sweep that last ran the study."""
    # A trial's folder is stored relative to the study's file, and lies somewhere inside its sweep's.
    folders = [study_file.parent / trial.notes["folder"] for trial in study.trials if trial.notes.get("folder")]
    files = (above / RESULTS_FILE for folder in folders[-1:] for above in folder.resolve().parents)
    entries = _entries(file) if (file := next((file for file in files if file.is_file()), None)) else {}

    def describe(trial: Trial) -> dict[str, Any]:
        entry = entries.get(trial.number, {})
        facts = {key: entry[key] for key in _FACTS if entry.get(key) and entry.get("params") == trial.params}
        if folder := trial.notes.get("folder"):
            facts["folder"] = str((study_file.parent / folder).resolve())
        return facts

    return describe


def _entries(file: Path) -> dict[int, dict[str, Any]]:
    import yaml

    results = yaml.safe_load(file.read_text(encoding="utf-8"))
    best = {key.removeprefix("best_"): value for key, value in results.items() if key.startswith("best_")}
    entries = [best, *results.get("solutions", []), *results.get("nearest_misses", [])]
    return {entry["trial"]: entry for entry in entries if "trial" in entry}
