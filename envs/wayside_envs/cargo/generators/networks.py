"""Random intermodal networks: roads between neighbours, and timetabled services between hubs."""

import functools

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

from wayside_envs.cargo.generators.market import HORIZON_HOURS, RELEASE_HOURS, SIZES, TERMS, Market
from wayside_envs.cargo.generators.modes import TRANSFER_COST, both_ways
from wayside_envs.cargo.records import Mode, Terminal, build_network

NEAR_TERMINALS, NEAR_HUBS, HUB_ROADS, HUB_SHUTTLES = 3, 2, 6, 2
MODE_SHARES: dict[Mode, float] = {"rail": 0.65, "ship": 0.25, "air": 0.1}
HUB_PULL = 4
"""A hub sends and receives so many times as much as another terminal."""
REACH = 900
"""Kilometres over which demand falls to 1/e."""


@functools.lru_cache(maxsize=128)
def random_market(size: int, shipments: int, radius: int | None, pool: int, number: int) -> Market:
    """Its cheap capacity is too small for so many shipments, by a share that differs between networks."""
    rng = np.random.default_rng([pool, number, size])
    hubs = min(size, max(3, round(size**0.7)))
    places = rng.random((size, 2)) * 380 * size ** (1 / 3)
    distances = np.maximum(cdist(places, places), 20)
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
    shuttles = _shuttles(rng, distances[:hubs, :hubs])
    tonnes = daily * rng.uniform(0.4, 1.2) / (2 * len(shuttles))
    for one, other in shuttles:
        mode = list(MODE_SHARES)[rng.choice(len(MODE_SHARES), p=list(MODE_SHARES.values()))]
        period = int(rng.choice([12, 24, 24, 48]))
        capacity = round(max(tonnes * period / 24 * rng.uniform(0.6, 1.4), 2 * SIZES[1]))
        timetable = {"capacity": capacity, "departures": (int(rng.integers(period)),), "period": period}
        services += both_ways(names[one], names[other], mode, distances[one, other], **timetable)
    return Market(build_network(terminals, services, HORIZON_HOURS, TERMS), flows, radius)


def _roads(distances: np.ndarray, hubs: int) -> list[list[int]]:
    size = len(distances)
    roads, apart = minimum_spanning_tree(distances).toarray() > 0, distances + np.diag(np.full(size, np.inf))
    for rows, columns, count in ((size, size, NEAR_TERMINALS), (size, hubs, NEAR_HUBS), (hubs, hubs, HUB_ROADS)):
        np.put_along_axis(roads[:rows], apart[:rows, :columns].argsort(axis=1)[:, :count], True, axis=1)
    return np.argwhere(np.triu(roads | roads.T, 1)).tolist()


def _shuttles(rng: np.random.Generator, distances: np.ndarray) -> list[tuple[int, int]]:
    """Each hub starts a few, mostly over the middle distances at which they beat the road."""
    liking = distances * np.exp(-distances / 300) * ~np.eye(len(distances), dtype=np.bool_)
    chances = liking / liking.sum(axis=1, keepdims=True)
    return [(hub, int(end)) for hub, row in enumerate(chances) for end in rng.choice(len(row), HUB_SHUTTLES, p=row)]
