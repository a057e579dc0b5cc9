"""A Lightning app that returns nothing. LIT_PACKAGE says which of Lightning's two packages it uses."""

import importlib
import json
import os
import signal
from pathlib import Path

import hydra
import torch
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from torch.utils.data import DataLoader

pl = importlib.import_module(os.environ.get("LIT_PACKAGE", "lightning.pytorch"))
HOME = Path(os.environ["TOY_HOME"])
defaults = {"x": 0.5, "n": 1, "devices": 1, "strategy": "auto", "workers": 0, "fault": "none", "returns": None}
ConfigStore.instance().store("lit", defaults)


class Model(pl.LightningModule):
    def __init__(self, config, trial):
        super().__init__()
        self.config, self.trial = config, trial
        self.layer = torch.nn.Linear(1, 1)

    def on_train_start(self):
        entry = {
            "event": "start",
            "trial": self.trial,
            "rank": self.global_rank,
            "x": self.config.x,
            "pid": os.getpid(),
        }
        with (HOME / "journal").open("a") as file:
            file.write(json.dumps(entry) + "\n")

    def training_step(self, batch, index):
        if self.config.fault == "terminate" and self.current_epoch == 1:
            os.kill(os.getpid(), signal.SIGTERM)
        return self.layer(batch).square().mean()

    def validation_step(self, batch, index):
        # Worse with each epoch, so that the last can be told from the best.
        self.log("val/loss", self.config.x + self.current_epoch, sync_dist=True)

    def test_step(self, batch, index):
        self.log("test_score", 2 * self.config.x, sync_dist=True)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


@hydra.main(config_path=None, config_name="lit", version_base="1.3")
def main(config):
    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
    data = DataLoader(torch.ones(8, 1), batch_size=2, num_workers=config.workers)
    model = Model(config, HydraConfig.get().job.num)
    trainer = pl.Trainer(max_epochs=3, accelerator="cpu", devices=config.devices, strategy=config.strategy, **quiet)
    trainer.fit(model, data, data)
    if config.devices == 1:
        pl.Trainer(accelerator="cpu", **quiet).test(model, data)
    return config.returns


if __name__ == "__main__":
    main()
