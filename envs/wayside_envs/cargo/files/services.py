"""The table of services, with its timetables."""

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from wayside_envs.cargo.files.columns import folded
from wayside_envs.cargo.files.faults import Faults
from wayside_envs.cargo.files.notation import CLOCK, MAX_HOURS, clock_hours
from wayside_envs.cargo.files.tables import Row, Table, shown
from wayside_envs.cargo.files.times import DAY, DAYS_LATER, Calendar, Times, rounded_down
from wayside_envs.cargo.files.values import Reader, converted, in_cell, record
from wayside_envs.cargo.generators.modes import FACTORS
from wayside_envs.cargo.records import Service
from wayside_envs.errors import InputError

MAX_DEPARTURES = 200_000
"""As listed, before they repeat."""


class Context(NamedTuple):
    reader: Reader
    calendar: Calendar
    step: float
    tonnes_per_unit: float


def read_services(table: Table, context: Context, faults: Faults) -> list[tuple[Row, Service]]:
    """Rows that differ only in their departures become one service, if those take as many steps."""
    merged: dict[tuple[Service, int], dict[float | None, tuple[float | None, Row]]] = {}
    count, with_carbon = 0, next((row for row in table.rows if _tells_carbon(row)), None)
    for row, values in context.reader.values(table, faults):
        with faults.noted():
            if with_carbon and not _tells_carbon(row):
                raise row.fault(
                    f"has neither carbon nor a distance, unlike {with_carbon.place}; write 0 if it emits none"
                )
            for service, departure in _departures(table, row, values, context):
                # Departures a whole number of periods apart are the same, and would double its capacity.
                phase = round(departure % service.period, 4) if departure and service.period else departure
                listed = merged.setdefault((service, _steps_taken(service, departure or 0, context.step)), {})
                if phase in listed and ((first := listed[phase][1]) is not row or departure is None):
                    raise row.fault(
                        f"repeats a service of {first.place}; remove it, or add up the capacities in one row"
                    )
                listed.setdefault(phase, (departure, row))
                count += 1
        if count > MAX_DEPARTURES:
            raise row.fault(f"takes the table past the limit of {MAX_DEPARTURES:,} departures")
    services = []
    for (service, _), listed in merged.items():
        rows = dict(listed.values())
        departures = [hour for hour in rows if hour is not None]
        coming = tuple(sorted(hour for hour in departures if hour >= 0))
        if None in rows and departures:
            faults.add(rows[None].fault(f"has no departures, unlike the same service in {rows[departures[0]].place}"))
        if coming or not departures:
            services.append((next(iter(rows.values())), service.model_copy(update={"departures": coming})))
    return services


def _tells_carbon(row: Row) -> bool:
    return "carbon" in row.cells or "distance" in row.cells


def _steps_taken(service: Service, departure: float, step: float) -> int:
    return math.ceil(round((departure + service.hours - rounded_down(departure, step)) / step, 6))


def _departures(
    table: Table, row: Row, values: dict[str, Any], context: Context
) -> Iterator[tuple[Service, float | None]]:
    if values["origin"] == values["destination"]:
        raise row.fault(f"it starts and ends at {values['origin']!r}")
    with in_cell(row, "departures"):
        departures = _times(f"{values.pop('days', '')} {values.pop('departures', '')}", context)
    if "arrival" in values:
        if "hours" in values:
            raise row.fault("has both hours and an arrival; give one of them")
        with in_cell(row, "arrival"):
            values["hours"] = _duration(departures, folded(values.pop("arrival")), context)
    if heading := "cutoff" in values and table.heading("cutoff"):
        with in_cell(row, "cutoff"):
            values["cutoff"] = _cutoff(departures, folded(values["cutoff"]), heading.unit.factor, context)
    _estimate(row, values, context.tonnes_per_unit)
    period = values.setdefault("period", departures.period)
    if departures.period and period != departures.period:
        raise row.fault(
            f"period: these departures repeat every {departures.period:g} hours; give them as dates or hours"
        )
    both_ways = values.pop("both_ways", False)
    service = record(Service, row, values)
    if period and round(period / context.step, 6) % 1:
        raise row.fault(
            f"repeats every {period:g} hours, which is no whole number of steps of {context.step:g}; "
            "set step_hours in settings.csv"
        )
    back = service.model_copy(update={"origin": service.destination, "destination": service.origin})
    hours: list[float | None] = [*sorted(departures.hours)] or [0.0 if period else None]
    for hour in hours:
        yield from (
            (one, hour % period if period and hour and hour < 0 else hour) for one in (service, back)[: 1 + both_ways]
        )


def _estimate(row: Row, values: dict[str, Any], tonnes: float) -> None:
    """Fill in from the distance what is missing."""
    if (distance := values.pop("distance", None)) is not None:
        if not 0 < distance <= 1e5:
            raise row.fault(f"distance: {distance:g} is not above 0 and at most 100,000 km")
        factors = FACTORS[values["mode"]]
        values.setdefault("hours", factors.loading_hours + distance / factors.speed)
        values.setdefault("cost", distance * factors.cost * tonnes)
        values.setdefault("carbon", distance * factors.carbon * tonnes)
    for column in ("hours", "cost"):
        if column not in values:
            raise row.fault(f"has no {column}, nor a distance to estimate from")


def _times(text: str, context: Context) -> Times:
    text = folded(text.strip())
    return context.calendar.timetable(text, context.reader.notation) if text else Times([], None)


def _duration(departures: Times, text: str, context: Context) -> float:
    """`10:00+1` is on the day after the departure."""
    if (later := re.search(DAYS_LATER, text)) and re.fullmatch(CLOCK, clock := text[: later.start()]):
        end = clock_hours(clock) + DAY * int(later[1])
        spans = {round(end - context.calendar.time_of_day(start), 4) for start in departures.hours}
    else:
        spans = _spans(departures, _times(text, context), 1)
    if len(spans) != 1:
        raise InputError("it does not tell how long each departure takes; give hours in its place")
    if min(spans) <= 0:
        raise InputError("it is not after the departure")
    return min(spans)


def _cutoff(departures: Times, text: str, factor: float, context: Context) -> float:
    """A number is the time before the departure. Anything else is spelt like one departure."""
    if re.fullmatch(r"[-+]?[\d.,]+", text) and (number := context.reader.notation.number(text)) <= MAX_HOURS:
        return converted(abs(number), text, factor)
    if (earlier := re.fullmatch(rf"({CLOCK}) ?\(?- ?(\d{{1,2}}) ?(?:d|days?)?\)?", text)) is not None:
        closes = clock_hours(earlier[1]) - DAY * int(earlier[2])
        spans = {round(context.calendar.time_of_day(start) - closes, 4) for start in departures.hours}
    else:
        spans = _spans(departures, _times(text, context), -1)
    if len(spans) != 1 or min(spans) < 0:
        raise InputError(f"{shown(text)} is not the same time before each departure; give a number of hours")
    return min(spans)


def _spans(departures: Times, others: Times, sign: int) -> set[float]:
    spans = {round(sign * (other - start), 4) for start in departures.hours for other in others.hours[:2]}
    return {round(span % others.period, 4) for span in spans} if others.period else spans
