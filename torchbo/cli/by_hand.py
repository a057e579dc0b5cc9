"""`ask` and `tell`, for experiments that are run by hand."""

from argparse import Namespace

from torchbo.cli import Answer
from torchbo.cli.targets import require_new
from torchbo.cli.telling import tell_sheet
from torchbo.errors import TorchboError
from torchbo.parameters import require_count
from torchbo.sheets import batch_csv, save_csv
from torchbo.study import Study


def ask(options: Namespace) -> Answer:
    count = require_count("-n", options.n, 1)
    if options.output:
        require_new(options.output, "It may hold results, so choose another name.")
    study = Study.load(options.study, options.study_name, writable=not options.pending)
    # If the sheet cannot be written, nothing has been asked.
    with study.atomic():
        trials = [trial for trial in study.trials if trial.state == "running"] if options.pending else study.ask(count)
        if not trials:
            spent = f"The study has reached n_trials={study.n_trials}. Raise it in the YAML file, and run init again."
            nothing = spent if study.remaining == 0 else "The strategy has nothing left to propose."
            raise TorchboError("No trial awaits a result." if options.pending else nothing)
        text = batch_csv(trials, study.space, study.goals)
        if options.output:
            save_csv(options.output, text)
    facts = {
        "trials": [{"trial": t.number, "params": t.params, "measure": study.goals.wanted(t.group)} for t in trials]
    }
    if not options.output:
        return facts, text.removesuffix("\n")
    wrote = f"Wrote {len(trials)} trial{'s' * (len(trials) > 1)} to {options.output}."
    return facts, f"{wrote} Fill in {', '.join(study.goals.metrics)}."


def tell(options: Namespace) -> Answer:
    return tell_sheet(
        Study.load(options.study, options.study_name, writable=True), options.sheet, overwrite=options.overwrite
    )
