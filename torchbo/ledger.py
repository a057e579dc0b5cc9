"""A study's trials and settings in memory, kept in step with its file if it has one."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from torchbo.store import Store, Transaction
from torchbo.trial import Trial


@dataclass
class Change:
    """What to record. It reaches memory only after it has reached the file."""

    trials: list[Trial] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)


class Ledger:
    def __init__(self, store: Store | None, restore: Callable[[Trial], Trial]) -> None:
        """`restore` gives a stored trial back the values that JSON cannot tell apart, such as tuples."""
        self.store, self._restore = store, restore
        self.trials: list[Trial] = []
        self.settings: dict[str, Any] = {}
        self._revision = 0
        self._mutex = threading.RLock()
        if store:
            with store.transaction() as transaction:
                self._catch_up(transaction)

    @contextmanager
    def change(self) -> Iterator[Change]:
        """Inside, the ledger holds all that other programs wrote, and none of them can write."""
        change = Change()
        with self._mutex:
            revision = self._revision
            if not self.store:
                yield change
            else:
                with ExitStack() as stack:
                    stack.enter_context(self.store.exclusive())
                    transaction = stack.enter_context(self.store.transaction())
                    self._catch_up(transaction)
                    yield change
                    for trial in change.trials:
                        transaction.put(trial)
                    if change.settings:
                        transaction.put_settings(self.settings | change.settings)
                    revision = transaction.revision()
            self._remember(change.trials)
            self.settings, self._revision = self.settings | change.settings, revision

    def _catch_up(self, transaction: Transaction) -> None:
        self.settings = transaction.settings() or {}
        self._remember([self._restore(trial) for trial in transaction.trials(self._revision)])
        self._revision = transaction.revision()

    def _remember(self, trials: list[Trial]) -> None:
        for trial in trials:
            self.trials[trial.number : trial.number + 1] = [trial]
