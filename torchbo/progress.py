"""The one-line call with which a training loop reports its progress."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Real
from typing import Any

from torchbo.errors import ConfigError

Listener = Callable[[float, Any], bool]
_listener: ContextVar[Listener | None] = ContextVar("torchbo_listener", default=None)


def report(step: float, metrics: Any) -> bool:
    """Records the running trial's metrics after `step` epochs, and says whether to stop. Outside a trial: False."""
    if (listener := _listener.get()) is None:
        return False
    if not isinstance(step, Real) or not math.isfinite(step):
        raise ConfigError(f"report takes the step and then the metrics. The step must be a number, not {step!r}.")
    return listener(step, metrics)


@contextmanager
def reporting_to(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
