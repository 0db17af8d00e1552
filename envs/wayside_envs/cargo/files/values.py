"""The cells of a table as values, by the kind of their column."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from wayside_envs.cargo.files.columns import TABLES, Kind, folded
from wayside_envs.cargo.files.notation import CURRENCY, Notation
from wayside_envs.cargo.files.tables import Row, Table, nearest, shown
from wayside_envs.cargo.scenario import MODES
from wayside_envs.errors import InputError

Model = TypeVar("Model", bound=BaseModel)
Value = TypeVar("Value")

_MODES = {mode: mode for mode in MODES} | {
    **dict.fromkeys(("road", "lorry"), "truck"),
    "train": "rail",
    **dict.fromkeys(("barge", "sea", "vessel", "water"), "ship"),
    **dict.fromkeys(("flight", "plane"), "air"),
}
_YES_NO = dict.fromkeys(("yes", "y", "true", "1", "x"), True) | dict.fromkeys(("no", "n", "false", "0"), False)
_WORDS = Kind.TEXT, Kind.TERMINAL, Kind.MODE, Kind.MODES, Kind.YES_NO


class Reader(NamedTuple):
    notation: Notation
    terminals: Mapping[str, str]
    """Their names, by the folded name."""

    def for_table(self, table: Table) -> "Reader":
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
                raise row.fault(f"the table has amounts in {' and '.join(sorted(currencies))}; use one currency")
        return self._replace(notation=self.notation._replace(has_commas=table.separator == ",").seen_in(cells))

    def values(self, table: Table) -> Iterator[tuple[Row, dict[str, Any]]]:
        """Timetables stay text."""
        columns = TABLES[table.kind]
        required = [name for name, column in columns.items() if column.required]
        for row in table.rows:
            if missing := [name for name in required if name not in row.cells]:
                raise row.fault(f"{missing[0]} is empty")
            values = {}
            for column, text in row.cells.items():
                with in_cell(row, column):
                    values[column] = self.value(columns[column].kind, text)
            yield row, values

    def value(self, kind: Kind, typed: str) -> Any:
        text, notation = folded(typed), self.notation
        match kind:
            case Kind.TERMINAL if text not in self.terminals:
                close = self.terminals[str(nearest(text, self.terminals, cutoff=0))]
                raise InputError(f"unknown terminal {shown(typed)}; the nearest name is {shown(close)}")
            case Kind.TERMINAL:
                return self.terminals[text]
            case Kind.MODE:
                return one_of(text, _MODES)
            case Kind.MODES:
                return tuple(one_of(word, _MODES) for word in re.split(r"[ ,;|/&]+", text))
            case Kind.YES_NO:
                return one_of(text, _YES_NO)
            case Kind.LIMIT if text in ("unlimited", "inf", "infinity"):
                return None
            case Kind.SHARE if text.endswith("%"):
                return notation.number(text[:-1].strip()) / 100
            case Kind.MONEY:
                return notation.number(re.sub(f" ?{CURRENCY} ?", "", text, count=1))
            case Kind.NUMBER | Kind.LIMIT | Kind.SHARE:
                return notation.number(text)
            case Kind.DURATION:
                return notation.duration(text)
            case Kind.MOMENT:
                return notation.moment(text)
        return typed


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
