"""Scenarios from the tables of a user's own network."""

import logging
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, time
from pathlib import Path
from typing import Any, NamedTuple

from wayside_envs.archives import fault
from wayside_envs.cargo.files.columns import REQUIRED_TABLES, TABLES, folded
from wayside_envs.cargo.files.faults import Faults, gathered
from wayside_envs.cargo.files.fixed import Values, booking_values, with_bookings
from wayside_envs.cargo.files.orders import (
    Order,
    Sizing,
    TabledScenario,
    check_scale,
    further_columns,
    read_orders,
    sizing_of,
)
from wayside_envs.cargo.files.services import Context, read_services
from wayside_envs.cargo.files.settings import Settings, read_settings
from wayside_envs.cargo.files.sources import find_tables
from wayside_envs.cargo.files.tables import Row, Table, empty_table, shown
from wayside_envs.cargo.files.times import Calendar, rounded_down
from wayside_envs.cargo.files.units import TONNES_A_UNIT
from wayside_envs.cargo.files.values import Reader, hours_of, in_cell, record
from wayside_envs.cargo.records import (
    MAX_DEPARTURES,
    MAX_STEPS,
    MAX_TERMINALS,
    RUN_OUT_HOURS,
    Disruption,
    RecordError,
    Service,
    Shipment,
    Terminal,
    Terms,
    WeightSettings,
    build_network,
    build_scenario,
    obstacle,
)
from wayside_envs.cargo.scenario import Scenario
from wayside_envs.cargo.weights import MONEY, scaled
from wayside_envs.errors import InputError

KM_A_DEGREE = 111.2
MAX_TIMETABLES = 5 * MAX_DEPARTURES
"""Services times steps, over all the scenarios of one path."""
NAMED_ORDERS = 5
"""A warning names so many of those that are not served."""

logger = logging.getLogger(__name__)


class _Records(NamedTuple):
    terminals: list[tuple[Row, Terminal]]
    services: list[tuple[Row, Service]]
    orders: list[tuple[Row, Order]]
    disruptions: list[tuple[Row, Disruption]]
    bookings: Values
    terms: Terms
    calendar: Calendar
    sizing: Sizing


def read_scenarios(path: Path) -> list[Scenario]:
    """From a workbook, a folder or zip of tables, or one of the tables. Each table of shipments is a scenario."""
    scenarios, size = [], 0
    with gathered() as faults:
        for name, tables in find_tables(path, faults):
            if (scenario := scenario_from(name, tables, faults)) is None:
                break
            if (size := size + scenario.network.capacity.size) > MAX_TIMETABLES:
                cause = f"takes services times steps past the limit of {MAX_TIMETABLES:,} for one path"
                raise fault(tables["shipments"].file, f"{cause}; name fewer tables of shipments")
            scenarios.append(scenario)
            _warn(tables["shipments"].file, scenario)
    return [*scenarios]


def scenario_from(name: str, tables: dict[str, Table], faults: Faults) -> TabledScenario | None:
    """None if there are faults."""
    tables = {kind: empty_table(kind, kind) for kind in TABLES} | tables
    records, services = _records(tables, faults), tables["services"]
    if faults:
        return None
    if not records.services:
        raise fault(services.file, f"every departure is before the start, {records.calendar.start or 'hour 0'}")
    shipments = [(row, order.shipment) for row, order in records.orders]
    hours = records.terms.horizon_hours or _horizon(records.services, shipments, records.terms)
    _check_repeats(records.services, min(hours, MAX_STEPS * records.terms.step_hours))
    try:
        scenario = _build(name, records, hours, tables["shipments"], faults)
    except RecordError as error:
        raise getattr(records, error.table)[error.index][0].fault(error.cause) from None
    except InputError as error:
        raise fault(getattr(services.file, "parent", services.file), str(error)) from None
    scenario = scenario and with_bookings(scenario, records.bookings, records.calendar, faults)
    return None if faults else scenario


def _records(tables: dict[str, Table], faults: Faults) -> _Records:
    for kind in REQUIRED_TABLES:
        if tables[kind].is_sound and not tables[kind].rows:
            faults.add(fault(tables[kind].file, f"has no {kind}"))
    settings, sizing = read_settings(tables["settings"], faults), sizing_of(tables, faults)
    _check_currency(tables, faults)
    names = {
        folded(row.cells["name"]): row.cells["name"] for row in tables["terminals"].rows[::-1] if "name" in row.cells
    }
    reader, step = Reader(settings.notation, names or None), settings.terms.step_hours
    readers = {kind: reader.for_table(table, faults) for kind, table in tables.items()}

    def values(kind: str) -> Values:
        _check_names(tables[kind], faults)
        return list(readers[kind].values(tables[kind], faults))

    terminals, rows = _terminals(values("terminals"), faults), values("shipments")
    calendar = _calendar(settings.start, tables["shipments"], readers["shipments"])
    orders = list(read_orders(tables["shipments"], rows, sizing, calendar, faults))
    tonnes = settings.tonnes_per_unit or TONNES_A_UNIT[str(sizing.unit.load)]
    context = Context(readers["services"], calendar, step, tonnes)
    services = read_services(tables["services"], context, faults)
    disruptions = list(_disruptions(values("disruptions"), calendar, step, faults))
    bookings = booking_values(tables["fixed_bookings"], readers["fixed_bookings"], faults)
    with faults.noted():
        if services:
            check_scale(tables, sizing, [order.shipment.size for _, order in orders], [one for _, one in services])
    return _Records(
        terminals, services, orders, disruptions, bookings, _terms(settings, calendar, faults), calendar, sizing
    )


def _build(name: str, records: _Records, hours: float, table: Table, faults: Faults) -> TabledScenario | None:
    """Penalties are in money, so the weights are scaled until a typical leg counts as much as it costs."""
    terminals, services = [one for _, one in records.terminals], [one for _, one in records.services]
    network, unit = build_network(terminals, services, hours, records.terms), records.sizing.unit
    orders = [order._replace(note=obstacle(network, order.shipment, str(unit.load))) for _, order in records.orders]
    if not (served := [order for order in orders if not order.note]):
        for (row, _), order in zip(records.orders, orders, strict=True):
            faults.add(row.fault(str(order.note)))
        return None
    weights = scaled(records.terms.weights.as_weights(), MONEY, network, records.terms.late)
    terms = records.terms.model_copy(update={"weights": WeightSettings.model_construct(**weights._asdict())})
    disruptions = [one for _, one in records.disruptions]
    built = build_scenario(name, terminals, services, [order.shipment for order in served], disruptions, terms, network)
    names = tuple(f"{order.shipment.name}{f' #{order.part}' if order.part else ''}" for order in served)
    return TabledScenario(
        **vars(replace(built, shipment_names=names)),
        start=records.calendar.start,
        unit=unit,
        orders=served,
        unserved=[order for order in orders if order.note],
        further=[*further_columns(table, records.sizing)],
    )


def _warn(file: object, scenario: TabledScenario) -> None:
    for what, orders in (("is not served", scenario.unserved), ("loses a fixed booking", scenario.orders)):
        notes = [*{order.shipment.name: order.note for order in orders if order.note}.items()]
        for name, note in notes[:NAMED_ORDERS]:
            logger.warning("%s", fault(file, f"{shown(str(name))} {what}: {note}"))
        if more := notes[NAMED_ORDERS:]:
            logger.warning("%s", fault(file, f"the same goes for {len(more):,} more, which the plan lists"))


def _terms(settings: Settings, calendar: Calendar, faults: Faults) -> Terms:
    if settings.now:
        with faults.noted(), in_cell(settings.now[0], "now"):
            return settings.terms.model_copy(update={"now": max(calendar.hours(settings.now[1]), 0)})
    return settings.terms


def _check_currency(tables: dict[str, Table], faults: Faults) -> None:
    stated = [(table, one) for table in tables.values() for one in table.headings if one.currency]
    for table, heading in stated:
        if heading.currency != (first := stated[0][1]).currency:
            faults.add(
                table.header.fault(f"{shown(heading.text)} is not in {first.currency}, as {shown(first.text)} is")
            )


def _horizon(services: list[tuple[Row, Service]], shipments: list[tuple[Row, Shipment]], terms: Terms) -> float:
    """Long enough for voyages of weeks too."""
    slowest, voyage = max(((row, one.hours) for row, one in services), key=lambda pair: pair[1])
    latest, last = max(((row, one.deadline or one.release) for row, one in shipments), key=lambda pair: pair[1])
    hours, most = last + RUN_OUT_HOURS + 2 * voyage, min(MAX_STEPS, MAX_DEPARTURES // len(services))
    if hours > most * terms.step_hours:
        raise (latest if last > voyage else slowest).fault(
            f"makes the episode {hours:,.0f} hours long, and the limit is {most:,} steps of {terms.step_hours:g}; "
            "mend the row, or set horizon_hours or step_hours in settings.csv"
        )
    return hours


def _check_repeats(services: list[tuple[Row, Service]], hours: float) -> None:
    count = 0.0
    for row, one in services:
        if one.period and (count := count + len(one.departures) * (hours // one.period)) > MAX_DEPARTURES:
            raise row.fault(f"period: the repeats take the departures past the limit of {MAX_DEPARTURES:,}")


def _check_names(table: Table, faults: Faults) -> None:
    first: dict[str, Row] = {}
    for row in table.rows:
        if "name" in row.cells and (other := first.setdefault(folded(row.cells["name"]), row)) is not row:
            faults.add(row.fault(f"the name {shown(row.cells['name'])} is already that of {other.place}"))


def _terminals(rows: Values, faults: Faults) -> list[tuple[Row, Terminal]]:
    """Those without a position are drawn on a circle round the others."""
    if len(rows) > MAX_TERMINALS:
        raise rows[MAX_TERMINALS][0].fault(f"there are more than {MAX_TERMINALS:,} terminals, which is the limit")
    latitudes = [values["latitude"] for _, values in rows if abs(values.get("latitude", math.inf)) <= 90]
    squeeze, placed = math.cos(math.radians(sum(latitudes) / max(len(latitudes), 1))), {}
    for row, values in rows:
        with faults.noted():
            position = {name: values.pop(name) for name in ("latitude", "longitude", "x", "y") if name in values}
            if position:
                placed[row.place] = _point(row, position, squeeze)
    centre = sum(placed.values()) / max(len(placed), 1)
    radius = 1.2 * max((abs(point - centre) for point in placed.values()), default=0) or 100
    terminals = []
    for number, (row, values) in enumerate(rows):
        point = placed.get(row.place, centre + radius * 1j ** (4 * number / len(rows)))
        with faults.noted():
            terminals.append((row, record(Terminal, row, {"x": point.real, "y": point.imag} | values)))
    return terminals


def _point(row: Row, position: dict[Any, float], squeeze: float) -> complex:
    if [*position] == ["latitude", "longitude"]:
        north, east = position.values()
        if abs(north) > 90 or abs(east) > 360:
            raise row.fault(f"latitude {north:g} and longitude {east:g} are not degrees on the globe")
        return complex(KM_A_DEGREE * east * squeeze, KM_A_DEGREE * north)
    if [*position] != ["x", "y"]:
        raise row.fault(f"has {' and '.join(position)}; a position is latitude and longitude, or x and y")
    if not all(abs(value) <= 1e9 for value in position.values()):
        raise row.fault("x and y are at most 1e9 from 0")
    return complex(*position.values())


def _calendar(start: date | None, shipments: Table, reader: Reader) -> Calendar:
    """Unless it is stated, the start is that of the day of the first release, also in a row with a fault."""
    if start:
        return Calendar(start if isinstance(start, datetime) else datetime.combine(start, time()), True)
    dates = []
    for text in dict.fromkeys(row.cells["release"] for row in shipments.rows if "release" in row.cells):
        with suppress(InputError):
            dates += [at for at in [reader.notation.moment(folded(text))] if isinstance(at, date)]
    if not dates:
        return Calendar(None, False)
    zone = next((at.tzinfo for at in dates if isinstance(at, datetime)), None)
    days = [
        (at.astimezone(zone) if zone and at.tzinfo else at).date() if isinstance(at, datetime) else at for at in dates
    ]
    return Calendar(datetime.combine(min(days), time(), zone), False)


def _disruptions(rows: Values, calendar: Calendar, step: float, faults: Faults) -> Iterator[tuple[Row, Disruption]]:
    for row, values in rows:
        with faults.noted():
            start, end = hours_of(row, values, calendar, "start", "end").values()
            if end <= start:
                raise row.fault(f"end: {shown(row.cells['end'])} is not after the start")
            if end > 0:
                del values["end"]
                start, usual = rounded_down(max(start, 0), step), {"severity": float(not values.get("delay"))}
                yield row, record(Disruption, row, usual | values | {"start": start, "hours": end - start})
