"""The scenarios that have names: the three graded tasks, and grids and arterials."""

from typing import Any

from wayside_envs.signals.generators.settings import GeneratorSettings
from wayside_envs.signals.generators.source import GeneratedSource

HELD_OUT = {"network_seed": 1_000_000, "networks": 1}
"""No shipped config trains on this pool."""
RUSH_HOUR, FESTIVAL = 2.5, 3.0
PASS_MARKS = {"easy": 0.6, "medium": 0.5, "hard": 0.4}

JUNCTION = {"rows": 1, "columns": 1, "spacing": 200, "lanes": 1, "speed": 11.1, "pockets": 0, "turning": 0.08}
TASK = JUNCTION | {"phasing": ["permissive"], "steps": 100, "peak": 1, "bikes": 0.35, "start_hour": 8}
UNRULY = TASK | {"trucks": 0.15, "obstructions": 0.01, "emergencies": 0.05, "emergency_window": (60, 75)}
CITY = {"spacing": (200, 400), "turning": (0.1, 0.2), "bikes": 0.2, "trucks": 0.1, "peak": 2, "load": 0.9}

BUILT_IN: dict[str, tuple[str, dict[str, Any]]] = {
    "easy": (
        "1 intersection with north and south approaches, bikes and cars, high compliance",
        TASK | {"cross_traffic": False, "load": 0.5, "compliance": 0.95},
    ),
    "medium": (
        "1 intersection with four approaches, trucks, a rush hour, obstructions and an emergency window",
        UNRULY | {"surges": [(5, 50, RUSH_HOUR)], "load": 1.0, "compliance": 0.75},
    ),
    "hard": (
        "4 intersections that overflow into each other, with a festival, noisy sensors and low compliance",
        UNRULY
        | {"rows": 2, "columns": 2, "spacing": 150, "surges": [(0, 30, RUSH_HOUR), (45, 70, FESTIVAL)]}
        | {"load": 1.3, "compliance": 0.55, "noise": 0.15},
    ),
    "arterial-10": (
        "10 intersections along a main street, mixed traffic, a peak near saturation",
        CITY | {"rows": 1, "columns": 10, "lanes": (1, 3)},
    ),
    "grid-16": ("4 x 4 intersections, mixed traffic, a peak near saturation", CITY | {"rows": 4, "columns": 4}),
    "grid-100": ("10 x 10 intersections, mixed traffic, a peak near saturation", CITY | {"rows": 10, "columns": 10}),
    "grid-1024": ("32 x 32 intersections, mixed traffic, a peak near saturation", CITY | {"rows": 32, "columns": 32}),
}


def built_in(name: str, **changes: Any) -> GeneratedSource:
    settings = GeneratorSettings.model_validate(HELD_OUT | BUILT_IN[name][1] | changes)
    return GeneratedSource(settings, f"signals/{name}", graded=name in PASS_MARKS)
