"""A plain training loop whose epochs take no time. With `gated`, it waits for a file before it returns."""

import json
import os
import time
from pathlib import Path

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig

import torchbo

HOME = Path(os.environ["TOY_HOME"])
ConfigStore.instance().store("loop", {"x": 0.5, "size": 1.0, "epochs": 9, "gated": False, "obeys": True})


@hydra.main(config_path=None, config_name="loop", version_base="1.3")
def main(config):
    trial = HydraConfig.get().job.num
    for epoch in range(1, config.epochs + 1):
        # Worse with each epoch, so that a stopped trial has the lowest loss of all.
        metrics = {"loss": config.x + epoch, "cost": config.size}
        if torchbo.report(epoch, metrics) and config.obeys:
            break
    with (HOME / "journal").open("a") as file:
        file.write(json.dumps({"event": "end", "trial": trial, "epochs": epoch}) + "\n")
    while config.gated and not (HOME / f"open-{trial}").exists():
        time.sleep(0.02)
    return metrics


if __name__ == "__main__":
    main()
