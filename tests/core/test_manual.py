"""The README's and the manual's Python blocks and example commands."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize(
    "page", ["README.md", *(f"docs/{name}.md" for name in ("python", "model", "objectives", "saving-time"))]
)
def test_python_blocks_run(page):
    names = {}
    for code in blocks(page, "python"):
        exec(code, names)
    assert names["study"].pareto_front


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target, _, anchor in (
            link.partition("#") for link in re.findall(r"\]\(([^):]+)\)", page.read_text("utf-8"))
        ):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], anchor


@pytest.mark.parametrize(("line", "n_trials"), [(0, 6), (1, 13)], ids=["coupled", "decoupled"])
def test_the_accelerator_example_draws_its_front(tmp_path, line, n_trials):
    command = shlex.split(blocks("docs/objectives.md", "sh")[0].splitlines()[line])[1:]
    shorter = [
        f"hydra.sweeper.n_trials={n_trials}",
        "trainer.max_epochs=2",
        "hydra.sweeper.seed=0",
        f"hydra.sweep.dir={tmp_path}",
    ]
    subprocess.run([sys.executable, *command, *shorter], cwd=ROOT, check=True, capture_output=True)
    assert (tmp_path / "trials.csv").read_text().count("completed") == n_trials
    assert yaml.safe_load((tmp_path / "optimization_results.yaml").read_text())["predicted_front"]
    assert (tmp_path / "front.png").read_bytes().startswith(b"\x89PNG")
