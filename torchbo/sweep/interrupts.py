"""Turns Ctrl-C and SIGTERM into a request that the scheduler acts on between two steps."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


class Interrupted(BaseException):
    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.number = number


class Interrupts:
    def __init__(self) -> None:
        self._received: int | None = None
        self._at_once = False

    @contextmanager
    def handled(self) -> Iterator[None]:
        # Python allows handlers only in the main thread.
        in_main = threading.current_thread() is threading.main_thread()
        previous = {
            number: signal.signal(number, self._handle) for number in (signal.SIGINT, signal.SIGTERM) if in_main
        }
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        self._received = number
        if self._at_once:
            self._at_once = False
            raise Interrupted(number)

    def check(self) -> None:
        if self._received is not None:
            raise Interrupted(self._received)

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """For a long call that changes nothing in the study."""
        self._at_once = True
        try:
            self.check()
            yield
        except BaseException:
            # Lightning turns an interrupt into SystemExit, and a launcher's workers into errors of their own.
            self.check()
            raise
        finally:
            self._at_once = False
