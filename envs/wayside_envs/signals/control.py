"""What lies between an engine and the policies: the state of the signals, and what the sensors report.

An engine, ours or SUMO, calls `controller.take_choices`. It then shows what `controller.switch` gives for each second
of an interval, fills the fields marked "engine", and calls `rows.write_rows`, until that has written a row.
"""

from typing import NamedTuple

import numpy as np

from wayside_envs.compiled import Record, inline
from wayside_envs.signals.scenario import (
    LINK,
    LOOP_MARGIN,
    LOOP_REACH,
    MAX_PHASES,
    NEIGHBOURS,
    NONE,
    STEP,
    Network,
    Scenario,
    group_starts,
)

ACTIONS = (*(f"phase_{phase}" for phase in range(MAX_PHASES)), "all_stop", "override")
ALL_STOP, OVERRIDE = MAX_PHASES, MAX_PHASES + 1
"""`ALL_STOP` is also a phase, in which no movement is green."""
PROGRAMS = ("", "own", "actuated", "delay_based")
"""What runs the lights in place of a policy: nothing, the network's plans, or their phases under SUMO's two logics."""
NO_PROGRAM, OWN, ACTUATED, DELAY_BASED = range(len(PROGRAMS))

RED, AMBER, GIVE_WAY, GO = range(4)
NEVER, LONG_AGO = 2**30, -1000
HALTED = 0.1
"""The speed below which a vehicle stands."""
EMERGENCY_WEIGHT, TRANSIT_WEIGHT, PEDESTRIAN_WEIGHT = 10.0, 4.0, 0.5
"""What a second counts in the reward, beside one of a car."""
LINEAR_DELAY = 100.0
TERMS = ("wait", "queue", "conflict_risk", "throughput", "reward")
"""The tasks' reward comes last, after its parts."""
PARTS = ("own_delay", "downstream_delay", "neighbour_delay", "pedestrian_wait", "spillback_delay")
"""Of the reward for learning. The second, third and last come with the options for the three shares."""
EXCHANGES = ("sends_green", "sends_red", "holds_green", "holds_red", "takes_green", "takes_red", "takes_queue")
"""The traffic between a signal and a neighbour. The colour is the light that it would meet at the later of the two."""
COMING = (6, 12, 24)
"""Vehicles with green at the signal before are counted by whether they would come within these seconds."""
CARRIED = 3
"""A signal carries over the credit of at most this many pedestrians for each crossing."""
TRACKED, BINS = 32, 16
"""The most vehicles that the detectors of a lane keep track of, and the length of `Control.departures`."""

CLOCK = np.dtype(
    [
        ("now", np.int32),  # engine: seconds since the start
        ("sighted", np.int32),  # engine: how many sightings are in use
        ("end", np.int32),
        ("interval", np.int32),  # between two readings of the sensors
        ("min_green", np.int32),  # of the stepped protocol
        ("program", np.int32),
        ("is_stepped", np.bool_),  # the protocol of RESCO and the tasks, which has no controller
        ("has_detectors", np.bool_),  # and no other sensors
        ("has_begun", np.bool_),
        ("noise", np.float32),
        ("upstream_share", np.float32),
        ("neighbour_share", np.float32),
        ("spillback_share", np.float32),
        ("linear_delay", np.float32),
        ("chance", np.uint64),  # the state of the noise
    ],
    align=True,
)
SIGHTING = np.dtype(
    [
        ("movement", np.int32),  # the next one with a signal on the vehicle's route
        ("distance", np.float32),  # to that stop line; from the start of its route if it has yet to enter
        ("then", np.int32),  # the next movement with a signal after that, or NONE
        ("then_distance", np.float32),  # from the vehicle
        ("speed", np.float32),
        ("waited", np.float32),  # how long it has stood since it last moved, or has waited to enter
        ("kind", np.int8),
        ("emergency", np.bool_),
        ("is_transit", np.bool_),
        ("width", np.float32),
        ("was", np.float32),  # its distance at the last reading, or infinity
    ],
    align=True,
)
SIGNAL = np.dtype(
    [
        ("lost", np.float32),  # engine: seconds lost in this interval by the vehicles that were heading for it
        ("lost_after", np.float32),  # engine: the same for those whose last signal it was
        ("compliance", np.float32),  # engine, where it is not 1
        ("phase", np.int32),  # that it shows, or is changing to
        ("previous", np.int32),  # the phase before the last choice
        ("green_since", np.int32),
        ("phases", np.int32),
        ("plan", np.int32),  # the one in force
        ("usable", np.int32),  # a bit for each phase of that plan which no other one contains
        ("calls", np.int32),  # a bit for each phase that would serve somebody who is not served now
        ("offered", np.int32),  # a bit for each action that is allowed now
        ("ready_at", np.int32),  # when the greens that the last change began may end
        ("max_red", np.int32),
        ("longest_minimum", np.int32),  # of its links' greens
        ("longest_clearance", np.int32),
        ("callers", np.int32),  # pedestrians at red whom it knows of
        ("credit", np.float32),  # the seconds that they may still wait in sum
        ("most_credit", np.float32),  # that is carried over
        ("turns", np.int32, MAX_PHASES),  # the longest from a phase's green to the next, if that is asked for at once
        ("is_changing", np.bool_),
        ("is_settled", np.bool_),  # no light will change before the next choice or call
        ("is_pressed", np.bool_),  # a red is near its bound, so that no walk starts late in a phase
        ("has_crossings", np.bool_),
        ("rescue", np.int32),  # the phase that the nearest emergency vehicle needs, or NONE
        ("first_approach", np.int32),
        ("end_approach", np.int32),
        ("first_link", np.int32),
        ("end_link", np.int32),
        ("asked_at", np.int32),
        ("queued", np.int32),
        ("sent_queued", np.int32),  # vehicles in the queues that it feeds
        ("sent_red", np.int32),  # and those that move towards a red light there
        ("holds_up", np.float32),  # as for a gate, at other signals
        ("demand", np.float32),  # vehicles in a step, on average over the episode. Only the reward may read it.
        ("count", np.float32),  # the same from the user's counts, or NONE
        ("passed", np.int32),  # vehicles so far
        ("partner", np.int32),  # the signal whose reward it shares, or itself
        ("earned", np.float32, len(PARTS)),  # since its last row
        ("rate", np.float32),  # its reward for a step, at the rate of the last interval
        ("neighbours", np.int32, NEIGHBOURS),
        ("distances", np.float32, NEIGHBOURS),
        ("terms", np.float32, len(TERMS)),  # of the last step
        ("term_sums", np.float64, len(TERMS)),
    ],
    align=True,
)
LIGHT = np.dtype(
    [
        *LINK.descr,
        ("occupied", np.bool_),  # engine, where it knows more than the sightings: a vehicle stands before it
        ("waiting", np.int32),  # engine: pedestrians at the kerb
        ("arrived", np.int32),  # engine: those who came in this interval
        ("light", np.int8),
        ("is_unlit", np.bool_),  # whether its red is shown as the phase's own sign: turn after stopping, or dark
        ("callers", np.int32),  # the pedestrians whom the controller knows of
        ("called_at", np.int32),  # since when somebody waits for it, or NEVER
        ("opens_at", np.int32),  # the earliest start of its next green
        ("ends_at", np.int32),  # the earliest end of its green, or the end of its last one
        ("crossed_until", np.int32),  # in our simulator: pedestrians are in its way
        ("first_rival", np.int32),
        ("end_rival", np.int32),
    ],
    align=True,
)
APPROACH = np.dtype(
    [
        ("lane", np.int32),
        ("obstructed", np.bool_),  # engine
        ("first", np.int32),  # its vehicles in `Control.seen`, nearest first
        ("end", np.int32),
        ("queue", np.int32),  # how many of them are queued
        ("first_gate", np.int32),
        ("end_gate", np.int32),
        ("speed", np.float32),
        ("storage", np.float32),
        ("feeder", np.int32),  # the signal that was last seen to have a vehicle for it, or NONE
        ("reach", np.float32),  # from the stop line to the advance loop
        ("entered", np.int32),  # vehicles over that loop in this interval
        ("at_reach", np.bool_),  # whether one stands on it
        ("at_line", np.bool_),  # and whether one is on the loop at the stop line
        ("idle", np.int32),  # seconds since one left that loop
        ("tracked", np.int32),
    ],
    align=True,
)
GATE = np.dtype(
    [
        ("passed", np.int32),  # engine: vehicles that crossed the stop line in this interval
        ("in_step", np.int32),  # and in this step
        ("intersection", np.int32),
        ("approach", np.int32),
        ("link", np.int32),
        ("green", np.int32),
        ("protected", np.int32),
        ("opens_in", np.int32),  # seconds to its green, were that asked for now
        ("usage", np.float32),  # a running mean of `in_step`
        ("released", np.float32),  # vehicles on their way to it that have green at the signal before
        ("held", np.float32),  # and those that have red there
        ("coming", np.float32, len(COMING)),
        ("held_near", np.float32),  # as `held`, where the road from there is short
        ("holds_up", np.float32),  # vehicles that are queued there, by how much of that road its own queue takes
    ],
    align=True,
)


class Control(NamedTuple):
    clock: np.ndarray
    """One element."""
    signals: np.ndarray
    """By intersection."""
    links: np.ndarray
    rivals: np.ndarray
    plans: np.ndarray
    approaches: np.ndarray
    """The lanes that end at a signal, ordered by intersection."""
    gates: np.ndarray
    """By movement."""
    sightings: np.ndarray
    """Engine: every vehicle with a signal ahead, in any order, also those that wait to enter."""
    seen: np.ndarray
    """What the sensors make of them, ordered by approach and distance."""
    exchanges: np.ndarray
    """By intersection, neighbour and `EXCHANGES`. One place more takes those with all other signals."""
    departures: np.ndarray
    """Scratch, by phase and time: the vehicles that would cross."""
    bounds: np.ndarray
    """Scratch, by phase: the first call that it is to serve, the phases that would serve all such, and their turn."""

    @classmethod
    def start(cls, scenario: Scenario, has_detectors: bool = False) -> "Control":
        """Under the stepped protocol, until the clock is set otherwise."""
        network, clock = scenario.network, np.zeros(1, CLOCK)
        clock["end"], clock["interval"], clock["is_stepped"] = scenario.steps * STEP, STEP, True
        clock["min_green"], clock["noise"], clock["chance"] = scenario.min_green, scenario.noise, scenario.seed
        clock["has_detectors"], clock["linear_delay"] = has_detectors, LINEAR_DELAY
        approaches = _approaches(network, has_detectors)
        gates, approach_of = np.zeros(len(network.movements), GATE), np.full(len(network.lanes), NONE)
        approach_of[approaches["lane"]] = np.arange(len(approaches))
        gates["approach"] = approach_of[network.movements["source"]]
        for name in ("intersection", "link", "green", "protected"):
            gates[name] = network.movements[name]
        sightings = np.empty(len(scenario.vehicles), SIGHTING)
        return cls(
            clock=clock,
            signals=_signals(scenario, approaches["lane"]),
            links=_lights(network),
            rivals=network.rivals,
            plans=network.plans,
            approaches=approaches,
            gates=gates,
            sightings=sightings,
            seen=np.zeros(TRACKED * len(approaches), SIGHTING) if has_detectors else np.empty_like(sightings),
            exchanges=np.zeros((scenario.agent_count, NEIGHBOURS + 1, len(EXCHANGES)), np.float32),
            departures=np.zeros((MAX_PHASES, BINS), np.float32),
            bounds=np.zeros((MAX_PHASES, 3), np.int32),
        )


def _approaches(network: Network, has_detectors: bool) -> np.ndarray:
    lanes = np.flatnonzero(network.lane_signal != NONE)
    lanes = lanes[network.lane_signal[lanes].argsort(kind="stable")]
    approaches, exits = np.zeros(len(lanes), APPROACH), group_starts(network.movements["source"], len(network.lanes))
    approaches["lane"], approaches["speed"] = lanes, network.lanes["speed"][lanes]
    approaches["first_gate"], approaches["end_gate"] = exits[lanes], exits[lanes + 1]
    approaches["storage"], approaches["feeder"] = network.storage[lanes], NONE
    if has_detectors:
        # There a loop counts just the vehicles that are bound for this lane.
        approaches["reach"] = np.clip(approaches["storage"] - LOOP_MARGIN, 0, LOOP_REACH)
        approaches["first"] = approaches["end"] = TRACKED * np.arange(len(lanes))
    return approaches


def _signals(scenario: Scenario, lanes: np.ndarray) -> np.ndarray:
    network, links, count = scenario.network, scenario.network.links, scenario.agent_count
    signals, owners, roads = np.zeros(count, SIGNAL), network.lane_signal[lanes], network.lanes["road"][lanes]
    signals["compliance"], signals["rescue"], signals["green_since"] = 1, NONE, -scenario.min_green
    signals["phases"], signals["max_red"] = network.intersections["phases"], network.intersections["max_red"]
    signals["plan"] = group_starts(network.plans["intersection"], count)[:-1]
    for name, groups in (("approach", owners), ("link", links["intersection"])):
        starts = group_starts(groups, count)
        signals[f"first_{name}"], signals[f"end_{name}"] = starts[:-1], starts[1:]
    for name, field in (
        ("longest_minimum", "min_green"),
        ("longest_clearance", "clearance"),
        ("has_crossings", "is_walk"),
    ):
        signals[name] = np.maximum.reduceat(links[field], signals["first_link"])

    signals["most_credit"] = CARRIED * np.bincount(links["intersection"], links["mean_wait"] * links["is_walk"])

    def by_step(by_road: np.ndarray) -> np.ndarray:
        return np.bincount(owners, by_road[roads] / np.bincount(roads)[roads], count) / scenario.steps

    signals["demand"] = by_step(np.bincount(scenario.routes, minlength=len(network.first_lane)))
    signals["count"] = by_step(scenario.counts) if len(scenario.counts) else NONE
    signals["neighbours"], signals["distances"] = network.neighbours["signal"], network.neighbours["distance"]
    signals["partner"] = np.arange(count)
    return signals


def _lights(network: Network) -> np.ndarray:
    links, starts = np.zeros(len(network.links), LIGHT), group_starts(network.rivals["link"], len(network.links))
    for name in LINK.names or ():
        links[name] = network.links[name]
    links["called_at"], links["ends_at"] = NEVER, LONG_AGO
    links["first_rival"], links["end_rival"] = starts[:-1], starts[1:]
    return links


@inline
def has(phases: int, phase: int) -> bool:
    return phases >> phase & 1 == 1


@inline
def lowest(phases: int) -> int:
    """Of a set that is not empty."""
    phase = 0
    while not has(phases, phase):
        phase += 1
    return phase


@inline
def uniform(state: Record) -> float:
    """The next number from 0 to 1 of a record's `chance`, by Knuth's linear congruential generator."""
    state.chance = state.chance * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return np.float32(np.int32(state.chance >> np.uint64(40))) * np.float32(2.0**-24)  # type: ignore[return-value]
