"""The vehicles of a config, as SUMO itself expands and routes them. Runs in a SUMO process."""

from itertools import pairwise
from typing import NamedTuple

import libsumo
import numpy as np

from wayside_envs.signals.scenario import BIKE, CAR, TRUCK, VEHICLE
from wayside_envs.signals.sumo.messages import Demand
from wayside_envs.signals.sumo.roads import Turn

TWO_WHEELERS = {"bicycle", "moped", "motorcycle", "scooter"}
HEAVY = {"bus", "coach", "truck", "trailer", "tram", "rail_urban", "rail", "rail_electric", "rail_fast", "subway"}


class Trip(NamedTuple):
    name: str
    departure: float
    """When it wanted to enter, from the start of the episode."""
    vehicle_class: str
    type: tuple
    pace: float
    entry_speed: float
    edges: tuple[str, ...]


def kind_of(vehicle_class: str) -> int:
    return BIKE if vehicle_class in TWO_WHEELERS else TRUCK if vehicle_class in HEAVY else CAR


def read_trip(name: str, begin: float) -> Trip:
    """Of a vehicle that has just entered, or waits to."""
    vehicle = libsumo.vehicle
    vehicle_class = vehicle.getVehicleClass(name)
    getters = vehicle.getLength, vehicle.getMinGap, vehicle.getTau, vehicle.getAccel, vehicle.getMaxSpeed
    has_entered = vehicle.getRouteIndex(name) >= 0
    if not (has_entered or vehicle.isRouteValid(name)):
        vehicle.rerouteTraveltime(name)  # SUMO may not route a trip until its lane has room.
    entry = vehicle.getDeparture(name) if has_entered else libsumo.simulation.getTime()
    return Trip(
        name=name,
        departure=max(entry - vehicle.getDepartDelay(name) - begin, 0),
        vehicle_class=vehicle_class,
        type=(kind_of(vehicle_class), *(get(name) for get in getters)),
        pace=vehicle.getSpeedFactor(name),
        entry_speed=min(vehicle.getSpeed(name) / max(vehicle.getAllowedSpeed(name), 0.1), 1) if has_entered else 0,
        edges=vehicle.getRoute(name)[max(vehicle.getRouteIndex(name), 0) :],
    )


def turns_of(trips: list[Trip]) -> set[Turn]:
    routes = {(trip.edges, trip.vehicle_class) for trip in trips}
    return {(*pair, kind) for edges, kind in routes for pair in pairwise((edges[0], *edges))}


def tabulate(trips: list[Trip], edges: tuple[str, ...], types: list[tuple]) -> Demand:
    trips = sorted(trips, key=lambda trip: trip.departure)
    roads = {edge: road for road, edge in enumerate(edges)}
    models = {model: number for number, model in enumerate(types)}
    legs = pairwise(np.cumsum([0, *(len(trip.edges) for trip in trips)]))
    vehicles = [
        (trip.departure, models[trip.type], first, end, trip.pace, trip.entry_speed, trip.vehicle_class == "emergency")
        for trip, (first, end) in zip(trips, legs, strict=True)
    ]
    routes = np.array([roads[edge] for trip in trips for edge in trip.edges], np.int32)
    return Demand(np.array(vehicles, VEHICLE), routes)
