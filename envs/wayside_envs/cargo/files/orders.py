"""The table of shipments: the unit of its sizes, orders that travel in parts, and what the plan says of each."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from wayside_envs.cargo.files.faults import Faults
from wayside_envs.cargo.files.tables import Row, Table, shown
from wayside_envs.cargo.files.times import Calendar
from wayside_envs.cargo.files.units import CONTAINERS, TEU, TONNES, Unit
from wayside_envs.cargo.files.values import hours_of, record
from wayside_envs.cargo.records import MAX_SHIPMENTS, Service, Shipment
from wayside_envs.cargo.scenario import Scenario

IN_TONNES = Unit(1, TONNES, TONNES)
COUNTS = {TEU: "teu", CONTAINERS: "containers"}
HEAVY_ORDER, HEAVY_DEPARTURE = 200, 5000
"""Numbers without a unit that are above these may well be kilograms or pounds."""


class Order(NamedTuple):
    """A row of the table, or a part of one that travels on its own."""

    shipment: Shipment
    part: int | None
    further: dict[str, str]
    note: str | None = None


@dataclass(frozen=True, eq=False)
class TabledScenario(Scenario):
    start: datetime | None = None
    """The time of step 0, if the tables have dates."""
    unit: Unit = IN_TONNES
    """Of the sizes as the user wrote them."""
    orders: Sequence[Order] = ()
    """One for each shipment."""
    unserved: Sequence[Order] = ()
    """Those that no plan can deliver, each with the reason as its note. They are not among the shipments."""
    further: Sequence[str] = ()
    """The names of the user's own columns."""


class Sizing(NamedTuple):
    column: str
    unit: Unit


def sizing_of(tables: Mapping[str, Table], faults: Faults) -> Sizing:
    """Of a weight and a count, the one that the network's limits and prices are in. All have to agree."""
    shipments = tables["shipments"]
    stated = [
        (table, one) for table in (tables["services"], tables["terminals"]) for one in table.headings if one.unit.load
    ]
    sizes = [one for column in ("size", *COUNTS.values()) if (one := shipments.heading(column))]
    if not sizes:
        return Sizing("size", IN_TONNES)
    wanted = stated[0][1].unit.load if stated else None
    size = next((one for one in sizes if one.unit.load == wanted), sizes[0])
    load = size.unit.load or (TONNES if "weight" in size.text.lower() else wanted or TONNES)
    for table, heading in stated:
        if heading.unit.load != load:
            cause = f"{shown(heading.text)} is in {heading.unit.load}, and the shipments' {shown(size.text)} in {load}"
            faults.add(table.header.fault(f"{cause}; give both in one of them"))
    return Sizing(str(size.column), size.unit if size.unit.load else Unit(1, load, load))


def check_scale(tables: Mapping[str, Table], sizing: Sizing, sizes: list[float], services: list[Service]) -> None:
    """Asks for a unit that a header leaves out, where tonnes are hard to believe."""
    size, capacity = tables["shipments"].heading(sizing.column), tables["services"].heading("capacity")
    widest = max((service.capacity or 0 for service in services), default=0)
    if size and sizes and not size.unit.load and (usual := statistics.median(sizes)) > max(HEAVY_ORDER, widest):
        raise tables["shipments"].header.fault(
            f"{shown(size.text)} has no unit, and {usual:,g} {sizing.unit.load} is more than any stated capacity; "
            f"write {size.text} (kg), {size.text} (lb) or {size.text} (t)"
        )
    if capacity and not capacity.unit.load and sizing.unit.factor < 0.5 and widest > HEAVY_DEPARTURE:
        raise tables["services"].header.fault(
            f"{shown(capacity.text)} has no unit, and the shipments are in {sizing.unit.label}; "
            f"write {capacity.text} ({sizing.unit.label}) or {capacity.text} (t)"
        )


def further_columns(table: Table, sizing: Sizing) -> dict[str, str | None]:
    """By name, with the column that each is. A size that is not planned with is among them."""
    spare = {"size", "teu"} - {sizing.column}
    return {one.text: one.column for one in table.headings if one.is_carried or one.column in spare}


def read_orders(
    table: Table, rows: list[tuple[Row, dict[str, Any]]], sizing: Sizing, calendar: Calendar, faults: Faults
) -> Iterator[tuple[Row, Order]]:
    count, spare = 0, {name: column for name, column in further_columns(table, sizing).items() if column}
    for row, values in rows:
        with faults.noted():
            parts, further = (
                _parts(row, values),
                row.further | {name: row.cells.get(own, "") for name, own in spare.items()},
            )
            if (count := count + parts) > MAX_SHIPMENTS:
                faults.add(row.fault(f"its containers take the shipments past the limit of {MAX_SHIPMENTS:,}"))
                return
            shipment = _shipment(row, values, sizing.column, parts, calendar)
            yield from ((row, Order(shipment, part + 1 if parts > 1 else None, further)) for part in range(parts))


def _parts(row: Row, values: dict[str, Any]) -> int:
    containers = values.get("containers")
    if containers is None and values.get("split"):
        raise row.fault("split: an order is split by container, and it has no number of containers")
    if containers is not None and not (1 <= containers < math.inf and containers % 1 == 0):
        raise row.fault(f"containers: {containers:g} is not a whole number from 1")
    return int(containers) if containers and values.get("split", True) else 1


def _shipment(row: Row, values: dict[str, Any], column: str, parts: int, calendar: Calendar) -> Shipment:
    if column not in values:
        raise row.fault(f"{column} is empty")
    fields = {name: value for name, value in values.items() if name not in ("split", *COUNTS.values())}
    fields = {"name": row.place} | fields | hours_of(row, values, calendar, "release", "deadline")
    if calendar.start and fields.get("release", 0) < 0:
        raise row.fault(f"release: {shown(row.cells['release'])} is before the start, {calendar.start}")
    if fields.get("deadline", math.inf) < fields.get("release", 0):
        raise row.fault(f"deadline: {shown(row.cells['deadline'])} is before the release")
    if fields["origin"] in (fields["destination"], fields.get("alternative")):
        raise row.fault(f"it starts and ends at {fields['origin']!r}")
    return record(Shipment, row, fields | {"size": values[column] / parts})
