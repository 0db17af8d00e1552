"""Simulated seconds in a second of processor time, under the network's own plans, and beside libsumo on its files."""

import time
from collections.abc import Callable
from typing import Any

from wayside_envs.compiled import entry
from wayside_envs.contract import Peer, Source
from wayside_envs.signals.baselines import fixed_time
from wayside_envs.signals.bounds import follow_plans
from wayside_envs.signals.control import OWN, Control
from wayside_envs.signals.scenario import STEP, Scenario
from wayside_envs.signals.simulator import Options, QueueSimulator
from wayside_envs.signals.state import Scene, start_scene
from wayside_envs.signals.stepping import run_interval
from wayside_envs.signals.sumo.process import SumoProcess
from wayside_envs.signals.sumo.source import SumoScenario

TARGET = 100


def simulator_speed(source: Source, seconds: float) -> list[Peer]:
    """One episode at a time. Reading the files is not timed. A generated network has no files, and so no peer."""
    scenario = source.draw(0)
    duration = scenario.steps * STEP
    peer: tuple[Any, ...] = ()
    if isinstance(scenario, SumoScenario):
        sumo = SumoProcess(scenario.inputs, scenario.seed)
        peer = "libsumo, no observations", duration / sumo.call("time_plain_run", duration), TARGET
        sumo.close()
    plain = duration / _time(lambda: _run_plans(start_scene(scenario, Control.start(scenario))), seconds)
    observed = duration / _time(lambda: _play(scenario), seconds)
    return [
        Peer("simulated seconds, no observations", plain, *peer),
        Peer("simulated seconds, observations and masks", observed, *peer),
    ]


def _time(work: Callable[[], None], seconds: float) -> float:
    work()
    runs, start = 0, time.process_time()
    while time.process_time() - start < seconds or not runs:
        work()
        runs += 1
    return (time.process_time() - start) / runs


@entry
def _run_plans(scene: Scene) -> None:
    clock = scene.control.clock[0]
    clock.program = OWN
    while clock.now < clock.end:
        follow_plans(scene.control)
        clock.has_begun = True
        run_interval(scene)


def _play(scenario: Scenario) -> None:
    simulator = QueueSimulator(1, lambda _: scenario, Options())
    policy, rows = fixed_time(simulator, scenario.seed), simulator.reset()
    while not rows.episodes:
        rows = simulator.step(policy(rows))
