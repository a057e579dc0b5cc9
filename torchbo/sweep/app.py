"""The user's Hydra app, as Hydra hands it to a sweeper."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, run_job
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, OmegaConf, open_dict


@dataclass
class App:
    context: HydraContext
    task: TaskFunction
    config: DictConfig

    @cached_property
    def sweep_dir(self) -> Path:
        return Path(self.config.hydra.sweep.dir).absolute()

    def path(self, written: str) -> Path:
        """A path in the settings, which is relative to where the sweep was launched."""
        return Path(self.config.hydra.runtime.cwd) / Path(written).expanduser()

    @property
    def hydra_overrides(self) -> list[str]:
        """The overrides of Hydra's own settings, as they were typed."""
        return cast(list[str], OmegaConf.to_container(self.config.hydra.overrides.hydra, resolve=False))

    def compose(self, overrides: Sequence[str], number: int = 0) -> DictConfig:
        """The config that a job with these overrides gets."""
        config = self.context.config_loader.load_sweep_config(self.config, list(overrides))
        with open_dict(config):
            config.hydra.job.id, config.hydra.job.num = str(number), number
        return config

    def run(self, task: TaskFunction, config: DictConfig) -> JobReturn:
        """Run one job in this process, as Hydra's basic launcher does."""
        return run_job(
            hydra_context=self.context,
            task_function=task,
            config=config,
            job_dir_key="hydra.sweep.dir",
            job_subdir_key="hydra.sweep.subdir",
        )

    def launcher(self, task: TaskFunction) -> Launcher:
        return Plugins.instance().instantiate_launcher(
            hydra_context=self.context, task_function=task, config=self.config
        )


def flatten(config: DictConfig, into_lists: bool = False) -> dict[str, Any]:
    """The app's own settings by dotted key. They are not resolved, so a secret from the environment stays there."""

    def leaves(value: Any, key: str) -> dict[str, Any]:
        if not value or not isinstance(value, (dict, list) if into_lists else dict):
            return {key: value}
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {path: leaf for name, item in items for path, leaf in leaves(item, f"{key}.{name}").items()}

    settings = cast(dict[Any, Any], OmegaConf.to_container(config, resolve=False))
    del settings["hydra"]
    return {path: leaf for name, item in settings.items() for path, leaf in leaves(item, str(name)).items()}
