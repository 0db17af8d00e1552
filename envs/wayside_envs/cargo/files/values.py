"""The cells of a table as values, by the kind of their column."""

import functools
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from wayside_envs.cargo.files.columns import TABLES, Kind, folded
from wayside_envs.cargo.files.faults import Faults
from wayside_envs.cargo.files.notation import CURRENCY, Notation
from wayside_envs.cargo.files.tables import Row, Table, nearest, shown
from wayside_envs.cargo.files.times import Calendar
from wayside_envs.cargo.scenario import MODES
from wayside_envs.errors import InputError

Model = TypeVar("Model", bound=BaseModel)
Value = TypeVar("Value")

_MODES = {mode: mode for mode in MODES} | {
    **dict.fromkeys(("road", "lorry", "trucking", "haulage", "drayage"), "truck"),
    **dict.fromkeys(("train", "railway", "railroad"), "rail"),
    **dict.fromkeys(("barge", "sea", "vessel", "water", "ocean", "feeder", "ferry", "river", "waterway"), "ship"),
    **dict.fromkeys(("inland waterway", "inland waterways", "inland shipping", "iww", "iwt"), "ship"),
    **dict.fromkeys(("short sea", "shortsea", "deep sea", "deepsea"), "ship"),
    **dict.fromkeys(("flight", "plane", "air freight", "airfreight"), "air"),
}
_MODE_WORDS = "|".join(mode for mode in _MODES if " " in mode) + "|[^ ,;|/&]+"
_PRIORITIES = {
    **dict.fromkeys(("high", "urgent", "express", "rush"), 3.0),
    **dict.fromkeys(("normal", "medium", "standard", "regular"), 1.0),
    "low": 0.5,
}
_YES_NO = dict.fromkeys(("yes", "y", "true", "1", "x"), True) | dict.fromkeys(("no", "n", "false", "0"), False)
_WORDS = Kind.TEXT, Kind.TERMINAL, Kind.MODE, Kind.MODES, Kind.YES_NO


class Reader(NamedTuple):
    notation: Notation
    terminals: Mapping[str, str] | None
    """Their names, by the folded name. None if they could not be read, so that any name passes."""

    def for_table(self, table: Table, faults: Faults) -> "Reader":
        """With the habits that the table shows."""
        kinds = {name: column.kind for name, column in TABLES[table.kind].items()}
        cells, currencies = [], set()
        for row in table.rows:
            for column, text in row.cells.items():
                if kinds[column] == Kind.TIMETABLE:
                    cells += [part.strip() for part in folded(text).split(";") if "/" in part or "-" in part]
                elif kinds[column] not in _WORDS:
                    cells.append(folded(text))
                    currencies.update(re.findall(CURRENCY, text))
            if len(currencies) > 1:
                faults.add(row.fault(f"the table has amounts in {' and '.join(sorted(currencies))}; use one currency"))
                currencies.clear()
        return self._replace(notation=self.notation._replace(has_commas=table.separator == ",").seen_in(cells))

    def values(self, table: Table, faults: Faults) -> Iterator[tuple[Row, dict[str, Any]]]:
        """Of the rows without a fault, in our units. Timetables stay text."""
        columns, factors = TABLES[table.kind], {heading.column: heading.unit.factor for heading in table.headings}
        required = [name for name, column in columns.items() if column.required]
        for row in table.rows:
            values, missing = {}, [name for name in required if name not in row.cells]
            for name in missing:
                if name in factors:
                    faults.add(row.fault(f"{name} is empty"))
            for column, text in row.cells.items():
                try:
                    values[column] = converted(self.value(columns[column].kind, text), text, factors[column])
                except InputError as error:
                    faults.add(row.fault(f"{column}: {error}"))
            if table.is_sound and not missing and len(values) == len(row.cells):
                yield row, values

    def value(self, kind: Kind, typed: str) -> Any:
        text, notation = folded(typed), self.notation
        match kind:
            case Kind.TERMINAL if self.terminals:
                if text in self.terminals:
                    return self.terminals[text]
                close = self.terminals[_nearest_name(text, tuple(self.terminals))]
                raise InputError(f"unknown terminal {shown(typed)}; the nearest name is {shown(close)}")
            case Kind.MODE:
                return one_of(text.replace("-", " "), _MODES)
            case Kind.MODES:
                return tuple(one_of(word, _MODES) for word in re.findall(_MODE_WORDS, text.replace("-", " ")))
            case Kind.YES_NO:
                return one_of(text, _YES_NO)
            case Kind.LIMIT if text in ("unlimited", "inf", "infinity"):
                return None
            case Kind.SHARE if text.endswith("%"):
                return notation.number(text[:-1].strip()) / 100
            case Kind.MONEY:
                return notation.number(re.sub(f" ?{CURRENCY} ?", "", text, count=1))
            case Kind.PRIORITY if text[0].isalpha():
                return one_of(text.removesuffix(" priority"), _PRIORITIES)
            case Kind.NUMBER | Kind.PRIORITY | Kind.LIMIT | Kind.SHARE:
                return notation.number(text)
            case Kind.DURATION:
                return notation.duration(text)
            case Kind.MOMENT:
                return notation.moment(text)
        return typed


@functools.lru_cache(256)
def _nearest_name(text: str, names: tuple[str, ...]) -> str:
    return str(nearest(text, names, cutoff=0))


def hours_of(row: Row, values: dict[str, Any], calendar: Calendar, first: str, last: str) -> dict[str, float]:
    """Of those of two moments that the row has. For the last, a date without a time is the end of that day."""
    hours = {}
    for column in (first, last):
        if column in values:
            with in_cell(row, column):
                hours[column] = calendar.hours(values[column], day_ends=column == last)
    return hours


def converted(value: Any, text: str, factor: float) -> Any:
    """`12:30` and `daily` are hours in any column."""
    is_number = isinstance(value, float) and ":" not in text and not text.isalpha()
    return float(f"{value * factor:.12g}") if is_number and factor != 1 else value


def one_of(word: str, choices: Mapping[str, Value]) -> Value:
    if word not in choices:
        close = nearest(word, choices)
        hint = f"did you mean {close!r}?" if close else f"known: {', '.join(choices)}"
        raise InputError(f"{shown(word)} is unknown; {hint}")
    return choices[word]


def record(model: type[Model], row: Row, values: dict[str, Any], name: str = "") -> Model:
    """A fault is told by `name`, or else by the name of its field."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        column, value = name or first["loc"][0], first["input"]
        if first["type"] == "missing":
            raise row.fault(f"{column} is empty") from None
        if isinstance(value, float) and value < 0 and first["type"].startswith("greater"):
            raise row.fault(f"{column}: {value:g} is negative") from None
        rule = first["msg"].partition(" ")[2]
        raise row.fault(f"{column}: {f'{value:g}' if isinstance(value, float) else 'it'} {rule}") from None


@contextmanager
def in_cell(row: Row, column: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise row.fault(f"{column}: {error}") from None
