"""The reward for learning: Flatland's penalties, paid as soon as they can be foreseen, and a charge for blocking."""

import numpy as np

from wayside_envs.compiled import Record, inline, kernel
from wayside_envs.rail.interlocking import time_through, time_to_leave
from wayside_envs.rail.scene import NONE, TICK, Scene
from wayside_envs.rail.state import DONE, LATE, STOP_LATE, STOP_MISSED

REWARD_PARTS = ("penalty", "time", "blame", "excused")
REWARD_UNIT = 50.0
TIME_COST = 0.05
"""The price of a step on the way, also for a train with time in hand: a breakdown may yet use that up."""
SAFE_SLACK = 40
"""A train's urgency rises as its time in hand falls from this many steps to none."""


@kernel
def take_reward(scene: Scene, index: int, is_last: bool, blame_weight: float, parts: np.ndarray) -> float:
    """The change in a train's potential since its last row, less its blame. Its own breakdowns are excused."""
    train, journey = scene.railway.trains[index], scene.journeys[index]
    potential = _final_penalty(scene, train) if is_last else journey.foreseen
    time_price = TIME_COST * scene.calls[train.target].arrival
    potential -= time_price
    change, time, blame, excused = 0.0, 0.0, 0.0, 0.0
    if journey.asked:
        change, time = potential - journey.potential, journey.time_price - time_price
        blame, excused = -blame_weight * journey.blame, journey.excused
    parts[0], parts[1] = (change - time) / REWARD_UNIT, time / REWARD_UNIT
    parts[2], parts[3] = blame / REWARD_UNIT, excused / REWARD_UNIT
    journey.potential, journey.time_price = potential, time_price
    journey.blame, journey.excused, journey.asked = 0.0, 0.0, True
    return (change + blame + excused) / REWARD_UNIT


@inline
def _final_penalty(scene: Scene, train: Record) -> float:
    episode, target = scene.railway.episode[0], scene.calls[train.target]
    target.arrival = episode.step if train.state == DONE else max(target.arrival, episode.step)
    total = 0.0
    for penalty in train.penalties:
        total += penalty
    return max(total, -episode.max_steps)


@inline
def foresee(scene: Scene, index: int) -> None:
    """Set a train's arrival times in `calls`, its penalty and its urgency, as if nothing more held it up."""
    train, journey = scene.railway.trains[index], scene.journeys[index]
    if journey.at == NONE:
        _foresee_from_origin(scene, train)
    else:
        _foresee_along_route(scene, train, journey)
    episode, total = scene.railway.episode[0], 0.0
    journey.urgency = TIME_COST
    for number in range(train.origin + 1, train.target + 1):
        call = scene.calls[number]
        if number < train.target and journey.at != NONE and call.visit == NONE:
            total -= episode.weights[STOP_MISSED]
            continue
        weight = episode.weights[LATE if number == train.target else STOP_LATE]
        lateness = call.arrival - scene.railway.stops[number].latest_arrival
        total -= weight * max(lateness, 0)
        if call.arrival > episode.step:
            journey.urgency += weight * min(max(1 + lateness / SAFE_SLACK, 0), 1)
    journey.foreseen = max(total, -episode.max_steps)


@inline
def _foresee_from_origin(scene: Scene, train: Record) -> None:
    start = scene.railway.episode[0].step
    for number in range(train.origin + 1, train.target + 1):
        call = scene.calls[number]
        call.arrival = start + call.running_time
        start = max(start, scene.railway.stops[number].earliest_departure - call.running_time - 1)


@inline
def _foresee_along_route(scene: Scene, train: Record, journey: Record) -> None:
    here, visit = scene.visits[journey.at], journey.at - 1
    time = time_to_leave(train, journey, here, scene.railway.episode[0])
    for number in range(train.origin + 1, train.target):
        call = scene.calls[number]
        if call.visit == NONE:
            continue
        if number - train.origin < here.stop:
            if call.visit == journey.at and here.halt_until != NONE and number - train.origin == here.stop - 1:
                call.arrival = train.entered
            continue
        time += (visit - call.visit) * journey.pace
        call.arrival = time // TICK
        time, visit = time_through(time, journey.pace, scene.visits[call.visit].halt_until), call.visit - 1
    scene.calls[train.target].arrival = (time + (visit - journey.berth - 1) * journey.pace) // TICK
