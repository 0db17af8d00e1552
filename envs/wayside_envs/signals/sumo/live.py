"""The controller and a policy beside a SUMO that somebody else runs, through TraCI or libsumo."""

from collections import deque
from typing import Any

import numpy as np

from wayside_envs.batch import Table
from wayside_envs.contract import Policy, Rows
from wayside_envs.errors import InputError
from wayside_envs.signals.control import NEVER, NO_PROGRAM
from wayside_envs.signals.controller import take_choices
from wayside_envs.signals.lights import Change
from wayside_envs.signals.observation import SPEC
from wayside_envs.signals.rows import write_rows
from wayside_envs.signals.scenario import STEP, VEHICLE, Scenario
from wayside_envs.signals.simulator import Options, start_control
from wayside_envs.signals.sumo.lights import Watch
from wayside_envs.signals.sumo.link import Lights, take_reading
from wayside_envs.signals.sumo.programs import elements, read_program, road_signals
from wayside_envs.signals.sumo.roads import read_network
from wayside_envs.signals.sumo.sensors import Sensors

TOLERANCE = 1e-6


class LiveController:
    """Make it before the simulation's first step, and call `step` before each one.

    A signal whose program SUMO switches by the clock (a WAUT) is left to its programs.
    """

    def __init__(self, sumo: Any, policy: Policy, options: Options) -> None:
        if sumo.vehicle.getIDList() or sumo.person.getIDList():  # The counts include those who are only loaded.
            raise InputError("attach the controller while the roads are empty, since it sets its first lights at once")
        self._sumo, self._policy = sumo, policy
        self._begin = self._time = sumo.simulation.getTime()
        switched = {one.junctionID for one in elements(sumo, "wautJunction", "additional-files")}
        signals = [signal for signal in road_signals(sumo) if signal not in switched]
        network, wiring = read_network(sumo, {name: [read_program(sumo, name, self._begin)] for name in signals})
        self.signals = network.names
        """Those that it controls."""
        endless = Scenario("live", network, np.zeros(0, VEHICLE), np.zeros(0, np.int32), NEVER // STEP)
        self._control, self._rows = start_control(endless, options), Rows.blank(len(network.names), SPEC)
        self._sensors, self._watch = Sensors(sumo, wiring, len(network.movements)), Watch(sumo)
        self._lights = Lights(network)
        self._changes: deque[Change] = deque()

    def step(self) -> None:
        time = self._sumo.simulation.getTime()
        if time > self._time:
            self._sensors.note_departures()
            self._watch.look(self._time)
        self._time, now = time, time - self._begin + TOLERANCE
        while now >= self._control.clock["now"][0]:
            self._choose()
            self._changes += self._lights.run(self._control)
        while self._changes and self._changes[0][0] <= now:
            self._sumo.trafficlight.setRedYellowGreenState(*self._changes.popleft()[1:])

    def _choose(self) -> None:
        if self._control.clock["has_begun"][0]:
            self._control = take_reading(self._control, self._sensors.read(self._watch.occupied()))
        if count := write_rows(self._control, Table(**self._rows.arrays), 0, 0):
            rows = self._rows.take(np.arange(count))
            actions = np.asarray(self._policy(rows), np.int64)
            if not rows.mask[np.arange(count), actions].all():
                raise ValueError("the policy chose an action that is not allowed now")
            take_choices(self._control, np.column_stack([rows.scene, rows.agent, actions]), NO_PROGRAM)
