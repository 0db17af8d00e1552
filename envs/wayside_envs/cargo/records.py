"""Building a scenario from plain records, in hours and tonnes. Names refer to terminals."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from wayside_envs.cargo import scenario as arrays
from wayside_envs.cargo.calls import Stretch, with_through_services
from wayside_envs.cargo.scenario import KINDS, MODES, NONE, Network, Penalties, Scenario, Weights
from wayside_envs.contract import Settings
from wayside_envs.errors import InputError

MAX_TERMINALS, MAX_SERVICES, MAX_SHIPMENTS, MAX_STEPS, MAX_DEPARTURES = 1000, 50_000, 50_000, 20_000, 20_000_000
"""The last is for services times steps."""
MAX_PAIRS = 1000
RUN_OUT_HOURS = 14 * 24
"""How long an episode goes on after the last release or deadline, unless its length is given."""

Amount = Annotated[float, Field(ge=0, le=1e9)]
Positive = Annotated[float, Field(ge=1e-3, le=1e9)]
Share = Annotated[float, Field(ge=0, le=1)]
Name = Annotated[str, Field(min_length=1, max_length=200)]
Mode = Literal["truck", "rail", "ship", "air"]


class Terminal(Settings):
    name: Name
    x: float = 0.0
    y: float = 0.0
    storage: Amount | None = None
    """Tonnes. None is no limit."""
    handling: Amount | None = None
    """Tonnes that can depart in a shift. None is no limit."""
    transfer_hours: Amount = 0.0
    transfer_cost: Amount = 0.0
    """For each tonne."""
    risk: Share = 0.0


class Service(Settings):
    """With neither `departures` nor `period` it runs on demand: there is a departure at every step.

    Timetabled services of one name and mode are the stretches of a vehicle that calls on the way: see `calls.py`.
    """

    origin: Name
    destination: Name
    mode: Mode
    hours: Positive
    cost: Amount
    """For each tonne."""
    carbon: Amount = 0.0
    """Kilograms for each tonne."""
    capacity: Amount | None = None
    """Tonnes on each departure. None is no limit."""
    departures: tuple[Amount, ...] = ()
    """Hours from the start."""
    period: Positive | None = None
    """The hours after which the departures repeat. Without `departures`, the first is at 0."""
    cutoff: Amount = 0.0
    """The hours before a departure by which freight has to be ready."""
    name: Name | None = None


class Shipment(Settings):
    origin: Name
    destination: Name
    size: Positive
    release: Amount = 0.0
    deadline: Amount | None = None
    """Hours from the start, like `release`."""
    priority: float = Field(default=1.0, gt=0, le=1000)
    alternative: Name | None = None
    """Another terminal that takes delivery, at a penalty."""
    notice: Amount = 48.0
    """The hours before its release from which the order is known."""
    name: Name | None = None


class Disruption(Settings):
    terminal: Name
    start: Amount
    hours: Positive
    severity: Share = 1.0
    delay: Amount = 0.0
    """The hours by which legs that are due at the terminal meanwhile arrive late."""
    kind: Literal["weather", "supplier failure", "demand burst", "cascade"] = "weather"
    modes: tuple[Mode, ...] = ("truck", "rail", "ship", "air")


class WeightSettings(Settings):
    """What a tonne-hour, a unit of money and a kilogram of carbon add to the objective. One left out is 0."""

    time: float = Field(default=0.0, ge=0, le=1e6)
    cost: float = Field(default=0.0, ge=0, le=1e6)
    carbon: float = Field(default=0.0, ge=0, le=1e6)

    def as_weights(self) -> Weights:
        return Weights(self.time, self.cost, self.carbon)


class Terms(Settings):
    """What holds for a whole scenario."""

    step_hours: float = Field(default=1.0, ge=0.01, le=168)
    shift_hours: Positive = 8.0
    horizon_hours: Positive | None = None
    """The length of an episode. By default it ends two weeks after the last release or deadline."""
    weights: WeightSettings = WeightSettings(**arrays.USUAL_WEIGHTS._asdict())
    late: Amount = 2.0
    """The penalty for each tonne and hour."""
    undelivered: Amount | None = None
    """The penalty for each tonne. By default ten times the largest cost and carbon of a service, or at least 1,000.

    A weight of cost or carbon above 1 multiplies that.
    """
    diverted: Amount = 20.0
    """The penalty for each tonne that is delivered to its alternative."""
    overflow: Amount = 2.0
    """The penalty for each tonne and hour above a terminal's storage."""
    radius: int | None = Field(default=None, ge=1, le=MAX_TERMINALS)
    now: Amount = 0.0
    """The hour before which only fixed bookings depart."""


class RecordError(InputError):
    """A fault in one record, which a reader of files can tell by its row."""

    def __init__(self, table: str, index: int, cause: str) -> None:
        super().__init__(table, index, cause)
        self.table, self.index, self.cause = table, index, cause

    def __str__(self) -> str:
        return f"{self.table}[{self.index}]: {self.cause}"


def build_scenario(
    name: str,
    terminals: Sequence[Terminal],
    services: Sequence[Service],
    shipments: Sequence[Shipment],
    disruptions: Sequence[Disruption] = (),
    terms: Terms | None = None,
    network: Network | None = None,
) -> Scenario:
    """Departures and deadlines round down to whole steps, and other times up. `network` saves building it again.

    Raises RecordError, or InputError for the whole.
    """
    terms = terms or Terms()
    _check_count("shipments", len(shipments), MAX_SHIPMENTS)
    last = max(max(shipment.release, shipment.deadline or 0) for shipment in shipments)
    network = network or build_network(terminals, services, terms.horizon_hours or last + RUN_OUT_HOURS, terms)
    dearest = max(service.cost + service.carbon for service in services)
    scale = max(1, terms.weights.cost, terms.weights.carbon)
    undelivered = scale * max(1000, 10 * dearest) if terms.undelivered is None else terms.undelivered
    named = any(shipment.name for shipment in shipments)
    return Scenario(
        name=name,
        network=network,
        shipments=_shipment_array(network, shipments),
        disruptions=_disruption_array(network, disruptions),
        weights=terms.weights.as_weights(),
        penalties=Penalties(terms.late, undelivered, terms.diverted, terms.overflow),
        radius=terms.radius,
        shipment_names=tuple(one.name or str(index) for index, one in enumerate(shipments)) if named else None,
        notice=min(_steps_up(float(np.median([one.notice for one in shipments])), terms.step_hours), network.steps),
        now=min(_steps_up(terms.now, terms.step_hours), network.steps),
    )


def build_network(terminals: Sequence[Terminal], services: Sequence[Service], hours: float, terms: Terms) -> Network:
    step, names = terms.step_hours, tuple(terminal.name for terminal in terminals)
    steps = max(1, _steps_up(hours, step))
    _check_count("terminals", len(terminals), MAX_TERMINALS)
    _check_count("services", len(services), MAX_SERVICES)
    _check_steps(len(services), steps, hours)
    numbers: dict[str, int] = {}
    for index, name in enumerate(names):
        if numbers.setdefault(name, index) != index:
            raise RecordError("terminals", index, f"there is already a terminal {name!r}")

    def span(hours: float) -> int:
        return min(_steps_up(hours, step), steps + 1)

    places = [
        (at.x, at.y, _limit(at.storage), _limit(at.handling), at.transfer_cost, at.risk, span(at.transfer_hours))
        for at in terminals
    ]
    rows, capacity, timetabled = [], np.zeros((len(services), steps)), []
    for index, one in enumerate(services):
        ends = _ends(numbers, "services", index, one.origin, one.destination)
        if one.period is not None and one.period < step:
            raise RecordError("services", index, f"the period is shorter than a step of {step:g} hours")
        times = _departure_times(one, step, steps)
        departures = np.floor(times).astype(np.int64)
        # One that is between two steps leaves at the earlier and arrives no sooner, so that the plan can be kept.
        duration = max(1, span(one.hours + step * (times - departures).max(initial=0)))
        rows.append((*ends, MODES.index(one.mode), duration, one.cost, one.carbon, span(one.cutoff), 0, NONE, index, 0))
        np.add.at(capacity[index], departures, _limit(one.capacity))
        if one.name and (one.departures or one.period):
            timetabled.append(Stretch(index, (one.name.casefold(), one.mode), times * step, departures, one.hours))

    def check(count: int) -> None:
        _check_count("services with those for staying aboard", count, MAX_SERVICES)
        _check_steps(count, steps, hours)

    table, capacity = with_through_services(np.array(rows, arrays.SERVICE), capacity, timetabled, check)
    service_names = [one.name or f"{one.mode} {one.origin} - {one.destination}" for one in services]
    return Network(
        names=names,
        terminals=np.array(places, arrays.TERMINAL),
        service_names=tuple(service_names[last] for last in table["last"]),
        services=table,
        capacity=capacity,
        step_hours=step,
        shift=max(1, span(terms.shift_hours)),
    )


def obstacle(network: Network, shipment: Shipment, unit: str = "tonnes") -> str | None:
    """Why no plan can deliver the shipment, timetables aside, or None."""
    if "widest" not in network.cache:
        network.cache["widest"] = _widest_paths(network), _numbers(network)
    (widest, numbers), hours = network.cache["widest"], network.steps * network.step_hours
    if _steps_up(shipment.release, network.step_hours) >= network.steps:
        return f"it is released after the end, at {hours:g} hours"
    if (width := widest[numbers[shipment.origin], numbers[shipment.destination]]) >= shipment.size:
        return None
    cause = f"no path takes more than {width:g} {unit} at once"
    if not width:
        cause = f"no services with room lead there within the {hours:g} hours of the episode"
    return f"{shipment.destination!r} is unreachable from {shipment.origin!r}: {cause}"


def _check_steps(services: int, steps: int, hours: float) -> None:
    if steps > (most := min(MAX_STEPS, MAX_DEPARTURES // services)):
        raise InputError(f"{hours:g} hours are {steps:,} steps, and {most:,} is the limit; raise step_hours")


def _departure_times(service: Service, step: float, steps: int) -> np.ndarray:
    """In order, in steps and their fractions."""
    if not service.departures and service.period is None:
        return np.arange(steps, dtype=np.float64)
    hours = np.array(service.departures or [0.0])
    if service.period is not None:
        hours = np.add.outer(hours, np.arange(0, steps * step, service.period)).ravel()
    times = np.sort(np.round(hours / step, 6))
    return times[times < steps]


def _shipment_array(network: Network, shipments: Sequence[Shipment]) -> np.ndarray:
    step, numbers, rows = network.step_hours, _numbers(network), []
    for index, one in enumerate(shipments):
        origin, destination = _ends(numbers, "shipments", index, one.origin, one.destination)
        alternative = NONE
        if one.alternative not in (None, one.destination):
            alternative = _ends(numbers, "shipments", index, one.origin, str(one.alternative))[1]
        release = _steps_up(one.release, step)
        if one.deadline is not None and one.deadline < one.release:
            raise RecordError(
                "shipments", index, f"the deadline {one.deadline:g} is before the release {one.release:g}"
            )
        if cause := obstacle(network, one):
            raise RecordError("shipments", index, cause)
        deadline = network.steps if one.deadline is None else math.floor(round(one.deadline / step, 6))
        times = max(0, release - _steps_up(one.notice, step)), release, min(deadline, network.steps)
        rows.append((origin, destination, alternative, *times, one.size, one.priority))
    if (pairs := len({row[1:3] for row in rows if row[2] != NONE})) > MAX_PAIRS:
        raise InputError(f"shipments have {pairs:,} pairs of destination and alternative; the limit is {MAX_PAIRS:,}")
    return np.array(rows, arrays.SHIPMENT)


def _disruption_array(network: Network, disruptions: Sequence[Disruption]) -> np.ndarray:
    numbers, rows = _numbers(network), []
    for index, one in enumerate(disruptions):
        terminal = _number(numbers, "disruptions", index, one.terminal)
        times = (min(_steps_up(at, network.step_hours), network.steps) for at in (one.start, one.start + one.hours))
        modes = sum(1 << MODES.index(mode) for mode in set(one.modes))
        delay = min(_steps_up(one.delay, network.step_hours), network.steps)
        rows.append((terminal, KINDS.index(one.kind), modes, *times, NONE, 0.0, one.severity, delay))
    return np.array(sorted((row for row in rows if row[3] < row[4]), key=lambda row: row[3]), arrays.DISRUPTION)


def _widest_paths(network: Network) -> np.ndarray:
    """The largest shipment that some path takes, from each terminal to each."""
    origins, destinations = network.services["origin"], network.services["destination"]
    widest = np.zeros((len(network.terminals),) * 2)
    widths = np.minimum(network.capacity.max(axis=1), network.terminals["handling"][origins])
    np.maximum.at(widest, (origins, destinations), widths)
    for via, passing in enumerate(network.transfer_limits):
        np.maximum(widest, np.minimum.outer(widest[:, via].clip(max=passing), widest[via]), out=widest)
    return widest


def _ends(numbers: dict[str, int], table: str, index: int, origin: str, destination: str) -> tuple[int, int]:
    ends = _number(numbers, table, index, origin), _number(numbers, table, index, destination)
    if origin == destination:
        raise RecordError(table, index, f"it starts and ends at {origin!r}")
    return ends


def _number(numbers: dict[str, int], table: str, index: int, name: str) -> int:
    if name not in numbers:
        raise RecordError(table, index, f"unknown terminal {name!r}")
    return numbers[name]


def _numbers(network: Network) -> dict[str, int]:
    return {name: number for number, name in enumerate(network.names)}


def _check_count(table: str, count: int, most: int) -> None:
    if not 0 < count <= most:
        raise InputError(f"there are {count:,} {table}; a scenario has 1 to {most:,}")


def _steps_up(hours: float, step: float) -> int:
    return math.ceil(round(hours / step, 6))


def _limit(tonnes: float | None) -> float:
    return math.inf if tonnes is None else tonnes
