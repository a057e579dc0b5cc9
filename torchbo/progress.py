"""The one-line call with which a training loop reports its progress."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from torchbo.errors import ConfigError
from torchbo.parameters import is_number

Listener = Callable[[float, Any], bool]
_listener: ContextVar[Listener | None] = ContextVar("torchbo_listener", default=None)


def report(step: float, metrics: Any) -> bool:
    """Records the running trial's metrics after `step` epochs, and says whether to stop. Outside a trial: False."""
    if (listener := _listener.get()) is None:
        return False
    require_step(step)
    return listener(step, metrics)


def require_step(step: Any) -> None:
    if not is_number(step) or not math.isfinite(step):
        raise ConfigError(f"report takes the step and then the metrics. The step must be a number, not {step!r}.")


@contextmanager
def reporting_to(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
