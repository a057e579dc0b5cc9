"""A study's trials and settings in memory, kept in step with its file if it has one."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torchbo.limits import require_within
from torchbo.store import Store, Transaction
from torchbo.trial import Trial


class Ledger:
    def __init__(self, store: Store | None, restore: Callable[[Trial], Trial]) -> None:
        """`restore` gives a stored trial back the values that JSON cannot tell apart, such as tuples."""
        self.store, self._restore = store, restore
        self.trials: list[Trial] = []
        self.settings: dict[str, Any] = {}
        self.transaction: Transaction | None = None  # the open one
        self._revision = 0
        self._replaced: list[tuple[int, list[Trial]]] | None = None  # how to undo the open change
        self._mutex = threading.RLock()
        if store:
            with store.transaction():  # refuses another program's file before a lock file is left beside it
                pass

    @contextmanager
    def change(self) -> Iterator[None]:
        """What is put inside is recorded whole, or not at all. Nested changes join the outermost.

        Inside, the ledger holds all that other programs wrote, and none of them can write.
        """
        with self._mutex:
            if self._replaced is not None:
                yield
                return
            self._replaced, settings = [], self.settings
            try:
                with ExitStack() as stack:
                    if self.store:
                        stack.enter_context(self.store.exclusive())
                        self.transaction = stack.enter_context(self.store.transaction())
                        self.catch_up(self.transaction)
                        settings = self.settings
                    yield
                    revision = self.transaction.revision() if self.transaction else 0
                self._revision = revision
            except BaseException:
                # If the file took the change after all, the next catch-up brings it back.
                for number, before in reversed(self._replaced):
                    self.trials[number : number + 1] = before
                self.settings = settings
                raise
            finally:
                self._replaced = self.transaction = None

    def put(self, trial: Trial) -> None:
        assert self._replaced is not None, "only inside change()"
        require_within("trials in a study", trial.number + 1)
        if self.transaction:
            self.transaction.put(trial)
        place = slice(trial.number, trial.number + 1)
        self._replaced.append((trial.number, self.trials[place]))
        self.trials[place] = [trial]

    def update(self, settings: dict[str, Any]) -> None:
        with self.change():
            self.settings = self.settings | settings
            if self.transaction:
                self.transaction.put_settings(self.settings)

    def catch_up(self, transaction: Transaction) -> None:
        self.settings = transaction.settings() or {}
        for trial in transaction.trials(self._revision):
            self.trials[trial.number : trial.number + 1] = [self._restore(trial)]
        self._revision = transaction.revision()
