"""Sending a shipment along a whole path, and telling in plain terms what each of its actions would do."""

import itertools
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wayside_envs.cargo.booking import reserve
from wayside_envs.cargo.offers import follow
from wayside_envs.cargo.scenario import MODES, NONE
from wayside_envs.cargo.scene import ACTIONS, KEEP, LEGS, ROUTE, TRIP, Scene
from wayside_envs.cargo.simulator import CargoSimulator
from wayside_envs.cargo.stepping import book
from wayside_envs.compiled import entry
from wayside_envs.errors import InputError


class Quote(NamedTuple):
    """The booked legs of an itinerary. Totals are for all of the shipment's tonnes."""

    path: tuple[int, ...]
    modes: tuple[str, ...]
    departure_hours: tuple[float, ...]
    arrival_hours: float
    """At the destination; an estimate if `path` ends before it."""
    time: float
    """From release to that arrival."""
    cost: float
    carbon: float
    objective: float
    """What the shipment adds to it from here on, with its time since release."""


def offers(simulator: CargoSimulator, scene: int, cargo: int) -> dict[int, Quote]:
    """For each allowed action of a choosing shipment. KEEP is left out when there is no booking, and means to wait."""
    arrays, mask = simulator.scenes[scene], _mask(simulator, scene, cargo)
    first = len(arrays.cargo) + int(arrays.cargo["seat"][cargo]) * len(ACTIONS)
    trips = {action: arrays.trips[cargo if action == KEEP else first + action] for action in mask.nonzero()[0].tolist()}
    return {action: _quote(simulator, scene, cargo, trip) for action, trip in trips.items() if trip["count"]}


def dispatch(
    simulator: CargoSimulator, scene: int, cargo: int, path: Sequence[int], modes: Sequence[str] | None = None
) -> Quote:
    """Book a choosing shipment on the path's first departures with room. Without `modes`, take the best ones.

    Give it the action KEEP in the next step. It does not choose again unless a disruption breaks the booking.
    Raises InputError, and changes nothing, if that cannot be done.
    """
    _mask(simulator, scene, cargo)
    arrays, path = simulator.scenes[scene], [*map(operator.index, path)]
    _check_path(arrays, cargo, path, modes)
    legs = [_links(arrays, *ends, modes[leg] if modes else None) for leg, ends in enumerate(itertools.pairwise(path))]
    choices = list(itertools.islice(itertools.product(*legs), len(MODES) ** LEGS))
    routes = np.zeros(len(choices), ROUTE)
    routes["links"][:, : len(legs)], routes["count"] = choices, len(legs)
    if not _book_best(arrays, cargo, routes, np.zeros(2, TRIP)):
        raise InputError(f"cargo {cargo}: no departures with room take it along {path} before the episode ends")
    return _quote(simulator, scene, cargo, arrays.trips[cargo])


def _mask(simulator: CargoSimulator, scene: int, cargo: int) -> np.ndarray:
    if not 0 <= cargo < (count := len(simulator.scenes[scene].cargo)):
        raise InputError(f"there is no cargo {cargo}; the numbers run from 0 to {count - 1}")
    if (mask := simulator.mask_of(scene, cargo)) is None:
        raise InputError(f"cargo {cargo} has no choice to make now")
    return mask


def _check_path(arrays: Scene, cargo: int, path: Sequence[int], modes: Sequence[str] | None) -> None:
    state, terminals = arrays.cargo[cargo], len(arrays.yards)
    here, ends = int(state["terminal"]), [int(end) for end in state[["destination", "alternative"]] if end != NONE]
    if not 2 <= len(path) <= LEGS + 1:
        cause = f"a path has 2 to {LEGS + 1} terminals, not {len(path)}"
    elif unknown := [terminal for terminal in path if not 0 <= terminal < terminals]:
        cause = f"there is no terminal {unknown[0]}; the numbers run from 0 to {terminals - 1}"
    elif path[0] != here:
        cause = f"it is at terminal {here}, but the path starts at {path[0]}"
    elif path[-1] not in ends:
        cause = f"it is bound for terminal {ends[0]}, but the path ends at {path[-1]}"
    elif len(set(path)) < len(path) or set(ends) & set(path[:-1]):
        cause = "the path visits a terminal twice, or goes on from one that takes delivery"
    elif hidden := [terminal for terminal in path if arrays.hops[here, terminal] > arrays.rules["radius"][0]]:
        cause = f"terminal {hidden[0]} is out of sight from {here}, so the path cannot be booked yet"
    elif modes is not None and len(modes) != len(path) - 1:
        cause = f"the path has {len(path) - 1} legs, but there are {len(modes)} modes"
    elif strange := [mode for mode in modes or () if mode not in MODES]:
        cause = f"unknown mode {str(strange[0])!r:.40}; known: {', '.join(MODES)}"
    else:
        return
    raise InputError(f"cargo {cargo}: {cause}")


def _links(arrays: Scene, origin: int, destination: int, mode: str | None) -> list[int]:
    links = arrays.links
    between = np.flatnonzero((links["origin"] == origin) & (links["destination"] == destination)).tolist()
    if chosen := [link for link in between if mode in (None, MODES[links["mode"][link]])]:
        return chosen
    others = ", ".join(dict.fromkeys(MODES[links["mode"][link]] for link in between))
    raise InputError(
        f"no {mode or 'service'} runs from {origin} to {destination}" + (others and f"; there is {others}")
    )


@entry
def _book_best(scene: Scene, index: int, routes: np.ndarray, trips: np.ndarray) -> bool:
    cargo, best, trip = scene.cargo[index], trips[0], trips[1]
    reserve(scene, scene.trips[index], -cargo.size)
    for number in range(len(routes)):
        if follow(scene, cargo, routes[number], scene.control[0].step, trip) and (
            not best.count or trip.cost < best.cost
        ):
            trips[0] = trip
    reserve(scene, scene.trips[index], cargo.size)
    if best.count and book(scene, index, best, False):
        cargo.dispatched = True
        return True
    return False


def _quote(simulator: CargoSimulator, scene: int, cargo: int, trip: np.void) -> Quote:
    network, state, count = simulator.scenarios[scene].network, simulator.scenes[scene].cargo[cargo], trip["count"]
    services, size, hours = network.services[trip["services"][:count]], state["size"], network.step_hours
    transfers = network.terminals["transfer_cost"][services["destination"][: count - trip["delivers"]]]
    return Quote(
        path=(int(state["terminal"]), *services["destination"].tolist()),
        modes=tuple(MODES[mode] for mode in services["mode"]),
        departure_hours=tuple((trip["steps"][:count] * hours).tolist()),
        arrival_hours=float(trip["arrival"] * hours),
        time=float(size * (trip["arrival"] - state["release"]) * hours),
        cost=float(size * (services["cost"].sum() + transfers.sum())),
        carbon=float(size * services["carbon"].sum()),
        objective=float(size * trip["cost"]),
    )
