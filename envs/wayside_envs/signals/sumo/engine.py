"""SUMO behind the contract, with the same controller, sensors, observation and actions as our simulator."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wayside_envs.batch import Table
from wayside_envs.contract import Rows, Supply
from wayside_envs.errors import InputError
from wayside_envs.signals.control import NO_PROGRAM, PROGRAMS, Control
from wayside_envs.signals.controller import take_choices
from wayside_envs.signals.lights import Change, save_changes
from wayside_envs.signals.rows import Losses, metrics, write_rows
from wayside_envs.signals.scenario import Scenario
from wayside_envs.signals.simulator import Options, SignalBatch, start_control
from wayside_envs.signals.sumo.link import Lights, take_reading
from wayside_envs.signals.sumo.process import SumoProcess
from wayside_envs.signals.sumo.source import SumoScenario

MAX_PROCESSES = 8
"""Of one simulator, however many scenes it is asked for. Each takes 100 MB or more."""


class SumoScene(NamedTuple):
    control: Control


class SumoSimulator(SignalBatch[SumoScene]):
    """Its scenes step side by side, each in a process that lasts from an episode's first step to its end."""

    def __init__(self, scenes: int, supply: Supply, options: Options, record: bool = False) -> None:
        super().__init__(min(scenes, MAX_PROCESSES), supply, options, record)
        self._wires: dict[int, tuple[SumoProcess, Lights]] = {}
        self._changes: dict[int, list[Change]] = {}

    def reset(self) -> Rows:
        while self._wires:
            self._wires.popitem()[1][0].close()
        return super().reset()

    def start_scene(self, scenario: Scenario) -> SumoScene:
        if not isinstance(scenario, SumoScenario):
            raise InputError(f"{scenario.name}: SUMO plays only SUMO's own files; set the option engine to fast")
        return SumoScene(start_control(scenario, self.options))

    def advance(self, scenes: Any, running: np.ndarray, choices: np.ndarray, table: Table) -> tuple[int, int]:
        """A scene that has just started has no choices, and only gives its first rows."""
        rows, agent_steps, stepping = 0, 0, np.unique(choices[:, 0]).tolist()
        for number in stepping:
            take_choices(self.control(number), choices[choices[:, 0] == number], self.program)
            self._start_interval(number)
        for number in np.flatnonzero(running).tolist():
            first_row = rows
            while rows == first_row:
                if number in stepping:
                    reading = self._wires[number][0].receive()
                    self.scenes[number] = SumoScene(take_reading(self.control(number), reading))
                    agent_steps += self.scenarios[number].agent_count
                if (rows := write_rows(self.control(number), table, rows, number)) == first_row:
                    self._start_interval(number)
            running[number] = self.control(number).clock["now"][0] < self.control(number).clock["end"][0]
        return rows, agent_steps

    def metrics(self, scene: int) -> dict[str, float]:
        sumo, _ = self._wires.pop(scene)
        losses, self._changes[scene] = sumo.call("finish", self.record)
        sumo.close()
        return metrics(self.control(scene), self.scenarios[scene], Losses(*losses))

    def save_actions(self, scene: int, stem: Path) -> None:
        save_changes(self._changes[scene], stem)

    def _start_interval(self, number: int) -> None:
        control, scenario = self.control(number), self.scenarios[number]
        program = int(control.clock["program"][0])
        if number not in self._wires:
            network = scenario.network
            sumo = SumoProcess(scenario.inputs, scenario.seed)
            sumo.send("wire", scenario.wiring, len(network.movements), PROGRAMS[program])
            self._wires[number] = sumo, Lights(network)
        sumo, lights = self._wires[number]
        changes = lights.run(control)
        sumo.send("advance", changes if program == NO_PROGRAM else [], int(control.clock["now"][0]))
