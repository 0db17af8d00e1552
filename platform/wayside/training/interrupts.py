"""Ctrl-C and SIGTERM, held back while stopping would lose work."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import NoReturn

SIGNALS = (signal.SIGINT, signal.SIGTERM)
ECHO_SECONDS = 1
"""Wrappers such as `timeout` pass a signal on twice. Only a later one is the user insisting."""


class Interrupts:
    """A signal raises KeyboardInterrupt, or for SIGTERM SystemExit with the status that shells give it."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._received_at, self._holding = 0.0, False

    def listen(self) -> None:
        """Call this again after Ray has started, since Ray puts in a handler of its own."""
        if threading.current_thread() is threading.main_thread():
            for number in SIGNALS:
                signal.signal(number, self._handle)

    @contextmanager
    def held(self) -> Iterator[None]:
        """A first signal only sets `received`, and is raised when the block ends."""
        self._holding = True
        try:
            yield
        finally:
            self._holding = False
        if self.received:
            self._stop()

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self.received is None:
            self.received, self._received_at = number, time.monotonic()
            if not self._holding:
                self._stop()
        elif time.monotonic() - self._received_at > ECHO_SECONDS:
            self._stop()

    def _stop(self) -> NoReturn:
        raise SystemExit(128 + signal.SIGTERM) if self.received == signal.SIGTERM else KeyboardInterrupt


@contextmanager
def catching_interrupts() -> Iterator[Interrupts]:
    before = {number: signal.getsignal(number) for number in SIGNALS}
    interrupts = Interrupts()
    interrupts.listen()
    try:
        yield interrupts
    finally:
        if threading.current_thread() is threading.main_thread():
            for number, handler in before.items():
                signal.signal(number, handler or signal.SIG_DFL)
