"""Making a draft a train's plan, with times that keep the rules of the interlocking."""

import numpy as np

from wayside_envs.compiled import Record, inline, kernel
from wayside_envs.rail.interlocking import enqueue, leave_time, withdraw
from wayside_envs.rail.scene import NONE, PAST, Scene
from wayside_envs.rail.state import has_platform


@kernel
def adopt_draft(scene: Scene, index: int, last: int) -> None:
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
