"""The Rhine-Alpine corridor, from the North Sea to Genoa. The cities are real; timetables and demand are made up."""

import functools
import itertools
import math
from typing import Any

import numpy as np

from wayside_envs.cargo.generators.market import HORIZON_HOURS, TERMS, Market
from wayside_envs.cargo.generators.modes import TRANSFER_COST, both_ways
from wayside_envs.cargo.records import Mode, Terminal, build_network

CITIES = {
    # latitude, longitude, risk, storage, handling in a shift, and its share of what the ports send inland
    "Rotterdam": (51.92, 4.48, 0.30, 2500, 1200, 0),
    "Antwerp": (51.22, 4.40, 0.25, 1800, 900, 0),
    "Genoa": (44.41, 8.93, 0.30, 800, 500, 0),
    "Duisburg": (51.43, 6.76, 0.15, 400, 500, 3),
    "Cologne": (50.94, 6.96, 0.20, 250, 350, 1.5),
    "Frankfurt": (50.11, 8.68, 0.10, 200, 300, 2),
    "Mannheim": (49.49, 8.47, 0.35, 300, 400, 2),
    "Strasbourg": (48.57, 7.75, 0.20, 150, 250, 1),
    "Stuttgart": (48.78, 9.18, 0.10, 150, 250, 1.5),
    "Munich": (48.14, 11.58, 0.15, 200, 300, 2),
    "Basel": (47.56, 7.59, 0.35, 250, 350, 2),
    "Milan": (45.46, 9.19, 0.25, 400, 400, 3),
}
PORTS = {"Rotterdam": 0.55, "Antwerp": 0.33, "Genoa": 0.12}
EXPORT_SHARE = 0.15
SHUTTLES: tuple[tuple[str, str, Mode, int, int, int], ...] = (
    # each runs both ways: its ends, mode, tonnes, first departure, and hours between departures
    ("Rotterdam", "Duisburg", "rail", 100, 14, 48),
    ("Rotterdam", "Mannheim", "rail", 100, 20, 24),
    ("Rotterdam", "Milan", "rail", 100, 18, 24),
    ("Antwerp", "Basel", "rail", 100, 21, 24),
    ("Duisburg", "Munich", "rail", 120, 26, 48),
    ("Cologne", "Milan", "rail", 100, 43, 48),
    ("Genoa", "Basel", "rail", 80, 17, 48),
    ("Rotterdam", "Duisburg", "ship", 120, 4, 24),
    ("Antwerp", "Cologne", "ship", 160, 16, 48),
    ("Rotterdam", "Mannheim", "ship", 160, 34, 48),
    ("Mannheim", "Basel", "ship", 100, 40, 48),
    ("Cologne", "Milan", "air", 30, 5, 12),
)
KM_A_DEGREE, MIDDLE_LATITUDE = 111.2, 49
_TRANSFER: dict[str, Any] = {"transfer_hours": 3, "transfer_cost": TRANSFER_COST}


@functools.cache
def corridor() -> Market:
    east = KM_A_DEGREE * math.cos(math.radians(MIDDLE_LATITUDE))
    places = {name: (east * longitude, KM_A_DEGREE * latitude) for name, (latitude, longitude, *_) in CITIES.items()}
    terminals = [
        Terminal(name=name, x=x, y=y, risk=risk, storage=storage, handling=handling, **_TRANSFER)
        for (name, (x, y)), (_, _, risk, storage, handling, _) in zip(places.items(), CITIES.values(), strict=True)
    ]
    services = []
    for one, other in itertools.combinations(CITIES, 2):
        services += both_ways(one, other, "truck", math.dist(places[one], places[other]))
    for one, other, mode, tonnes, first, period in SHUTTLES:
        distance = math.dist(places[one], places[other])
        services += both_ways(one, other, mode, distance, capacity=tonnes, departures=(first,), period=period)
    imports = np.outer([PORTS.get(name, 0) for name in CITIES], [city[-1] for city in CITIES.values()])
    flows = (1 - EXPORT_SHARE) * imports + EXPORT_SHARE * imports.T
    return Market(build_network(terminals, services, HORIZON_HOURS, TERMS), flows)
