"""The import rules: rows, no cycles, and what stays light."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[2] / "torchbo"
ROWS = [
    "errors limits parameters expressions pool space coding trial objectives stopping history hunches progress"
    " table devices pareto files",
    "surrogates sheets",
    "acquisition",
    "strategies store ledger trial_folder definition planning head_start",
    "study loop lightning",
    "sweep reports optuna optuna_space",
    "cli __main__ __init__",
]
ROW_OF = {name: row for row, names in enumerate(ROWS) for name in names.split()}
MODULES = {".".join(path.relative_to(PACKAGE).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")}


def imports(path):
    """The package's modules that a file imports, anywhere in it."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and f"{node.module}.".startswith("torchbo."):
            home = f"{node.module}.".removeprefix("torchbo.")
            for alias in node.names:
                options = (home + alias.name, f"{home}{alias.name}.__init__", home[:-1], f"{home}__init__")
                yield next(name for name in options if name in MODULES)


def test_no_module_imports_from_a_row_above_or_in_a_circle():
    graph = {name: set(imports(path)) for name, path in MODULES.items()}
    rows = {name: ROW_OF[name.split(".")[0]] for name in graph}
    assert [(name, used) for name in graph for used in graph[name] if rows[used] > rows[name]] == []
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph)


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import torchbo", "numpy torch"),
        ("import torchbo.sweep.sweeper", "numpy filelock torch"),
        ("import torchbo as tb; tb.Study({'x': tb.Float(0, 1)}, strategy='random').ask()", "torch scipy pandas"),
        ("import torchbo as tb; tb.Study({'x': tb.Float(0, 1)}).optimize(lambda x: x, 7)", "gpytorch botorch pandas"),
    ],
)
def test_heavy_libraries_load_only_when_needed(code, absent):
    printed = subprocess.check_output([sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)"], text=True)
    assert not set(absent.split()) & set(printed.split())
