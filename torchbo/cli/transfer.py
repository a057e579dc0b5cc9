"""`export` and `import`."""

from argparse import Namespace
from pathlib import Path

from torchbo.cli import Answer
from torchbo.cli.targets import require_folder, require_new
from torchbo.cli.telling import tell_sheet
from torchbo.cli.viewing import trial_facts
from torchbo.errors import ConfigError, TorchboError
from torchbo.head_start import SHEET_SUFFIXES
from torchbo.reports.summary import outline, standing
from torchbo.sheets import trials_csv, write_trials
from torchbo.store import find_store, study_file
from torchbo.study import Study

_DATABASES = (".db", ".sqlite", ".sqlite3")


def export(options: Namespace) -> Answer:
    study = Study.load(options.study, options.study_name)
    if options.target is None:
        text = trials_csv(study.trials, study.space, study.goals)
        return {"trials": list(map(trial_facts, study.trials))}, text.removesuffix("\n")
    path = Path(options.target.removeprefix("sqlite:///"))
    if path.suffix.lower() not in (".csv", *_DATABASES):
        raise ConfigError(f"Cannot tell the format of {path}. End its name in .csv, or in .db for Optuna.")
    if _holds_studies(path):
        raise ConfigError(f"{path} holds a torchbo study, and is never replaced. Choose another name.")
    require_folder(path) if options.force else require_new(path, "Choose another name, or replace it with --force.")
    if path.suffix.lower() == ".csv":
        write_trials(path, study.trials, study.space, study.goals)
    else:
        from torchbo.optuna import write_optuna

        write_optuna(study, path, find_store(options.study, options.study_name).study)
    return {"file": str(path), "exported": len(study.trials)}, f"Wrote {len(study.trials)} trials to {path}"


def _holds_studies(path: Path) -> bool:
    try:
        find_store(path)
    except TorchboError as error:
        return isinstance(error, ConfigError)  # it holds several
    return True


def import_(options: Namespace) -> Answer:
    file = study_file(options.study)
    if (suffix := Path(options.source).suffix.lower()) in (".xlsx", ".xls", ".ods"):
        raise ConfigError(f'{options.source} is a workbook. Save the sheet as "CSV UTF-8".')
    if suffix in SHEET_SUFFIXES:
        if not file.exists():
            raise ConfigError(f"There is no study at {file}, and a sheet does not define one. Run torchbo init first.")
        return tell_sheet(Study.load(file, options.study_name, writable=True), Path(options.source), numbered=False)

    from torchbo.optuna import add_from_optuna, from_optuna, read_optuna

    source = read_optuna(options.source, options.optuna_name)
    if file.exists():
        study = Study.load(file, options.study_name, writable=True)
        if options.objective and options.objective != list(study.goals.objectives):
            raise ConfigError(
                f"The study's objectives are named already: {list(study.goals.objectives)}. Drop --objective."
            )
        added, lines = add_from_optuna(study, source), []
    else:
        study = from_optuna(source, options.objective, storage=file, study_name=options.study_name or "study")
        added, lines = study.trials, [f"Made {file}", outline(study)]
    lines += [f"Added {len(added)} of the Optuna study's {len(source.trials)} finished trials.", str(standing(study))]
    return {"recorded": [trial.number for trial in added]}, "\n".join(lines)
