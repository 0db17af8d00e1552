"""What lies between an engine and its controllers: the state of the signals, and what the sensors report.

An engine, ours or SUMO, does this in each step: `take_choices`; show `light` for `STEP` seconds, the first `YELLOW`
of them as a change; fill the fields marked "engine"; and call `rows.write_rows`, which also clears the counts.
"""

from typing import NamedTuple

import numpy as np

from wayside_envs.compiled import Record, entry, inline
from wayside_envs.signals.scenario import MAX_PHASES, NONE, STEP, YELLOW, Scenario

ACTIONS = (*(f"phase_{phase}" for phase in range(MAX_PHASES)), "all_stop", "override")
ALL_STOP, OVERRIDE = MAX_PHASES, MAX_PHASES + 1
"""`ALL_STOP` is also a phase, in which no movement is green."""

RED, AMBER, GIVE_WAY, GO = range(4)
HALTED = 0.1
"""The speed below which a vehicle stands."""
EMERGENCY_WEIGHT = 10.0
"""An emergency vehicle's time counts this many times in both rewards."""
TERMS = ("wait", "queue", "conflict_risk", "throughput", "reward")
"""The tasks' reward comes last, after its parts."""

CLOCK = np.dtype(
    [
        ("now", np.int32),  # engine: seconds since the start
        ("sighted", np.int32),  # engine: how many sightings are in use
        ("end", np.int32),
        ("min_green", np.int32),
        ("noise", np.float32),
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
    ],
    align=True,
)
SIGNAL = np.dtype(
    [
        ("lost", np.float32),  # engine: seconds lost in this step by the vehicles that were heading for it
        ("lost_after", np.float32),  # engine: the same for those whose last signal it was
        ("compliance", np.float32),  # engine, where it is not 1
        ("phase", np.int32),
        ("previous", np.int32),  # the phase of the step before
        ("green_since", np.int32),
        ("phases", np.int32),
        ("rescue", np.int32),  # the phase that the nearest emergency vehicle needs, or NONE
        ("first_approach", np.int32),
        ("end_approach", np.int32),
        ("flow", np.float32),  # vehicles in a step, on average over the episode
        ("terms", np.float32, len(TERMS)),  # of the last step
        ("term_sums", np.float64, len(TERMS)),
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
    ],
    align=True,
)
GATE = np.dtype(
    [
        ("passed", np.int32),  # engine: vehicles that crossed the stop line in this step
        ("intersection", np.int32),
        ("approach", np.int32),
        ("green", np.int32),
        ("protected", np.int32),
        ("usage", np.float32),  # a running mean of `passed`
        ("released", np.float32),  # vehicles on their way to it that have green at the signal before
        ("held", np.float32),  # and those that have red there
    ],
    align=True,
)


class Control(NamedTuple):
    clock: np.ndarray
    """One element."""
    signals: np.ndarray
    """By intersection."""
    approaches: np.ndarray
    """The lanes that end at a signal, ordered by intersection."""
    gates: np.ndarray
    """By movement."""
    sightings: np.ndarray
    """Engine: every vehicle with a signal ahead, in any order, also those that wait to enter."""
    seen: np.ndarray
    """The sightings after noise, ordered by approach and distance."""

    @classmethod
    def start(cls, scenario: Scenario) -> "Control":
        network, count = scenario.network, scenario.agent_count
        lanes = np.flatnonzero(network.lane_signal != NONE)
        lanes = lanes[network.lane_signal[lanes].argsort(kind="stable")]
        owners, roads = network.lane_signal[lanes], network.lanes["road"][lanes]
        approaches = np.zeros(len(lanes), APPROACH)
        approaches["lane"] = lanes

        signals = np.zeros(count, SIGNAL)
        signals["compliance"], signals["rescue"], signals["green_since"] = 1, NONE, -scenario.min_green
        signals["phases"] = network.intersections["phases"]
        signals["first_approach"] = owners.searchsorted(np.arange(count))
        signals["end_approach"] = owners.searchsorted(np.arange(count), side="right")
        traffic = np.bincount(scenario.routes, minlength=len(network.first_lane))[roads] / np.bincount(roads)[roads]
        signals["flow"] = np.bincount(owners, traffic, count) / scenario.steps

        gates, approach_of = np.zeros(len(network.movements), GATE), np.full(len(network.lanes), NONE)
        approach_of[lanes] = np.arange(len(lanes))
        gates["approach"] = approach_of[network.movements["source"]]
        for name in ("intersection", "green", "protected"):
            gates[name] = network.movements[name]

        clock = np.array([(0, 0, scenario.steps * STEP, scenario.min_green, scenario.noise, scenario.seed)], CLOCK)
        sightings = np.empty(len(scenario.vehicles), SIGHTING)
        return cls(clock, signals, approaches, gates, sightings, np.empty_like(sightings))


@entry
def take_choices(control: Control, choices: np.ndarray) -> None:
    """A choice is a scene, an intersection and an action."""
    for place in range(len(choices)):
        signal, action = control.signals[choices[place, 1]], choices[place, 2]
        signal.previous, signal.phase = signal.phase, signal.rescue if action == OVERRIDE else action
        if signal.phase != signal.previous:
            signal.green_since = control.clock[0].now + YELLOW


@inline
def light(gate: Record, before: int, after: int) -> int:
    """What a movement shows during a change of phase. Outside a change, both phases are the same."""
    if not gate.green >> before & 1:
        return RED
    if not gate.green >> after & 1:
        return AMBER
    return GO if gate.protected >> before & 1 else GIVE_WAY


@entry
def lights(control: Control, changing: bool) -> np.ndarray:
    """By movement: what it shows in the first `YELLOW` seconds of this step, or after them."""
    shown = np.full(len(control.gates), GO, np.int8)
    for index, gate in enumerate(control.gates):
        if gate.intersection != NONE:
            signal = control.signals[gate.intersection]
            shown[index] = light(gate, signal.previous if changing else signal.phase, signal.phase)
    return shown


@inline
def planned(stages: np.ndarray, plan: Record, now: int) -> tuple[int, int]:
    """The phases before and after the change that a fixed-time plan is in. Outside a change they are the same."""
    index, time = plan.first_stage, (now - plan.offset) % plan.cycle
    left = plan.cycle - time
    while time >= stages[index].green + stages[index].yellow:
        time -= stages[index].green + stages[index].yellow
        index += 1
    stage = stages[index]
    if time < stage.green:
        return stage.phase, stage.phase
    is_last = stage.green + stage.yellow - time == left
    return stage.phase, stages[plan.first_stage if is_last else index + 1].phase


@entry
def planned_phases(stages: np.ndarray, plans: np.ndarray, now: int) -> np.ndarray:
    """By intersection: the phase that its plan shows, or is changing to."""
    phases = np.empty(len(plans), np.int64)
    for index, plan in enumerate(plans):
        phases[index] = planned(stages, plan, now)[1]
    return phases


@inline
def uniform(state: Record) -> float:
    """The next number from 0 to 1 of a record's `chance`, by Knuth's linear congruential generator."""
    state.chance = state.chance * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return np.float32(np.int32(state.chance >> np.uint64(40))) * np.float32(2.0**-24)  # type: ignore[return-value]
