"""The table of services, with its timetables."""

import math
from collections.abc import Iterator
from typing import Any

from wayside_envs.cargo.files.columns import folded
from wayside_envs.cargo.files.tables import Row, Table
from wayside_envs.cargo.files.times import Calendar, Times, rounded_down
from wayside_envs.cargo.files.values import Reader, in_cell, record
from wayside_envs.cargo.generators.modes import FACTORS
from wayside_envs.cargo.records import Service

MAX_DEPARTURES = 200_000
"""As listed, before they repeat."""


def read_services(table: Table, reader: Reader, calendar: Calendar, step: float) -> list[tuple[Row, Service]]:
    """Rows that differ only in their departures become one service."""
    merged: dict[Service, dict[float | None, tuple[float | None, Row]]] = {}
    count, with_carbon = 0, next((row for row in table.rows if _tells_carbon(row)), None)
    for row, values in reader.values(table):
        if with_carbon and not _tells_carbon(row):
            raise row.fault(f"has neither carbon nor a distance, unlike {with_carbon.place}; write 0 if it emits none")
        for service, departure in _departures(row, values, reader, calendar, step):
            # Departures a whole number of periods apart are the same, and would double its capacity.
            phase = round(departure % service.period, 4) if departure and service.period else departure
            listed = merged.setdefault(service, {})
            if phase in listed and ((first := listed[phase][1]) is not row or departure is None):
                raise row.fault(f"repeats a service of {first.place}; remove it, or add up the capacities in one row")
            listed.setdefault(phase, (departure, row))
            if (count := count + 1) > MAX_DEPARTURES:
                raise row.fault(f"takes the table past the limit of {MAX_DEPARTURES:,} departures")
    services = []
    for service, listed in merged.items():
        rows = dict(listed.values())
        departures = [hour for hour in rows if hour is not None]
        coming = tuple(sorted(rounded_down(hour, step) for hour in departures if hour >= 0))
        if None in rows and departures:
            raise rows[None].fault(f"has no departures, unlike the same service in {rows[departures[0]].place}")
        if coming or not departures:
            services.append((next(iter(rows.values())), service.model_copy(update={"departures": coming})))
    return services


def _tells_carbon(row: Row) -> bool:
    return "carbon" in row.cells or "distance" in row.cells


def _departures(
    row: Row, values: dict[str, Any], reader: Reader, calendar: Calendar, step: float
) -> Iterator[tuple[Service, float | None]]:
    """One that is between two steps leaves at the earlier and arrives no sooner, so that the plan can be kept."""

    def times(column: str, days: str = "") -> Times:
        with in_cell(row, column):
            text = folded(f"{days} {values.pop(column, '')}".strip())
            return calendar.timetable(text, reader.notation) if text else Times([], None)

    departures, arrival = times("departures", values.pop("days", "")), times("arrival")
    if arrival.hours:
        if "hours" in values:
            raise row.fault("has both hours and an arrival; give one of them")
        values["hours"] = _duration(row, departures, arrival)
    if (distance := values.pop("distance", None)) is not None:
        if not 0 < distance <= 1e5:
            raise row.fault(f"distance: {distance:g} is not above 0 and at most 100,000 km")
        factors = FACTORS[values["mode"]]
        values.setdefault("hours", factors.loading_hours + distance / factors.speed)
        values.setdefault("cost", distance * factors.cost)
        values.setdefault("carbon", distance * factors.carbon)
    for column in ("hours", "cost"):
        if column not in values:
            raise row.fault(f"has no {column}, nor a distance to estimate from")
    period = values.setdefault("period", departures.period)
    if departures.period and period != departures.period:
        raise row.fault(
            f"period: these departures repeat every {departures.period:g} hours; give them as dates or hours"
        )
    both_ways = values.pop("both_ways", False)
    service = record(Service, row, values)
    if period and round(period / step, 6) % 1:
        raise row.fault(
            f"repeats every {period:g} hours, which is no whole number of steps of {step:g}; "
            "set step_hours in settings.csv"
        )
    hours: list[float | None] = [*sorted(departures.hours)] or [0.0 if period else None]
    for hour in hours:
        timed = service
        if hour is not None:
            hour = hour % period if period and hour < 0 else hour
            span = math.ceil(round((hour + service.hours - rounded_down(hour, step)) / step, 6)) * step
            timed = service.model_copy(update={"hours": span})
        yield timed, hour
        if both_ways:
            yield timed.model_copy(update={"origin": service.destination, "destination": service.origin}), hour


def _duration(row: Row, departures: Times, arrival: Times) -> float:
    spans = {round(end - start, 4) for start in departures.hours for end in arrival.hours[:2]}
    if arrival.period:
        spans = {round(span % arrival.period, 4) for span in spans}
    if len(spans) != 1:
        raise row.fault("the arrival does not tell how long each departure takes; give hours in its place")
    if min(spans) <= 0:
        raise row.fault("the arrival is not after the departure")
    return min(spans)
