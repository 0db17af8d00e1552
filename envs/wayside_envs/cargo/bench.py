"""Decisions per second on one core, from drawing each scenario to its score."""

import time
from itertools import count

import numpy as np

from wayside_envs.cargo.baselines import greedy
from wayside_envs.cargo.simulator import CargoSimulator, Options
from wayside_envs.contract import CHOOSING, Peer, Source

TARGET = 1e6
LIVE_SHIPMENTS, MOST_SCENES = 16_000, 64


def against_target(source: Source, seconds: float) -> list[Peer]:
    return [
        Peer(
            f"decisions/s with observations{what}",
            _rate(source, Options(blame=blame), seconds),
            "the target",
            TARGET,
            1,
        )
        for what, blame in (("", 0), (" and blame", 1))
    ]


def _rate(source: Source, options: Options, seconds: float) -> float:
    """In processor time, over whole episodes after a first round of them. The time of `greedy` is left out."""
    scenes = int(np.clip(LIVE_SHIPMENTS // source.max_agents, 4, MOST_SCENES))
    seeds, decisions, spent = count(), 0, 0.0
    simulator = CargoSimulator(scenes, lambda _: source.draw(next(seeds)) if spent < seconds else None, options)
    policy, rows, ended = greedy(simulator, 0), simulator.reset(), 0
    while ended < scenes:
        rows = simulator.step(policy(rows))
        ended += len(rows.episodes)
    while len(rows.scene):
        actions, start = policy(rows), time.process_time()
        rows = simulator.step(actions)
        spent += time.process_time() - start
        decisions += np.count_nonzero(rows.status == CHOOSING)
    return decisions / spent
