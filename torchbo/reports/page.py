"""A report as one HTML file that needs no network. Users' text is escaped here, or set as text by page.js."""

import base64
import hashlib
import json
import math
import time
from functools import cache
from html import escape
from importlib.resources import files
from pathlib import Path
from typing import Any

from torchbo.reports.blocks import Block, Charts, Code, Table, Text
from torchbo.reports.contents import sections
from torchbo.reports.summary import for_json, show, standing
from torchbo.reports.winners import Describe
from torchbo.sheets import replace_file
from torchbo.study import Study


def write_report(study: Study, path: str | Path, *, describe: Describe | None = None, model: bool = True) -> None:
    """Replaces the file whole. `describe` gives a winner's `command`; without `model`, no surrogate is fitted."""
    groups, goals = sections(study, describe, model), study.goals
    title = escape(str(goals)[0].upper() + str(goals)[1:])
    limits = f"<p>subject to {escape(', '.join(map(str, goals.constraints)))}</p>" * bool(goals.constraints)
    links = "".join(f'<a href="#s{index}">{escape(group.title)}</a>' for index, group in enumerate(groups))
    data: list[Any] = []
    body = "\n".join(
        f'<section id="s{index}"><h2>{escape(group.title)}</h2>{_markup(group.blocks, data)}</section>'
        for index, group in enumerate(groups)
    )
    # Inside a script element, a "<" could start the tag that ends it.
    payload = json.dumps(for_json(data), separators=(",", ":")).replace("<", "\\u003c")
    head, scripts = _assets()
    replace_file(
        Path(path),
        f'<!doctype html>\n<html lang="en"><head>{head}<title>{title} · torchbo</title></head><body>\n'
        f"<header><h1>{title}</h1>{limits}<p>{escape(str(standing(study)).replace(' | ', ' · '))}</p></header>\n"
        f"<nav>{links}</nav>\n<main>{body}</main>\n"
        f"<footer>Written by torchbo at {time.strftime('%Y-%m-%d %H:%M %Z')}. Seed {study.seed}.</footer>\n"
        f'<script type="application/json" id="data">{payload}</script>\n{scripts}</body></html>\n',
    )


def _markup(blocks: list[Block], data: list[Any]) -> str:
    """Charts and tables are left to the browser: they are appended to `data`, and get an element with their index."""

    def holder(kind: str, content: Any, more: str = "") -> str:
        data.append(content)
        return f'<div class="{kind}" data-index="{len(data) - 1}"{more}></div>'

    parts = []
    for block in blocks:
        if isinstance(block, Text):
            parts.append(f'<p class="{"warning" if block.warning else "note"}">{escape(block.text)}</p>')
        elif isinstance(block, Code):
            parts.append(f"<pre>{escape(block.text)}</pre>")
        elif isinstance(block, Table):
            parts.append(holder("table", {"header": block.header, "rows": [list(map(_cell, r)) for r in block.rows]}))
        elif isinstance(block, Charts):
            charts = (
                holder("chart", chart, f' data-name="{escape(name)}" style="height:{chart["layout"]["height"]}px"')
                for name, chart in block.charts.items()
            )
            parts.append(f'<div class="charts{" small" * block.small}">{"".join(charts)}</div>')
        else:
            inside = f"<summary>{escape(block.title)}</summary>{_markup(block.blocks, data)}"
            parts.append(f"<details{' open' * (not block.folded)}>{inside}</details>")
    return "\n".join(parts)


def _cell(value: Any) -> Any:
    """Numbers stay numbers, so that they sort as such."""
    exact = type(value) is int and abs(value) < 2**53
    return value if value is None or exact or (isinstance(value, float) and math.isfinite(value)) else show(value)


@cache
def _assets() -> tuple[str, str]:
    """The head's elements, and the scripts. The page's policy lets only these two run, and nothing be fetched."""
    from plotly.offline import get_plotlyjs

    style, script = (files(__package__).joinpath(name).read_text("utf-8") for name in ("page.css", "page.js"))
    scripts = [text.replace("\r\n", "\n") for text in (get_plotlyjs(), script)]
    hashes = " ".join(f"'sha256-{base64.b64encode(hashlib.sha256(s.encode()).digest()).decode()}'" for s in scripts)
    policy = f"default-src 'none'; script-src {hashes}; style-src 'unsafe-inline'; img-src data: blob:"
    return (
        f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">'
        f"<style>{style}</style>",
        "".join(f"<script>{text}</script>" for text in scripts),
    )
