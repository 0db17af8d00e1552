"""Names that differ from those already in use."""

from collections.abc import Callable, Iterable
from itertools import count


def unique_name(stem: str, is_taken: Callable[[str], bool], ending: str = "", mark: str = "-{}") -> str:
    """The stem and the ending, if need be with the lowest free number from 2 on between them."""
    names = (f"{stem}{mark.format(copy) if copy > 1 else ''}{ending}" for copy in count(1))
    return next(name for name in names if not is_taken(name))


def distinct_labels(names: Iterable[str]) -> list[str]:
    """A name that comes again gets a number. Bytes of a file name that are no text are spelt out."""
    labels: dict[str, None] = {}
    for name in names:
        labels[unique_name(name.encode(errors="backslashreplace").decode(), labels.__contains__, mark=" ({})")] = None
    return list(labels)
