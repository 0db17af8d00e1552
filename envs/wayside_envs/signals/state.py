"""The arrays that hold one running episode of the queue simulator."""

from typing import NamedTuple

import numpy as np

from wayside_envs.signals.control import GIVE_WAY, GO, Control
from wayside_envs.signals.scenario import NONE, STEP, Network, Scenario, group_starts

COUNTERS = np.dtype(
    [
        ("due", np.int32),  # vehicles whose departure time has come
        ("waiting", np.int32),  # how many entries of `Traffic.waiting` are in use
        ("driving", np.int32),  # and of `Traffic.driving`
        ("arrived", np.int32),
        ("red_runs", np.int32),
        ("second", np.int32),
        ("walked", np.int32),  # pedestrians who have come to a crossing
        ("longest_red", np.int32),
        ("walk_wait", np.int64),
        ("has_sublanes", np.bool_),
        ("pushy", np.float32),
        ("entering", np.float64),  # seconds lost, by where
        ("standing", np.float64),
        ("slowing", np.float64),
        ("chance", np.uint64),
    ],
    align=True,
)
TRACK = np.dtype(
    [
        ("length", np.float64),
        ("limit", np.float64),  # the speed that is possible now
        ("tail", np.int32),  # its last vehicle
        ("head", np.int32),
        ("exit", np.int32),  # the track that the last vehicle left it by
        ("light", np.int8),
        ("yields", np.bool_),
        ("keeps_clear", np.bool_),  # whether others cross it, so that nobody enters without room to leave
        ("speed", np.float32),
        ("wait_at", np.float32),
        ("road", np.int32),  # that a lane is part of, or that a movement leads to
        ("source", np.int32),
        ("target", np.int32),
        ("first", np.int32),  # a lane's movements in `tracks`, or a movement's foes in `foes`
        ("end", np.int32),
        ("first_crossing", np.int32),  # the movements that cross or join it, in `conflicts`
        ("end_crossing", np.int32),
        ("blocked_at", np.int32),  # the last second in which a vehicle stood across it
        ("intersection", np.int32),
        ("load", np.int32),  # vehicles that are on a lane or have chosen it
        ("full_at", np.int32),  # the last second in which a vehicle failed to enter here
        ("obstructed_until", np.int32),
        ("red_since", np.int32),  # since when none of a lane's movements is green, or NONE
        ("barred", np.int64),
    ],
    align=True,
)
DRIVER = np.dtype(
    [
        ("position", np.float64),  # of its front, along its track
        ("speed", np.float64),
        ("next_speed", np.float64),
        ("length", np.float64),
        ("gap", np.float64),
        ("headway", np.float64),
        ("acceleration", np.float64),
        ("pace", np.float64),
        ("free_speed", np.float64),  # on its track, were it alone
        ("lost", np.float64),
        ("waited", np.float32),
        ("width", np.float32),
        ("track", np.int32),
        ("crossed", np.int32),  # the last movement with a signal that it took, while it is on that or the next track
        ("ahead", np.int32),  # its neighbours on the track
        ("behind", np.int32),
        ("at", np.int32),  # in `Traffic.path`
        ("last", np.int32),
        ("stop_at", np.int32),  # the place of its next stop in `Traffic.path`, or NEVER
        ("dwell_until", np.int32),  # or 0 until it has halted there
        ("is_held", np.bool_),  # by the vehicle ahead, in this second
        ("is_located", np.bool_),  # whether `gate` and the next three still hold
        ("kind", np.int8),
        ("is_transit", np.bool_),
        ("emergency", np.bool_),
        ("runs_red", np.bool_),
        ("pushy", np.bool_),
        # What each second reads comes first, so that it takes few lines of the processor's cache.
        ("gate", np.int32),  # the next movement with a signal, or NONE
        ("then", np.int32),  # and the one after that
        ("stop_line", np.float64),  # of the first, from the start of its track
        ("onward", np.float64),  # from there to that of the second
        ("charged", np.float64),  # how much of its lost time an intersection has paid for
        ("owner", np.int32),  # the intersection that pays for its delay
        ("came_from", np.int32),  # the last intersection that it crossed
        ("weight", np.float32),  # of its time in the reward
        ("sighted_at", np.float32),
        ("top_speed", np.float32),
        ("stop", np.int32),  # its next one in `Script.stops`
    ],
    align=True,
)
CONFLICT = np.dtype([("movement", np.int32), ("other", np.int32), ("clearance", np.float32)])
PROGRESS = np.dtype(
    [
        ("ahead", np.int32),  # seconds by which a plan is ahead of its nominal times
        ("stage", np.int32),  # that the lights are set for, or NONE
        ("since", np.int32),
        ("time", np.int32),  # nominal seconds into it
        ("moment", np.int32),  # the part of it
    ]
)
LEG = np.dtype(
    [
        ("road", np.int32),
        ("lanes", np.int32),  # a bit for each lane of the road that suits the rest of the route
        ("movement", np.int32),  # the track that it is likely to leave the road by
        ("signal", np.int32),  # the first leg from here on that ends at a signal, or NONE
        ("to_signal", np.float32),  # from the start of this leg
    ]
)


class Traffic(NamedTuple):
    counters: np.ndarray
    """One element."""
    tracks: np.ndarray
    """The lanes, then the movements. Each is a queue of vehicles that cannot pass each other."""
    first_lane: np.ndarray
    """By road. The last element is the number of lanes."""
    foes: np.ndarray
    conflicts: np.ndarray
    drivers: np.ndarray
    """By vehicle, set from its departure time on."""
    legs: np.ndarray
    """Beside `Scenario.routes`, set from the vehicle's departure time on."""
    path: np.ndarray
    """For each leg a lane and then a movement, or NONE until the vehicle comes near enough to choose."""
    waiting: np.ndarray
    """The vehicles that wait to enter, in order of departure."""
    driving: np.ndarray
    """The vehicles on a track."""
    picked: np.ndarray
    """Scratch: the places in `driving` of those that are near the end of their track, and then of those beyond it."""


class Script(NamedTuple):
    """The scenario's own arrays."""

    vehicles: np.ndarray
    types: np.ndarray
    routes: np.ndarray
    stages: np.ndarray
    stops: np.ndarray
    walkers: np.ndarray
    compliance: np.ndarray
    obstructions: np.ndarray


class Scene(NamedTuple):
    traffic: Traffic
    control: Control
    script: Script
    progress: np.ndarray
    """By intersection, while it runs by its plan."""
    shown: np.ndarray
    """The lights by second and link. Empty unless they are recorded."""


def start_scene(scenario: Scenario, control: Control, record: bool = False) -> Scene:
    network, count = scenario.network, len(scenario.vehicles)
    counters = np.zeros(1, COUNTERS)
    counters["chance"] = np.random.SeedSequence(scenario.seed).generate_state(1, np.uint64)
    counters["pushy"] = scenario.pushy
    counters["has_sublanes"] = (scenario.types["width"] < 1).any()
    conflicts = _conflicts(network)
    traffic = Traffic(
        counters=counters,
        tracks=_lay_tracks(network, conflicts),
        first_lane=network.first_lane,
        foes=(network.gives_way[:, 1] + len(network.lanes)).astype(np.int32),
        conflicts=conflicts,
        drivers=np.empty(count, DRIVER),
        legs=np.empty(len(scenario.routes), LEG),
        path=np.empty(2 * len(scenario.routes), np.int32),
        waiting=np.empty(count, np.int32),
        driving=np.empty(count, np.int32),
        picked=np.empty(count, np.int32),
    )
    given = scenario.vehicles, scenario.types, scenario.routes, network.stages, scenario.stops, scenario.walkers
    script = Script(*map(np.ascontiguousarray, (*given, scenario.compliance, scenario.obstructions)))
    progress = np.zeros(scenario.agent_count, PROGRESS)
    progress["stage"] = NONE
    return Scene(
        traffic, control, script, progress, np.zeros((scenario.steps * STEP * record, len(network.links)), np.int8)
    )


def _conflicts(network: Network) -> np.ndarray:
    """For each movement in turn, the tracks that give way to it or that it gives way to."""
    conflicts = np.zeros(network.gives_way.size, CONFLICT)
    conflicts["movement"] = network.gives_way.ravel()
    conflicts["other"] = network.gives_way[:, ::-1].ravel() + len(network.lanes)
    if network.clearances is not None:
        conflicts["clearance"] = network.clearances.ravel()
    return conflicts[conflicts["movement"].argsort()]


def _lay_tracks(network: Network, conflicts: np.ndarray) -> np.ndarray:
    tracks = np.zeros(len(network.lanes) + len(network.movements), TRACK)
    for name in ("tail", "head", "exit", "intersection", "full_at", "blocked_at", "red_since"):
        tracks[name] = NONE
    tracks["light"] = GO
    lanes, movements = np.split(tracks, [len(network.lanes)])
    for name in ("length", "speed", "road", "barred"):
        lanes[name] = network.lanes[name]
    for name in ("length", "speed", "wait_at", "source", "target", "intersection", "barred"):
        movements[name] = network.movements[name]
    tracks["limit"], movements["road"] = tracks["speed"], lanes["road"][movements["target"]]
    exits = group_starts(movements["source"], len(lanes)) + len(lanes)
    foes = group_starts(network.gives_way[:, 0], len(movements))
    lanes["first"], lanes["end"] = exits[:-1], exits[1:]
    movements["first"], movements["end"] = foes[:-1], foes[1:]
    movements["yields"] = np.diff(foes) > 0
    movements["light"][movements["yields"]] = GIVE_WAY
    crossings = group_starts(conflicts["movement"], len(movements))
    movements["first_crossing"], movements["end_crossing"] = crossings[:-1], crossings[1:]
    movements["keeps_clear"] = (movements["intersection"] != NONE) | (np.diff(crossings) > 0)
    return tracks
