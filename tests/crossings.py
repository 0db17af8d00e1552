"""Small hand-built networks for the signals tests, and a way to play them."""

import numpy as np

from wayside_envs.signals.scenario import (
    CAR,
    INTERSECTION,
    LANE,
    MOVEMENT,
    NONE,
    STAGE,
    VEHICLE,
    Network,
    Scenario,
)
from wayside_envs.signals.simulator import Options, QueueSimulator

SPEED, ACROSS = 13.9, 10.0


def network(lengths, movements, gives_way=(), phases=(2,), stages=None):
    """One lane to a road. A movement is (source, target), or that and its intersection, green and protected bits."""
    lanes = [(road, length, SPEED, 2 * road, 2 * road + 2) for road, length in enumerate(lengths)]
    rows = [(source, target, ACROSS, SPEED, 0, *(signal or (NONE, 0, 0))) for source, target, *signal in movements]
    stages = stages or [(index, 0, 30, 3) for index in range(len(phases))]
    return Network(
        lanes=np.array(lanes, LANE),
        movements=np.array(rows, MOVEMENT),
        gives_way=np.array(gives_way, np.int32).reshape(-1, 2),
        intersections=np.array([(0, 0, count, 0, 0) for count in phases], INTERSECTION),
        stages=np.array(stages, STAGE),
        points=np.zeros((2 * len(lengths), 2), np.float32),
        names=tuple(map(str, range(len(phases)))),
    )


def crossroads(length=300, **changes):
    """Phase 0 serves the route [0, 2], and phase 1 the route [1, 3]."""
    return network([length, length, 100, 100], [(0, 2, 0, 1, 1), (1, 3, 0, 2, 2)], **changes)


def scenario(network, trips, steps, kind=CAR, emergencies=(), **changes):
    """A trip is a departure time and a route."""
    trips = sorted(trips, key=lambda trip: trip[0])
    vehicles, ends = np.zeros(len(trips), VEHICLE), np.cumsum([len(route) for _, route in trips], dtype=int)
    vehicles["departure"], vehicles["type"] = [time for time, _ in trips], kind
    vehicles["end_leg"], vehicles["first_leg"][1:] = ends, ends[:-1]
    vehicles["pace"], vehicles["entry_speed"], vehicles["emergency"][list(emergencies)] = 1, 1, True
    routes = np.array([road for _, route in trips for road in route], np.int32)
    return Scenario("test", network, vehicles, routes, steps, **changes)


def start(*scenarios, **options):
    waiting = iter(scenarios)
    simulator = QueueSimulator(len(scenarios), lambda _: next(waiting, None), Options(**options))
    return simulator, simulator.reset()


def hold(simulator, actions, steps):
    """Give these actions, one for each intersection, so many times."""
    for _ in range(steps):
        rows = simulator.step(np.atleast_1d(actions))
    return rows


def crossed(simulator, leg=0):
    """How many vehicles have left the road at this place in their route."""
    traffic, vehicles = simulator.scenes[0].traffic, simulator.scenarios[0].vehicles
    due = traffic.counters["due"][0]
    return int((traffic.drivers["at"][:due] > 2 * (vehicles["first_leg"][:due] + leg)).sum())


def play(baseline, *scenarios):
    """The metrics of scenarios of one length."""
    simulator, rows = start(*scenarios)
    policy = baseline(simulator, 0)
    while not rows.episodes:
        rows = simulator.step(policy(rows))
    return [episode.metrics for episode in rows.episodes]
