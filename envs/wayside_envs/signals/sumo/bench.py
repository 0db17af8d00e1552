"""Simulated seconds in a second of processor time, beside libsumo on the same network under its own plans."""

import time

from wayside_envs.contract import Peer
from wayside_envs.signals.baselines import fixed_time
from wayside_envs.signals.scenario import STEP
from wayside_envs.signals.simulator import Options, QueueSimulator
from wayside_envs.signals.sumo.process import SumoProcess
from wayside_envs.signals.sumo.source import SumoScenario, SumoSource

TARGET = 100


def against_sumo(source: SumoSource, seconds: float) -> list[Peer]:
    """Loading is not timed. Our time includes the observations and the rule; libsumo's has neither."""
    scenario = source.draw(0)
    duration, sumo = scenario.steps * STEP, SumoProcess(scenario.inputs, scenario.seed)
    peer = duration / sumo.call("time_plain_run", duration)
    sumo.close()
    _play(scenario)
    episodes, start = 0, time.process_time()
    while time.process_time() - start < seconds or not episodes:
        _play(scenario)
        episodes += 1
    ours = episodes * duration / (time.process_time() - start)
    return [Peer("simulated seconds, with observations", ours, "libsumo, no observations", peer, TARGET)]


def _play(scenario: SumoScenario) -> None:
    simulator = QueueSimulator(1, lambda _: scenario, Options())
    policy, rows = fixed_time(simulator, scenario.seed), simulator.reset()
    while not rows.episodes:
        rows = simulator.step(policy(rows))
