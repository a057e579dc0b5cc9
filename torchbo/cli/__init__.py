"""The `torchbo` command. Each subcommand's module is imported when it runs, so that the quick ones stay quick."""

import argparse
import io
import json
import os
import pkgutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torchbo.errors import TorchboError

Answer = tuple[dict[str, Any], str]  # what a command says with --json, and what it says without


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="torchbo", description="Look into a study, or run its experiments by hand.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, function: str, summary: str, on_study: bool = True) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        added.set_defaults(function=f"{__name__}.{function}")
        if on_study:
            added.add_argument("study", type=Path, help="a sweep folder or a study file")
        added.add_argument("--study-name", metavar="NAME", help="which study, if the file holds several")
        added.add_argument("--json", action="store_true", help="answer in JSON")
        return added

    command("status", "viewing:status", "count the trials, and name the best")
    command("best", "viewing:best", "show the best trial or the Pareto front, and how to reproduce it")

    report = command("report", "viewing:report", "write the report as one HTML file")
    report.add_argument("-o", "--output", type=Path, metavar="FILE.html", help="default: beside the study")

    export = command("export", "transfer:export", "write the trials as CSV, or as an Optuna database")
    export.add_argument("target", nargs="?", help="FILE.csv, or FILE.db for Optuna (default: CSV on standard output)")
    export.add_argument("--force", action="store_true", help="replace the file if it exists")

    load = command("import", "transfer:import_", "add the results in a CSV file or an Optuna database")
    load.add_argument("source", help="FILE.csv, or Optuna's FILE.db, from which a new study can be made")
    load.add_argument("--optuna-name", metavar="NAME", help="which Optuna study, if the file holds several")
    load.add_argument("--objective", action="append", metavar="NAME", help="names a new study's objectives, in order")

    init = command("init", "defining:init", "make a study from a YAML file, or update it", on_study=False)
    init.add_argument("definition", type=Path, help="a YAML file with params and objectives")
    init.add_argument("study", type=Path, nargs="?", help="the study file (default: the YAML file's name, with .db)")

    ask = command("ask", "by_hand:ask", "propose the next experiments as CSV")
    which = ask.add_mutually_exclusive_group()
    which.add_argument("-n", type=int, default=1, help="how many (default: 1)")
    which.add_argument("--pending", action="store_true", help="list again those that await a result, and no new ones")
    ask.add_argument("-o", "--output", type=Path, metavar="FILE.csv", help="a new file (default: standard output)")

    tell = command("tell", "by_hand:tell", "read back a filled-in sheet")
    tell.add_argument("sheet", type=Path, help="a CSV file")
    tell.add_argument("--overwrite", action="store_true", help="where a trial's row disagrees, believe the sheet")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):  # so that `ask > batch.csv` is a file that `tell` can read
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
    from torchbo.reports.summary import for_json

    try:
        facts, text = pkgutil.resolve_name(options.function)(options)
        print(json.dumps(for_json(facts), indent=2) if options.json else text, flush=True)
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (TorchboError, OSError) as error:
        print(f"torchbo: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
