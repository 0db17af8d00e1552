"""Vehicles that call on the way, and the through services by which freight stays aboard.

A vehicle goes on as the first departure of its name and mode that leaves where it has arrived, unless another of that
name arrives between. One that goes on to somewhere new is preferred to one that turns back.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

LONGEST_CALL_HOURS = 72

Departure = tuple[int, int]
"""A service and a step."""


class Stretch(NamedTuple):
    service: int
    line: Hashable
    hours: np.ndarray
    """Of its departures, in order and before they are rounded to `steps`."""
    steps: np.ndarray
    takes: float
    """Hours."""


def with_through_services(
    services: np.ndarray, capacity: np.ndarray, stretches: Sequence[Stretch], check: Callable[[int], None]
) -> tuple[np.ndarray, np.ndarray]:
    """The services and their capacity. `check` is told their number as it grows.

    Freight can stay aboard until the vehicle is back where it boarded.
    """
    onward, rows = _continuations(services, stretches), services.tolist()
    numbers: dict[tuple[int, int, int], int] = {}
    sailings: list[tuple[int, int, float]] = []
    dwells = np.zeros(len(services), np.int32)
    for first in onward:
        (head, step), last, room, seen = first, first, capacity[first], {first}
        while (last := onward.get(last, first)) not in seen and rows[last[0]][1] != rows[first[0]][0]:
            seen.add(last)
            if (key := (head, last[0], last[1] - step)) not in numbers:
                numbers[key] = len(rows)
                rows.append(_joined(rows[head], rows[last[0]], *key))
                check(len(rows))
            dwells[last[0]] = max(dwells[last[0]], last[1] - step - rows[head][3])
            head, room = numbers[key], min(room, capacity[last])
            sailings.append((head, step, room))
    joined, capacity = np.array(rows, services.dtype), np.pad(capacity, ((0, len(rows) - len(services)), (0, 0)))
    for service, step, room in sailings:
        capacity[service, step] = room
    joined["dwell"][: len(services)] = dwells
    return joined, capacity


def _joined(head: tuple, last: tuple, *chain: int) -> tuple:
    (origin, _, mode, _, cost, carbon, cutoff, *_), (_, destination, _, duration, more_cost, more_carbon, *_) = (
        head,
        last,
    )
    return origin, destination, mode, chain[-1] + duration, cost + more_cost, carbon + more_carbon, cutoff, 0, *chain


def _continuations(services: np.ndarray, stretches: Sequence[Stretch]) -> dict[Departure, Departure]:
    """For each departure whose vehicle goes on, the one that it goes on as."""
    ends = services[["origin", "destination"]].tolist()
    leaving = defaultdict(list)
    for stretch in stretches:
        leaving[stretch.line, ends[stretch.service][0]].append(stretch)
    pairs = []
    for one in stretches:
        arrivals = np.round(one.hours + one.takes, 4)
        for other in leaving[one.line, ends[one.service][1]]:
            turns_back = ends[other.service][1] == ends[one.service][0]
            following = np.round(other.hours, 4).searchsorted(arrivals)
            for at in np.flatnonzero(following < len(other.hours)).tolist():
                if (stay := other.hours[following[at]] - arrivals[at]) <= LONGEST_CALL_HOURS:
                    departures = (one.service, int(one.steps[at])), (other.service, int(other.steps[following[at]]))
                    pairs.append((turns_back, stay, *departures))
    onward: dict[Departure, Departure] = {}
    taken = set()
    for _, _, before, after in sorted(pairs):
        if before not in onward and after not in taken:
            onward[before] = after
            taken.add(after)
    return onward
