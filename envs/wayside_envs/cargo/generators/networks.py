"""Random intermodal networks: roads between neighbours, and timetabled services between hubs.

Those are shuttles, liners that call at several hubs, or sailings that each run once.
"""

import functools
import math
from collections.abc import Iterator

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

from wayside_envs.cargo.generators.market import HORIZON_HOURS, RELEASE_HOURS, SIZES, TERMS, Market
from wayside_envs.cargo.generators.modes import FACTORS, TRANSFER_COST, both_ways
from wayside_envs.cargo.records import Mode, Service, Terminal, build_network

NEAR_TERMINALS, NEAR_HUBS, HUB_ROADS, HUB_SHUTTLES = 3, 2, 6, 2
MODE_SHARES: dict[Mode, float] = {"rail": 0.65, "ship": 0.25, "air": 0.1}
HUB_PULL = 4
"""A hub sends and receives so many times as much as another terminal."""
REACH = 900
"""Kilometres over which demand falls to 1/e."""
CALLS, CALL_HOURS, CUTOFF_HOURS, FEEDER_SPEED = (3, 7), (2, 8), (0, 7), 28
"""Of a liner. Each range leaves its end out."""
SAILINGS, SAILING_HOURS = 8.2, 7 * 24
"""For each terminal, within so many hours."""
DELAYS = 0.5


@functools.lru_cache(maxsize=128)
def random_market(kind: str, size: int, shipments: int, radius: int | None, pool: int, number: int) -> Market:
    """Its cheap capacity is too small for so many shipments, by a share that differs between networks."""
    rng = np.random.default_rng([pool, number, size])
    hubs = min(size, max(3, round(size ** (0.7 if kind == "random" else 0.85))))
    places = rng.random((size, 2)) * 380 * size ** (1 / 3)
    distances = _distances(places)
    pull = np.where(np.arange(size) < hubs, HUB_PULL, 1) * rng.lognormal(0, 0.6, (2, size))
    flows = np.outer(*pull) * np.exp(-distances / REACH) * ~np.eye(size, dtype=np.bool_)
    daily = shipments * sum(SIZES) / 2 * 24 / RELEASE_HOURS
    through = daily * (flows.sum(axis=0) + flows.sum(axis=1)) / flows.sum()

    names = [f"{'Hub' if index < hubs else 'Depot'} {index}" for index in range(size)]
    terminals = [
        Terminal(
            name=name,
            x=x,
            y=y,
            storage=round(100 + tonnes * rng.uniform(0.7, 2)),
            handling=round(100 + tonnes * rng.uniform(0.5, 1.2)),
            transfer_hours=int(rng.integers(1, 5)),
            transfer_cost=round(TRANSFER_COST * rng.uniform(0.5, 1.2), 1),
            risk=round(rng.uniform(0.05, 0.4), 2),
        )
        for name, (x, y), tonnes in zip(names, places.tolist(), through.tolist(), strict=True)
    ]
    services = []
    for one, other in _roads(distances, hubs):
        services += both_ways(names[one], names[other], "truck", distances[one, other])
    timetables = {"random": _shuttles, "liner": _liners, "sailings": _sailings}[kind]
    services += timetables(rng, names, places[:hubs], daily)
    return Market(build_network(terminals, services, HORIZON_HOURS, TERMS), flows, radius, DELAYS * (kind != "random"))


def _roads(distances: np.ndarray, hubs: int) -> list[list[int]]:
    size = len(distances)
    roads, apart = minimum_spanning_tree(distances).toarray() > 0, distances + np.diag(np.full(size, np.inf))
    for rows, columns, count in ((size, size, NEAR_TERMINALS), (size, hubs, NEAR_HUBS), (hubs, hubs, HUB_ROADS)):
        np.put_along_axis(roads[:rows], apart[:rows, :columns].argsort(axis=1)[:, :count], True, axis=1)
    return np.argwhere(np.triu(roads | roads.T, 1)).tolist()


def _partners(rng: np.random.Generator, distances: np.ndarray, count: int) -> list[tuple[int, int]]:
    """So many for each hub, mostly over the middle distances at which trains and ships beat the road."""
    liking = distances * np.exp(-distances / 300) * ~np.eye(len(distances), dtype=np.bool_)
    chances = liking / liking.sum(axis=1, keepdims=True)
    return [(hub, int(end)) for hub, row in enumerate(chances) for end in rng.choice(len(row), count, p=row)]


def _shuttles(rng: np.random.Generator, names: list[str], hubs: np.ndarray, daily: float) -> Iterator[Service]:
    shuttles = _partners(rng, distances := _distances(hubs), HUB_SHUTTLES)
    tonnes = daily * rng.uniform(0.4, 1.2) / (2 * len(shuttles))
    for one, other in shuttles:
        mode = list(MODE_SHARES)[rng.choice(len(MODE_SHARES), p=list(MODE_SHARES.values()))]
        period = int(rng.choice([12, 24, 24, 48]))
        timetable = {"capacity": _capacity(rng, tonnes * period / 24), "departures": (int(rng.integers(period)),)}
        yield from both_ways(names[one], names[other], mode, distances[one, other], **timetable, period=period)


def _liners(rng: np.random.Generator, names: list[str], hubs: np.ndarray, daily: float) -> Iterator[Service]:
    """Each goes round a few hubs near one another, and every second one the other way."""
    distances, tonnes = _distances(hubs), daily * rng.uniform(0.25, 0.75) / len(hubs)
    for line in range(len(hubs)):
        calls = np.argsort(distances[line] * rng.lognormal(0, 0.7, len(hubs)))[: rng.integers(*CALLS)]
        calls = calls[np.arctan2(*(hubs[calls] - hubs[calls].mean(axis=0)).T).argsort()][:: 1 - 2 * (line % 2)]
        mode: Mode = "ship" if rng.random() < 0.6 else "rail"
        period, cutoff = int(rng.choice([24, 48, 48, 72])), int(rng.integers(*CUTOFF_HOURS))
        terms = {"name": f"Line {line}", "capacity": _capacity(rng, tonnes * period / 24), "period": period}
        hour, speed = int(rng.integers(period)), FEEDER_SPEED if mode == "ship" else FACTORS[mode].speed
        for one, other in zip(calls, np.roll(calls, -1), strict=True):
            hours = math.ceil(distances[one, other] * FACTORS[mode].detour / speed)
            timetable = {"hours": hours, "departures": (hour % period,), "cutoff": cutoff}
            yield both_ways(names[one], names[other], mode, distances[one, other], **terms, **timetable)[0]
            hour += hours + int(rng.integers(*CALL_HOURS))


def _sailings(rng: np.random.Generator, names: list[str], hubs: np.ndarray, daily: float) -> Iterator[Service]:
    """Barges and trains that each have their own time, speed and price."""
    count, distances = round(SAILINGS * len(names)), _distances(hubs)
    lanes, tonnes = _partners(rng, distances, math.ceil(count / len(hubs))), daily * rng.uniform(3, 7) / count
    for number, lane in enumerate(rng.permutation(len(lanes))[:count]):
        (one, other), is_barge = lanes[lane], rng.random() < 0.6
        service = both_ways(names[one], names[other], "ship" if is_barge else "rail", distances[one, other])[0]
        terms = {"hours": service.hours * rng.uniform(0.8, 1.2), "cost": round(service.cost * rng.uniform(0.7, 1.3), 2)}
        timetable = {"departures": (int(rng.integers(SAILING_HOURS)),), "cutoff": int(rng.integers(*CUTOFF_HOURS))}
        own = {"name": f"Sailing {number}", "capacity": _capacity(rng, tonnes)}
        yield service.model_copy(update=terms | timetable | own)


def _capacity(rng: np.random.Generator, tonnes: float) -> int:
    return round(max(tonnes * rng.uniform(0.6, 1.4), 2 * SIZES[1]))


def _distances(places: np.ndarray) -> np.ndarray:
    return np.maximum(cdist(places, places), 20)
