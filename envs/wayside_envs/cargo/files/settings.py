"""The table of settings: what holds for a whole network."""

from datetime import date
from typing import Any, NamedTuple

from wayside_envs.cargo.files.columns import SETTINGS, Kind, folded, keyword
from wayside_envs.cargo.files.notation import Notation
from wayside_envs.cargo.files.tables import Row, Table
from wayside_envs.cargo.files.values import Reader, in_cell, one_of, record
from wayside_envs.cargo.records import Terms


class Settings(NamedTuple):
    notation: Notation
    start: date | None
    terms: Terms


def read_settings(table: Table) -> Settings:
    rows: dict[str, Row] = {}
    for row in table.rows:
        with in_cell(row, "setting"):
            name = one_of(keyword(row.cells.get("setting", "")), {name: name for name in SETTINGS})
        if "value" in row.cells and rows.setdefault(name, row) is not row:
            raise row.fault(f"{name} is already set in {rows[name].place}")

    def choice(name: str, choices: dict[str, Any]) -> Any:
        if (row := rows.pop(name, None)) is None:
            return None
        with in_cell(row, name):
            return one_of(keyword(row.cells["value"]).replace("_", " ") or row.cells["value"], choices)

    notation = Notation(
        choice("decimal_mark", {"point": ".", "comma": ",", ".": ".", ",": ","}),
        choice("date_order", {"day first": True, "month first": False}),
    )
    cells = [folded(row.cells["value"]) for row in rows.values()]
    reader = Reader(notation._replace(has_commas=table.separator == ",").seen_in(cells), {})
    terms: dict[str, Any] = {}
    start = None
    for name, row in rows.items():
        with in_cell(row, name):
            value = reader.value(SETTINGS[name], row.cells["value"])
        if SETTINGS[name] == Kind.MOMENT:
            if not isinstance(start := value, date):
                raise row.fault("start: expected a date like 2027-03-31")
        elif name.endswith("_weight"):
            terms.setdefault("weights", {})[name.removesuffix("_weight")] = value
        else:
            terms[name.removesuffix("_penalty")] = value
        record(Terms, row, terms, name)
    if "weights" in terms and not any(terms["weights"].values()):
        row = next(row for name, row in rows.items() if name.endswith("_weight"))
        raise row.fault(
            "all weights are 0, since those left out are too; set time_weight, cost_weight or carbon_weight"
        )
    return Settings(notation, start, Terms.model_validate(terms))
