"""Trying a new route or a new place in the queues for one train, with all other plans as they are.

A draft follows the cheapest route and takes, in each block, the first gap between other trains that the rules of the
interlocking allow. Where it cannot wait long enough for a gap, it backs up: to the other exit of a switch, which is how
opposing trains come to meet in a station, or else to a later gap in the block before. It ends at the target, or as
soon as it is back in the train's present plan.
"""

import numpy as np

from wayside_envs.compiled import Record, inline
from wayside_envs.rail.distances import CELL_COST
from wayside_envs.rail.interlocking import leave_time, time_open, time_through, time_to_leave
from wayside_envs.rail.network import NOWHERE
from wayside_envs.rail.routing import best_goal, exit_towards
from wayside_envs.rail.scene import NONE, PAST, TICK, Scene
from wayside_envs.rail.state import has_platform

POLITE, PUSHING, FORCING = 2 * TICK, 40 * TICK, -PAST
"""By how much a draft may hold up the train behind it. Forcing knows no limit but safety."""
PUSH_REACH = 12
"""More than this many cells beyond the contested place, even a pushing train passes only those that come later."""
SIDESTEPS, LONGEST_SIDESTEP = 6, 40 * CELL_COST
"""How often a draft may try the other exit of a switch, and what that may add to its routing cost."""


@inline
def draft_route(scene: Scene, index: int, first_exit: int, stop: int, tolerance: int, contested: int) -> int:
    """Fill `scene.draft` from the train's cell on, and return the last place used, or NONE if there is no safe way.

    A train off the map starts from its origin, by the cheapest exit. `stop` is the one that it makes for. The
    draft does not end before the place `contested`.
    """
    draft, visits, journey = scene.draft, scene.visits, scene.journeys[index]
    train = scene.railway.trains[index]
    if not _begin(scene, index, first_exit, stop):
        return NONE
    if _is_at_target(scene, train, draft[0].node):
        return 0
    place, built, sidesteps = 1, 0, SIDESTEPS
    has_closures = scene.railway.episode[0].step < scene.railway.episode[0].all_open
    while True:
        before, step = draft[place - 1], draft[place]
        if place > built:
            built = place
            if place + 2 >= len(draft):
                return NONE
            _extend(scene, index, place, first_exit)
        ready = before.time if place == 1 else time_through(before.time, journey.pace, before.halt_until)
        if has_closures:
            ready = max(ready, time_open(scene.railway.episode[0], scene.railway.reopens, step.node))
        _find_gap(scene, index, place, ready, tolerance, place <= contested + PUSH_REACH or tolerance == FORCING)
        if before.behind != NONE and step.earliest >= visits[before.behind].enter:
            if sidesteps and (place > 1 or journey.at == NONE) and _sidestep(scene, index, place):
                built, sidesteps = place, sidesteps - 1
                continue
            if place == 1:
                return NONE
            if step.sidestep:  # it did not help, so the cheapest way is built again
                built = place - 1
            _next_gap(visits, before, index, journey.at)
            place -= 1
        elif _is_at_target(scene, train, step.node):
            step.rejoins = NONE
            return NONE if scene.railway.episode[0].full_service and train.origin + step.stop < train.target else place
        elif place >= contested and step.rejoins != NONE and step.earliest <= leave_time(visits, step.rejoins):
            return place if place + step.rejoins - journey.berth < len(draft) else NONE
        else:
            place += 1


@inline
def _begin(scene: Scene, index: int, first_exit: int, stop: int) -> bool:
    """The first place of a draft. Its `time`, unlike that of the others, is when the train could leave."""
    railway, journey, start = scene.railway, scene.journeys[index], scene.draft[0]
    train, episode = railway.trains[index], railway.episode[0]
    start.node = train.start if journey.at == NONE else train.node
    start.block, start.earliest = railway.nodes[start.node].block, PAST + 1
    start.ahead, start.behind = NONE, scene.first_visit[start.block]
    _pass_own_visits(scene.visits, start, index, NONE)
    if journey.at == NONE:
        if start.behind != NONE and scene.visits[start.behind].enter == PAST:
            return False
        start.stop, start.goal, _ = goal_from(scene, train, stop, start.node)
        _serve_stops(scene, train, start)
        start.time = time_through((episode.step + 1) * TICK, journey.pace, start.halt_until)
    else:
        start.stop, start.goal, _ = goal_from(scene, train, stop, first_exit)
        start.halt_until = scene.visits[journey.at].halt_until
        start.time = time_to_leave(train, journey, scene.visits[journey.at], episode)
    return start.goal != NONE


@inline
def goal_from(scene: Scene, train: Record, stop: int, node: int) -> tuple[int, int, int]:
    return best_goal(scene.railway.stops, scene.railway.platforms, scene.costs_to, scene.onward, train, stop, node)


@inline
def _serve_stops(scene: Scene, train: Record, step: Record) -> None:
    railway = scene.railway
    step.halt_until = NONE
    while train.origin + step.stop < train.target and railway.platforms[step.goal].node == step.node:
        departure = min(railway.stops[train.origin + step.stop].earliest_departure, railway.episode[0].max_steps)
        step.halt_until = max(step.halt_until, departure, 0)
        step.stop, step.goal, _ = goal_from(scene, train, step.stop + 1, step.node)


@inline
def _is_at_target(scene: Scene, train: Record, node: int) -> bool:
    railway = scene.railway
    return railway.is_platform[node] and has_platform(
        railway.stops, railway.platforms, train.target, train.target, node
    )


@inline
def _extend(scene: Scene, index: int, place: int, first_exit: int) -> None:
    railway, before, step = scene.railway, scene.draft[place - 1], scene.draft[place]
    if place == 1 and scene.journeys[index].at != NONE:
        step.node = first_exit
    else:
        step.node = exit_towards(railway.nodes, scene.costs_to, railway.platforms[before.goal].row, before.node)
    step.stop, step.goal, step.sidestep = before.stop, before.goal, False
    _arrive(scene, index, before, step)


@inline
def _sidestep(scene: Scene, index: int, place: int) -> bool:
    """Take the other exit into this place, if there is one that leads on at little more cost."""
    railway, before, step = scene.railway, scene.draft[place - 1], scene.draft[place]
    train, exits = railway.trains[index], railway.nodes[before.node].exits
    if step.sidestep or exits[1] == NOWHERE:
        return False
    other = exits[0] + exits[1] - step.node
    cheapest = scene.costs_to[railway.platforms[before.goal].row, before.node] + scene.onward[before.goal]
    stop, goal, cost = goal_from(scene, train, before.stop, other)
    if stop != before.stop or cost > cheapest + LONGEST_SIDESTEP:
        return False
    step.node, step.stop, step.goal, step.sidestep = other, stop, goal, True
    _arrive(scene, index, before, step)
    return True


@inline
def _arrive(scene: Scene, index: int, before: Record, step: Record) -> None:
    """No gap is safe before the train that was ahead in the last block, so the search begins behind that one."""
    step.block = scene.railway.nodes[step.node].block
    _serve_stops(scene, scene.railway.trains[index], step)
    step.ahead = NONE if before.ahead == NONE else _adjoining_visit(scene, before.ahead, step.block)
    step.behind = scene.first_visit[step.block] if step.ahead == NONE else scene.visits[step.ahead].behind
    _pass_own_visits(scene.visits, step, index, scene.journeys[index].at)


@inline
def _adjoining_visit(scene: Scene, visit: int, block: int) -> int:
    """The same train's visit just after or just before this one, if that is to the block."""
    journey = scene.journeys[scene.visits[visit].train]
    if visit - 1 > journey.berth and scene.visits[visit - 1].block == block:
        return visit - 1
    return visit + 1 if visit < journey.at and scene.visits[visit + 1].block == block else NONE


@inline
def _find_gap(scene: Scene, index: int, place: int, ready: int, tolerance: int, in_reach: bool) -> None:
    visits, journey = scene.visits, scene.journeys[index]
    before, step = scene.draft[place - 1], scene.draft[place]
    while True:
        opens = PAST if step.ahead == NONE else leave_time(visits, step.ahead)
        step.earliest, step.time = max(before.earliest, opens + 1), max(ready, opens + TICK)
        if step.behind == NONE:
            return
        follower = visits[step.behind]
        is_passed = before.behind != NONE and visits[before.behind].train == follower.train
        allowed = tolerance if is_passed or in_reach else POLITE
        if step.earliest < follower.enter and delay_behind(step, follower, journey.pace) <= allowed:
            return
        _next_gap(visits, step, index, journey.at)


@inline
def delay_behind(step: Record, follower: Record, pace: int) -> int:
    return time_through(step.time, pace, step.halt_until) + TICK - follower.enter


@inline
def _next_gap(visits: np.ndarray, step: Record, index: int, at: int) -> None:
    step.ahead, step.behind = step.behind, visits[step.behind].behind
    _pass_own_visits(visits, step, index, at)


@inline
def _pass_own_visits(visits: np.ndarray, step: Record, index: int, at: int) -> None:
    step.rejoins = NONE
    while step.behind != NONE and visits[step.behind].train == index:
        own = visits[step.behind]
        if step.behind < at and (own.node, own.stop, own.halt_until) == (step.node, step.stop, step.halt_until):
            step.rejoins = step.behind
        step.behind = own.behind
