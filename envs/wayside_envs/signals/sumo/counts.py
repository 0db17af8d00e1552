"""Turning counts, and vehicles whose routes add up to just those counts."""

import math
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from wayside_envs.archives import fault
from wayside_envs.errors import InputError
from wayside_envs.spreadsheet import WORKBOOKS, read_columns

COLUMNS = ("from", "to", "count")
HOUR = 3600.0
"""Counts without times are for the first hour."""


class Count(NamedTuple):
    place: str
    source: str
    target: str
    vehicles: int
    begin: float
    end: float


def counts_of_xml(root: Element, path: Path) -> list[Count]:
    """SUMO's own format: `edgeRelation`s within `interval`s."""
    return [
        _count(interval.attrib | turn.attrib, f"{path}: edgeRelation from {turn.get('from')!r} to {turn.get('to')!r}")
        for interval in root.iter("interval")
        for turn in interval.iter("edgeRelation")
    ]


def counts_of_table(data: bytes, path: Path) -> list[Count]:
    """Every table beside a network without routes has to be one of counts, so that none is left out unnoticed."""
    try:
        rows = read_columns(data, path.suffix.lower() in WORKBOOKS, COLUMNS, ("begin", "end"))
    except InputError as error:
        raise fault(path, str(error)) from None
    return [_count(cells, f"{path}, {place}") for place, cells in rows]


def _count(values: dict[str, str], place: str) -> Count:
    begin = _seconds(values.get("begin") or "0", f"{place}: begin")
    end = _seconds(values["end"], f"{place}: end") if values.get("end") else begin + HOUR
    if not re.fullmatch(r"\d{1,9}([.,]\d{1,2})?", count := values.get("count", "")):
        raise InputError(f"{place}: count: expected a number of vehicles, without thousands marks, not {count!r:.30}")
    if end <= begin:
        raise InputError(f"{place}: ends no later than it begins")
    vehicles = round(float(count.replace(",", ".")))
    return Count(place, values.get("from", ""), values.get("to", ""), vehicles, begin, end)


def _seconds(text: str, place: str) -> float:
    if clock := re.fullmatch(r"(\d{1,2}):(\d\d)(?::(\d\d))?", text):
        return sum(int(part or 0) * unit for part, unit in zip(clock.groups(), (3600, 60, 1), strict=True))
    if re.fullmatch(r"\d+(\.\d*)?", text) and math.isfinite(float(text)):
        return float(text)
    raise InputError(f"{place}: expected seconds, or a time such as 7:30, not {text!r:.30}")


def routes_for(counts: list[Count], net: Element) -> Element:
    """Each period's counted turns are strung into routes at random, and each route departs at a random time in it."""
    turns = {(link.get("from", ""), link.get("to", "")): link.get("dir") for link in net.iter("connection")}
    for count in counts:
        if (count.source, count.target) not in turns:
            raise InputError(f"{count.place}: the network has no turn from {count.source!r} to {count.target!r}")
    onward, before = _only_ways(turns, False), _only_ways(turns, True)
    periods, rng, trips = defaultdict(list), np.random.default_rng(0), []
    for count in counts:
        periods[count.begin, count.end].append(count)
    for (begin, end), own in periods.items():
        trips += [(rng.uniform(begin, end), route) for route in _strung(own, onward, before, rng)]
    root = Element("routes")
    for number, (time, route) in enumerate(sorted(trips)):
        vehicle = SubElement(root, "vehicle", id=str(number), depart=f"{time:.2f}", departLane="best")
        SubElement(vehicle, "route", edges=" ".join(route))
    return root


def _only_ways(turns: dict[tuple[str, str], str | None], backwards: bool) -> dict[str, str]:
    """By edge: the only one that follows it, or that comes before it, turning back aside."""
    ways = defaultdict(list)
    for (source, target), direction in turns.items():
        if direction not in ("t", "T") and not source.startswith(":") and not target.startswith(":"):
            ways[target if backwards else source].append(source if backwards else target)
    return {edge: others[0] for edge, others in ways.items() if len(others) == 1}


def _strung(
    counts: list[Count], onward: dict[str, str], before: dict[str, str], rng: np.random.Generator
) -> list[list[str]]:
    """Routes start where more vehicles leave an edge than come to it, and end where its counts are used up."""
    left: dict[str, list[str]] = defaultdict(list)
    for count in counts:
        left[count.source] += [count.target] * count.vehicles
    counted, targets = set(left), {count.target for count in counts}
    ways_on = {edge: _along(edge, onward, counted) for edge in targets}
    coming = Counter(ways_on[target][-1] for own in left.values() for target in own)
    starts = [edge for edge, own in left.items() for _ in range(len(own) - coming[edge])]
    for own in left.values():
        rng.shuffle(own)
    routes = []
    # The last are for counts that go round in a circle.
    for start in [*rng.permutation(starts).tolist(), *(edge for edge, own in left.items() for _ in own)]:
        if left[start]:
            route = [start] if coming[start] else _along(start, before, targets | counted - {start})[::-1]
            route = route[1:] if len(route) > 1 and route[0] in counted else route
            while left.get(route[-1]):
                route += ways_on[left[route[-1]].pop()]
            routes.append(route)
    return routes


def _along(edge: str, ways: dict[str, str], until: set[str]) -> list[str]:
    chain = [edge]
    while chain[-1] not in until and ways.get(chain[-1], edge) not in chain:
        chain.append(ways[chain[-1]])
    return chain
