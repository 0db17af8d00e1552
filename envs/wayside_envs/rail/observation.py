"""What a train sees: itself, the line ahead, and what each action would lead to. And what a central critic adds."""

import math

import numpy as np

from wayside_envs.compiled import Record, inline, kernel
from wayside_envs.rail.effects import Effects, heads_for, passing_cost
from wayside_envs.rail.interlocking import first_in_line, leave_time, must_halt, time_through, time_to_leave
from wayside_envs.rail.scene import ACTIONS, NONE, PAST, SKIP_STOP, TICK, Scene
from wayside_envs.rail.state import BROKEN, READY

TRAIN_FEATURES = (
    "off_map",
    "at_platform",
    "speed",
    "time_to_go",
    "stops_to_go",
    "slack",
    "time_to_stop",
    "slack_at_stop",
    "time_to_spare",
    "waited",
    "holding_up",
    "planned_wait",
    "urgency",
)
LINE_FEATURES = (
    "red",
    "wait_here",
    "wait_soon",
    "wrong_side",
    "opposing_visits",
    "train_near",
    "train_opposing",
    "train_broken",
    "train_slower",
    "train_wait",
)
DRAFT_FEATURES = ("allowed", *Effects._fields[:-1])
FEATURES = (
    *TRAIN_FEATURES,
    *LINE_FEATURES,
    *(f"{action}.{feature}" for action in ACTIONS[1:] for feature in DRAFT_FEATURES),
)
SUMMARY = ("time", "trains", "on_map", "waiting_to_enter", "at_red", "broken", "planned_lateness", "arrived")

LINE, DRAFTS, DRAFT_SIZE = len(TRAIN_FEATURES), len(TRAIN_FEATURES) + len(LINE_FEATURES), len(DRAFT_FEATURES)
SIGHT = 24
"""Cells of the route ahead that a train looks along."""
BRIEF, SHORT, LONG = 5.0, 10.0, 50.0
"""Spans, in steps, that `squash` maps to a half."""


@inline
def squash(value: float, half: float) -> float:
    """Into the range from -2 to 2, so that a scene ten times the size gives no input that is new to the network."""
    return 2 * value / (abs(value) + 3 * half)


def unsquash(squashed: np.ndarray, half: float) -> np.ndarray:
    return 3 * half * squashed / (2 - np.abs(squashed))


@inline
def describe_train(scene: Scene, index: int, out: np.ndarray) -> None:
    """Needs the arrival times that `foresee` leaves in `calls`."""
    train, journey, episode = scene.railway.trains[index], scene.journeys[index], scene.railway.episode[0]
    stops, arrival, on_map = scene.railway.stops, scene.calls[train.target].arrival, journey.at != NONE
    at_platform = on_map and must_halt(scene.visits[journey.at], journey)
    stop = train.origin + (scene.visits[journey.at].stop - at_platform if on_map else 1)
    out[0] = not on_map
    out[1] = at_platform
    out[2] = train.top_speed / train.speed_unit
    out[3] = squash(arrival - episode.step, LONG)
    out[4] = squash(train.target - stop, 1.0)
    out[5] = squash(stops[train.target].latest_arrival - arrival, SHORT)
    out[6] = squash(scene.calls[stop].arrival - episode.step, SHORT)
    out[7] = squash(stops[stop].latest_arrival - scene.calls[stop].arrival, LONG)
    out[8] = squash(episode.max_steps - arrival, LONG)
    out[9] = squash(journey.waited if on_map else episode.step - train.departure, SHORT)
    out[10] = squash(journey.holding_up, 1.0)
    out[12] = journey.urgency / 2
    if at_platform:
        out[DRAFTS + (SKIP_STOP - 1) * DRAFT_SIZE + 1] = squash(passing_cost(scene, train, stop, train.entered), BRIEF)
    if on_map:
        out[11] = squash(scene.visits[journey.berth].enter / TICK - arrival, SHORT)
        _describe_line(scene, index, out)


@inline
def _describe_line(scene: Scene, index: int, out: np.ndarray) -> None:
    visits, journey = scene.visits, scene.journeys[index]
    time = time_to_leave(scene.railway.trains[index], journey, visits[journey.at], scene.railway.episode[0])
    out[LINE] = first_in_line(scene, journey).train != index
    out[LINE + 1] = squash((leave_time(visits, journey.at) - time) / TICK, SHORT)
    out[LINE + 3] = scene.railway.nodes[visits[journey.at - 1].node].wrong_side
    horizon, opposing = max(journey.at - SIGHT, journey.berth + 1), 0
    for visit in range(journey.at - 1, horizon - 1, -1):
        first = scene.first_visit[visits[visit].block]
        if visits[first].train != index:
            is_opposing = heads_for(scene, first, visits[visit + 1].block)
            opposing += is_opposing
            if visits[first].enter == PAST and out[LINE + 5] == 0:
                out[LINE + 5] = 1 - (journey.at - visit - 1) / SIGHT
                out[LINE + 6] = is_opposing
                _describe_train_ahead(scene, journey, first, out)
        if visit > horizon:
            time = time_through(time, journey.pace, visits[visit].halt_until)
    out[LINE + 2] = squash((visits[horizon].enter - time) / TICK, SHORT)
    out[LINE + 4] = opposing / SIGHT


@inline
def _describe_train_ahead(scene: Scene, journey: Record, visit: int, out: np.ndarray) -> None:
    other = scene.visits[visit].train
    out[LINE + 7] = squash(scene.railway.trains[other].down, SHORT)
    out[LINE + 8] = 1 - journey.pace / scene.journeys[other].pace
    out[LINE + 9] = squash(leave_time(scene.visits, visit) / TICK - scene.railway.episode[0].step, SHORT)


@inline
def describe_draft(effects: Effects, action: int, out: np.ndarray) -> None:
    first = DRAFTS + (action - 1) * DRAFT_SIZE
    out[first] = 1
    out[first + 1] = squash(effects.cost, BRIEF)
    out[first + 2] = squash(effects.time_lost, BRIEF)
    out[first + 3] = squash(effects.wait_here, BRIEF)
    out[first + 4] = squash(effects.wait, SHORT)
    out[first + 5] = squash(effects.harm, BRIEF)
    out[first + 6] = squash(effects.relief, BRIEF)
    out[first + 7] = squash(effects.detour, BRIEF)
    out[first + 8] = squash(effects.stops_lost, 1 / 3)
    out[first + 9] = squash(effects.length, SHORT)
    out[first + 10] = squash(effects.more_opposing, BRIEF)
    out[first + 11] = squash(effects.more_wrong_side, BRIEF)


@kernel
def summarize_scene(scene: Scene) -> None:
    railway, episode, out = scene.railway, scene.railway.episode[0], scene.summary
    on_map, ready, at_red, broken, lateness = 0, 0, 0, 0, 0.0
    for place in range(episode.active):
        train, journey = railway.trains[railway.active[place]], scene.journeys[railway.active[place]]
        ready += train.state == READY
        broken += train.state == BROKEN
        if journey.at != NONE:
            on_map += 1
            at_red += journey.waited > 0
            lateness += max(scene.visits[journey.berth].enter / TICK - railway.stops[train.target].latest_arrival, 0)
    out[0] = episode.step / episode.max_steps
    out[1] = math.log10(len(railway.trains)) / 2
    out[2] = squash(100 * on_map / len(scene.first_visit), 1.0)
    out[3] = squash(ready, 5.0)
    out[4] = at_red / max(on_map, 1)
    out[5] = squash(broken, 1.0)
    out[6] = squash(lateness / max(on_map, 1), LONG)
    out[7] = episode.arrived / len(railway.trains)
