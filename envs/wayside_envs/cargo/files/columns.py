"""The tables of a network: their columns, what each holds, and the other names that it goes by."""

import functools
import re
import unicodedata
from enum import Enum, auto
from typing import NamedTuple

from wayside_envs.cargo.files.units import Measure


class Kind(Enum):
    TEXT = auto()
    TERMINAL = auto()
    MODE = auto()
    MODES = auto()
    YES_NO = auto()
    NUMBER = auto()
    PRIORITY = auto()
    MONEY = auto()
    SHARE = auto()
    LIMIT = auto()
    DURATION = auto()
    MOMENT = auto()
    TIMETABLE = auto()


class Column(NamedTuple):
    kind: Kind
    aliases: str = ""
    measure: Measure | None = None
    required: bool = False


TABLES = {
    "terminals": {
        "name": Column(Kind.TEXT, "terminal terminal_name terminal_id id", required=True),
        "latitude": Column(Kind.NUMBER, "lat"),
        "longitude": Column(Kind.NUMBER, "lon lng long"),
        "x": Column(Kind.NUMBER),
        "y": Column(Kind.NUMBER),
        "storage": Column(Kind.LIMIT, "storage_capacity yard_capacity", Measure.LOAD),
        "handling": Column(Kind.LIMIT, "handling_capacity", Measure.LOAD),
        "transfer_hours": Column(
            Kind.DURATION, "transfer_time transfer_minutes transfer_days handling_time", Measure.TIME
        ),
        "transfer_cost": Column(Kind.MONEY, "handling_cost", Measure.PRICE),
        "risk": Column(Kind.SHARE),
    },
    "services": {
        "name": Column(Kind.TEXT, "service service_name service_id id"),
        "origin": Column(Kind.TERMINAL, "from source pol port_of_loading", required=True),
        "destination": Column(Kind.TERMINAL, "to target pod port_of_discharge", required=True),
        "mode": Column(Kind.MODE, "modality transport_mode mode_of_transport", required=True),
        "distance": Column(Kind.NUMBER, "km miles", Measure.LENGTH),
        "hours": Column(Kind.DURATION, "duration transit transit_time travel_time minutes", Measure.TIME),
        "cost": Column(Kind.MONEY, "rate price tariff", Measure.PRICE),
        "carbon": Column(Kind.NUMBER, "co2 co2e emissions", Measure.CARBON),
        "capacity": Column(Kind.LIMIT, "", Measure.LOAD),
        "days": Column(Kind.TEXT, "day weekdays"),
        "departures": Column(Kind.TIMETABLE, "departure departure_time etd"),
        "arrival": Column(Kind.TIMETABLE, "arrival_time eta"),
        "cutoff": Column(Kind.TIMETABLE, "cut_off closing cutoff_time cut_off_time closing_time", Measure.TIME),
        "period": Column(Kind.DURATION, "every", Measure.TIME),
        "both_ways": Column(Kind.YES_NO),
    },
    "shipments": {
        "name": Column(Kind.TEXT, "shipment shipment_id order order_id id"),
        "origin": Column(Kind.TERMINAL, "from source", required=True),
        "destination": Column(Kind.TERMINAL, "to target", required=True),
        "size": Column(Kind.NUMBER, "tonnes kg lb lbs pounds weight gross_weight", Measure.LOAD),
        "teu": Column(Kind.NUMBER, "teus", Measure.LOAD),
        "containers": Column(Kind.NUMBER, "boxes number_of_containers no_of_containers", Measure.LOAD),
        "split": Column(Kind.YES_NO, "splittable may_split"),
        "release": Column(Kind.MOMENT, "release_time release_date ready ready_time ready_date", Measure.TIME),
        "deadline": Column(Kind.MOMENT, "due due_time due_date", Measure.TIME),
        "priority": Column(Kind.PRIORITY),
        "alternative": Column(Kind.TERMINAL),
        "notice": Column(Kind.DURATION, "", Measure.TIME),
    },
    "disruptions": {
        "terminal": Column(Kind.TERMINAL, required=True),
        "start": Column(Kind.MOMENT, "", Measure.TIME, required=True),
        "end": Column(Kind.MOMENT, "", Measure.TIME, required=True),
        "severity": Column(Kind.SHARE),
        "delay": Column(Kind.DURATION, "", Measure.TIME),
        "modes": Column(Kind.MODES, "mode"),
    },
    "fixed_bookings": {
        "shipment": Column(Kind.TEXT, "shipment_id order order_id", required=True),
        "part": Column(Kind.NUMBER),
        "service": Column(Kind.TEXT, "service_name service_id"),
        "mode": Column(Kind.MODE),
        "from": Column(Kind.TERMINAL, "pol", required=True),
        "to": Column(Kind.TERMINAL, "pod", required=True),
        "departure": Column(Kind.MOMENT, "departure_time etd", Measure.TIME, required=True),
    },
    "settings": {
        "setting": Column(Kind.TEXT, "name key", required=True),
        "value": Column(Kind.TEXT, required=True),
    },
}
REQUIRED_TABLES = "terminals", "services", "shipments"
SIZES = "size", "teu", "containers"
"""Shipments need one of them."""
STAND_INS = {
    "shipments": {
        **{"etd": "release", "eta": "deadline", "pol": "origin", "pod": "destination"},
        **dict.fromkeys(("booking", "booking_no", "booking_number", "order_no", "order_number", "reference"), "name"),
    }
}
"""Names that stand for a column which the table otherwise lacks."""
FURTHER = {
    *("note", "notes", "comment", "comments", "description", "remarks", "port", "date", "type", "state", "status"),
    *("container", "container_no", "container_nr", "container_id", "container_number", "container_type"),
    *("container_size", "order_no", "order_nr", "order_date"),
}
"""Names of users' own columns, although they may look like one of ours."""

SETTINGS = {
    "date_order": Kind.TEXT,
    "decimal_mark": Kind.TEXT,
    "start": Kind.MOMENT,
    "now": Kind.MOMENT,
    "tonnes_per_unit": Kind.NUMBER,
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


@functools.cache
def column_names(table: str) -> dict[str, str]:
    """Every name that a column of this table goes by, with its own."""
    return {alias: name for name, column in TABLES[table].items() for alias in [name, *column.aliases.split()]}


def folded(text: str) -> str:
    """The same for all the ways to type a name."""
    return unicodedata.normalize("NFKC", text).casefold()


def keyword(text: str) -> str:
    """`Transit time (h)` is `transit_time_h`."""
    return "_".join(re.findall(r"[^\W_]+", folded(text)))
