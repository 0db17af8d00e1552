"""Small hand-built networks for the signals tests, and a way to play them."""

from itertools import permutations

import numpy as np

from wayside_envs.signals.neighbours import find_neighbours
from wayside_envs.signals.scenario import (
    CAR,
    INTERSECTION,
    LANE,
    LINK,
    MAX_RED,
    MOVEMENT,
    NONE,
    RIVAL,
    STAGE,
    VEHICLE,
    Network,
    Scenario,
)
from wayside_envs.signals.simulator import Options, QueueSimulator

SPEED, ACROSS = 13.9, 10.0


def network(lengths, movements, gives_way=(), phases=(2,), stages=None, offset=0, timing=(3, 3, 7), walk=None):
    """One lane to a road. A movement is (source, target), or that and its intersection, green and protected bits.

    Each has a link with this yellow, clearance and minimum green. Links that share no phase are foes. `walk` adds a
    crossing to the last signal: its green bits, clearance and mean wait.
    """
    lanes = np.array([(road, length, SPEED, 2 * road, 2 * road + 2, 0) for road, length in enumerate(lengths)], LANE)
    links, rows = [], []
    for source, target, *signal in movements:
        rows.append((source, target, ACROSS, SPEED, 0, *(signal or (NONE, 0, 0)), len(links) if signal else NONE, 0))
        links += [(*signal, 0, 0, *timing, 0, False)] * bool(signal)
    if walk:
        links.append((len(phases) - 1, walk[0], walk[0], 0, 0, 0, walk[1], 7, walk[2], True))
    pairs = permutations(enumerate(links), 2)
    rivals = [(a, b, True) for (a, one), (b, other) in pairs if one[0] == other[0] and not one[1] & other[1]]
    stages = stages or [(index, 0, 30, 3) for index in range(len(phases))]
    return Network(
        lanes=lanes,
        movements=np.array(rows, MOVEMENT),
        gives_way=np.array(gives_way, np.int32).reshape(-1, 2),
        intersections=np.array([(0, 0, count, MAX_RED, 0) for count in phases], INTERSECTION),
        stages=np.array([(*stage, 0, stage[2], stage[2], 0, offset) for stage in stages], STAGE),
        links=np.array(links, LINK),
        rivals=np.array(rivals, RIVAL),
        neighbours=find_neighbours(lanes, np.array(rows, MOVEMENT), len(phases)),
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


def start(*scenarios, protocol="resco", **options):
    """Without the controller unless it is asked for, so that a step is 10 seconds."""
    waiting = iter(scenarios)
    simulator = QueueSimulator(
        len(scenarios), lambda _: next(waiting, None), Options(protocol=protocol, **options), True
    )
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


def play(baseline, *scenarios, **options):
    """The metrics of each scenario."""
    return play_out(baseline, *scenarios, **options)[1]


def play_out(baseline, *scenarios, protocol="controller", **options):
    """The simulator after the scenarios have ended, and their metrics."""
    simulator, rows = start(*scenarios, protocol=protocol, **options)
    policy, episodes = baseline(simulator, 0), []
    while len(episodes) < len(scenarios):
        rows = simulator.step(policy(rows))
        episodes += rows.episodes
    return simulator, [episode.metrics for episode in sorted(episodes, key=lambda episode: episode.scene)]
