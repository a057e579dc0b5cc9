"""Registers `hydra/sweeper=torchbo`. Every Hydra app imports this module, so it imports nothing but Hydra."""

from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.object_type import ObjectType
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig

# A plain mapping and not a schema: torchbo checks the values itself, and can then suggest the key that was meant.
DEFAULTS: dict[str, Any] = {
    "params": None,
    "pool": None,
    "conditions": None,
    "objectives": None,
    "direction": None,
    "constraints": None,
    "thresholds": None,
    "groups": None,
    "costs": None,
    "group_key": "measure",
    "early_stopping": False,
    "repeats": None,
    "start_from": None,
    "beliefs": None,
    "n_trials": 20,
    "n_startup": None,
    "n_jobs": 1,
    "gpus": None,
    "start_method": "auto",
    "strategy": "gp",
    "acquisition": "auto",
    "device": "auto",
    "seed": None,
    "storage": None,
    "study_name": None,
    "allow_config_change": False,
    "timeout": None,
    "trial_timeout": None,
    "max_failure_rate": None,
    "sampler": {"seed": None, "n_startup_trials": None},
}

_OPTUNA_SAMPLERS = {
    "tpe": "TPESampler",
    "gp": "GPSampler",
    "motpe": "MOTPESampler",
    "random": "RandomSampler",
    "qmc": "QMCSampler",
    "cmaes": "CmaEsSampler",
    "nsgaii": "NSGAIISampler",
    "nsgaiii": "NSGAIIISampler",
    "grid": "GridSampler",
    "bruteforce": "BruteForceSampler",
}


class TorchboSweeper(Sweeper):
    """Hydra 1.3 accepts only a class that is defined under `hydra_plugins`; the work is in `torchbo.sweep`."""

    def __init__(self, **_: Any) -> None:
        # Hydra passes the settings resolved. They are read from the config instead, where secrets are not.
        pass

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.hydra_context = hydra_context
        self.task_function = task_function
        self.config = config

    def sweep(self, arguments: list[str]) -> Any:
        from torchbo.sweep.app import App
        from torchbo.sweep.sweeper import sweep

        assert self.hydra_context is not None and self.config is not None
        return sweep(App(self.hydra_context, self.task_function, self.config), arguments, DEFAULTS)


def _register() -> None:
    store = ConfigStore.instance()
    node = {
        "defaults": ["_self_", {"sampler": None}],
        "_target_": "hydra_plugins.torchbo_sweeper.TorchboSweeper",
        "_recursive_": False,
        **DEFAULTS,
    }
    store.store(group="hydra/sweeper", name="torchbo", node=node, provider="torchbo")
    # Configs written for the Optuna sweeper select these. Where that plugin is installed, its own entries stay.
    for name, sampler in _OPTUNA_SAMPLERS.items():
        if store.get_type(f"hydra/sweeper/sampler/{name}.yaml") == ObjectType.NOT_FOUND:
            option = {"_target_": f"optuna.samplers.{sampler}"}
            store.store(group="hydra/sweeper/sampler", name=name, node=option, provider="torchbo")


_register()
