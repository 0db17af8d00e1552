"""The safety layer: every train on the map holds a route to its target, and every block a queue of visits.

Only the head of a queue may enter its block. Each visit has a planned time, and two rules always hold: along a route
the times never fall, and in a queue a train enters strictly after another has left. So no trains can wait for each
other in a circle: the one with the earliest next visit can always move. The times are kept close to what will really
happen, which makes them a forecast, but safety rests on their order alone and so survives any delay.
"""

import numpy as np

from wayside_envs.compiled import Record, inline, kernel
from wayside_envs.rail.network import DO_NOTHING, FORWARD, LEFT, NOWHERE, RIGHT, STOP
from wayside_envs.rail.scene import NONE, PAST, TICK, Scene
from wayside_envs.rail.state import DONE, MOVING, STOPPED, is_closed


@inline
def leave_time(visits: np.ndarray, visit: int) -> int:
    return visits[visit - 1].enter


@inline
def first_in_line(scene: Scene, journey: Record) -> Record:
    """The visit at the head of the queue for the train's next block. Its signal is green if that is its own."""
    return scene.visits[scene.first_visit[scene.visits[journey.at - 1].block]]


@inline
def at_exit(train: Record) -> bool:
    return train.distance + train.top_speed >= train.speed_unit


@inline
def must_halt(visit: Record, journey: Record) -> bool:
    return visit.halt_until != NONE and not journey.halted


@inline
def flatland_action(scene: Scene, index: int) -> int:
    """What keeps a train to its plan. It brakes by itself before anything can force it to."""
    train, journey = scene.railway.trains[index], scene.journeys[index]
    if journey.at == NONE:
        return DO_NOTHING
    here = scene.visits[journey.at]
    node = scene.railway.nodes[here.node]
    brakes_for_free = node.after[STOP] != NOWHERE or train.speed == 0
    if train.node != NOWHERE and brakes_for_free:
        if must_halt(here, journey) or (train.state == MOVING and train.speed < train.top_speed):
            return STOP  # only pulling away brings a train to full speed everywhere
        is_early = scene.railway.episode[0].step + 1 < here.halt_until
        if at_exit(train) and (is_early or first_in_line(scene, journey).train != index):
            return STOP
    beyond = node.exits[0] if journey.at == journey.berth + 1 else scene.visits[journey.at - 1].node
    return action_towards(node, beyond)


@kernel
def brake_for_closures(scene: Scene) -> None:
    """Overrule the actions that `flatland_action` has given the active trains."""
    for index in scene.railway.active[: scene.railway.episode[0].active]:
        train, journey = scene.railway.trains[index], scene.journeys[index]
        if journey.at != NONE and _meets_closure(scene, journey):
            train.action = DO_NOTHING if train.node == NOWHERE else STOP


@inline
def _meets_closure(scene: Scene, journey: Record) -> bool:
    """Whether the train's cell or the next is closed, or the one beyond a switch on which it could not brake."""
    railway, closed = scene.railway, False
    for visit in range(journey.at, max(journey.at - 3, journey.berth), -1):
        closed |= is_closed(railway, scene.visits[visit].node, railway.episode[0].step + 1)
        if visit < journey.at and railway.nodes[scene.visits[visit].node].after[STOP] != NOWHERE:
            break
    return closed


@inline
def time_open(episode: Record, reopens: np.ndarray, node: int) -> int:
    """No train is planned to enter a node before this time."""
    return reopens[node] * TICK if episode.step < episode.all_open and node != NOWHERE else PAST


@inline
def action_towards(node: Record, beyond: int) -> int:
    return FORWARD if node.after[FORWARD] == beyond else LEFT if node.after[LEFT] == beyond else RIGHT


@inline
def follow_step(scene: Scene, index: int) -> None:
    """Bring a train's route up to date with what it did in the last step."""
    train, journey = scene.railway.trains[index], scene.journeys[index]
    if journey.at == NONE:
        return
    if train.node == NOWHERE:  # it has arrived, or broke down as it was about to enter
        withdraw(scene.visits, scene.first_visit, journey.at, journey.berth)
        scene.berths[scene.control[0].spare_berths] = journey.berth
        scene.control[0].spare_berths += 1
        scene.control[0].stale |= train.state != DONE
        journey.at = NONE
        return
    if train.node != scene.visits[journey.at].node:
        scene.first_visit[scene.visits[journey.at].block] = scene.visits[journey.at].behind
        journey.at -= 1
        scene.visits[journey.at].enter = PAST
        journey.halted, journey.waited, journey.ask_at = False, 0, 0
    journey.halted |= train.state == STOPPED
    scene.control[0].stale |= train.down > 0


@kernel
def withdraw(visits: np.ndarray, first_visit: np.ndarray, start: int, end: int) -> None:
    """Take a part of a route out of its queues, from the visit `start` up to but without `end`."""
    for visit in range(start, end, -1):
        block = visits[visit].block
        ahead = first_visit[block]
        if ahead == visit:
            first_visit[block] = visits[visit].behind
        else:
            while visits[ahead].behind != visit:
                ahead = visits[ahead].behind
            visits[ahead].behind = visits[visit].behind


@inline
def enqueue(visits: np.ndarray, first_visit: np.ndarray, visit: int, ahead: int) -> None:
    if ahead == NONE:
        visits[visit].behind = first_visit[visits[visit].block]
        first_visit[visits[visit].block] = visit
    else:
        visits[visit].behind = visits[ahead].behind
        visits[ahead].behind = visit


@inline
def time_through(enter: int, pace: int, halt_until: int) -> int:
    """When a train could leave a cell that it enters at this time."""
    return enter + pace if halt_until == NONE else max(enter + pace + TICK, halt_until * TICK)


@inline
def time_to_leave(train: Record, journey: Record, visit: Record, episode: Record) -> int:
    """When a train could leave its current cell."""
    rest = journey.pace * (train.speed_unit - train.distance) // train.speed_unit
    held = min(train.down, episode.max_steps) + must_halt(visit, journey) + (train.node == NOWHERE)
    return max((episode.step + held) * TICK + max(rest, TICK), visit.halt_until * TICK)


@kernel
def update_times(scene: Scene) -> None:
    """Set every planned time to the soonest that speeds, stops, breakdowns and the queues allow."""
    railway, count = scene.railway, 0
    for place in range(railway.episode[0].active):
        index = railway.active[place]
        if scene.journeys[index].at != NONE:
            scene.journeys[index].cursor = scene.journeys[index].at
            scene.pending[count] = index
            count += 1
    while count:
        count = _run_ahead(scene, scene.pending[count - 1], count - 1)


@inline
def _run_ahead(scene: Scene, index: int, count: int) -> int:
    """Time one route as far as the trains ahead have been timed, and add the trains that this frees to `pending`."""
    visits, journey = scene.visits, scene.journeys[index]
    cursor, episode, reopens = journey.cursor, scene.railway.episode[0], scene.railway.reopens
    has_closures = episode.step < episode.all_open
    while cursor > journey.berth:
        here, beyond = visits[cursor], visits[cursor - 1]
        if cursor == journey.berth + 1:
            time = here.enter  # a train leaves the map as it touches its target
        elif cursor == journey.at:
            time = time_to_leave(scene.railway.trains[index], journey, here, scene.railway.episode[0])
        else:
            time = time_through(here.enter, journey.pace, here.halt_until)
        if has_closures and cursor > journey.berth + 1:
            time = max(time, time_open(episode, reopens, here.node), time_open(episode, reopens, beyond.node))
        if beyond.released:
            time, beyond.released = max(time, beyond.enter), False
        elif cursor > journey.berth + 1 and here.behind != cursor - 1 and scene.first_visit[beyond.block] != cursor - 1:
            break
        beyond.enter = time
        if here.behind != NONE and here.behind != cursor - 1:
            follower = visits[here.behind]
            follower.enter, follower.released = time + TICK, True
            if scene.journeys[follower.train].cursor == -(here.behind + 1):
                scene.journeys[follower.train].cursor = here.behind + 1
                scene.pending[count] = follower.train
                count += 1
        cursor -= 1
    journey.cursor = -cursor  # negative while it is not pending
    return count
