"""The table of fixed bookings."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from wayside_envs.cargo.files.columns import folded
from wayside_envs.cargo.files.faults import Faults
from wayside_envs.cargo.files.orders import Order, TabledScenario
from wayside_envs.cargo.files.tables import Row, Table, shown
from wayside_envs.cargo.files.times import Calendar
from wayside_envs.cargo.files.values import Reader, in_cell, record
from wayside_envs.cargo.fixing import Booking, fix_bookings

Values = list[tuple[Row, dict[str, Any]]]


def booking_values(table: Table, reader: Reader, faults: Faults) -> Values:
    """A row without a leg is passed over, since a plan has such rows."""
    legs = table._replace(rows=[row for row in table.rows if row.cells.keys() & {"from", "to", "departure"}])
    return list(reader.values(legs, faults))


def with_bookings(scenario: TabledScenario, rows: Values, calendar: Calendar, faults: Faults) -> TabledScenario:
    parts: dict[str, list[int]] = {}
    for number, order in enumerate(scenario.orders):
        parts.setdefault(folded(str(order.shipment.name)), []).append(number)
    bookings: list[tuple[Row, Booking]] = []
    for row, values in rows:
        with faults.noted():
            with in_cell(row, "departure"):
                leg = {
                    "origin": values["from"],
                    "destination": values["to"],
                    "departure": calendar.hours(values["departure"]),
                }
            leg |= {name: values[name] for name in ("service", "mode") if name in values}
            numbers = _shipments(row, values, parts.get(folded(values["shipment"])), scenario.unserved)
            bookings += [(row, record(Booking, row, leg | {"shipment": number})) for number in numbers]
    if not bookings:
        return scenario
    fixed = fix_bookings(scenario, [booking for _, booking in bookings])
    for error in fixed.faults:
        faults.add(bookings[error.index][0].fault(error.cause))
    orders = [order._replace(note=fixed.dropped.get(number)) for number, order in enumerate(scenario.orders)]
    return replace(scenario, bookings=fixed.legs, orders=orders)


def _shipments(row: Row, values: dict[str, Any], parts: list[int] | None, unserved: Sequence[Order]) -> list[int]:
    """Without a part, all parts of the order."""
    if parts is None:
        notes = (one.note for one in unserved if folded(str(one.shipment.name)) == folded(values["shipment"]))
        raise row.fault(
            f"shipment: {shown(values['shipment'])} {next((f'is not served: {own}' for own in notes), 'is unknown')}"
        )
    if "part" not in values:
        return parts
    if values["part"] not in range(1, len(parts) + 1):
        raise row.fault(f"part: {values['part']:g} is not among the order's {len(parts)}")
    return [parts[int(values["part"]) - 1]]
