"""What the simulator derives from a network once, and keeps in its cache."""

from typing import NamedTuple

import numpy as np
from cachetools import LRUCache
from scipy.sparse import coo_array, csgraph

from wayside_envs.cargo.routes import ARC, find_routes
from wayside_envs.cargo.scenario import NONE, Network, Weights
from wayside_envs.cargo.scene import LINK, RUN, SPACE, UNLIMITED, YARD

CHEAP_ROUTES, MOST_CHEAP_ROUTES, ROUTE_BUDGET = 7, 120, 500_000
"""For each pair of terminals, and in all when there are more than the first."""
CACHE_BYTES = 1 << 28
"""For the routes of one network under different weights."""


class Layout(NamedTuple):
    """A network as an episode starts with it."""

    links: np.ndarray
    link_of: np.ndarray
    """For each service."""
    spaces: np.ndarray
    gates: np.ndarray
    next_space: np.ndarray
    hops: np.ndarray
    ideals: np.ndarray
    """By origin and destination: the least steps, cost and carbon."""
    tonnes: float
    """A typical capacity."""
    all_limited: bool
    """Whether there is no service to fall back on that always has room."""


class Tariff(NamedTuple):
    """A network under one set of weights."""

    yards: np.ndarray
    runs: np.ndarray
    routes: np.ndarray
    """The targets are the terminals, and then the pairs with an alternative."""
    ideals: np.ndarray
    unit: float
    pace: float


def layout_of(network: Network) -> Layout:
    if "layout" not in network.cache:
        network.cache["layout"] = _layout(network)
    return network.cache["layout"]


def tariff_of(network: Network, weights: Weights, pairs: tuple[tuple[int, int], ...], diverted: float) -> Tariff:
    """`pairs` are the destinations that come with an alternative."""
    if "tariffs" not in network.cache:
        # The size is capped so that one tariff always fits.
        network.cache["tariffs"] = LRUCache(CACHE_BYTES, lambda tariff: min(tariff.routes.nbytes, CACHE_BYTES))
    tariffs, key = network.cache["tariffs"], (weights, pairs, diverted)
    if key not in tariffs:
        tariffs[key] = _tariff(network, *key)
    return tariffs[key]


def _layout(network: Network) -> Layout:
    services, terminals, capacity, steps = network.services, network.terminals, network.capacity, network.steps
    link_of = _group_services(network)
    links = np.zeros(link_of.max() + 1, LINK)
    for field in ("origin", "destination", "mode"):
        links[field][link_of] = services[field]
    links["service"][link_of], links["row"] = np.arange(len(services)), NONE

    blocks, next_space, count = [_spaces([np.inf], steps, NONE)], [], 1
    for row, link in enumerate(np.unique(link_of[~np.isinf(capacity).all(axis=1)])):
        members = np.flatnonzero(link_of == link)
        at, member = capacity[members].T.nonzero()
        blocks += [_spaces(capacity[members[member], at], at, members[member]), _spaces([np.inf], steps, NONE)]
        next_space.append(count + at.searchsorted(np.arange(steps + 1)))
        links["row"][link], count = row, count + len(at) + 1
    limits = np.concatenate(blocks)["planned"]
    gates, shifts = np.full(len(terminals), UNLIMITED), np.arange(0, steps, network.shift)
    for terminal in np.flatnonzero(np.isfinite(terminals["handling"])):
        blocks.append(_spaces(np.full(len(shifts), terminals["handling"][terminal]), shifts, NONE))
        gates[terminal], count = count, count + len(shifts)

    graph = coo_array((np.ones(len(links)), (links["origin"], links["destination"])), (len(terminals),) * 2).tocsr()
    hops = csgraph.shortest_path(graph, directed=False, unweighted=True)
    ideals = [
        _least(network, services["duration"], terminals["transfer_steps"]),
        _least(network, services["cost"], terminals["transfer_cost"]),
        _least(network, services["carbon"], np.zeros(len(terminals))),
    ]
    return Layout(
        links=links,
        link_of=link_of,
        spaces=np.concatenate(blocks, dtype=SPACE),
        gates=gates,
        next_space=np.array(next_space, np.int32).reshape(-1, steps + 1),
        hops=np.minimum(hops, len(terminals)).astype(np.int16),
        ideals=np.stack(ideals, axis=-1),
        tonnes=_typical(limits),
        all_limited=len(next_space) == len(links),
    )


def _group_services(network: Network) -> np.ndarray:
    """Timetabled services make one link if they share their ends and mode, and cost about the same."""
    services = network.services
    own = np.where((network.capacity > 0).all(axis=1), np.arange(len(services)), NONE)
    price_band = np.round(2 * np.log2(services["cost"] + 1e-9))
    keys = np.column_stack([services["origin"], services["destination"], services["mode"], own, price_band])
    return np.unique(keys, axis=0, return_inverse=True)[1].ravel()


def _spaces(tonnes: np.ndarray | list[float], steps: np.ndarray | int, services: np.ndarray | int) -> np.ndarray:
    spaces = np.zeros(len(tonnes), SPACE)
    spaces["planned"], spaces["capacity"], spaces["step"], spaces["service"] = tonnes, tonnes, steps, services
    return spaces


def _least(network: Network, of_service: np.ndarray, of_transfer: np.ndarray) -> np.ndarray:
    """The least sum over legs and transfers from each terminal to each, whatever the timetable."""
    running = network.capacity.any(axis=1)
    origins, destinations = network.services["origin"][running], network.services["destination"][running]
    direct = np.full((len(network.terminals),) * 2, np.inf)
    np.minimum.at(direct, (origins, destinations), of_service[running] + of_transfer[destinations])
    least = csgraph.shortest_path(csgraph.csgraph_from_dense(direct, null_value=np.inf)) - of_transfer
    return np.maximum(least, 0)


def _tariff(network: Network, weights: Weights, pairs: tuple[tuple[int, int], ...], diverted: float) -> Tariff:
    layout, services, terminals = layout_of(network), network.services, network.terminals
    time_weight = weights.time * network.step_hours
    yards, runs = np.zeros(len(terminals), YARD), np.zeros(len(services), RUN)
    for field in ("storage", "transfer_cost", "risk", "transfer_steps"):
        yards[field] = terminals[field]
    yards["transfer"], yards["gates"] = weights.cost * terminals["transfer_cost"], layout.gates
    yards["overloaded_at"] = -2
    for field in ("origin", "destination", "duration", "cost", "carbon"):
        runs[field] = services[field]
    runs["weighted"], runs["link"] = weights.cost * runs["cost"] + weights.carbon * runs["carbon"], layout.link_of

    ends = np.array([*((terminal, NONE) for terminal in range(len(terminals))), *pairs], np.int64)
    transfers = np.column_stack([yards["transfer"], yards["transfer_steps"]])
    routes = find_routes(
        _arcs(network, yards, runs), ends, transfers, float(time_weight), float(diverted), _pool_size(network)
    )
    ideal = _least(network, runs["weighted"] + time_weight * runs["duration"], transfers @ [1, time_weight])
    return Tariff(
        yards, runs, routes, np.dstack([ideal, layout.ideals]), _typical(ideal), _typical(layout.ideals[..., 0])
    )


def _pool_size(network: Network) -> int:
    """Where timetables end early, most routes are out of date at any one time, so there have to be more of them."""
    later = network.capacity[:, network.steps // 2 :].any(axis=1)
    if np.bincount(layout_of(network).link_of, later).all():
        return CHEAP_ROUTES
    return int(np.clip(ROUTE_BUDGET // len(network.terminals) ** 2, CHEAP_ROUTES, MOST_CHEAP_ROUTES))


def _arcs(network: Network, yards: np.ndarray, runs: np.ndarray) -> np.ndarray:
    links, link_of = layout_of(network).links, runs["link"]
    arcs = np.zeros(len(links), ARC)
    arcs["origin"], arcs["destination"], arcs["limited"] = links["origin"], links["destination"], links["row"] != NONE
    arcs["mark"] = np.random.default_rng(0).integers(1, 1 << 48, len(links))
    cost, duration, width = np.full(len(links), np.inf), np.full(len(links), np.inf), np.zeros(len(links))
    np.minimum.at(cost, link_of, runs["weighted"])
    np.minimum.at(duration, link_of, runs["duration"])
    np.maximum.at(width, link_of, network.capacity.max(axis=1))
    departs = network.capacity > 0
    departures, last = np.bincount(link_of, departs.sum(axis=1)), np.zeros(len(links))
    np.maximum.at(last, link_of, network.steps - departs[:, ::-1].argmax(axis=1))
    arcs["cost"] = cost + yards["transfer"][links["destination"]]
    arcs["least_steps"] = duration + yards["transfer_steps"][links["destination"]]
    arcs["steps"] = arcs["least_steps"] + np.maximum(last / np.maximum(departures, 1) - 1, 0) / 2
    arcs["width"] = np.minimum(width, network.terminals["handling"][links["origin"]])
    arcs["transfer_limit"] = network.transfer_limits[links["destination"]]
    arcs["on_demand"] = departs[links["service"]].all(axis=1)
    return arcs


def _typical(values: np.ndarray) -> float:
    usable = values[np.isfinite(values) & (values > 1e-9)]
    return float(usable.mean()) if len(usable) else 1.0
