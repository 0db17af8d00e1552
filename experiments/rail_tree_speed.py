"""Trees per second of processor time, beside flatland-rl in the same states. Needs flatland-rl.

python experiments/rail_tree_speed.py
"""

import tempfile
import time
from pathlib import Path

import numpy as np
from flatland.envs.observations import TreeObsForRailEnv
from flatland.envs.persistence import RailEnvPersister
from flatland.envs.predictions import ShortestPathPredictorForRailEnv

from wayside_envs.rail.direct.tree import TreeObserver
from wayside_envs.rail.domain import RAIL
from wayside_envs.rail.dynamics import play
from wayside_envs.rail.files.writing import write_scenario
from wayside_envs.rail.scenario import Scenario
from wayside_envs.rail.simulator import Options
from wayside_envs.rail.state import Railway

SIZES = {10: 2, 80: 9, 200: 29}
"""Stations, by the number of trains."""
DEPTH, PREDICTION_DEPTH, SAMPLES, REPEATS = 2, 30, 8, 50


def greedy_actions(scenario: Scenario) -> np.ndarray:
    simulator = RAIL.simulator(1, lambda _: scenario, Options(control="flatland"), record=True)
    policy, rows = RAIL.baselines["greedy"](simulator, 0), simulator.reset()
    while not rows.episodes:
        rows = simulator.step(policy(rows))
    return simulator.actions(0)


def rates(scenario: Scenario) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        write_scenario(scenario, path := Path(folder, "scenario.pkl"))
        env, _ = RailEnvPersister.load_new(str(path))
    theirs = TreeObsForRailEnv(DEPTH, ShortestPathPredictorForRailEnv(PREDICTION_DEPTH))
    theirs.reset(env)
    railway, trains = Railway.start(scenario, "default"), np.arange(scenario.agent_count)
    ours = TreeObserver(scenario.network, railway, DEPTH, PREDICTION_DEPTH)
    ours(trains), theirs.get_many(trains.tolist())
    our_seconds = their_seconds = 0.0
    for actions in np.array_split(greedy_actions(scenario), SAMPLES + 1)[:SAMPLES]:
        play(railway, actions)
        for row in actions.tolist():
            env.step(dict(enumerate(row)))
        start = time.process_time()
        theirs.get_many(trains.tolist())
        middle = time.process_time()
        for _ in range(REPEATS):
            ours(trains)
        our_seconds, their_seconds = our_seconds + time.process_time() - middle, their_seconds + middle - start
    return SAMPLES * len(trains) * REPEATS / our_seconds, SAMPLES * len(trains) / their_seconds


if __name__ == "__main__":
    for count, stations in SIZES.items():
        settings = {"compact": True, "stations": stations, "trains": count, "line_length": 2}
        our_rate, their_rate = rates(RAIL.sources(settings, Options())[0].draw(0))
        print(f"{count} trains: {our_rate:,.0f} against {their_rate:,.0f} trees/s, {our_rate / their_rate:.0f} times")
