"""Trying a new route or a new place in the queues for one train, with all other plans as they are.

A draft follows the cheapest route and takes, in each block, the first gap between other trains that the rules of the
interlocking allow. Where it cannot wait long enough for a gap, it takes a later one in the block before. It ends at the
target, or as soon as it is back in the train's present plan.
"""

import numpy as np

from wayside_envs.compiled import Record, inline, kernel
from wayside_envs.rail.interlocking import enqueue, leave_time, time_through, time_to_leave, withdraw
from wayside_envs.rail.routing import best_goal, exit_towards
from wayside_envs.rail.scene import NONE, PAST, TICK, Scene
from wayside_envs.rail.state import has_platform

POLITE, PUSHING, FORCING = 2 * TICK, 40 * TICK, -PAST
"""By how much a draft may hold up the train behind it. Forcing knows no limit but safety."""
PUSH_REACH = 12
"""More than this many cells beyond the contested place, even a pushing train passes only those that it gets to first."""


@kernel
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
    place, built = 1, 0
    while True:
        before, step = draft[place - 1], draft[place]
        if place > built:
            built = place
            if place + 2 >= len(draft):
                return NONE
            _extend(scene, index, place, first_exit)
        ready = before.time if place == 1 else time_through(before.time, journey.pace, before.halt_until)
        _find_gap(scene, index, place, ready, tolerance, place <= contested + PUSH_REACH or tolerance == FORCING)
        if before.behind != NONE and step.earliest >= visits[before.behind].enter:
            if place == 1:
                return NONE
            _next_gap(visits, before, index, journey.at)
            place -= 1
        elif _is_at_target(scene, train, step.node):
            step.rejoins = NONE
            return place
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
    _first_gap(scene.visits, scene.first_visit, start, index, NONE)
    if journey.at == NONE:
        if start.behind != NONE and scene.visits[start.behind].enter == PAST:
            return False
        _aim(scene, train, start, stop, start.node)
        _serve_stops(scene, train, start)
        start.time = time_through((episode.step + 1) * TICK, journey.pace, start.halt_until)
    else:
        _aim(scene, train, start, stop, first_exit)
        start.halt_until = scene.visits[journey.at].halt_until
        start.time = time_to_leave(train, journey, scene.visits[journey.at], episode)
    return start.goal != NONE


@inline
def _aim(scene: Scene, train: Record, step: Record, stop: int, node: int) -> None:
    railway = scene.railway
    step.stop, step.goal, _ = best_goal(
        railway.stops, railway.platforms, scene.costs_to, scene.onward, train, stop, node
    )


@inline
def _serve_stops(scene: Scene, train: Record, step: Record) -> None:
    railway = scene.railway
    step.halt_until = NONE
    while train.origin + step.stop < train.target and railway.platforms[step.goal].node == step.node:
        departure = min(railway.stops[train.origin + step.stop].earliest_departure, railway.episode[0].max_steps)
        step.halt_until = max(step.halt_until, departure, 0)
        _aim(scene, train, step, step.stop + 1, step.node)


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
    step.block, step.stop, step.goal = railway.nodes[step.node].block, before.stop, before.goal
    _serve_stops(scene, railway.trains[index], step)
    _first_gap(scene.visits, scene.first_visit, step, index, scene.journeys[index].at)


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
def _first_gap(visits: np.ndarray, first_visit: np.ndarray, step: Record, index: int, at: int) -> None:
    step.ahead, step.behind = NONE, first_visit[step.block]
    _pass_own_visits(visits, step, index, at)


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


@kernel
def adopt_draft(scene: Scene, index: int, last: int) -> None:
    """Make the draft the train's plan."""
    draft, visits, journey = scene.draft, scene.visits, scene.journeys[index]
    train = scene.railway.trains[index]
    first_open_stop = 1 if journey.at == NONE else visits[journey.at].stop
    end = _make_room(scene, journey, draft[last].rejoins)
    time = _latest_leave(visits, draft[last]) if draft[last].rejoins == NONE else leave_time(visits, end)
    for place in range(last, -1, -1):
        step, visit = draft[place], visits[end + last - place]
        time = min(time, step.time, _latest_leave(visits, draft[place - 1])) if place else PAST
        visit.enter = time
        if place < last or step.rejoins == NONE:
            visit.node, visit.block, visit.halt_until = step.node, step.block, step.halt_until
            visit.train, visit.stop, visit.released = index, step.stop, False
            enqueue(visits, scene.first_visit, end + last - place, step.ahead)
    visits[journey.berth].enter, visits[journey.berth].released = visits[journey.berth + 1].enter, False
    journey.at = end + last
    _note_calls(scene, train, journey.at, first_open_stop, last)
    scene.control[0].stale = True


@inline
def _latest_leave(visits: np.ndarray, step: Record) -> int:
    """A train that pushes is planned as if it ran faster than it can, until the times are next updated."""
    return -PAST if step.behind == NONE else visits[step.behind].enter - 1


@inline
def _make_room(scene: Scene, journey: Record, rejoins: int) -> int:
    """Clear the part of the plan that the draft replaces, and say where the draft's last place goes."""
    if journey.at == NONE:
        scene.control[0].spare_berths -= 1
        journey.berth = journey.at = scene.berths[scene.control[0].spare_berths]
    withdraw(scene.visits, scene.first_visit, journey.at, journey.berth if rejoins == NONE else rejoins)
    return journey.berth + 1 if rejoins == NONE else rejoins


@inline
def _note_calls(scene: Scene, train: Record, at: int, stop: int, last: int) -> None:
    railway = scene.railway
    for place in range(last + 1):
        step = scene.draft[place]
        while stop < step.stop:
            number = train.origin + stop
            served = step.halt_until != NONE and has_platform(
                railway.stops, railway.platforms, number, number, step.node
            )
            scene.calls[number].visit = at - place if served else NONE
            stop += 1
    if scene.draft[last].rejoins == NONE:
        for number in range(train.origin + stop, train.target):
            scene.calls[number].visit = NONE
