"""The one-line call with which a training loop reports its progress."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

Listener = Callable[[float, Any], bool]
_listener: ContextVar[Listener | None] = ContextVar("torchbo_listener", default=None)


def report(step: float, metrics: Any) -> bool:
    """Records the running trial's metrics after `step` epochs, and says whether to stop. Outside a trial: False."""
    listener = _listener.get()
    return listener is not None and listener(step, metrics)


@contextmanager
def reporting_to(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
