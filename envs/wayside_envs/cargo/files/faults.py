"""Gathering all that is wrong with a network's tables, to tell it at once."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from wayside_envs.errors import InputError

MOST_FAULTS = 100
"""Reading stops at so many different ones."""


class _TooManyError(Exception):
    pass


class Faults:
    def __init__(self) -> None:
        self._first: dict[str, str] = {}
        self._counts: Counter[str] = Counter()

    def __bool__(self) -> bool:
        return bool(self._first)

    def add(self, error: InputError) -> None:
        key = re.sub(r": row \d+:", ":", str(error), count=1)
        self._first.setdefault(key, str(error))
        self._counts[key] += 1
        if len(self._first) == MOST_FAULTS:
            raise _TooManyError

    @contextmanager
    def noted(self) -> Iterator[None]:
        """A fault ends the block, and reading goes on after it."""
        try:
            yield
        except InputError as error:
            self.add(error)

    def error(self) -> InputError:
        """Its message is the first fault, and its notes are the others."""
        first, *others = (
            message + (f" (in {self._counts[key]:,} rows)" if self._counts[key] > 1 else "")
            for key, message in self._first.items()
        )
        more = f"{'at least ' * (len(self._first) == MOST_FAULTS)}{len(others)} more problem{'s' * (len(others) > 1)}"
        error = InputError(f"{first} (and {more})" if others else first)
        for other in others:
            error.add_note(other)
        return error


@contextmanager
def gathered() -> Iterator[Faults]:
    """Raises one InputError for all that were noted, and for one that ends the block."""
    faults = Faults()
    try:
        with faults.noted():
            yield faults
    except _TooManyError:
        pass
    if faults:
        raise faults.error()
