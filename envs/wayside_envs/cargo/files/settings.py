"""The table of settings: what holds for a whole network."""

from datetime import date
from typing import Any, NamedTuple

from wayside_envs.cargo.files.columns import SETTINGS, folded, keyword
from wayside_envs.cargo.files.faults import Faults
from wayside_envs.cargo.files.notation import Moment, Notation
from wayside_envs.cargo.files.tables import Row, Table
from wayside_envs.cargo.files.values import Reader, in_cell, one_of, record
from wayside_envs.cargo.records import Terms


class Settings(NamedTuple):
    notation: Notation
    start: date | None
    now: tuple[Row, Moment] | None
    tonnes_per_unit: float | None
    terms: Terms


def read_settings(table: Table, faults: Faults) -> Settings:
    rows: dict[str, Row] = {}
    for row in table.rows if table.is_sound else ():
        with faults.noted():
            with in_cell(row, "setting"):
                name = one_of(keyword(row.cells.get("setting", "")), {name: name for name in SETTINGS})
            if "value" in row.cells and rows.setdefault(name, row) is not row:
                raise row.fault(f"{name} is already set in {rows[name].place}")

    def choice(name: str, choices: dict[str, Any]) -> Any:
        if (row := rows.pop(name, None)) is not None:
            with faults.noted(), in_cell(row, name):
                return one_of(keyword(row.cells["value"]).replace("_", " ") or row.cells["value"], choices)
        return None

    notation = Notation(
        choice("decimal_mark", {"point": ".", "comma": ",", ".": ".", ",": ","}),
        choice("date_order", {"day first": True, "month first": False}),
    )
    cells = [folded(row.cells["value"]) for row in rows.values()]
    reader = Reader(notation._replace(has_commas=table.separator == ",").seen_in(cells), None)
    terms: dict[str, Any] = {}
    others: dict[str, Any] = {}
    for name, row in rows.items():
        with faults.noted():
            with in_cell(row, name):
                value = reader.value(SETTINGS[name], row.cells["value"])
            if name == "start" and not isinstance(value, date):
                raise row.fault("start: expected a date like 2027-03-31")
            if name == "tonnes_per_unit" and not 0 < value <= 1000:
                raise row.fault(f"tonnes_per_unit: {value:g} is not above 0 and at most 1,000")
            if name in ("start", "now", "tonnes_per_unit"):
                others[name] = value
                continue
            term = {name.removesuffix("_penalty"): value}
            if name.endswith("_weight"):
                term = {"weights": terms.get("weights", {}) | {name.removesuffix("_weight"): value}}
            record(Terms, row, term, name)
            terms |= term
    if "weights" in terms and not any(terms["weights"].values()):
        row = next(row for name, row in rows.items() if name.endswith("_weight"))
        cause = "all weights are 0, since those left out are too; set time_weight, cost_weight or carbon_weight"
        faults.add(row.fault(cause))
    now = (rows["now"], others["now"]) if "now" in others else None
    return Settings(notation, others.get("start"), now, others.get("tonnes_per_unit"), Terms.model_validate(terms))
