"""Where a model runs, on how many threads, and in pieces of what size. Torch is loaded only to compute."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, NamedTuple, TypeVar

from torchbo.errors import ConfigError

log = logging.getLogger(__name__)
T = TypeVar("T")
# Results below which more threads gain nothing, and lose much when trials keep the other cores busy.
THREADED_RESULTS = 500
FEWEST_EXACT_RESULTS = 600
_most_threads: ContextVar[int | None] = ContextVar("torchbo_threads", default=None)


class Sizes(NamedTuple):
    """All that differs between devices. A CPU wants pieces that stay in its cache, and a GPU ones that fill it."""

    chunk: int  # entries of a temporary tensor
    candidates: int  # scored at once
    band: int  # results that are factored at once
    kept: int  # entries that are kept to score a batch's candidates again
    exact: int  # results of one exact GP


CPU = Sizes(chunk=2**18, candidates=512, band=256, kept=2**24, exact=1_200)
GPU = Sizes(chunk=2**24, candidates=4096, band=1024, kept=2**26, exact=20_000)


def sizes(device: object) -> Sizes:
    return CPU if str(device) == "cpu" else GPU


def chunk_rows(device: object, entries_each: int, least: int = 64) -> int:
    """How many rows to work on at once. With fewer than `least`, the calls would cost more than the work."""
    return max(least, sizes(device).chunk // max(1, entries_each))


def most_exact_results(device: object, boxes: int) -> int:
    """Past this many results the GP is sparse. Time and memory grow with the boxes, so they share the allowance."""
    return max(FEWEST_EXACT_RESULTS, int(sizes(device).exact / boxes**0.5))


def check_device(device: object) -> str:
    """The device's name, if it can be used. Loads torch only to look for a GPU that was asked for."""
    name = str(device)
    if not (match := re.fullmatch(r"auto|cpu|cuda(?::(\d+))?", name)):
        raise ConfigError(f"Unknown device {name!r}. Use auto, cpu, cuda or cuda:N; the surrogate needs float64.")
    if name.startswith("cuda"):
        import torch

        if (count := torch.cuda.device_count()) <= int(match[1] or 0):
            raise ConfigError(f"device={name}, but PyTorch sees {count or 'no'} GPU(s) here. Use device=auto or cpu.")
    return name


class Placement:
    """Runs a model's work on the device that was asked for. Once a GPU has failed, the CPU takes over for good.

    `auto` starts CUDA, and takes its memory, only where the CPU would have to approximate.
    """

    def __init__(self, device: str) -> None:
        self._device = device

    def run(self, work: Callable[[str], T], results: int, boxes: int = 1) -> T:
        import torch

        if (device := self._device) == "auto":
            device = "cuda" if results > most_exact_results("cpu", boxes) and torch.cuda.is_available() else "cpu"
        try:
            with threads_for(results):
                return work(device)
        except RuntimeError as error:  # how torch reports a lack of memory, and a driver's faults
            if device == "cpu":
                raise
            log.warning("The surrogate failed on %s, and carries on on the CPU: %s", device, str(error))
        self._device = "cpu"
        return self.run(work, results)


@contextmanager
def at_most_threads(count: int | None) -> Iterator[None]:
    """Bounds `threads_for` in the calling thread, to leave the other cores to trials."""
    token = _most_threads.set(count)
    try:
        yield
    finally:
        _most_threads.reset(token)


@contextmanager
def threads_for(results: int) -> Iterator[None]:
    """Sets torch up for a proposal, whatever mode the caller's training code has left it in."""
    import torch

    threads = torch.get_num_threads()
    threads = min(threads, _most_threads.get() or threads) if results >= THREADED_RESULTS else 1
    # Not `torch.set_num_threads`, after which the caller's batched LU factorisations can hang (PyTorch issue 141358).
    with _openmp().limit(limits=threads), torch.inference_mode(False):
        yield


@cache
def _openmp() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="openmp")
