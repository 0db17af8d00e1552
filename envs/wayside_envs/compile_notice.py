"""Saying why a first run takes long. Unless the program has set up logging, the line goes to standard error."""

import functools
import logging

from numba.core import event

logger = logging.getLogger(__name__)


class _Notice(event.Listener):
    def __init__(self, package: str) -> None:
        self._package, self._given = package, False

    def on_start(self, started: event.Event) -> None:
        dispatcher = started.data["dispatcher"]
        if self._given or _package_of(dispatcher.py_func.__module__) != self._package:
            return
        self._given = True
        if dispatcher.stats.cache_path:
            logger.warning("Compiling the simulator, which can take a minute. Later runs reuse the result.")
        else:
            logger.warning("Compiling the simulator, with no cache on disk. NUMBA_CACHE_DIR can name a folder for one.")

    def on_end(self, ended: event.Event) -> None:
        pass


def announce_compiling(module: str) -> None:
    """Log a line when this process first compiles a function of the module's package."""
    _listen(_package_of(module))


@functools.cache
def _listen(package: str) -> None:
    event.register("numba:compile", _Notice(package))


def _package_of(module: str | None) -> str:
    return (module or "").partition(".")[0]
