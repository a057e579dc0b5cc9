"""A third party's launcher: it runs a batch as the basic launcher does, and notes each batch's size and first job."""

from pathlib import Path

from hydra._internal.core_plugins import basic_launcher
from hydra.core.config_store import ConfigStore


class NotingLauncher(basic_launcher.BasicLauncher):
    def launch(self, job_overrides, initial_job_idx):
        with Path("batches").open("a") as file:
            file.write(f"{initial_job_idx}+{len(job_overrides)}\n")
        return super().launch(job_overrides, initial_job_idx)


ConfigStore.instance().store(
    group="hydra/launcher", name="noting", node={"_target_": "hydra_plugins.batch_launcher.NotingLauncher"}
)
