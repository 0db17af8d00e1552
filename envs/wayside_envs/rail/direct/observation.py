"""What a train sees along each way on: who comes towards it, and whether there is room to let them pass.

Every train is taken to follow its cheapest route. One that comes the other way *claims* the cells of this train's way
that it will run through. The cells before those are a *refuge*, in which this train can wait for it.
"""

from typing import Any

import numpy as np

from wayside_envs.batch import Table
from wayside_envs.compiled import Record, entry, inline, kernel
from wayside_envs.contract import CHOOSING
from wayside_envs.rail.direct.driving import goal_from, next_on_route
from wayside_envs.rail.direct.scene import ACTIONS, Scene
from wayside_envs.rail.direct.traffic import against, bid_for, next_section, withdraw_bids
from wayside_envs.rail.distances import CELL_COST
from wayside_envs.rail.network import DO_NOTHING, NOWHERE, STOP
from wayside_envs.rail.observation import BRIEF, LONG, SHORT, squash
from wayside_envs.rail.routing import entry_cost
from wayside_envs.rail.scene import NONE
from wayside_envs.rail.state import MOVING, NOBODY

TRAIN_FEATURES = (
    *("off_map", "at_platform", "early", "speed", "moving", "time_to_go", "slack", "time_to_spare", "stops_to_go"),
    *("waited", "holding_up", "on_junction", "at_switch", "traffic", "exposed"),
)
WAY_FEATURES = (
    *("moves", "detour", "wrong_side", "occupied", "head_on", "claimed", "in_the_way", "refuge", "opposing"),
    *("opposing_near", "opposing_down", "own_forks", "its_forks", "rival_first", "rival_second", "ahead"),
    *("ahead_near", "ahead_down", "ahead_waited", "deadlock_near", "closed"),
    *("section", "section_opposed", "section_rival", "section_traffic", "room", "contested", "stalled"),
)
MOVES, DETOUR, WRONG_SIDE, OCCUPIED, HEAD_ON, CLAIMED, IN_THE_WAY, REFUGE, OPPOSING, OPPOSING_NEAR = range(10)
OPPOSING_DOWN, OWN_FORKS, ITS_FORKS, RIVAL_FIRST, RIVAL_SECOND, AHEAD, AHEAD_NEAR, AHEAD_DOWN = range(10, 18)
AHEAD_WAITED, DEADLOCK_NEAR, CLOSED = range(18, 21)
SECTION, SECTION_OPPOSED, SECTION_RIVAL, SECTION_TRAFFIC, ROOM, CONTESTED, STALLED = range(21, 28)
FEATURES = (*TRAIN_FEATURES, *(f"best.{feature}" for feature in WAY_FEATURES))
ENTITY_FEATURES = (
    *("on_best_way", "near", "opposing", "entering", "goes_first", "claims_next_cell", "refuge", "speed", "moving"),
    *("down", "waited", "deadlocked", "slack"),
)
BEST, COMMON, WAY_SIZE, ACTION_COUNT = len(TRAIN_FEATURES), len(FEATURES), len(WAY_FEATURES), len(ACTIONS)
SIZE = COMMON + ACTION_COUNT * WAY_SIZE
ENTITIES, ON_BEST_WAY = 8, 5
"""The most trains that a row lists, and how many of those places are for the cheapest way."""
SIGHT = 120
"""Cells of each way that a train looks along."""


@entry
def observe(scenes: Any, table: Table, rows: int) -> None:
    """Fill in the observations and entities of the rows that the scenes have just stopped at."""
    table.observation[:rows], table.entity_mask[:rows] = 0, False
    first = 0
    while first < rows:
        end = first + 1
        while end < rows and table.scene[end] == table.scene[first]:
            end += 1
        _observe_scene(scenes[table.scene[first]], table, first, end)
        first = end


@kernel
def _observe_scene(scene: Scene, table: Table, first: int, end: int) -> None:
    nodes, journeys = scene.railway.nodes, scene.journeys
    committed = scene.control[0].marked
    for row in range(first, end):
        journey = journeys[table.agent[row]]
        if table.status[row] == CHOOSING and journey.beyond != NOWHERE:
            resource = nodes[journey.beyond].resource
            journey.next_entrant, scene.first_entrant[resource] = scene.first_entrant[resource], table.agent[row]
    for row in range(first, end):
        if table.status[row] == CHOOSING:
            _describe_train(scene, table.agent[row], table.observation[row])
            _describe_ways(scene, table.agent[row], table.observation[row], table.entities[row], table.entity_mask[row])
    for row in range(first, end):
        if journeys[table.agent[row]].beyond != NOWHERE:
            scene.first_entrant[nodes[journeys[table.agent[row]].beyond].resource] = NOBODY
    withdraw_bids(scene, committed)


@inline
def _describe_train(scene: Scene, index: int, out: np.ndarray) -> None:
    railway, episode = scene.railway, scene.railway.episode[0]
    train, journey = railway.trains[index], scene.journeys[index]
    out[0] = train.node == NOWHERE
    if journey.calling != NONE:
        out[1] = not journey.halted
        out[2] = squash(max(railway.stops[journey.calling].earliest_departure - episode.step - 1, 0), BRIEF)
    out[3], out[4] = train.top_speed / train.speed_unit, train.state == MOVING
    out[5] = squash(journey.arrival - episode.step, LONG)
    out[6] = squash(railway.stops[train.target].latest_arrival - journey.arrival, SHORT)
    out[7] = squash(episode.max_steps - journey.arrival, LONG)
    out[8] = squash(train.target - train.origin - journey.stop, 1.0)
    out[9], out[10] = squash(journey.waited, BRIEF), squash(journey.holding_up, 1.0)
    if train.node != NOWHERE:
        out[11] = scene.is_junction[railway.nodes[train.node].resource]
        out[12] = railway.nodes[train.node].exits[1] != NOWHERE
    out[13] = squash(100 * episode.active / len(railway.holder), 2.0)
    out[14] = journey.is_exposed


@inline
def _describe_ways(scene: Scene, index: int, out: np.ndarray, entities: np.ndarray, listed: np.ndarray) -> None:
    """Each action gets the values of the way that it takes, or zeros if the train would not move on."""
    train, best = scene.railway.trains[index], scene.journeys[index].beyond
    here = scene.railway.nodes[train.start if train.node == NOWHERE else train.node]
    may_bid = not scene.journeys[index].is_exposed
    for way in range(1 if train.node == NOWHERE else 2):
        node = here.exits[0] + here.exits[1] - best if way else best
        if node == NOWHERE:
            continue
        start = BEST if node == best else COMMON + STOP * WAY_SIZE  # borrowed, since stopping takes no way
        seen = out[start : start + WAY_SIZE]
        first, end = (0, ON_BEST_WAY) if node == best else (ON_BEST_WAY, ENTITIES)
        section = _look_along(scene, index, node, seen, entities[first:end], listed[first:end])
        if may_bid and is_free(seen):
            may_bid = False
            bid_for(scene, section)
        for action in range(STOP):
            leads_there = here.after[action] == node or (train.node == NOWHERE and here.after[action] != NOWHERE)
            if leads_there and (action != DO_NOTHING or train.state == MOVING):
                for feature in range(WAY_SIZE):
                    out[COMMON + action * WAY_SIZE + feature] = seen[feature]
    for feature in range(COMMON + STOP * WAY_SIZE, SIZE):
        out[feature] = 0


@inline
def _look_along(scene: Scene, index: int, node: int, out: np.ndarray, entities: np.ndarray, listed: np.ndarray) -> int:
    """Returns the length of the first section."""
    railway, journey, route = scene.railway, scene.journeys[index], scene.route
    train, is_best, now = railway.trains[index], node == journey.beyond, railway.episode[0].step
    length = _lay_route(scene, train, journey, node)
    out[MOVES], out[WRONG_SIDE], out[REFUGE] = 1, railway.nodes[node].wrong_side, 2
    out[OCCUPIED] = railway.holder[route[1].resource] != NOBODY
    if not is_best:
        more = _cost_by(scene, train, journey, node) - _cost_by(scene, train, journey, journey.beyond)
        out[DETOUR] = squash(more / CELL_COST, BRIEF)
    ahead, opposing, claims, count, contested = 0, 0, 0, 0, 0
    for place in range(1, length):
        contested += against(scene, route[place].node).routes > 0
        if now < railway.episode[0].all_open:
            out[CLOSED] = max(out[CLOSED], squash(max(railway.reopens[route[place].node] - now - place, 0), SHORT))
        other = railway.holder[route[place].resource]
        entering = other == NOBODY
        if entering:
            other = _rival(scene, index, place)
        if other == NOBODY:
            continue
        reach, forks = _claim(scene, other, entering, place)
        refuge, near = route[max(reach - 1, 0)].room - ahead, _nearness(place)
        goes_first = _goes_first(railway.trains, other, index)
        if entering:
            out[RIVAL_FIRST if goes_first else RIVAL_SECOND] = 1
        elif reach < place:
            if opposing == 0:
                _note_first_opposing(railway.trains[other], near, route[place].forks, forks, out)
            opposing, claims = opposing + 1, claims + (reach <= 1)
            out[IN_THE_WAY] = max(out[IN_THE_WAY], reach == 0)
            out[REFUGE] = min(out[REFUGE], squash(refuge, 1.0))
        else:
            if ahead == 0:
                out[AHEAD_NEAR], out[AHEAD_DOWN] = near, squash(railway.trains[other].down, SHORT)
                out[AHEAD_WAITED] = squash(scene.journeys[other].waited, BRIEF)
            ahead += 1
        if not entering:
            out[STALLED] = max(out[STALLED], squash(scene.journeys[other].waited, SHORT))
        if scene.journeys[other].deadlocked:
            out[DEADLOCK_NEAR] = max(out[DEADLOCK_NEAR], 1 + near)
        if count < len(listed):
            entity, listed[count] = entities[count], True
            entity[0], entity[1], entity[2], entity[3], entity[4] = is_best, near, reach < place, entering, goes_first
            entity[5], entity[6] = reach <= 1, squash(refuge, 1.0)
            _describe_other(scene, other, entity)
            count += 1
    out[CLAIMED], out[OPPOSING], out[AHEAD] = squash(claims, 1 / 3), squash(opposing, 1.0), squash(ahead, 1.0)
    for place in range(train.node == NOWHERE, length):
        scene.place_on_route[route[place].resource] = NONE
    out[CONTESTED] = squash(contested, SHORT)
    return _describe_section(scene, index, length, out)


@inline
def _describe_section(scene: Scene, index: int, length: int, out: np.ndarray) -> int:
    section = next_section(scene, index, length)
    out[SECTION], out[SECTION_TRAFFIC] = squash(section.length, BRIEF), squash(section.traffic, 1.0)
    out[SECTION_OPPOSED] = 1 + _nearness(section.first_opposed) if section.first_opposed else 0
    out[SECTION_RIVAL], out[ROOM] = section.has_rival, squash(section.room, 1 / 3)
    return section.length


@inline
def is_free(way: np.ndarray) -> bool:
    return way[SECTION_OPPOSED] + way[SECTION_RIVAL] == 0 and way[ROOM] > 0


@inline
def _nearness(place: int) -> float:
    return 10 / (9 + place)


@inline
def _cost_by(scene: Scene, train: Record, journey: Record, node: int) -> int:
    return entry_cost(scene.railway.nodes[node]) + goal_from(scene, train, journey.stop, node)[2]


@inline
def _lay_route(scene: Scene, train: Record, journey: Record, node: int) -> int:
    """Fill `route` and `place_on_route`, up to the target or a cell that it has passed already. Returns its length."""
    nodes, route, length, forks = scene.railway.nodes, scene.route, 1, 0
    if train.node != NOWHERE:
        route[0].resource = nodes[train.node].resource
        scene.place_on_route[route[0].resource] = 0
    stop, goal, _ = goal_from(scene, train, journey.stop, node)
    while node != NOWHERE and length < len(route) and scene.place_on_route[nodes[node].resource] == NONE:
        waypoint, resource = route[length], nodes[node].resource
        waypoint.resource, waypoint.forks, scene.place_on_route[resource] = resource, forks, length
        waypoint.node = node
        waypoint.room = route[length - 1].room + (not scene.is_junction[resource])
        length, forks = length + 1, forks + (nodes[node].exits[1] != NOWHERE)
        stop, goal, node = next_on_route(scene, train, stop, goal, node)
    return length


@inline
def _claim(scene: Scene, other: int, entering: bool, place: int) -> tuple[int, int]:
    """How far back along the route a train at this place will come, and the switches at which it could turn off."""
    train, journey, nodes, forks = scene.railway.trains[other], scene.journeys[other], scene.railway.nodes, 0
    stop, goal, node = journey.stop, journey.goal, journey.beyond if entering else train.node
    while place > 0:
        forks += nodes[node].exits[1] != NOWHERE
        stop, goal, node = next_on_route(scene, train, stop, goal, node)
        if node == NOWHERE or scene.place_on_route[nodes[node].resource] != place - 1:
            break
        place -= 1
    return place, forks


@inline
def _rival(scene: Scene, index: int, place: int) -> int:
    """The foremost train that is choosing now whether to join the route here, and would then claim its first cell."""
    trains, rival, other = scene.railway.trains, NOBODY, scene.first_entrant[scene.route[place].resource]
    while other != NOBODY:
        node = trains[other].node
        is_outside = node == NOWHERE or scene.place_on_route[scene.railway.nodes[node].resource] == NONE
        is_foremost = other != index and (rival == NOBODY or _goes_first(trains, other, rival))
        if is_outside and is_foremost and _claim(scene, other, True, place)[0] <= 1:
            rival = other
        other = scene.journeys[other].next_entrant
    return rival


@inline
def _goes_first(trains: np.ndarray, one: int, other: int) -> bool:
    """An order on which two trains agree, so that they need not both go or both wait. Nothing enforces it."""
    off_map, other_off_map = trains[one].node == NOWHERE, trains[other].node == NOWHERE
    return one < other if off_map == other_off_map else other_off_map


@inline
def _note_first_opposing(other: Record, near: float, own_forks: int, its_forks: int, out: np.ndarray) -> None:
    out[OPPOSING_NEAR], out[OPPOSING_DOWN] = near, squash(other.down, SHORT)
    out[OWN_FORKS], out[ITS_FORKS] = squash(own_forks, 1 / 3), squash(its_forks, 1 / 3)
    out[HEAD_ON] = own_forks + its_forks == 0


@inline
def _describe_other(scene: Scene, other: int, out: np.ndarray) -> None:
    train, journey = scene.railway.trains[other], scene.journeys[other]
    out[7], out[8], out[9] = train.top_speed / train.speed_unit, train.state == MOVING, squash(train.down, SHORT)
    out[10], out[11] = squash(journey.waited, BRIEF), journey.deadlocked
    out[12] = squash(scene.railway.stops[train.target].latest_arrival - journey.arrival, SHORT)
