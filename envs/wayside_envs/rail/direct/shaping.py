"""The reward for learning: Flatland's penalties, paid as soon as they can be foreseen, and prices for failing."""

import numpy as np

from wayside_envs.compiled import Record, inline, kernel
from wayside_envs.rail.direct.scene import Scene
from wayside_envs.rail.network import NOWHERE
from wayside_envs.rail.reward import best_call, running_time
from wayside_envs.rail.scene import NONE
from wayside_envs.rail.shaping import TIME_COST
from wayside_envs.rail.state import CANCELLED, COLLISION, DONE, LATE, NOT_ARRIVED, STOP_LATE, STOP_MISSED, UNSEEN

REWARD_PARTS = ("penalty", "time", "unfinished", "blame")
REWARD_UNIT = 100.0
UNFINISHED = 100.0
"""The price of not arriving. Without it, a policy that still deadlocks learns to keep all trains off the map."""
DEADLOCK, OBSTRUCTION = 50.0, 0.5
"""These stand for what other trains lose: by a deadlock, and in each step for which a train stands outside a haven."""


@kernel
def take_reward(scene: Scene, index: int, blame_weight: float, parts: np.ndarray) -> float:
    """The change since a train's last row. Over an episode, its `penalty` parts add up to its penalty."""
    train, journey, episode = scene.railway.trains[index], scene.journeys[index], scene.railway.episode[0]
    arrival, penalty = journey.arrival, 0.0
    if train.state == DONE or episode.over:
        journey.arrival = episode.step if train.state == DONE else max(arrival, episode.step)
        for part in train.penalties:
            penalty += part
    else:
        penalty = train.penalties[COLLISION] + _past_calls(scene, train, journey) + _foresee(scene, train, journey)
    penalty = max(penalty, -episode.max_steps)
    parts[0] = (penalty - journey.foreseen) / REWARD_UNIT
    parts[1] = journey.asked * TIME_COST * (arrival - journey.arrival) / REWARD_UNIT
    parts[2] = -UNFINISHED * (journey.ended and train.state != DONE) / REWARD_UNIT
    blocked = journey.obstructed + journey.deadlocked * (episode.max_steps - episode.step)
    parts[3] = -blame_weight * (DEADLOCK * journey.deadlocked + OBSTRUCTION * blocked) / REWARD_UNIT
    journey.foreseen, journey.asked, journey.obstructed = penalty, True, 0
    return parts[0] + parts[1] + parts[2] + parts[3]


@inline
def _past_calls(scene: Scene, train: Record, journey: Record) -> float:
    """Of the stops that a train has left behind or is at. For a deadlocked train, that is all of them."""
    railway, weights, total = scene.railway, scene.railway.episode[0].weights, 0.0
    for number in range(train.origin + 1, train.target if journey.deadlocked else train.origin + journey.stop):
        if number == journey.calling and train.entered != UNSEEN:
            total += weights[STOP_LATE] * min(railway.stops[number].latest_arrival - train.entered, 0)
        else:
            late, early = best_call(railway.stops[number], railway.platforms)
            total += -weights[STOP_MISSED] if late == -np.inf else late + early
    return total


@inline
def _foresee(scene: Scene, train: Record, journey: Record) -> float:
    """Set a train's arrival, and return the penalties still to come, as if nothing more held it up."""
    railway, episode, stops = scene.railway, scene.railway.episode[0], scene.railway.stops
    weights, due = episode.weights, stops[train.target].latest_arrival
    straight_there = running_time(train, stops[train.target], railway.platforms, railway.cells_to)
    if journey.deadlocked or journey.goal == NONE:
        journey.arrival = episode.max_steps + straight_there
        return -max(weights[NOT_ARRIVED], journey.arrival - due) * (train.node != NOWHERE)
    off_map, total = train.node == NOWHERE, 0.0
    cells = railway.cells_to[railway.platforms[journey.goal].row, train.start if off_map else train.node]
    time = episode.step + train.down + off_map + (cells * train.speed_unit - train.distance) // train.top_speed
    for number in range(train.origin + journey.stop, train.target):
        total -= weights[STOP_LATE] * max(time - stops[number].latest_arrival, 0)
        leg = max(scene.running_times[number + 1] - scene.running_times[number], 0)
        time = max(time, stops[number].earliest_departure - 1) + leg
    journey.arrival = time
    total -= weights[LATE] * max(time - due, 0)
    return max(total, -weights[CANCELLED] * straight_there) if off_map else total
