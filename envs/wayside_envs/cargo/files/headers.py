"""What the names in a table's header stand for: a column and its unit, or one of the user's own."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from wayside_envs.cargo.files.columns import FURTHER, SIZES, STAND_INS, TABLES, column_names, keyword
from wayside_envs.cargo.files.units import Measure, Unit, currency_in, unit_of

CLOSE, VERY_CLOSE = 0.75, 0.85
"""How alike a name may not be to that of a column that the table lacks, and to one that it has."""
_COMMON_WORDS = {"from", "to", "id", "x", "y", "day", "days", "long", "every", "source", "target", "part", "containers"}


class Heading(NamedTuple):
    text: str
    column: str | None = None
    """None for one of the user's own."""
    unit: Unit = Unit()
    currency: str | None = None

    @property
    def is_carried(self) -> bool:
        return not self.column and bool(keyword(self.text)) and not self.text.startswith("#")


def heading_of(kind: str, text: str) -> Heading:
    """The longest name of a column that is followed by nothing but its unit, or by nothing."""
    names, words = column_names(kind), _words(text)
    if text.startswith("#") or "_".join(words) in FURTHER:
        return Heading(text)
    for length in range(len(words), 0, -1):
        if column := names.get("_".join(words[:length])):
            measure = TABLES[kind][column].measure
            # Some names end in their unit, as `km` and `transit_days` do.
            own = unit_of(measure, words[length - 1 : length]) if length == len(words) else None
            if unit := own or unit_of(measure, words[length:]):
                return Heading(text, column, unit, currency_in(words) if measure == Measure.PRICE else None)
    return Heading(text)


def read_header(kind: str, header: Sequence[str]) -> tuple[list[Heading], list[str]]:
    """Also gives what is wrong with it."""
    headings, causes = [heading_of(kind, text) for text in header], []
    first: dict[str, Heading] = {}
    for place, heading in enumerate(headings):
        if heading.column and (other := first.setdefault(heading.column, heading)) is not heading:
            causes.append(f"{other.text!r:.60} and {heading.text!r:.60} are both the column {heading.column}")
            headings[place] = Heading("")
    for place, heading in enumerate(headings):
        if (column := STAND_INS.get(kind, {}).get(keyword(heading.text))) and column not in first:
            first[column] = headings[place] = Heading(heading.text, column)
    doubts = [doubt for heading in headings if heading.is_carried and (doubt := _doubt(kind, heading.text, first))]
    needed = [(name,) for name, column in TABLES[kind].items() if column.required] + [SIZES] * (kind == "shipments")
    missing = [names[0] for names in needed if not {*first, *(column for column, _ in doubts)} & {*names}]
    return headings, [*causes, *(cause for _, cause in doubts), *(f"there is no column {name!r}" for name in missing)]


def _words(text: str) -> list[str]:
    return keyword(re.sub(r"/(?=\s*\w)", " per ", text)).split("_")


def _doubt(kind: str, text: str, present: dict[str, Heading]) -> tuple[str, str] | None:
    """The column that an unknown name may be meant for, and what to say of it."""
    names, words, key = column_names(kind), _words(text), keyword(text)[:100]
    if key in FURTHER:
        return None
    for length in range(len(words) - 1, 0, -1):
        column = names.get("_".join(words[:length]))
        if column and column not in present and (measure := TABLES[kind][column].measure):
            return column, f"{text!r:.60} is the column {column} in an unknown unit; use {measure.value}"
    likeness, alias = max((SequenceMatcher(None, key, alias).ratio(), alias) for alias in names)
    named = [names[word] for word in words if word in names and word not in _COMMON_WORDS and names[word] != "name"]
    absent = [column for column in named if column not in present]
    if likeness < (VERY_CLOSE if names[alias] in present else CLOSE) and not absent:
        return None
    column = absent[0] if absent else names[alias]
    return column, f"unknown column {text!r:.60}; did you mean {column!r}? A name that starts with # is passed over"
