"""The tables of a network: their columns, what each holds, and the other names that it goes by."""

import re
import unicodedata
from enum import Enum, auto
from typing import NamedTuple


class Kind(Enum):
    TEXT = auto()
    TERMINAL = auto()
    MODE = auto()
    MODES = auto()
    YES_NO = auto()
    NUMBER = auto()
    MONEY = auto()
    SHARE = auto()
    LIMIT = auto()
    DURATION = auto()
    MOMENT = auto()
    TIMETABLE = auto()


class Column(NamedTuple):
    kind: Kind
    aliases: str = ""
    required: bool = False


TABLES = {
    "terminals": {
        "name": Column(Kind.TEXT, "terminal terminal_name terminal_id id", required=True),
        "latitude": Column(Kind.NUMBER, "lat"),
        "longitude": Column(Kind.NUMBER, "lon lng long"),
        "x": Column(Kind.NUMBER),
        "y": Column(Kind.NUMBER),
        "storage": Column(Kind.LIMIT, "storage_t storage_capacity"),
        "handling": Column(Kind.LIMIT, "handling_t handling_capacity"),
        "transfer_hours": Column(Kind.DURATION, "transfer_time transfer_time_h"),
        "transfer_cost": Column(Kind.MONEY, "transfer_cost_per_tonne"),
        "risk": Column(Kind.SHARE),
    },
    "services": {
        "name": Column(Kind.TEXT, "service service_name service_id id"),
        "origin": Column(Kind.TERMINAL, "from source", required=True),
        "destination": Column(Kind.TERMINAL, "to target", required=True),
        "mode": Column(Kind.MODE, required=True),
        "distance": Column(Kind.NUMBER, "km distance_km"),
        "hours": Column(Kind.DURATION, "duration duration_h transit_hours transit_time travel_time"),
        "cost": Column(Kind.MONEY, "cost_per_tonne cost_per_t"),
        "carbon": Column(Kind.NUMBER, "co2 carbon_per_tonne co2_per_tonne"),
        "capacity": Column(Kind.LIMIT, "capacity_t"),
        "days": Column(Kind.TEXT, "day weekdays"),
        "departures": Column(Kind.TIMETABLE, "departure departure_time"),
        "arrival": Column(Kind.TIMETABLE, "arrival_time"),
        "period": Column(Kind.DURATION, "period_h every"),
        "both_ways": Column(Kind.YES_NO),
    },
    "shipments": {
        "name": Column(Kind.TEXT, "shipment shipment_id order order_id id"),
        "origin": Column(Kind.TERMINAL, "from source", required=True),
        "destination": Column(Kind.TERMINAL, "to target", required=True),
        "size": Column(Kind.NUMBER, "size_t tonnes weight weight_t", required=True),
        "release": Column(Kind.MOMENT, "release_time release_date ready"),
        "deadline": Column(Kind.MOMENT, "due due_time due_date"),
        "priority": Column(Kind.NUMBER),
        "alternative": Column(Kind.TERMINAL),
        "notice": Column(Kind.DURATION, "notice_h notice_hours"),
    },
    "disruptions": {
        "terminal": Column(Kind.TERMINAL, required=True),
        "start": Column(Kind.MOMENT, required=True),
        "end": Column(Kind.MOMENT, required=True),
        "severity": Column(Kind.SHARE),
        "modes": Column(Kind.MODES, "mode"),
    },
    "settings": {
        "setting": Column(Kind.TEXT, "name key", required=True),
        "value": Column(Kind.TEXT, required=True),
    },
}
REQUIRED_TABLES = "terminals", "services", "shipments"
NOTES = "note", "notes", "comment", "comments", "description", "remarks"
"""Columns that are passed over, like those whose name starts with #."""

SETTINGS = {
    "date_order": Kind.TEXT,
    "decimal_mark": Kind.TEXT,
    "start": Kind.MOMENT,
    "step_hours": Kind.DURATION,
    "shift_hours": Kind.DURATION,
    "horizon_hours": Kind.DURATION,
    "time_weight": Kind.NUMBER,
    "cost_weight": Kind.NUMBER,
    "carbon_weight": Kind.NUMBER,
    "late_penalty": Kind.MONEY,
    "undelivered_penalty": Kind.MONEY,
    "diverted_penalty": Kind.MONEY,
    "overflow_penalty": Kind.MONEY,
    "radius": Kind.NUMBER,
}


def column_names(table: str) -> dict[str, str]:
    """Every name that a column of this table goes by, with its own."""
    return {alias: name for name, column in TABLES[table].items() for alias in [name, *column.aliases.split()]}


def folded(text: str) -> str:
    """The same for all the ways to type a name."""
    return unicodedata.normalize("NFKC", text).casefold()


def keyword(text: str) -> str:
    """`Transit time (h)` is `transit_time_h`."""
    return "_".join(re.findall(r"[^\W_]+", folded(text)))
