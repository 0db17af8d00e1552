"""Where each train is heading, when it has a choice, and what it does between choices."""

import numpy as np

from wayside_envs.compiled import Record, inline
from wayside_envs.rail.choices import may_depart
from wayside_envs.rail.direct.scene import Scene
from wayside_envs.rail.interlocking import action_towards, at_exit
from wayside_envs.rail.network import DO_NOTHING, FORWARD, NOWHERE, STOP
from wayside_envs.rail.routing import best_goal, exit_towards
from wayside_envs.rail.scene import NONE
from wayside_envs.rail.state import COLLISION, MOVING, NOBODY, STOPPED, has_platform, is_closed

MOST_PATIENCE, MOST_PATIENCE_OFF_MAP = 8, 16
"""A train that waits is asked again after one step at first, and in the end after this many."""


@inline
def goal_from(scene: Scene, train: Record, stop: int, node: int) -> tuple[int, int, int]:
    return best_goal(scene.railway.stops, scene.railway.platforms, scene.costs_to, scene.onward, train, stop, node)


@inline
def next_on_route(scene: Scene, train: Record, stop: int, goal: int, node: int) -> tuple[int, int, int]:
    """One cell along the cheapest route: the stop and platform to make for, and the node, or NOWHERE at its end."""
    railway = scene.railway
    while goal != NONE and railway.platforms[goal].node == node:
        if train.origin + stop == train.target:
            return stop, NONE, NOWHERE
        stop, goal, _ = goal_from(scene, train, stop + 1, node)
    if goal == NONE:
        return stop, NONE, railway.nodes[node].exits[0]
    return stop, goal, exit_towards(railway.nodes, scene.costs_to, railway.platforms[goal].row, node)


@inline
def follow(scene: Scene, index: int) -> None:
    """Bring a journey up to date with what its train did in the last step."""
    railway, train, journey = scene.railway, scene.railway.trains[index], scene.journeys[index]
    if train.node != journey.node:
        node = train.start if train.node == NOWHERE else train.node
        journey.is_counted &= train.node == journey.beyond
        journey.node, journey.calling, journey.halted, journey.waited, journey.ask_at = train.node, NONE, False, 0, 0
        while train.node != NOWHERE and train.origin + journey.stop < train.target:
            number = train.origin + journey.stop
            if not has_platform(railway.stops, railway.platforms, number, number, node):
                break
            journey.calling, journey.stop = number, journey.stop + 1
        journey.stop, journey.goal, _ = goal_from(scene, train, journey.stop, node)
        beyond = next_on_route(scene, train, journey.stop, journey.goal, node)[2]
        if beyond == NOWHERE:
            beyond = railway.nodes[node].exits[0]
        journey.beyond = node if train.node == NOWHERE else beyond
    elif train.down == 0:
        journey.waited += train.state != MOVING
    journey.halted |= train.state == STOPPED
    journey.holding_up, journey.waits_for = 0, holder_of(scene, journey.beyond)


@inline
def holder_of(scene: Scene, node: int) -> int:
    return NOBODY if node == NOWHERE else scene.railway.holder[scene.railway.nodes[node].resource]


@inline
def drive(scene: Scene, index: int, always: bool) -> bool:
    """Set what a train does in the next step unless it is told otherwise. Returns whether it is to be asked."""
    train, journey, now = scene.railway.trains[index], scene.journeys[index], scene.railway.episode[0].step
    if train.node == NOWHERE:
        train.action = DO_NOTHING  # a repaired train would enter the map on STOP
        if train.down > 0 or not may_depart(train, now):
            return False
        exits = scene.railway.nodes[train.start].exits
        is_open = _is_open(scene, train.start) and (_is_open(scene, exits[0]) or _is_open(scene, exits[1]))
        can_enter = is_open and journey.waits_for == NOBODY
        return always or (can_enter and _is_time_to_ask(journey, now, MOST_PATIENCE_OFF_MAP))
    train.action = STOP
    if train.down > 0 or journey.deadlocked:
        return False
    if always:
        return True
    here = scene.railway.nodes[train.node]
    if journey.beyond == NOWHERE or _must_pull_away(scene, train, here):
        return False
    beyond = journey.beyond if _is_open(scene, journey.beyond) else here.exits[0] + here.exits[1] - journey.beyond
    if not (_is_open(scene, train.node) and _is_open(scene, beyond)):
        return False
    if at_exit(train):
        at_junction = here.exits[1] != NOWHERE or scene.is_junction[scene.railway.nodes[journey.beyond].resource]
        if at_junction or journey.calling != NONE:
            has_way = _may_be_free(scene, here.exits[0]) or _may_be_free(scene, here.exits[1])
            return has_way and _is_time_to_ask(journey, now, MOST_PATIENCE)
        if journey.waits_for != NOBODY and scene.railway.episode[0].weights[COLLISION] > 0:
            return False
    train.action = action_towards(here, beyond)
    return False


@inline
def _is_time_to_ask(journey: Record, now: int, most_patience: int) -> bool:
    if now < journey.ask_at:
        return False
    journey.ask_at = now + min(1 + journey.waited // 4, most_patience)
    return True


@inline
def _must_pull_away(scene: Scene, train: Record, here: Record) -> bool:
    """A train that rolls below its top speed gains speed only on straight track, or from a standstill."""
    if train.state != MOVING or train.speed == train.top_speed:
        return False
    is_straight = here.exits[1] == NOWHERE and scene.railway.nodes[here.exits[0]].heading % 2 == here.heading % 2
    return not is_straight and (here.after[STOP] != NOWHERE or train.speed == 0)


@inline
def _is_open(scene: Scene, node: int) -> bool:
    return node != NOWHERE and not is_closed(scene.railway, node, scene.railway.episode[0].step + 1)


@inline
def _may_be_free(scene: Scene, node: int) -> bool:
    holder = holder_of(scene, node)
    return _is_open(scene, node) and (holder == NOBODY or scene.railway.trains[holder].state == MOVING)


@inline
def allow(scene: Scene, index: int, always: bool, mask: np.ndarray) -> None:
    """One action for each open way on and one to wait, or else all five."""
    train = scene.railway.trains[index]
    for action in range(len(mask)):
        mask[action] = always or action == train.action
    here = scene.railway.nodes[train.start if train.node == NOWHERE else train.node]
    if train.node == NOWHERE and _is_open(scene, here.after[FORWARD]):
        mask[FORWARD] = True
        return
    for way in range(2):
        if _is_open(scene, here.exits[way]):
            mask[action_towards(here, here.exits[way])] = True
