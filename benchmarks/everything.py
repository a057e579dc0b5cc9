"""Times every feature through each interface, at a usual size and at ten times that, with peak memory.

    python benchmarks/everything.py [WORD ...]     # only the cases whose names hold one of the words

Each case runs in a process of its own. Python cases leave out imports and set-up; commands and sweeps are timed
whole. Proposals are timed on CUDA too where there is one.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas

import torchbo as tb
from torchbo.coding import Coding

USUAL, BATCH = 100, 8
ROOT = Path(__file__).resolve().parents[1]
MIXED = {f"x{i}": tb.Float(1e-3, 1, log=i < 2) for i in range(5)}
MIXED |= {"n": tb.Int(1, 200, log=True), "w": tb.Ordinal([1, 2, 4, 8]), "c": tb.Choice(list("abcde"))}
SPACES = {
    "mixed": {"space": MIXED},
    "conditional": {"space": MIXED, "conditions": {"x3": "c in [a, b]", "x4": "x3 > 0.5", "w": "c != a"}},
    "100 parameters": {"space": {f"x{i}": tb.Float(0, 1) if i % 4 else tb.Int(0, 9) for i in range(100)}},
    "40 bits": {"space": {f"b{i}": tb.Choice([0, 1]) for i in range(40)}},
}


def filled(size: int, space: str = "mixed", m: int = 1, limits: int = 0, **options) -> tb.Study:
    """A study with `size` results of smooth, noisy metrics."""
    rng, names = np.random.default_rng(0), [f"y{i}" for i in range(m + limits)]
    given = (
        {"pool": pandas.DataFrame(rng.random((1000 * size, 6)), columns=list("abcdef"))}
        if space == "pool"
        else SPACES[space]
    )
    goals = {"objectives": dict.fromkeys(names[:m], "minimize"), "constraints": [f"{y} <= 0.2" for y in names[m:]]}
    study = tb.Study(**given, **goals, seed=0, **options)
    coding = Coding(study.space)
    points = coding.sample(size, np.empty(0, np.int64), rng)
    centres = rng.uniform(0.2, 0.8, (len(names), 1, points.shape[1]))
    values = ((points - centres) ** 2 + 0.02 * np.sin(9 * points)).mean(-1).T + rng.normal(0, 0.002, (size, len(names)))
    study.extend(zip(coding.decode(points), values, strict=True))
    return study


def proposal(size: int, device: str, **options) -> Callable[[], object]:
    filled(20, device=device, **options).ask(4 * BATCH)  # imports and first calls
    return partial(filled(size, device=device, **options).ask, BATCH)


def stored(size: int) -> tb.Study:
    return filled(size, storage="study.db")


def shell(*words: object) -> Callable[[], object]:
    return partial(subprocess.run, [sys.executable, *map(str, words)], check=True, stdout=subprocess.DEVNULL)


def command(line: str, size: int, device: str) -> Callable[[], object]:
    stored(size).to_dataframe().to_csv("results.csv", index=False)
    filled(1, storage="new.db")
    return shell("-m", "torchbo", *line.split())


def report(size: int, device: str) -> Callable[[], object]:
    from torchbo.reports import write_report

    write_report(filled(12), Path("report.html"))
    return partial(write_report, filled(size), Path("report.html"))


def resume(size: int, device: str) -> Callable[[], object]:
    stored(size)
    return partial(tb.Study.load, "study.db", writable=True)


def sweep(size: int, device: str, again: bool = False) -> Callable[[], object]:
    """A tenth as many trials as results elsewhere, since each is a real run of the mixture example."""
    settings = [f"hydra.sweeper.n_trials={size // 10}", "hydra.sweeper.n_jobs=2", "hydra.sweep.dir=sweep"]
    run = shell(next((ROOT / "examples/mixture").glob("*.py")), "-m", *settings)
    if again:
        run()
    return run


PROPOSALS = {f"gp, {name}": {"acquisition": name} for name in ("qei", "pi", "ucb", "thompson", "kg", "hedge", "pesmoc")}
PROPOSALS |= {f"gp, {space}": {"space": space} for space in ("conditional", "100 parameters", "pool")}
PROPOSALS |= {f"gp, {name}, 2 objectives": {"acquisition": name, "m": 2} for name in ("qehvi", "parego", "pesmoc")}
PROPOSALS |= {f"gp, {m} objectives": {"m": m} for m in (3, 4, 5)}
PROPOSALS |= {"gp, 8 constraints": {"limits": 8}, "gp, groups": {"m": 2, "groups": {"a": ["y0"], "b": ["y1"]}}}
PROPOSALS |= {name: {"strategy": name} for name in ("sobol", "random", "es", "tpe", "adaptive")}
PROPOSALS |= {"moead": {"strategy": "moead", "m": 2}, "walsh": {"strategy": "walsh", "space": "40 bits"}}
PROPOSALS |= {"epal, pool": {"strategy": "epal", "m": 2, "space": "pool"}}
COMMANDS = ["--help", "status study.db", "best study.db", "ask study.db -n 8", "report study.db"]
COMMANDS += ["export study.db out.csv", "import new.db results.csv"]
CASES = {f"ask: {name}": partial(proposal, **options) for name, options in PROPOSALS.items()}
CASES |= {"Python: report": report, "Python: resume": resume}
CASES |= {f"torchbo {line.split()[0]}": partial(command, line) for line in COMMANDS}
CASES |= {"Hydra: sweep": sweep, "Hydra: resume": partial(sweep, again=True)}


def timed(run: Callable[[], object], who: int = resource.RUSAGE_SELF) -> str:
    start = time.perf_counter()
    run()
    text = f"{time.perf_counter() - start:.2f} s, {resource.getrusage(who).ru_maxrss / 1024:,.0f} MB"
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        text += f", {torch.cuda.max_memory_reserved() / 2**20:,.0f} MB on the GPU"
    return text


def in_own_process(function: Callable[..., str], *arguments: object) -> str:
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("fork"), os.chdir, (folder,)) as pool,
    ):
        return pool.submit(function, *arguments).result()


def measure(name: str, size: int, device: str) -> str:
    who = resource.RUSAGE_SELF if name.startswith(("ask", "Python")) else resource.RUSAGE_CHILDREN
    return timed(CASES[name](size, device), who)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*", default=[""])
    words = parser.parse_args().words
    probe = subprocess.run([sys.executable, "-c", "import sys, torch; sys.exit(not torch.cuda.is_available())"])
    print(f"| Case | {USUAL} results | {10 * USUAL:,} results |\n|---|---|---|")
    for name in (name for name in CASES if any(word in name for word in words)):
        for device in ["cpu", "cuda"] if name.startswith("ask") and not probe.returncode else ["cpu"]:
            cells = [in_own_process(measure, name, size, device) for size in (USUAL, 10 * USUAL)]
            print(f"| {name}{', CUDA' * (device == 'cuda')} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
