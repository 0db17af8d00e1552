"""Only a domain knows which files make up a scenario, so we note those that it opens to read."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from wayside_envs.contract import Domain, Settings, Source
from wayside_envs.registry import open_sources

_opened: ContextVar[list[Path] | None] = ContextVar("opened", default=None)


class Opened(NamedTuple):
    sources: list[Source]
    files: list[Path]
    """All that Python read meanwhile."""


def open_watched(domain: Domain, scenarios: Any, options: Settings) -> Opened:
    with watching_files() as files:
        return Opened(open_sources(domain, scenarios, options), files)


@contextmanager
def watching_files() -> Iterator[list[Path]]:
    """Those of this thread."""
    _install_hook()
    opened: list[Path] = []
    token = _opened.set(opened)
    try:
        yield opened
    finally:
        _opened.reset(token)


@cache
def _install_hook() -> None:
    """Python cannot remove an audit hook."""

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (opened := _opened.get()) is not None:
            file, _, flags = arguments
            if not isinstance(file, int) and not flags & (os.O_WRONLY | os.O_RDWR):
                opened.append(Path(os.fsdecode(file)).absolute())

    sys.addaudithook(note)
