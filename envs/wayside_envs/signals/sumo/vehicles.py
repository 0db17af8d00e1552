"""SUMO's classes of vehicle in our terms."""

from typing import Any

from sumolib.net.lane import SUMO_VEHICLE_CLASSES

from wayside_envs.signals.scenario import BIKE, CAR, TRUCK

TWO_WHEELERS = {"bicycle", "moped", "motorcycle", "scooter"}
TRANSIT = {"bus", "coach", "tram", "rail_urban", "subway"}
HEAVY = TRANSIT | {"truck", "trailer", "rail", "rail_electric", "rail_fast"}
ACCESS = {name: 1 << bit for bit, name in enumerate(sorted(SUMO_VEHICLE_CLASSES - {"ignoring", "pedestrian"}))}
LANE_WIDTH = 3.2


def kind_of(vehicle_class: str) -> int:
    return BIKE if vehicle_class in TWO_WHEELERS else TRUCK if vehicle_class in HEAVY else CAR


def lane_share(sumo: Any, name: str) -> float:
    """How much of a lane's width a vehicle takes: all without sublanes, and else its own and half a sublane."""
    if (sublane := float(sumo.simulation.getOption("lateral-resolution"))) <= 0:
        return 1.0
    return min((sumo.vehicle.getWidth(name) + sumo.vehicle.getMinGapLat(name) + sublane / 2) / LANE_WIDTH, 1.0)
