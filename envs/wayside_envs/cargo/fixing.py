"""Bookings that are already made, as the fixed first legs of shipments."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from wayside_envs.cargo.records import Amount, Mode, Name, RecordError
from wayside_envs.cargo.scenario import FIXED, LEG, MODES, SPARE, Network, Scenario
from wayside_envs.cargo.scene import LEGS
from wayside_envs.contract import Settings
from wayside_envs.errors import InputError


class Booking(Settings):
    shipment: int
    origin: Name
    destination: Name
    departure: Amount
    """Hours from the start."""
    service: Name | None = None
    mode: Mode | None = None


class Fixed(NamedTuple):
    legs: np.ndarray
    """For `Scenario.bookings`."""
    faults: list[RecordError]
    dropped: dict[int, str]
    """By shipment: which of its bookings the listed disruptions break. It is free from there on."""


class _Leg(NamedTuple):
    booking: int
    service: int
    departure: int


def fix_bookings(scenario: Scenario, bookings: Sequence[Booking]) -> Fixed:
    """A shipment's bookings lead on from its origin. Where a disruption leaves too little room, importance decides."""
    network, shipments = scenario.network, scenario.shipments
    lanes: dict[tuple[str, str], list[int]] = {}
    for number, (origin, destination) in enumerate(network.services[["origin", "destination"]].tolist()):
        lanes.setdefault((network.names[origin], network.names[destination]), []).append(number)
    trips: dict[int, list[_Leg]] = {}
    faults: dict[int, RecordError] = {}
    loads: Counter = Counter()
    for index, booking in sorted(enumerate(bookings), key=lambda pair: pair[1].departure):
        if booking.shipment in faults:
            continue
        shipment, trip = shipments[booking.shipment], trips.setdefault(booking.shipment, [])
        try:
            leg = _Leg(index, *_departure(network, lanes, booking, loads, shipment["size"]))
            loads.update(dict.fromkeys(_spaces(network, leg), shipment["size"]))
            _extend(network, shipment, trip, leg)
        except InputError as error:
            faults[booking.shipment] = RecordError("bookings", index, str(error))
    legs, dropped = _under_disruptions(scenario, trips)
    return Fixed(legs, sorted(faults.values(), key=lambda fault: fault.index), dropped)


def _spaces(network: Network, leg: _Leg) -> Iterator[tuple[int, int]]:
    return ((stretch, leg.departure + after) for stretch, after in network.stretches(leg.service))


def _fits(network: Network, room: np.ndarray, loads: Counter, leg: _Leg, size: float) -> bool:
    return all(loads[space] + size <= room[space] + SPARE for space in _spaces(network, leg))


def _departure(
    network: Network, lanes: Mapping[tuple[str, str], list[int]], booking: Booking, loads: Counter, size: float
) -> tuple[int, int]:
    step = math.floor(round(booking.departure / network.step_hours, 6))
    services = [
        number
        for number in lanes.get((booking.origin, booking.destination), ())
        if (booking.service or network.service_names[number]).casefold() == network.service_names[number].casefold()
        and booking.mode in (None, MODES[network.services["mode"][number]])
    ]
    way = f"{booking.service or booking.mode or 'service'} from {booking.origin!r} to {booking.destination!r}"
    if not services:
        raise InputError(f"there is no {way}")
    durations = network.services["duration"]
    services = [one for one in services if step + durations[one] <= network.steps and network.capacity[one, step]]
    if not services:
        raise InputError(f"departure: no {way} leaves then and arrives within the episode")
    if len(names := sorted({network.service_names[number] for number in services})) > 1:
        raise InputError(f"{names[0]!r} and {names[1]!r} both leave then; name the service")
    for number in services:
        if _fits(network, network.capacity, loads, _Leg(0, number, step), size):
            return number, step
    raise InputError(f"the bookings on this departure of {names[0]!r} add up to more than its capacity")


def _extend(network: Network, shipment: np.void, trip: list[_Leg], leg: _Leg) -> None:
    """Two bookings in a row on one vehicle become one leg."""
    services, place, ready = network.services, shipment["origin"], shipment["release"]
    if trip:
        before = trip[-1]
        is_through = (services["head"] == before.service) & (services["last"] == leg.service)
        for number in np.flatnonzero(is_through & (services["last_after"] == leg.departure - before.departure)):
            if network.capacity[number, before.departure]:
                trip[-1] = before._replace(service=int(number))
                return
        place = services["destination"][before.service]
        ready = before.departure + services["duration"][before.service] + network.terminals["transfer_steps"][place]
    if place in (shipment["destination"], shipment["alternative"]):
        raise InputError(f"by then the shipment is delivered at {network.names[place]!r}")
    if place != services["origin"][leg.service]:
        raise InputError(f"by its earlier bookings, if any, the shipment is then at {network.names[place]!r}")
    if leg.departure < ready:
        raise InputError(f"departure: is {(ready - leg.departure) * network.step_hours:g} h before it is ready")
    if len(trip) == LEGS:
        raise InputError(f"the shipment has more than {LEGS} bookings, which is the limit")
    trip.append(leg)


def _under_disruptions(scenario: Scenario, trips: Mapping[int, list[_Leg]]) -> tuple[np.ndarray, dict[int, str]]:
    """What left before `Scenario.now` has left, whatever the disruptions say of its capacity."""
    network, shipments, room, delays = scenario.network, scenario.shipments, scenario.room(), scenario.delays()
    room[:, : scenario.now] = network.capacity[:, : scenario.now]
    rows, dropped = [], {}
    loads: Counter = Counter()
    for number in sorted(trips, key=lambda one: (-shipments["priority"][one], shipments["deadline"][one], one)):
        size, ready = shipments["size"][number], 0
        for leg in trips[number]:
            booked = network.service_names[leg.service]
            if leg.departure < ready:
                dropped[number] = f"a delay makes it miss {booked!r}"
                break
            service = leg.service
            while leg.departure < scenario.now and not _fits(network, room, loads, leg, size):
                leg = leg._replace(service=network.services["head"][leg.service])
            if is_kept := _fits(network, room, loads, leg, size):
                loads.update(dict.fromkeys(_spaces(network, leg), size))
                _, there, mode, duration, *_ = network.services[leg.service].item()
                arrival = leg.departure + duration
                arrival += int(delays[there, mode, arrival]) if len(delays) else 0
                rows.append((number, leg.service, leg.departure, arrival, FIXED))
                ready = arrival + network.terminals["transfer_steps"][there]
            if not is_kept or leg.service != service:
                dropped[number] = f"a disruption takes its place on {booked!r}"
                break
    return np.array(sorted(rows, key=lambda row: row[0]), LEG), dropped
