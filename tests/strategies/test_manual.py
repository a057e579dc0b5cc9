import re
from pathlib import Path


def test_the_python_blocks_of_the_page_run():
    page, names = (Path(__file__).parents[2] / "docs/strategies.md").read_text("utf-8"), {}
    for code in re.findall(r"^```python\n(.*?)^```", page, re.M | re.S):
        exec(code, names)
    assert set(names["designs"].label) == {"pareto", "discarded"}
    assert len(names["study"].trials) < len(names["pool"]) / 2
