"""SUMO behind the contract, with the same sensors, observation and actions as our simulator."""

from typing import Any, NamedTuple

import numpy as np

from wayside_envs.batch import Table
from wayside_envs.contract import Rows, Supply
from wayside_envs.errors import InputError
from wayside_envs.signals.control import SIGHTING, Control, take_choices
from wayside_envs.signals.rows import Losses, metrics, write_rows
from wayside_envs.signals.scenario import NONE, STEP, Scenario
from wayside_envs.signals.simulator import Options, SignalBatch
from wayside_envs.signals.sumo.messages import Reading
from wayside_envs.signals.sumo.process import SumoProcess
from wayside_envs.signals.sumo.source import SumoScenario

MAX_PROCESSES = 8
"""Of one simulator, however many scenes it is asked for. Each takes 100 MB or more."""


class SumoScene(NamedTuple):
    control: Control
    process: int
    """Its key among the simulator's processes."""


class SumoSimulator(SignalBatch[SumoScene]):
    """Its scenes step side by side, each in a process that lasts for one episode."""

    def __init__(self, scenes: int, supply: Supply, options: Options) -> None:
        super().__init__(min(scenes, MAX_PROCESSES), supply, options)
        self._processes: dict[int, SumoProcess] = {}

    def reset(self) -> Rows:
        while self._processes:
            self._processes.popitem()[1].close()
        return super().reset()

    def start_scene(self, scenario: Scenario) -> SumoScene:
        if not isinstance(scenario, SumoScenario):
            raise InputError(f"{scenario.name}: SUMO plays only .sumocfg files; set the option engine to fast")
        sumo = SumoProcess(scenario.inputs, scenario.seed)
        sumo.send("wire", scenario.network.names, scenario.wiring, len(scenario.network.movements))
        self._processes[id(sumo)] = sumo
        return SumoScene(Control.start(scenario), id(sumo))

    def advance(self, scenes: Any, running: np.ndarray, choices: np.ndarray, table: Table) -> tuple[int, int]:
        """A scene that has just started has no choices, and only gives its first rows."""
        stepping = np.unique(choices[:, 0]).tolist()
        for number in stepping:
            control, key = self.scenes[number]
            take_choices(control, choices[choices[:, 0] == number])
            self._processes[key].send("advance", None if self.follows_plans else control.signals["phase"].tolist())
        for number in stepping:
            control, key = self.scenes[number]
            self.scenes[number] = SumoScene(_take_reading(control, self._processes[key].receive()), key)
        rows = 0
        for number in np.flatnonzero(running).tolist():
            control = self.control(number)
            rows = write_rows(control, table, rows, number, self.options.upstream_share)
            running[number] = control.clock["now"][0] < control.clock["end"][0]
        return rows, len(choices)

    def metrics(self, scene: int) -> dict[str, float]:
        sumo = self._processes.pop(self.scenes[scene].process)
        losses = Losses(*sumo.call("finish"))
        sumo.close()
        return metrics(self.control(scene), self.scenarios[scene], losses)


def _take_reading(control: Control, reading: Reading) -> Control:
    """The sightings are new arrays, since random flows may bring more vehicles than the scenario lists."""
    sightings = np.array(reading.sightings, SIGHTING)
    control.clock["now"] += STEP
    control.clock["sighted"] = len(sightings)
    control.gates["passed"] = reading.passed
    signalled = control.gates["intersection"] != NONE
    for name, seconds in (("lost", reading.lost), ("lost_after", reading.lost_after)):
        np.add.at(control.signals[name], control.gates["intersection"][signalled], seconds[signalled])
    return control._replace(sightings=sightings, seen=np.empty_like(sightings))
