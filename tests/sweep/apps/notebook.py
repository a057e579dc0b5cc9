"""Sweeps with no command to re-run: hydra-zen's `launch`, on a task defined in `__main__`."""

import io
import json
import logging
import os
import sys

from hydra_zen import launch, make_config

OFFSET = 10
# As in a notebook, the stream is not the process's own, and a library's logger already holds it.
sys.stderr = io.StringIO()
logging.getLogger("library").addHandler(logging.StreamHandler())


def task(config):
    logging.getLogger("library").propagate = False
    logging.getLogger("library").warning("training")
    if config.x > 1:
        os._exit(3)
    return config.x + OFFSET


for folder in ("first", "sweep"):
    overrides = ["hydra/sweeper=torchbo", "hydra.sweeper.strategy=random", f"hydra.sweep.dir={folder}", *sys.argv[1:]]
    study = launch(make_config(x=0.5), task, ["x=0.25,0.5,2", *overrides], multirun=True, version_base="1.3")
    print("FOUND", json.dumps([study.best.params, study.best.metrics]))
    OFFSET += 10
