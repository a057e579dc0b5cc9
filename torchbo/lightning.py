"""Reports what Lightning logged to the sweeper, with no user code.

Lightning calls the two factories below, through entry points, for every Trainer in this environment. Outside a trial
they import nothing and add nothing.
"""

import importlib
from typing import Any

from torchbo.trial import as_metrics
from torchbo.trial_folder import TrialFolder


def lightning_callbacks() -> list[Any]:
    return _callbacks("lightning.pytorch")


def pytorch_lightning_callbacks() -> list[Any]:
    return _callbacks("pytorch_lightning")


def _callbacks(package: str) -> list[Any]:
    folder = TrialFolder.current()
    return [] if folder is None else [_reporter(package, folder)]


def _reporter(package: str, folder: TrialFolder) -> Any:
    # Each of the two packages accepts only its own Callback class.
    base = importlib.import_module(package).Callback
    return type("TrialReporter", (_Reporter, base), {})(package, folder)


class _Reporter:
    def __init__(self, package: str, folder: TrialFolder) -> None:
        self.package = package
        self.folder = folder

    def __reduce__(self) -> tuple[Any, ...]:
        # `ddp_spawn` pickles the Trainer, and the class made in `_reporter` cannot be found by name.
        return _reporter, (self.package, self.folder)

    def teardown(self, trainer: Any, pl_module: Any, stage: str) -> None:
        """Runs after a fit, validate or test that was not interrupted, before the next one clears the metrics."""
        # Read on every rank, since reading may reduce a metric across them.
        metrics = trainer.callback_metrics
        if trainer.is_global_zero:
            self.folder.log_metrics(as_metrics(metrics))
