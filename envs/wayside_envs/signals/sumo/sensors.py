"""Following each vehicle from signal to signal. Runs in a SUMO process."""

from typing import NamedTuple

import numpy as np
from libsumo import simulation, vehicle

from wayside_envs.signals.scenario import NONE, STEP
from wayside_envs.signals.sumo.demand import kind_of
from wayside_envs.signals.sumo.messages import Reading

Ahead = list[tuple[int, float]]
"""The movements with a signal that are left on a route, each with the distance to its stop line."""


class _Trace(NamedTuple):
    ahead: Ahead
    behind: int
    time_loss: float
    kind: int
    emergency: bool


class Sensors:
    def __init__(self, links: dict[tuple[str, int], int], movements: int) -> None:
        self._links, self._movements = links, movements
        self._signals = {movement: signal for (signal, _), movement in links.items()}
        self._traces: dict[str, _Trace] = {}

    def note_departures(self) -> None:
        """Call after each of SUMO's steps, since a vehicle can enter and pass a signal between two readings."""
        for name in simulation.getDepartedIDList():
            self._traces[name] = self._first_trace(name)

    def read(self) -> Reading:
        reading = Reading([], *np.zeros((3, self._movements)))
        before, self._traces = self._traces, {}
        for name in vehicle.getIDList():
            old = before.pop(name, None) or self._first_trace(name)
            ahead, time_loss = self._ahead(name), vehicle.getTimeLoss(name)
            crossed = old.ahead[: max(len(old.ahead) - len(ahead), 0)]
            for movement, _ in crossed:
                reading.passed[movement] += 1
            if old.ahead:
                reading.lost[old.ahead[0][0]] += time_loss - old.time_loss
            if old.behind != NONE and not (old.ahead and self._signals[old.ahead[0][0]] == self._signals[old.behind]):
                reading.lost_after[old.behind] += time_loss - old.time_loss
            trace = _Trace(ahead, crossed[-1][0] if crossed else old.behind, time_loss, old.kind, old.emergency)
            self._traces[name] = trace
            if ahead and not vehicle.getStopState(name):
                reading.sightings.append(_sighting(trace, vehicle.getSpeed(name), vehicle.getWaitingTime(name)))
        for arrived in before.values():
            for movement, _ in arrived.ahead:
                reading.passed[movement] += 1
        for name in simulation.getPendingVehicles():
            if (trace := self._first_trace(name)).ahead:
                waited = vehicle.getDepartDelay(name)
                reading.lost[trace.ahead[0][0]] += min(waited, STEP)
                reading.sightings.append(_sighting(trace, 0.0, waited))
        return reading

    def _first_trace(self, name: str) -> _Trace:
        vehicle_class = vehicle.getVehicleClass(name)
        return _Trace(self._ahead(name), NONE, 0.0, kind_of(vehicle_class), vehicle_class == "emergency")

    def _ahead(self, name: str) -> Ahead:
        links = self._links
        return [(links[stop[:2]], stop[2]) for stop in vehicle.getNextTLS(name) if stop[:2] in links]


def _sighting(trace: _Trace, speed: float, waited: float) -> tuple:
    then = trace.ahead[1] if len(trace.ahead) > 1 else (NONE, 0.0)
    return *trace.ahead[0], *then, speed, waited, trace.kind, trace.emergency
