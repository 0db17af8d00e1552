"""Train-steps per second on one core, beside flatland-rl playing the same episode with the same actions."""

import logging
import math
import tempfile
import time
from collections.abc import Callable
from importlib.util import find_spec
from itertools import count
from pathlib import Path

import numpy as np

from wayside_envs.contract import Peer, Source
from wayside_envs.rail.baselines import shortest_path
from wayside_envs.rail.dynamics import play
from wayside_envs.rail.files.writing import write_scenario
from wayside_envs.rail.scenario import Scenario
from wayside_envs.rail.simulator import Options, RailSimulator
from wayside_envs.rail.state import Railway

logger = logging.getLogger(__name__)

LIVE_TRAINS = 1600
"""Over all scenes of the batched simulator."""


def against_flatland(source: Source, seconds: float) -> list[Peer]:
    scenario = source.draw(0)
    actions = _sensible_actions(scenario)
    if find_spec("flatland") is None:
        logger.warning("To time flatland-rl too, install Wayside with its extra `bench` in an environment of its own.")
        name, peer = "", math.nan
    else:
        name, peer = "flatland-rl, no observations", _flatland_rate(scenario, actions)
    lines = [
        ("train-steps/s, no observations", lambda: _replay(scenario, actions), 200),
        ("train-steps/s, observations and masks", _batched_run(source), 25),
    ]
    return [Peer(what, _rate(work, seconds), name, peer, target if name else math.nan) for what, work, target in lines]


def _rate(work: Callable[[], int], seconds: float) -> float:
    work()
    done, start = 0, time.perf_counter()
    while time.perf_counter() - start < seconds:
        done += work()
    return done / (time.perf_counter() - start)


def _sensible_actions(scenario: Scenario) -> np.ndarray:
    simulator = RailSimulator(1, lambda _: scenario, Options(), record=True)
    policy, rows = shortest_path(simulator, 0), simulator.reset()
    while not rows.episodes:
        rows = simulator.step(policy(rows))
    return simulator.actions(0)


def _replay(scenario: Scenario, actions: np.ndarray) -> int:
    play(Railway.start(scenario, "ecml2026"), actions)
    return actions.size


def _batched_run(source: Source) -> Callable[[], int]:
    """Whole episodes, from drawing the timetable to the score, with `shortest-path` choosing."""
    scenes = max(1, LIVE_TRAINS // source.max_agents)

    def run() -> int:
        seeds = count()
        simulator = RailSimulator(
            scenes, lambda _: source.draw(seed) if (seed := next(seeds)) < 4 * scenes else None, Options()
        )
        policy, rows = shortest_path(simulator, 0), simulator.reset()
        while len(rows.scene):
            rows = simulator.step(policy(rows))
        return simulator.agent_steps

    return run


def _flatland_rate(scenario: Scenario, actions: np.ndarray) -> float:
    """One whole episode. Loading it and turning the actions into dictionaries are not timed."""
    from flatland.envs.persistence import RailEnvPersister
    from flatland.envs.rewards import ECML2026Rewards

    with tempfile.TemporaryDirectory() as folder:
        write_scenario(scenario, path := Path(folder) / "bench.pkl")
        env, _ = RailEnvPersister.load_new(path, rewards=ECML2026Rewards())
    seconds = 0.0
    for row in actions.tolist():
        by_train, start = dict(enumerate(row)), time.perf_counter()
        env.step(by_train)
        seconds += time.perf_counter() - start
    return actions.size / seconds
