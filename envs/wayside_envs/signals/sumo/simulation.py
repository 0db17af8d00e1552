"""The calls that a SUMO process answers."""

import time
from collections.abc import Iterable
from xml.etree import ElementTree

import libsumo
import numpy as np
from libsumo import simulation, trafficlight

from wayside_envs.errors import InputError
from wayside_envs.signals.scenario import STEP, VEHICLE_TYPE, YELLOW
from wayside_envs.signals.sumo.demand import Trip, read_trip, tabulate, turns_of
from wayside_envs.signals.sumo.files import MAX_VEHICLES
from wayside_envs.signals.sumo.messages import Reading, Survey, Wiring
from wayside_envs.signals.sumo.options import TRIPS, command_line
from wayside_envs.signals.sumo.roads import read_network
from wayside_envs.signals.sumo.sensors import Sensors

MAX_BACKLOG = 20_000
"""Of vehicles that wait to enter even though the roads are empty."""
TAKEN_OVER = "online"
"""The program of a signal whose state has been set."""


class Simulation:
    """After `load`, either a survey (`gather`, `rewind`, `describe`) or an episode (`wire`, `advance`, `finish`)."""

    def load(self, options: dict[str, str], files: dict[str, list[str]], seed: int) -> float | None:
        """Returns the seconds from the config's begin to its end, if it has one."""
        self._command = command_line(options, files, seed)
        libsumo.start(self._command)
        self._begin, self._end = simulation.getTime(), simulation.getEndTime()
        self._trips: list[Trip] = []
        self._passes: list[list[Trip]] = []
        return self._end - self._begin if self._end >= 0 else None

    def gather(self, seconds: float, drives: bool) -> bool:
        """Note the vehicles that enter in this time, and return whether more may come.

        Unless they drive, they are taken off at once, so that SUMO routes each through an empty network.
        """
        until = self._within_episode(simulation.getTime() + seconds)
        while simulation.getTime() < until:
            simulation.step()
            for name in simulation.getDepartedIDList():
                self._trips.append(read_trip(name, self._begin))
                if not drives:
                    libsumo.vehicle.remove(name)
            if not drives and len(backlog := simulation.getPendingVehicles()) > MAX_BACKLOG:
                trip_or_flow = backlog[-1].rsplit(".", 1)[0]
                raise InputError(f"'{trip_or_flow}': more than {MAX_BACKLOG:,} vehicles wait to enter even empty roads")
        if len(self._trips) > MAX_VEHICLES:
            raise InputError(f"more than {MAX_VEHICLES:,} vehicles depart, which is the limit; set an earlier end")
        return until != self._end and simulation.getMinExpectedNumber() > 0

    def rewind(self) -> float:
        """Keep the trips so far as one pass, and start again. Returns the time of the last departure."""
        trips = self._trips + [read_trip(name, self._begin) for name in simulation.getPendingVehicles()]
        if not trips:
            raise InputError("no vehicle departs between begin and end")
        # A vehicle that had to enter slowly behind a queue would not have to under another controller.
        speeds = {trip.name: trip.entry_speed for one in self._passes for trip in one}
        self._passes.append([trip._replace(entry_speed=speeds.get(trip.name, trip.entry_speed)) for trip in trips])
        self._trips = []
        libsumo.close()
        libsumo.start(self._command)
        return max(trip.departure for trip in trips)

    def describe(self) -> Survey:
        trips = [trip for one in self._passes for trip in one]
        network, wiring = read_network(simulation.getOption("net-file"), turns_of(trips))
        types = list(dict.fromkeys(trip.type for trip in trips))
        demands = [tabulate(one, wiring.edges, types) for one in self._passes]
        return Survey(self._begin, network, wiring, np.array(types, VEHICLE_TYPE), demands)

    def time_plain_run(self, seconds: float) -> float:
        """The processor time of this much traffic under the network's own programs, with no sensors."""
        start = time.process_time()
        simulation.step(self._within_episode(self._begin + seconds))
        return time.process_time() - start

    def wire(self, signals: tuple[str, ...], wiring: Wiring, movements: int) -> None:
        self._signals, self._states, self._sensors = signals, wiring.states, Sensors(wiring.links, movements)
        self._programs = list(map(trafficlight.getProgram, signals))

    def advance(self, phases: list[int] | None) -> Reading:
        """One step, under the network's own programs if there are no phases."""
        start = simulation.getTime()
        if phases is None:
            for signal, program in zip(self._signals, self._programs, strict=True):
                if trafficlight.getProgram(signal) == TAKEN_OVER:
                    trafficlight.setProgram(signal, program)
        else:
            wanted = list(map(_state_of, self._states, phases))
            self._show(map(_changing, map(trafficlight.getRedYellowGreenState, self._signals), wanted))
            self._run(start + YELLOW)
            self._show(wanted)
        self._run(start + STEP)
        return self._sensors.read()

    def finish(self) -> tuple[int, int, int, float, float, float]:
        """From SUMO's own record of each trip, in the order of `rows.Losses`."""
        libsumo.close()
        trips = [trip.attrib for trip in ElementTree.parse(TRIPS).iter("tripinfo")]
        entering, standing, lost = (
            sum(float(t[key]) for t in trips) for key in ("departDelay", "waitingTime", "timeLoss")
        )
        arrived = sum(float(trip["arrival"]) >= 0 for trip in trips)
        never_entered = sum(float(trip["depart"]) < 0 for trip in trips)
        return len(trips), arrived, never_entered, entering, standing, lost - standing

    def _show(self, states: Iterable[str]) -> None:
        for signal, state in zip(self._signals, states, strict=True):
            trafficlight.setRedYellowGreenState(signal, state)

    def _run(self, until: float) -> None:
        until = self._within_episode(until) - 1e-6
        while simulation.getTime() < until:
            simulation.step()
            self._sensors.note_departures()

    def _within_episode(self, moment: float) -> float:
        return min(moment, self._end) if self._end >= 0 else moment


def _state_of(states: tuple[str, ...], phase: int) -> str:
    """A phase beyond the signal's own is the all-stop."""
    return states[phase] if phase < len(states) else "r" * len(states[0])


def _changing(before: str, after: str) -> str:
    """The state between two phases, as in RESCO: yellow where a green ends, and otherwise as before."""
    return "".join("y" if old in "Gg" and new in "rs" else old for old, new in zip(before, after, strict=True))
