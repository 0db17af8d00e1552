"""The calls that a SUMO process answers."""

import time
from xml.etree import ElementTree

import libsumo
import numpy as np
from libsumo import simulation, trafficlight

from wayside_envs.errors import InputError
from wayside_envs.signals.lights import Change
from wayside_envs.signals.scenario import VEHICLE_TYPE, WALKER
from wayside_envs.signals.sumo.demand import Trip, read_trip, tabulate
from wayside_envs.signals.sumo.files import MAX_VEHICLES
from wayside_envs.signals.sumo.lights import Watch
from wayside_envs.signals.sumo.messages import Reading, Survey, Wiring
from wayside_envs.signals.sumo.options import TRIPS, command_line
from wayside_envs.signals.sumo.programs import read_program, road_signals
from wayside_envs.signals.sumo.retyping import write_retyped
from wayside_envs.signals.sumo.roads import read_network
from wayside_envs.signals.sumo.sensors import Kerbs, Link, Sensors
from wayside_envs.signals.sumo.vehicles import TRANSIT

MAX_BACKLOG = 20_000
"""Of vehicles that wait to enter even though the roads are empty."""
RETYPED = "retyped.xml"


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

    def watch(self) -> None:
        """From now on, `gather` also notes the pedestrians at the crossings, and each program that comes into force."""
        signals = road_signals(libsumo)
        self._programs = {signal: [read_program(libsumo, signal, self._begin)] for signal in signals}
        self._running = {name: trafficlight.getProgram(name) for name in signals}
        self._kerbs = Kerbs(libsumo, signals)
        self._walkers: list[tuple[float, Link]] = []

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
            if drives:
                self._note_signals()
            else:
                for name in simulation.getDepartedPersonIDList():
                    libsumo.person.remove(name)
            if not drives and len(backlog := simulation.getPendingVehicles()) > MAX_BACKLOG:
                trip_or_flow = backlog[-1].rsplit(".", 1)[0]
                raise InputError(f"'{trip_or_flow}': more than {MAX_BACKLOG:,} vehicles wait to enter even empty roads")
        if len(self._trips) > MAX_VEHICLES:
            raise InputError(f"more than {MAX_VEHICLES:,} vehicles depart, which is the limit; set an earlier end")
        return until != self._end and (drives or simulation.getMinExpectedNumber() > 0)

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
        network, wiring = read_network(libsumo, self._programs)
        types = list(dict.fromkeys(trip.type for one in self._passes for trip in one))
        demands, stops = tabulate(self._passes, network, wiring.edges, types)
        first = wiring.first_links
        walkers = [(time, first[name] + at) for time, (name, at) in self._walkers if name in first]
        found = np.array(types, VEHICLE_TYPE), demands, stops, np.array(walkers, WALKER)
        return Survey(self._begin, network, wiring, *found)

    def time_plain_run(self, seconds: float) -> float:
        """The processor time of this much traffic under the network's own programs, with no sensors."""
        start = time.process_time()
        simulation.step(self._within_episode(self._begin + seconds))
        return time.process_time() - start

    def wire(self, wiring: Wiring, movements: int, program: str) -> None:
        """`program` may name one of SUMO's logics, which then runs the network's fixed-time programs."""
        if program not in ("", "own"):
            write_retyped(libsumo, program, RETYPED)
            files = ",".join(filter(None, [simulation.getOption("additional-files"), RETYPED]))
            libsumo.close()
            others = [option for option in self._command if not option.startswith("--additional-files=")]
            libsumo.start([*others, f"--additional-files={files}"])
        self._sensors, self._watch = Sensors(libsumo, wiring, movements), Watch(libsumo)

    def advance(self, changes: list[Change], until: int) -> Reading:
        """Times are in seconds of the episode."""
        for second, signal, state in changes:
            self._run(second)
            trafficlight.setRedYellowGreenState(signal, state)
        self._run(until)
        return self._sensors.read(self._watch.occupied())

    def finish(self, with_changes: bool) -> tuple[tuple, list[Change]]:
        """The fields of `rows.Losses`, from SUMO's own record of each trip."""
        types = libsumo.vehicletype
        transit = {name for name in types.getIDList() if types.getVehicleClass(name) in TRANSIT}
        libsumo.close()
        records = ElementTree.parse(TRIPS)
        trips = [trip.attrib for trip in records.iter("tripinfo")]
        entering, standing, lost = (
            np.array([float(trip[key]) for trip in trips]) for key in ("departDelay", "waitingTime", "timeLoss")
        )
        arrived = sum(float(trip["arrival"]) >= 0 for trip in trips)
        never_entered = sum(float(trip["depart"]) < 0 for trip in trips)
        delays = entering + lost
        rides = [delay for trip, delay in zip(trips, delays, strict=True) if trip["vType"].split("@")[0] in transit]
        people = [person for person in records.iter("personinfo") if float(person.attrib["depart"]) >= 0]
        waits = [sum(float(walk.get("waitingTime", 0)) for walk in person.iter("walk")) for person in people]
        means = (sum(some) / max(len(some), 1) for some in (rides, waits))
        sums = entering.sum(), standing.sum(), (lost - standing).sum()
        losses = len(trips), arrived, never_entered, *sums, delays.max(initial=0), *means, self._watch.longest_red
        return losses, self._watch.changes if with_changes else []

    def _note_signals(self) -> None:
        self._walkers += [(simulation.getTime() - self._begin, link) for link in self._kerbs.read()[1]]
        for signal, name in self._running.items():
            if trafficlight.getProgram(signal) != name:
                self._running[signal] = trafficlight.getProgram(signal)
                self._programs[signal].append(read_program(libsumo, signal, self._begin))

    def _run(self, until: float) -> None:
        until = self._within_episode(self._begin + until) - 1e-6
        while (now := simulation.getTime()) < until:
            simulation.step()
            self._sensors.note_departures()
            self._watch.look(now)

    def _within_episode(self, moment: float) -> float:
        return min(moment, self._end) if self._end >= 0 else moment
