"""Simulated seconds in a second of processor time, beside libsumo on the same network under its own plans."""

import time
from collections.abc import Callable

from wayside_envs.compiled import entry
from wayside_envs.contract import Peer
from wayside_envs.signals.baselines import fixed_time
from wayside_envs.signals.scenario import STEP, Scenario
from wayside_envs.signals.simulator import Options, QueueSimulator
from wayside_envs.signals.state import Scene, start_scene
from wayside_envs.signals.stepping import run_step
from wayside_envs.signals.sumo.process import SumoProcess
from wayside_envs.signals.sumo.source import SumoSource

TARGET = 100


def against_sumo(source: SumoSource, seconds: float) -> list[Peer]:
    """One episode at a time. Reading the files is not timed."""
    scenario = source.draw(0)
    duration, sumo = scenario.steps * STEP, SumoProcess(scenario.inputs, scenario.seed)
    peer = duration / sumo.call("time_plain_run", duration)
    sumo.close()
    plain = duration / _time(lambda: _run_plans(start_scene(scenario)), seconds)
    observed = duration / _time(lambda: _play(scenario), seconds)
    name = "libsumo, no observations"
    return [
        Peer("simulated seconds, no observations", plain, name, peer, TARGET),
        Peer("simulated seconds, observations and masks", observed, name, peer, TARGET),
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
    while clock.now < clock.end:
        run_step(scene, True)


def _play(scenario: Scenario) -> None:
    simulator = QueueSimulator(1, lambda _: scenario, Options())
    policy, rows = fixed_time(simulator, scenario.seed), simulator.reset()
    while not rows.episodes:
        rows = simulator.step(policy(rows))
