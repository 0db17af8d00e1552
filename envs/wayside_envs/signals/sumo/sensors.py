"""Following each vehicle from signal to signal, and the pedestrians at the kerbs, through libsumo or TraCI."""

from collections import defaultdict
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from wayside_envs.signals.control import EMERGENCY_WEIGHT, HALTED, SIGHTING, TRANSIT_WEIGHT
from wayside_envs.signals.scenario import NONE
from wayside_envs.signals.sumo.messages import Reading, Wiring
from wayside_envs.signals.sumo.plans import crossings_of
from wayside_envs.signals.sumo.vehicles import TRANSIT, kind_of, lane_share

Ahead = list[tuple[int, float]]
"""The movements with a signal that are left on a route, each with the distance to its stop line."""
Link = tuple[str, int]


class _Trace(NamedTuple):
    ahead: Ahead
    behind: int
    time_loss: float
    weight: float
    traits: tuple[int, bool, bool, float]
    """As in a sighting: kind, emergency, transit and width."""


class Kerbs:
    def __init__(self, sumo: Any, signals: Any) -> None:
        self._sumo, self._links, self._areas = sumo, defaultdict(list), set()
        self._present: set[tuple[Link, str]] = set()
        for signal in signals:
            ways = sumo.trafficlight.getControlledLinks(signal)
            for index, lanes in crossings_of(sumo, signal).items():
                ends = {lane for way in ways[index] for lane in way[:2]}
                for lane in lanes:
                    self._links[sumo.lane.getEdgeID(lane)].append((signal, index))
                    ends |= {link[0] for link in sumo.lane.getLinks(lane)}
                self._areas |= set(map(sumo.lane.getEdgeID, ends - set(lanes)))

    def read(self) -> tuple[list[Link], list[Link]]:
        """The link of each pedestrian who stands before a crossing, and of each who has newly come near one."""
        people = [name for area in self._areas for name in self._sumo.edge.getLastStepPersonIDs(area)]
        before = self._present
        self._present = {
            (link, name) for name in people for link in self._links.get(self._sumo.person.getNextEdge(name), ())
        }
        standing = [link for link, name in self._present if self._sumo.person.getSpeed(name) < HALTED]
        return standing, sorted(link for link, _ in self._present - before)


class Sensors:
    def __init__(self, sumo: Any, wiring: Wiring, movements: int) -> None:
        self._sumo, self._wiring, self._movements = sumo, wiring, movements
        self._signals = {way.movement: signal for (signal, _), ways in wiring.ways.items() for way in ways}
        self._only = {link: ways[0].movement for link, ways in wiring.ways.items() if len(ways) == 1}
        self._traces: dict[str, _Trace] = {}
        self._pending: dict[str, _Trace] = {}
        self._kerbs, self._read_at = Kerbs(sumo, wiring.first_links), sumo.simulation.getTime()

    def note_departures(self) -> None:
        """Call after each of SUMO's steps, since a vehicle can enter and pass a signal between two readings."""
        for name in self._sumo.simulation.getDepartedIDList():
            trace = self._first_trace(name)
            self._traces[name] = trace._replace(ahead=[(movement, np.inf) for movement, _ in trace.ahead])

    def read(self, occupied: list[Link]) -> Reading:
        """`occupied` are links before which a vehicle is known to stand."""
        vehicle, sightings, before, self._traces = self._sumo.vehicle, [], self._traces, {}
        passed, lost, lost_after = ([0.0] * self._movements for _ in range(3))
        for name in vehicle.getIDList():
            old = before.pop(name, None) or self._first_trace(name)
            ahead, time_loss = self._ahead(name), vehicle.getTimeLoss(name)
            crossed, loss = old.ahead[: max(len(old.ahead) - len(ahead), 0)], old.weight * (time_loss - old.time_loss)
            for movement, _ in crossed:
                passed[movement] += 1
            if old.ahead:
                lost[old.ahead[0][0]] += loss
            if old.behind != NONE and not (old.ahead and self._signals[old.ahead[0][0]] == self._signals[old.behind]):
                lost_after[old.behind] += loss
            trace = _Trace(ahead, crossed[-1][0] if crossed else old.behind, time_loss, old.weight, old.traits)
            self._traces[name] = trace
            if ahead and ((speed := vehicle.getSpeed(name)) or not vehicle.getStopState(name)):
                was = old.ahead[0][1] if len(old.ahead) == len(ahead) else np.inf
                sightings.append(_sighting(trace, speed, 0 if speed > 1 else vehicle.getWaitingTime(name), was))
        for arrived in before.values():
            for movement, _ in arrived.ahead:
                passed[movement] += 1
        now, names = self._sumo.simulation.getTime(), self._sumo.simulation.getPendingVehicles()
        self._pending = {name: self._pending.get(name) or self._first_trace(name) for name in names}
        for name, trace in self._pending.items():
            if trace.ahead:
                waited = vehicle.getDepartDelay(name)
                lost[trace.ahead[0][0]] += trace.weight * min(waited, now - self._read_at)
                sightings.append(_sighting(trace, 0.0, waited, 0.0))
        self._read_at, first = now, self._wiring.first_links
        links = ([first[name] + at for name, at in some if name in first] for some in (occupied, *self._kerbs.read()))
        return Reading(np.array(sightings, SIGHTING), np.array([passed, lost, lost_after], np.float32), *links)

    def _first_trace(self, name: str) -> _Trace:
        vehicle_class = self._sumo.vehicle.getVehicleClass(name)
        is_emergency, is_transit = vehicle_class == "emergency", vehicle_class in TRANSIT
        weight = EMERGENCY_WEIGHT if is_emergency else TRANSIT_WEIGHT if is_transit else 1.0
        traits = kind_of(vehicle_class), is_emergency, is_transit, lane_share(self._sumo, name)
        return _Trace(self._ahead(name), NONE, 0.0, weight, traits)

    def _ahead(self, name: str) -> Ahead:
        ahead = []
        for signal, index, distance, _ in self._sumo.vehicle.getNextTLS(name):
            if (movement := self._only.get((signal, index))) is not None:
                ahead.append((movement, distance))
            elif (signal, index) in self._wiring.ways:
                ahead.append((self._movement_of(name, (signal, index)), distance))
        return ahead

    def _movement_of(self, name: str, link: Link) -> int:
        """Of those that share a light, the one on the vehicle's route, and by preference from its lane."""
        vehicle, ways = self._sumo.vehicle, self._wiring.ways[link]
        for turn in pairwise(vehicle.getRoute(name)[max(vehicle.getRouteIndex(name), 0) :]):
            if own := [way for way in ways if way.edges == turn]:
                return max(own, key=lambda way: way.lane == vehicle.getLaneID(name)).movement
        return ways[0].movement


def _sighting(trace: _Trace, speed: float, waited: float, was: float) -> tuple:
    then = trace.ahead[1] if len(trace.ahead) > 1 else (NONE, 0.0)
    return *trace.ahead[0], *then, speed, waited, *trace.traits, was
