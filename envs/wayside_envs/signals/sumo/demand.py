"""The vehicles of a config, as SUMO itself expands and routes them. Runs in a SUMO process."""

from itertools import pairwise, takewhile
from typing import NamedTuple

import libsumo
import numpy as np

from wayside_envs.signals.scenario import STOP, VEHICLE, Network
from wayside_envs.signals.sumo.messages import Demand
from wayside_envs.signals.sumo.vehicles import ACCESS, TRANSIT, kind_of, lane_share

PARKING = libsumo.STOP_PARKING | libsumo.STOP_PARKING_AREA
"""The flags of a stop beside the road."""


class Trip(NamedTuple):
    name: str
    departure: float
    """When it wanted to enter, from the start of the episode."""
    vehicle_class: str
    type: tuple
    pace: float
    entry_speed: float
    edges: tuple[str, ...]
    stops: tuple[tuple[int, float, float, float], ...]


def read_trip(name: str, begin: float) -> Trip:
    """Of a vehicle that has just entered, or waits to."""
    vehicle = libsumo.vehicle
    vehicle_class = vehicle.getVehicleClass(name)
    getters = vehicle.getLength, vehicle.getMinGap, vehicle.getTau, vehicle.getAccel, vehicle.getMaxSpeed
    traits = lane_share(libsumo, name), ACCESS.get(vehicle_class, 0), vehicle_class in TRANSIT
    has_entered = vehicle.getRouteIndex(name) >= 0
    if not (has_entered or vehicle.isRouteValid(name)):
        vehicle.rerouteTraveltime(name)  # SUMO may not route a trip until its lane has room.
    entry = vehicle.getDeparture(name) if has_entered else libsumo.simulation.getTime()
    departure = max(entry - vehicle.getDepartDelay(name) - begin, 0)
    edges = vehicle.getRoute(name)[max(vehicle.getRouteIndex(name), 0) :]
    return Trip(
        name=name,
        departure=departure,
        vehicle_class=vehicle_class,
        type=(kind_of(vehicle_class), *(get(name) for get in getters), *traits),
        pace=vehicle.getSpeedFactor(name),
        entry_speed=min(vehicle.getSpeed(name) / max(vehicle.getAllowedSpeed(name), 0.1), 1) if has_entered else 0,
        edges=edges,
        stops=_stops(name, edges, begin + departure),
    )


def _stops(name: str, edges: tuple[str, ...], departure: float) -> tuple[tuple[int, float, float, float], ...]:
    stops, leg = [], 0
    for stop in libsumo.vehicle.getStops(name):
        edge = libsumo.lane.getEdgeID(stop.lane)
        if edge in edges[leg:] and not stop.stopFlags & PARKING:
            leg = edges.index(edge, leg)
            stops.append((leg, stop.endPos, max(stop.duration, 0), max(stop.until - departure, 0)))
    return tuple(stops)


def tabulate(
    passes: list[list[Trip]], network: Network, edges: tuple[str, ...], types: list[tuple]
) -> tuple[list[Demand], np.ndarray]:
    """Also gives the stops of all. A route that `ignore-route-errors` lets through is driven as far as it goes."""
    roads, models = ({key: number for number, key in enumerate(keys)} for keys in (edges, types))
    ends = (network.lanes["road"][network.movements[end]].tolist() for end in ("source", "target"))
    joined = {(edges[source], edges[target]) for source, target in zip(*ends, strict=True)}
    demands: list[Demand] = []
    stops: list[tuple] = []
    for trips in passes:
        vehicles: list[tuple] = []
        routes: list[int] = []
        for trip in sorted((trip for trip in trips if trip.edges[0] in roads), key=lambda trip: trip.departure):
            route = [trip.edges[0], *(edge for _, edge in takewhile(joined.__contains__, pairwise(trip.edges)))]
            own = [stop for stop in trip.stops if stop[0] < len(route)]
            legs, halts = (len(routes), len(routes) + len(route)), (len(stops), len(stops) + len(own))
            driving = trip.pace, trip.entry_speed, trip.vehicle_class == "emergency"
            vehicles.append((trip.departure, models[trip.type], *legs, *driving, *halts))
            routes += [roads[edge] for edge in route]
            stops += own
        demands.append(Demand(np.array(vehicles, VEHICLE), np.array(routes, np.int32)))
    return demands, np.array(stops, STOP)
