"""Proposes by every model on the stand-in GPU and on the CPU, and prints what each did as JSON."""

import json
import logging

import numpy as np
import pandas
import stand_in
from problems import MIXED, TWO, mixed

import torchbo as tb
from torchbo import devices, study

POOL = pandas.DataFrame([trial.params for trial in tb.Study(MIXED, strategy="random", seed=3).ask(60)])
BITS = {name: tb.Int(0, 1) for name in "abcdefgh"}
LIMIT = {"constraints": ["area <= 200"]}
CASES = {name: {"acquisition": name} | LIMIT for name in ("qei", "pi", "ucb", "thompson", "kg", "hedge")}
CASES |= {name: {"acquisition": name} | TWO | LIMIT for name in ("qehvi", "parego", "pesmoc")}
CASES |= {
    "nothing feasible": {"constraints": ["area <= 1"]},
    "conditions and rules": {"conditions": {"share": "kind != a"}, "constraints": ["layers * width <= 200"]},
    "beliefs": {"beliefs": {"share": 0.3}},
    "groups": TWO | {"groups": {"a": ["loss"], "b": ["speed"]}, "costs": {"a": 1, "b": 2}},
    "pool": {"space": None, "pool": POOL},
    "sparse": {"results": 700},
    "epal": TWO | LIMIT | {"space": None, "pool": POOL, "strategy": {"name": "epal", "epsilon": 0}},
    "coregional": TWO | {"strategy": {"name": "epal", "epsilon": 0, "coregional": True, "n_designs": 50}},
    "walsh": {"space": BITS, "strategy": "walsh", "constraints": ["a + b <= 1"]},
}


def measure(params):
    if params.keys() == BITS.keys():
        return {"loss": params["a"] * params["c"] - 2 * params["d"] + np.sin(np.arange(8) @ list(params.values()))}
    return mixed(**{"share": 0.5} | params)


def proposals(device, q, results=20, **options):
    """After some results, a failure and a running trial."""
    options = {"space": MIXED, "objectives": {"loss": "minimize"}, "seed": 0} | options
    kept = {key: options[key] for key in options.keys() & {"space", "pool", "conditions", "seed"}}
    first, *others = tb.Study(**kept, strategy="random").ask(results)
    searched = tb.Study(**options, device=device)
    searched.extend([(first.params, None), *((trial.params, measure(trial.params)) for trial in others[1:])])
    searched.record(tb.Trial(results - 1, others[0].params))
    with stand_in.running() as tally:
        asked = [trial.params for trial in searched.ask(q)]
    return asked, tally.waits


def main():
    study.check_device = str
    devices.CPU = devices.GPU = devices.CPU._replace(band=8, exact=600)
    devices.log.warning = logging.getLogger("torchbo.strategies.gp").warning = lambda *_: 1 / 0
    found = {}
    for name, options in CASES.items():
        asked, waits = proposals(str(stand_in.DEVICE), 3, **options)
        found[name] = {"asked": asked, "waits": waits, "on the CPU": proposals("cpu", 3, **options)[0]}
    print(json.dumps(found))


if __name__ == "__main__":
    main()
