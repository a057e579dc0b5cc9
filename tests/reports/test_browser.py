import shutil

import pytest
from playwright.sync_api import sync_playwright
from reports import studies

from torchbo.reports import write_report

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=[*QUIET.split(), "--disable-sync"])


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a study's report with every chart drawn. Afterwards, nothing may have been logged or fetched."""
    page, path, events = browser.new_page(offline=True), tmp_path / "report.html", []
    page.on("console", lambda message: events.append(message.text) if message.type == "error" else None)
    page.on("pageerror", lambda error: events.append(str(error)))
    page.on("request", lambda request: None if request.url.startswith("data:") else events.append(request.url))

    def open_report(study, **options):
        write_report(study, path, **options)
        page.goto(path.as_uri())
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        assert page.locator(".chart:has(.main-svg)").count() == page.locator(".chart").count()
        return page

    yield open_report
    page.close()
    assert events == [path.as_uri()]


def column(page, number):
    return page.locator(f"section:has(h2:text-is('Trials')) td:nth-child({number})").all_text_contents()


def test_one_objective_and_its_sortable_table(visit):
    study = studies.one_objective()
    page = visit(study, describe=lambda trial: {"command": f"python train.py --trial {trial.number}"})
    assert page.locator("pre").first.text_content() == f"python train.py --trial {study.best.number}"
    assert {"Importance", "Calibration", "Learning curves", "Timeline", "Failures"} <= set(
        page.locator("h2").all_text_contents()
    )
    ranked = [str(trial.number) for trial in sorted(study.trials, key=lambda trial: trial.params["lr"])]
    header = page.locator("section:has(h2:text-is('Trials')) th button:text-is('lr')")
    header.dispatch_event("click")
    assert column(page, 1) == ranked[:15]
    header.dispatch_event("click")
    page.locator(".more:visible").dispatch_event("click")
    assert column(page, 1) == ranked[::-1]


def test_several_objectives(visit):
    page = visit(studies.several_objectives(20, 3))
    assert page.locator(".chart[data-name^='pareto']").count() == 4
    assert "infeasible" in column(page, 2)


def test_an_empty_study(visit):
    assert "No trial has run yet" in visit(studies.one_objective(0)).inner_text("main")


def test_five_thousand_trials(visit):
    page = visit(studies.several_objectives(5000))
    assert page.locator(".chart[data-name='pareto/error/latency'] .scatterlayer .point").count() == 5000
    assert "15 of 5000 rows" in page.inner_text("main")


def test_markup_stays_text(visit):
    page = visit(studies.with_markup(), describe=lambda trial: {"command": f"run{studies.MARKUP}"})
    page.evaluate("Plotly.Fx.hover(document.querySelector('.chart'), [{curveNumber: 0, pointNumber: 0}])")
    assert "<b>c</b></script>" in page.locator(".hovertext").text_content()
    assert page.locator("main a, header a, img, b, i, br").count() == 0
    assert page.evaluate("window.pwned") is None
    for start in ("x", "<b>c</b>", "<i>m</i>", "run", "cause", "traceback"):
        assert start + studies.MARKUP in page.text_content("main")
    assert page.locator(".ytitle").first.text_content().startswith("<i>m</i></s")
