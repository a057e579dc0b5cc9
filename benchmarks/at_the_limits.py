"""The time and peak memory of one cold `ask` at each stated limit, on the CPU.

python benchmarks/at_the_limits.py [WORD ...]     # only the cases whose names hold one of the words
"""

import sys
from functools import partial

from everything import SPACES, filled, in_own_process, timed

import torchbo as tb

SPACES["widest"] = {"space": {f"x{i}": tb.Float(0, 1) for i in range(1000)}}
SPACES["most choices"] = {"space": {f"c{i}": tb.Choice(range(100)) for i in range(100)}}
CASES = {  # results, batch, and the study
    "1,000 parameters": (1000, 8, {"space": "widest"}),
    "10,000 unordered choices": (1000, 8, {"space": "most choices"}),
    "16 objectives": (1000, 8, {"m": 16}),
    "64 constrained metrics": (1000, 8, {"limits": 64}),
    "A batch of 1,000": (1000, 1000, {}),
    "A batch of 256, pesmoc with 2 objectives": (1000, 256, {"m": 2, "acquisition": "pesmoc"}),
    "A batch of 10,000, es": (1000, 10_000, {"strategy": "es"}),
    "A pool of 2,000,000, epal with 2 objectives": (2000, 8, {"space": "pool", "m": 2, "strategy": "epal"}),
    "100,000 results": (100_000, 8, {}),
    "999,992 results": (999_992, 8, {}),
}


def measure(name: str) -> str:
    results, q, options = CASES[name]
    filled(20, device="cpu").ask(2)  # imports and first calls
    return timed(partial(filled(results, device="cpu", **options).ask, q))


if __name__ == "__main__":
    for name in CASES:
        if any(word in name for word in sys.argv[1:] or [""]):
            print(f"| {name} | {in_own_process(measure, name)} |", flush=True)
