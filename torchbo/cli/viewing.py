"""`status`, `best` and `report`. They work on a copy of the study, so they are safe beside a sweep."""

from argparse import Namespace
from typing import Any

from torchbo.cli import Answer
from torchbo.cli.targets import require_folder
from torchbo.errors import ConfigError, TorchboError
from torchbo.files import STORE_FILE
from torchbo.reports.summary import pairs, printable, standing
from torchbo.reports.winners import describe_from_files
from torchbo.store import find_store
from torchbo.study import Study
from torchbo.trial import Trial


def trial_facts(trial: Trial) -> dict[str, Any]:
    return {"trial": trial.number, "state": trial.state, "params": trial.params, "metrics": trial.metrics}


def status(options: Namespace) -> Answer:
    study = Study.load(options.study, options.study_name)
    now = standing(study)
    best = trial_facts(now.front[0]) if now.front and len(now.objectives) == 1 else None
    facts = {key: value for key, value in vars(now).items() if key != "front"}
    lines = [str(study.goals), str(now)]
    if failed := [trial for trial in study.trials if trial.state == "failed"]:
        lines.append(f"The last to fail was trial {failed[-1].number}: {failed[-1].cause:.300}")
    return facts | {"best": best, "front_size": len(now.front)}, printable("\n".join(lines))


def best(options: Namespace) -> Answer:
    study = Study.load(options.study, options.study_name)
    if not (front := study.pareto_front):
        misses = [
            f"\n  trial {t.number}: {', '.join(pairs(study.goals.among(t.metrics)))}" for t in study.nearest_misses
        ]
        nearest = f" The nearest misses:{''.join(misses)}" if misses else ""
        raise TorchboError(printable(f"There is no completed, feasible trial yet.{nearest}"))
    describe = describe_from_files(study, find_store(options.study, options.study_name).path)
    winners, paragraphs = [trial_facts(trial) | dict(describe(trial)) for trial in front], []
    for trial, facts in zip(front, winners, strict=True):
        lines = [f"Trial {trial.number}: {', '.join(pairs(study.goals.among(trial.metrics)))}", *pairs(trial.params)]
        lines += [f"{word}: {facts[key]}" for word, key in (("In", "folder"), ("Run", "command")) if key in facts]
        paragraphs.append("\n  ".join(lines))
    return winners[0] if len(study.goals.objectives) == 1 else {"front": winners}, printable("\n".join(paragraphs))


def report(options: Namespace) -> Answer:
    from torchbo.reports.page import write_report

    study, file = Study.load(options.study, options.study_name), find_store(options.study, options.study_name).path
    path = options.output or file.with_name("report.html" if file.name == STORE_FILE else f"{file.stem}.html")
    if path.suffix.lower() not in (".html", ".htm"):
        raise ConfigError(f"The report replaces its file, so its name must end in .html, unlike {path}.")
    require_folder(path)
    write_report(study, path, describe=describe_from_files(study, file))
    return {"report": str(path)}, f"Wrote {path}"
