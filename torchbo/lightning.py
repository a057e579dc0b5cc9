"""Reports what Lightning logged to the sweeper, and stops a fit when told to, with no user code.

Lightning calls the two factories below, through entry points, for every Trainer in this environment. Outside a trial
they import nothing and add nothing.
"""

import importlib
import math
from typing import Any

from torchbo.trial import as_metrics
from torchbo.trial_folder import ProgressWriter, TrialFolder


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

    def on_fit_start(self, trainer: Any, pl_module: Any) -> None:
        self._writer = ProgressWriter(self.folder)
        self._stoppable = bool(self.folder.rungs())
        self._validated = self._stopped = False
        self._checks = 0  # Validations so far, counted where an epoch's length is unknown.
        self._earlier = 0.0

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        # The epochs of a trial's earlier fits count too, so that its curve only ever goes on.
        entries, _ = self.folder.progress()
        self._earlier = max(0.0, entries[-1][0] - trainer.current_epoch) if entries and entries[-1] else 0.0

    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        if trainer.state.fn != "fit" or trainer.sanity_checking:
            return
        if trainer.is_last_batch and not self._checks:
            # Reported a moment later, when the epoch's training metrics are there too.
            self._validated = True
        elif math.isinf(trainer.num_training_batches):
            self._checks += 1
            self._report(trainer, self._checks)
        else:
            batches = trainer.fit_loop.epoch_loop.batch_progress.current.ready
            self._report(trainer, trainer.current_epoch + batches / trainer.num_training_batches)

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        if self._validated or not trainer.enable_validation:
            self._validated = False
            self._report(trainer, trainer.current_epoch + 1)

    def _report(self, trainer: Any, step: float) -> None:
        metrics = trainer.callback_metrics
        stop = trainer.is_global_zero and self._writer.report(self._earlier + step, as_metrics(metrics))
        # A fit that the app's own EarlyStopping has ended is whole.
        if self._stoppable and trainer.strategy.reduce_boolean_decision(stop, all=False) and not trainer.should_stop:
            trainer.should_stop = self._stopped = True

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        self._writer.flush()
        # The word may have come with the last epoch, or `min_epochs` may have overruled it.
        all_epochs = 0 <= trainer.max_epochs <= trainer.current_epoch and trainer.is_last_batch
        if (
            self._stopped
            and trainer.is_global_zero
            and not (all_epochs or 0 <= trainer.max_steps <= trainer.global_step)
        ):
            self.folder.mark_cut_short()

    def teardown(self, trainer: Any, pl_module: Any, stage: str) -> None:
        """Runs after a fit, validate or test that was not interrupted, before the next one clears the metrics."""
        # Read on every rank, since reading may reduce a metric across them.
        metrics = trainer.callback_metrics
        if trainer.is_global_zero:
            self.folder.log_metrics(as_metrics(metrics))
