"""Scenarios from the tables of a user's own network."""

import math
from collections.abc import Iterator
from datetime import date, datetime, time
from pathlib import Path
from typing import Any

from wayside_envs.archives import fault
from wayside_envs.cargo.files.columns import REQUIRED_TABLES, folded
from wayside_envs.cargo.files.services import read_services
from wayside_envs.cargo.files.settings import read_settings
from wayside_envs.cargo.files.sources import find_tables
from wayside_envs.cargo.files.tables import Row, Table, shown
from wayside_envs.cargo.files.times import Calendar, DatedScenario, rounded_down
from wayside_envs.cargo.files.values import Reader, in_cell, record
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
    build_scenario,
)
from wayside_envs.cargo.scenario import Scenario
from wayside_envs.errors import InputError

KM_A_DEGREE = 111.2
MAX_TIMETABLES = 5 * MAX_DEPARTURES
"""Services times steps, over all the scenarios of one path."""

Values = list[tuple[Row, dict[str, Any]]]


def read_scenarios(path: Path) -> list[Scenario]:
    """From a folder or zip of tables, or from one of the tables. Each table of shipments is a scenario."""
    scenarios, size = [], 0
    for name, tables in find_tables(path):
        scenarios.append(scenario_from(name, tables))
        if (size := size + scenarios[-1].network.capacity.size) > MAX_TIMETABLES:
            cause = f"takes services times steps past the limit of {MAX_TIMETABLES:,} for one path"
            raise fault(tables["shipments"].file, f"{cause}; name fewer tables of shipments")
    return scenarios


def scenario_from(name: str, tables: dict[str, Table]) -> Scenario:
    for kind in REQUIRED_TABLES:
        if not tables[kind].rows:
            raise fault(tables[kind].file, f"has no {kind}")
    tables = {kind: Table(kind, kind, []) for kind in ("settings", "disruptions")} | tables
    settings = read_settings(tables["settings"])
    reader = Reader(settings.notation, {})

    def values(kind: str) -> Values:
        return list(reader.for_table(tables[kind]).values(tables[kind]))

    terminals = _terminals(_named_once(values("terminals")))
    reader = reader._replace(terminals={folded(terminal.name): terminal.name for _, terminal in terminals})
    orders = _named_once(values("shipments"))
    calendar = _calendar(settings.start, orders)
    services, step = tables["services"], settings.terms.step_hours
    records: dict[str, list[tuple[Row, Any]]] = {
        "terminals": list(terminals),
        "services": list(read_services(services, reader.for_table(services), calendar, step)),
        "shipments": [(row, _shipment(row, order, calendar)) for row, order in orders],
        "disruptions": list(_disruptions(values("disruptions"), calendar, step)),
    }
    if not records["services"]:
        raise fault(services.file, f"every departure is before the start, {calendar.start or 'hour 0'}")
    listed = {kind: [one for _, one in pairs] for kind, pairs in records.items()}
    hours = settings.terms.horizon_hours or _horizon(records["services"], records["shipments"], settings.terms)
    _check_repeats(records["services"], min(hours, MAX_STEPS * step))
    try:
        scenario = build_scenario(name, terms=settings.terms.model_copy(update={"horizon_hours": hours}), **listed)
    except RecordError as error:
        raise records[error.table][error.index][0].fault(error.cause) from None
    except InputError as error:
        raise fault(getattr(services.file, "parent", services.file), str(error)) from None
    return DatedScenario(**vars(scenario), start=calendar.start)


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


def _named_once(rows: Values) -> Values:
    first: dict[str, Row] = {}
    for row, values in rows:
        if "name" in values and (other := first.setdefault(folded(values["name"]), row)) is not row:
            raise row.fault(f"the name {shown(values['name'])} is already that of {other.place}")
    return rows


def _terminals(rows: Values) -> list[tuple[Row, Terminal]]:
    """Those without a position are drawn on a circle round the others."""
    if len(rows) > MAX_TERMINALS:
        raise rows[MAX_TERMINALS][0].fault(f"there are more than {MAX_TERMINALS:,} terminals, which is the limit")
    latitudes = [values["latitude"] for _, values in rows if abs(values.get("latitude", math.inf)) <= 90]
    squeeze = math.cos(math.radians(sum(latitudes) / max(len(latitudes), 1)))
    for row, values in rows:
        if (given := sorted(values.keys() & {"latitude", "longitude", "x", "y"})) == ["latitude", "longitude"]:
            north, east = values.pop("latitude"), values.pop("longitude")
            if abs(north) > 90 or abs(east) > 360:
                raise row.fault(f"latitude {north:g} and longitude {east:g} are not degrees on the globe")
            values |= {"x": KM_A_DEGREE * east * squeeze, "y": KM_A_DEGREE * north}
        elif given not in ([], ["x", "y"]):
            raise row.fault(f"has {' and '.join(given)}; a position is latitude and longitude, or x and y")
        elif not all(abs(values[axis]) <= 1e9 for axis in given):
            raise row.fault("x and y are at most 1e9 from 0")
    placed = [complex(values["x"], values["y"]) for _, values in rows if "x" in values]
    centre = sum(placed) / max(len(placed), 1)
    radius = 1.2 * max((abs(point - centre) for point in placed), default=0) or 100
    terminals = []
    for number, (row, values) in enumerate(rows):
        point = centre + radius * 1j ** (4 * number / len(rows))
        terminals.append((row, record(Terminal, row, {"x": point.real, "y": point.imag} | values)))
    return terminals


def _calendar(start: date | None, orders: Values) -> Calendar:
    """Unless it is stated, the start is that of the day of the first release."""
    if start:
        return Calendar(start if isinstance(start, datetime) else datetime.combine(start, time()), True)
    dates = [order["release"] for _, order in orders if isinstance(order.get("release"), date)]
    if not dates:
        return Calendar(None, False)
    zone = next((at.tzinfo for at in dates if isinstance(at, datetime)), None)
    days = [
        (at.astimezone(zone) if zone and at.tzinfo else at).date() if isinstance(at, datetime) else at for at in dates
    ]
    return Calendar(datetime.combine(min(days), time(), zone), False)


def _shipment(row: Row, values: dict[str, Any], calendar: Calendar) -> Shipment:
    values = {"name": row.place} | values | _hours(row, values, calendar, "release", "deadline")
    if calendar.start and values.get("release", 0) < 0:
        raise row.fault(f"release: {shown(row.cells['release'])} is before the start, {calendar.start}")
    if values.get("deadline", math.inf) < values.get("release", 0):
        raise row.fault(f"deadline: {shown(row.cells['deadline'])} is before the release")
    return record(Shipment, row, values)


def _disruptions(rows: Values, calendar: Calendar, step: float) -> Iterator[tuple[Row, Disruption]]:
    for row, values in rows:
        start, end = _hours(row, values, calendar, "start", "end").values()
        if end <= start:
            raise row.fault(f"end: {shown(row.cells['end'])} is not after the start")
        if end > 0:
            del values["end"]
            start = rounded_down(max(start, 0), step)
            yield row, record(Disruption, row, values | {"start": start, "hours": end - start})


def _hours(row: Row, values: dict[str, Any], calendar: Calendar, first: str, last: str) -> dict[str, float]:
    hours = {}
    for column in (first, last):
        if column in values:
            with in_cell(row, column):
                hours[column] = calendar.hours(values[column], day_ends=column == last)
    return hours
