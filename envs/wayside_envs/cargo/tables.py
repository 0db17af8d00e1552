"""What the simulator derives from a network once, and keeps in its cache."""

from typing import NamedTuple

import numpy as np
from cachetools import LRUCache
from scipy.sparse import coo_array, csgraph

from wayside_envs.cargo.routes import ARC, find_routes
from wayside_envs.cargo.scenario import NONE, Network, Weights
from wayside_envs.cargo.scene import LINK, RUN, SPACE, UNLIMITED, YARD

CHEAP_ROUTES = 7
"""For each pair of terminals."""
FREQUENT_HOURS = 72
"""Where a service can keep freight waiting for longer than this, the best route depends on when it sets out."""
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
    is_sparse: bool
    """Whether the timetables have to be searched for each shipment."""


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
    is_sparse = _is_sparse(network)
    link_of = _group_services(network, is_sparse)
    links = np.zeros(link_of.max() + 1, LINK)
    for field in ("origin", "destination", "mode", "cutoff"):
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
        spaces=_chained(np.concatenate(blocks, dtype=SPACE), network),
        gates=gates,
        next_space=np.array(next_space, np.int32).reshape(-1, steps + 1),
        hops=np.minimum(hops, len(terminals)).astype(np.int16),
        ideals=np.stack(ideals, axis=-1),
        tonnes=_typical(limits),
        all_limited=len(next_space) == len(links),
        is_sparse=is_sparse,
    )


def _is_sparse(network: Network) -> bool:
    service, step = network.capacity.nonzero()
    following = np.where(np.diff(service, append=NONE) == 0, np.roll(step, -1), network.steps)
    longest = max((following - step).max(initial=0), step[np.diff(service, prepend=NONE) != 0].max(initial=0))
    is_rare = longest > min(FREQUENT_HOURS / network.step_hours, network.steps / 2)
    return bool(is_rare or (network.services["head"] != NONE).any())


def _group_services(network: Network, is_sparse: bool) -> np.ndarray:
    """Timetabled services make one link if they share their ends, mode and cut-off, and cost about the same.

    A search takes a link's first departure for its best, so there they have to be alike in all. Links go by origin.
    """
    services = network.services
    own = np.where((network.capacity > 0).all(axis=1), np.arange(len(services)), NONE)
    price_band = np.round(2 * np.log2(services["cost"] + 1e-9))
    terms = [services[name] for name in ("cost", "carbon", "duration")] if is_sparse else [price_band]
    keys = [services["origin"], services["destination"], services["mode"], own, *terms, services["cutoff"]]
    return np.unique(np.column_stack(keys), axis=0, return_inverse=True)[1].ravel()


def _chained(spaces: np.ndarray, network: Network) -> np.ndarray:
    """With each through service's departures tied to those of its stretches."""
    spaces["stretch"] = np.arange(len(spaces))
    departures = np.flatnonzero(spaces["service"] != NONE)
    service, step = spaces["service"][departures].astype(np.int64), spaces["step"][departures]
    codes, terms = service * network.steps + step, network.services[service]
    order, through = codes.argsort(), terms["head"] != NONE
    for field, part, after in (("head", terms["head"], 0), ("stretch", terms["last"], terms["last_after"])):
        wanted = (part.astype(np.int64) * network.steps + step + after)[through]
        spaces[field][departures[through]] = departures[order[codes.searchsorted(wanted, sorter=order)]]
    return spaces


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
    starts = layout.links["origin"].searchsorted(np.arange(len(terminals) + 1))
    yards["first_link"], yards["end_link"] = starts[:-1], starts[1:]
    for field in ("origin", "destination", "duration", "mode", "dwell", "cost", "carbon"):
        runs[field] = services[field]
    runs["weighted"], runs["link"] = weights.cost * runs["cost"] + weights.carbon * runs["carbon"], layout.link_of

    ends = np.array([*((terminal, NONE) for terminal in range(len(terminals))), *pairs], np.int64)
    transfers = np.column_stack([yards["transfer"], yards["transfer_steps"]])
    routes = find_routes(
        _arcs(network, yards, runs), ends, transfers, float(time_weight), float(diverted), CHEAP_ROUTES
    )
    ideal = _least(network, runs["weighted"] + time_weight * runs["duration"], transfers @ [1, time_weight])
    return Tariff(
        yards, runs, routes, np.dstack([ideal, layout.ideals]), _typical(ideal), _typical(layout.ideals[..., 0])
    )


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
    arcs["steps"] = arcs["least_steps"] + np.maximum(last / np.maximum(departures, 1) - 1, 0) / 2 + links["cutoff"]
    arcs["width"] = np.minimum(width, network.terminals["handling"][links["origin"]])
    arcs["transfer_limit"] = network.transfer_limits[links["destination"]]
    arcs["on_demand"] = departs[links["service"]].all(axis=1)
    return arcs


def _typical(values: np.ndarray) -> float:
    usable = values[np.isfinite(values) & (values > 1e-9)]
    return float(usable.mean()) if len(usable) else 1.0
