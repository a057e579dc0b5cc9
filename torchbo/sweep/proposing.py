"""Computes a proposal in a thread, so that the sweeper can attend to the running trials meanwhile."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

from torchbo.devices import at_most_threads
from torchbo.study import Study
from torchbo.trial import Trial

GLANCE_SECONDS = 0.05


class Proposer:
    def __init__(self, study: Study, threads: int | None) -> None:
        """`threads` are the cores that a free slot leaves idle, where trials share this machine."""
        self._study, self._threads = study, threads
        self._worker = ThreadPoolExecutor(1, "torchbo-proposer")

    def __call__(self, spare: list[Trial], meanwhile: Callable[[], None], count: int) -> list[Trial]:
        """The trials after the spare ones. `meanwhile` may change any trial, and record the spare ones."""
        future = self._worker.submit(self._ask, self._study.draft(spare), count)
        if spare:  # Some slots need not wait for this proposal.
            meanwhile()
        while not wait([future], GLANCE_SECONDS).done:
            meanwhile()
        return future.result()

    def _ask(self, draft: Study, count: int) -> list[Trial]:
        with at_most_threads(self._threads):
            return draft.ask(count)

    def close(self) -> None:
        self._worker.shutdown()
