"""Checks that turn what a file holds into values of known types, and say where a bad one lies."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from typing import Any

import numpy as np

from wayside_envs.archives import fault
from wayside_envs.errors import InputError
from wayside_envs.rail.network import MAX_SIDE, NOWHERE, Cell, Network, Position
from wayside_envs.rail.scenario import Stop

LARGEST = 2**64
MAX_SCENES = 100

Waypoint = tuple[Cell, int | None]
"""A cell and a heading."""


@contextmanager
def inside(place: object) -> Iterator[None]:
    """Put the place in front of the message of any InputError."""
    try:
        yield
    except InputError as error:
        raise fault(place, str(error)) from None


def shown(value: object) -> str:
    """A short form of a value that is safe in a one-line message."""
    if value is None or isinstance(value, str | int | float | np.number | Fraction):
        text = repr(value) if isinstance(value, str) else str(value)
        return "missing" if value is None else text if len(text) <= 120 else text[:120] + "..."
    if isinstance(value, list | tuple):
        return f"a list of {len(value)}"
    return "a mapping" if isinstance(value, dict) else "an object"


def wrong(what: str, value: object, expected: str) -> InputError:
    return InputError(f"{what} is {shown(value)}; it must be {expected}")


def mapping(value: object, what: str) -> dict[Any, Any]:
    if not isinstance(value, dict):
        raise wrong(what, value, "a mapping")
    return value


def items(value: object, what: str, length: int | None = None) -> Sequence[Any]:
    listed = value.tolist() if isinstance(value, np.ndarray) and value.ndim == 1 and len(value) <= MAX_SIDE else value
    if not isinstance(listed, list | tuple) or length not in (None, len(listed)):
        raise wrong(what, listed, "a list" if length is None else f"a list of {length}")
    return listed


def text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise wrong(what, value, "text")
    return value


def number(value: Any, what: str) -> int | float | Fraction:
    value = value.item() if isinstance(value, np.number) else value
    if type(value) not in (int, float, Fraction) or not abs(value) < LARGEST:
        raise wrong(what, value, "a finite number")
    return value


def whole(value: object, what: str) -> int:
    if (checked := number(value, what)) % 1:
        raise wrong(what, value, "a whole number")
    return int(checked)


def cell(value: object, what: str) -> Cell:
    row, column = items(value, what, 2)
    return whole(row, f"the row of {what}"), whole(column, f"the column of {what}")


def speed(value: object, what: str) -> Fraction:
    """Flatland's rule for floats: 1/n if that is within 0.01, or else the decimal as written."""
    checked = number(value, what)
    if not isinstance(checked, float):
        return Fraction(checked)
    part = checked % 1
    if np.isclose(part, 0):
        return Fraction(math.floor(checked))
    if np.isclose(1 / round(1 / part), part, atol=0.01):
        return math.floor(checked) + Fraction(1, round(1 / part))
    return Fraction(str(checked))


def grid(value: object) -> np.ndarray:
    rows = value if isinstance(value, np.ndarray) and value.ndim == 2 else items(value, "the grid")
    width = len(items(rows[0], "row 0 of the grid")) if len(rows) else 0
    if not 0 < width <= MAX_SIDE or len(rows) > MAX_SIDE:
        raise InputError(f"the grid is {len(rows)} by {width} cells; each side must be from 1 to {MAX_SIDE}")
    codes = np.empty((len(rows), width), np.uint16)
    for index, row in enumerate(rows):
        checked = items(row, f"row {index} of the grid", width)
        for column, code in enumerate(checked):
            is_number = type(code) in (int, float) or isinstance(code, np.integer)
            if not (is_number and 0 <= code <= 0xFFFF and code == int(code)):
                raise wrong(f"cell ({index}, {column}) of the grid", code, "a whole number from 0 to 65535")
        codes[index] = checked
    return codes


def cells(value: object, what: str) -> frozenset[Cell]:
    return frozenset(cell(position, f"a cell in {what}") for position in items(value, what))


def scene_names(value: object) -> frozenset[str]:
    names = [] if value is None else [value] if isinstance(value, str) else items(value, "a list of scenes")
    if len(names) > MAX_SCENES:
        raise wrong("a list of scenes", names, f"a list of at most {MAX_SCENES}")
    return frozenset(text(name, "the name of a scene") for name in names)


def waypoint(position: object, heading: object) -> Waypoint:
    return cell(position, "a waypoint"), None if heading is None else whole(heading, "a waypoint's heading")


def origin(network: Network, position: Position, departure: int) -> Stop:
    node = network.origin(*position)
    return Stop(() if node == NOWHERE else (node,), earliest_departure=departure)


def intermediate_stops(
    network: Network, groups: Sequence[Sequence[Waypoint]], arrivals: Sequence[object], departures: Sequence[object]
) -> list[Stop]:
    """The lists of times start with the origin's, which comes before these groups of platforms."""
    return [
        Stop(
            nodes(network, group),
            whole(arrivals[index], f"the latest arrival at stop {index}"),
            whole(departures[index], f"the earliest departure from stop {index}"),
        )
        for index, group in enumerate(groups, 1)
    ]


def nodes(network: Network, places: Sequence[Waypoint]) -> tuple[int, ...]:
    """The nodes among these cells and headings. No train can ever be at the others."""
    found = (network.node(position, heading) for position, heading in places if heading is not None)
    return tuple(dict.fromkeys(node for node in found if node != NOWHERE))
