"""What a kilometre takes by each mode. docs/cargo.md gives the sources."""

from typing import Any, NamedTuple

from wayside_envs.cargo.records import Mode, Service

TRANSFER_COST = 15.3
"""US dollars a tonne."""


class Factors(NamedTuple):
    speed: float
    """Kilometres an hour."""
    loading_hours: float
    cost: float
    """US dollars a tonne-kilometre."""
    carbon: float
    """Kilograms a tonne-kilometre."""
    detour: float
    """The length of a way, over the straight line."""


FACTORS = {
    "truck": Factors(75, 1, 0.185, 0.0903, 1.2),
    "rail": Factors(45, 2, 0.036, 0.0113, 1.2),
    "ship": Factors(15, 2, 0.026, 0.0386, 1.3),
    "air": Factors(700, 2, 1.0, 0.744, 1.0),
}


def both_ways(one: str, other: str, mode: Mode, distance: float, **terms: Any) -> list[Service]:
    """`distance` is the straight line in kilometres. `terms` add or replace fields of the services."""
    factors = FACTORS[mode]
    way = distance * factors.detour
    hours = factors.loading_hours + way / factors.speed
    terms = {"hours": hours, "cost": round(way * factors.cost, 2), "carbon": round(way * factors.carbon, 2)} | terms
    return [Service(origin=start, destination=end, mode=mode, **terms) for start, end in ((one, other), (other, one))]
