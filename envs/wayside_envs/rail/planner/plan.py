"""The plan: a copy of the scene in which the trains that are soon to enter have routes too.

Each of those stands in a siding, a block of its own that leads to its origin, so the interlocking's code can time and
change its route like any other. The real scene is given the plan without them.
"""

import numpy as np

from wayside_envs.compiled import Record, entry, inline, kernel
from wayside_envs.rail.choices import may_depart
from wayside_envs.rail.interlocking import enqueue, leave_time, withdraw
from wayside_envs.rail.network import NOWHERE
from wayside_envs.rail.scene import NONE, PAST, TICK, Scene
from wayside_envs.rail.state import STOP_MISSED

CANCELLED_FOR_GOOD = 1 << 30
"""The `ask_at` of a train that the planner keeps off the map."""
FORBIDDEN = 1e6
"""The price of a missed stop under full service."""


def plan_for(scene: Scene) -> Scene:
    """It shares the arrays that the planner does not write, and has nothing from which to tell future draws."""
    railway, episode = scene.railway, scene.railway.episode.copy()
    episode["weights"][episode["full_service"], STOP_MISSED] = FORBIDDEN
    return scene._replace(
        railway=railway._replace(
            episode=episode,
            trains=railway.trains.copy(),
            active=railway.active.copy(),
            hazards=railway.hazards[:0],
            twisters=railway.twisters[:0],
        ),
        control=scene.control.copy(),
        journeys=scene.journeys.copy(),
        calls=scene.calls.copy(),
        visits=scene.visits.copy(),
        berths=scene.berths.copy(),
        first_visit=np.pad(scene.first_visit, (0, len(scene.journeys)), constant_values=NONE),
        draft=np.empty_like(scene.draft),
        pending=np.empty_like(scene.pending),
    )


@inline
def in_siding(visits: np.ndarray, journey: Record) -> bool:
    return journey.at != NONE and visits[journey.at].node == NOWHERE


@inline
def open_siding(plan: Scene, index: int) -> None:
    """Take a train into the plan, as yet without a route."""
    journey, control, episode = plan.journeys[index], plan.control[0], plan.railway.episode[0]
    control.spare_berths -= 1
    journey.berth = plan.berths[control.spare_berths]
    journey.at = journey.berth + 1
    siding = plan.visits[journey.at]
    siding.enter, siding.node, siding.block = PAST, NOWHERE, len(plan.first_visit) - 1 - index
    siding.train, siding.stop, siding.released = index, 1, False
    siding.halt_until = max(plan.railway.trains[index].departure, 1) + 1
    enqueue(plan.visits, plan.first_visit, journey.at, NONE)
    plan.railway.active[episode.active] = index
    episode.active += 1


@kernel
def drop(visits: np.ndarray, first_visit: np.ndarray, berths: np.ndarray, control: Record, journey: Record) -> None:
    withdraw(visits, first_visit, journey.at, journey.berth)
    berths[control.spare_berths] = journey.berth
    control.spare_berths += 1
    journey.at = NONE


@kernel
def cut_short(visits: np.ndarray, first_visit: np.ndarray, journey: Record) -> None:
    """Leave a train nothing but the place where it stands, for as long as it had it. It must then get a new route."""
    leaves = leave_time(visits, journey.at)
    withdraw(visits, first_visit, journey.at, journey.berth)
    visits[journey.berth + 1] = visits[journey.at]
    visits[journey.berth].enter, journey.at = leaves, journey.berth + 1
    enqueue(visits, first_visit, journey.at, NONE)


@entry
def catch_up(plan: Scene, scene: Scene) -> None:
    """Bring the plan up to date with what the trains have done. Its times are then out of date."""
    visits, first_visit, journeys, episode = plan.visits, plan.first_visit, plan.journeys, plan.railway.episode[0]
    episode.step, episode.active = scene.railway.episode[0].step, 0
    episode.all_open = scene.railway.episode[0].all_open
    for index in range(len(journeys)):
        journey, at = journeys[index], scene.journeys[index].at
        if journey.at == NONE or in_siding(visits, journey):
            continue
        if at == NONE:
            drop(visits, first_visit, plan.berths, plan.control[0], journey)
            continue
        for visit in range(journey.at, at - 1, -1):
            _drop_overtaken(visits, first_visit, plan.berths, plan.control[0], journeys, visit)
        withdraw(visits, first_visit, journey.at, at)
        journey.at, visits[at].enter = at, PAST
    for index in range(len(journeys)):
        plan.railway.trains[index] = scene.railway.trains[index]
        train, journey = plan.railway.trains[index], journeys[index]
        journey.halted = scene.journeys[index].halted
        if train.node == NOWHERE:  # at the very end of its siding
            train.node, train.distance, journey.halted = train.start, train.speed_unit, True
        if journey.at != NONE:
            plan.railway.active[episode.active] = index
            episode.active += 1


@kernel
def _drop_overtaken(
    visits: np.ndarray, first_visit: np.ndarray, berths: np.ndarray, control: Record, journeys: np.ndarray, made: int
) -> None:
    """Drop the trains in sidings that were to come before a visit which has now been made."""
    visit = first_visit[visits[made].block]
    while visit != made:
        if in_siding(visits, journeys[visits[visit].train]):
            drop(visits, first_visit, berths, control, journeys[visits[visit].train])
            visit = first_visit[visits[made].block]
        else:
            visit = visits[visit].behind


@entry
def publish(plan: Scene, scene: Scene) -> None:
    """Let in the trains whose turn has come, and give the scene the routes of all that are then on the map."""
    visits, journeys, now = plan.visits, plan.journeys, plan.railway.episode[0].step
    spare = plan.control[0].spare_berths
    for place in range(spare):
        scene.berths[place] = plan.berths[place]
    for index in range(len(journeys)):
        train, journey, real = scene.railway.trains[index], journeys[index], scene.journeys[index]
        if in_siding(visits, journey) and train.down == 0 and may_depart(train, now):
            _enter_if_first(visits, plan.first_visit, journey)
        if in_siding(visits, journey):
            real.ask_at = leave_time(visits, journey.at) // TICK - 1  # so that the planner is called in time
            scene.berths[spare] = journey.berth
            spare += 1
        elif journey.at != NONE:
            real.at, real.berth = journey.at, journey.berth
            for visit in range(journey.berth, journey.at + 1):
                scene.visits[visit] = visits[visit]
            for number in range(train.origin, train.target):
                scene.calls[number].visit = plan.calls[number].visit
        elif journey.ask_at == CANCELLED_FOR_GOOD:
            real.ask_at = CANCELLED_FOR_GOOD
    scene.control[0].spare_berths, scene.control[0].is_steered = spare, plan.railway.episode[0].full_service
    for block in range(len(scene.first_visit)):
        scene.first_visit[block] = visit = _first_on_map(visits, journeys, plan.first_visit[block])
        while visit != NONE:
            scene.visits[visit].behind = _first_on_map(visits, journeys, visits[visit].behind)
            visit = scene.visits[visit].behind


@inline
def _enter_if_first(visits: np.ndarray, first_visit: np.ndarray, journey: Record) -> None:
    origin = journey.at - 1
    if first_visit[visits[origin].block] == origin:
        withdraw(visits, first_visit, journey.at, origin)
        journey.at, visits[origin].enter = origin, PAST


@inline
def _first_on_map(visits: np.ndarray, journeys: np.ndarray, visit: int) -> int:
    while visit != NONE and in_siding(visits, journeys[visits[visit].train]):
        visit = visits[visit].behind
    return visit
