"""What adopting a draft would do to the train and to those right behind it, by the present forecast."""

from typing import NamedTuple

from wayside_envs.compiled import Record, inline, kernel
from wayside_envs.rail.drafting import delay_behind
from wayside_envs.rail.interlocking import leave_time, time_through
from wayside_envs.rail.scene import NONE, TICK, Scene
from wayside_envs.rail.state import STOP_LATE, STOP_MISSED

TRACK_TIME = 0.3
"""Added to every train's urgency: delay spreads, also from a train with time in hand."""
RELIEF_SHARE = 0.8
"""The part of others' relief that is counted, since some of them would have to wait anyway."""


class Effects(NamedTuple):
    """Against the part of the plan that the draft replaces; for a train off the map, against an empty railway."""

    cost: float
    """All of it in one figure, in steps of lateness."""
    time_lost: float
    wait_here: float
    wait: float
    harm: float
    """Steps by which other trains are held up, times their urgency."""
    relief: float
    """Likewise, the waits of other trains that it ends."""
    detour: int
    stops_lost: int
    length: int
    more_opposing: int
    """Cells that an opposing train wants next."""
    more_wrong_side: int
    longest_hold: int
    """Ticks."""


class _Totals(NamedTuple):
    stops: int
    opposing: int
    wrong_side: int
    waits_caused: float


@kernel
def weigh_draft(scene: Scene, index: int, last: int) -> Effects:
    draft, journey, train = scene.draft, scene.journeys[index], scene.railway.trains[index]
    new, wait = _draft_totals(scene, index, last)
    if journey.at == NONE:
        old, time_lost, detour = _Totals(train.target - train.origin - 1, 0, 0, new.waits_caused), wait, 0
    else:
        end = journey.berth + 1 if draft[last].rejoins == NONE else draft[last].rejoins
        old, time_lost = _plan_totals(scene, index, end), draft[last].time - scene.visits[end].enter
        detour = last - (journey.at - end)
    longest_hold, harm = _delays_behind(scene, journey, last)
    relief, stops_lost = old.waits_caused - new.waits_caused, old.stops - new.stops

    # Time saved by leaving out a stop is worth only what the timetable says.
    own = (journey.urgency + (0 if stops_lost > 0 else TRACK_TIME)) * time_lost
    cost = (own + harm - RELIEF_SHARE * relief) / TICK
    if stops_lost and journey.at != NONE:
        stop = train.origin + scene.visits[journey.at].stop
        cost += stops_lost * passing_cost(scene, train, stop, scene.calls[stop].arrival)
    return Effects(
        cost,
        time_lost / TICK,
        (draft[min(last, 1)].time - draft[0].time) / TICK,
        wait / TICK,
        harm / TICK,
        relief / TICK,
        detour,
        stops_lost,
        last,
        new.opposing - old.opposing,
        new.wrong_side - old.wrong_side,
        longest_hold,
    )


@inline
def passing_cost(scene: Scene, train: Record, stop: int, arrival: int) -> float:
    """What it costs more to leave out a stop than to serve it."""
    weights = scene.railway.episode[0].weights
    lateness = max(arrival - scene.railway.stops[stop].latest_arrival, 0) if stop < train.target else 0
    return weights[STOP_MISSED] - weights[STOP_LATE] * lateness


@inline
def heads_for(scene: Scene, visit: int, block: int) -> bool:
    goes_on = visit - 1 > scene.journeys[scene.visits[visit].train].berth
    return goes_on and scene.visits[visit - 1].block == block


@inline
def _draft_totals(scene: Scene, index: int, last: int) -> tuple[_Totals, int]:
    """Also returns the ticks that the train itself waits."""
    stops, opposing, wrong_side, caused, wait = 0, 0, 0, 0.0, 0
    ready = scene.draft[0].time
    for place in range(1, last + 1):
        step = scene.draft[place]
        wait += step.time - ready
        ready = time_through(step.time, scene.journeys[index].pace, step.halt_until)
        stops += step.halt_until != NONE
        wrong_side += scene.railway.nodes[step.node].wrong_side
        if step.behind != NONE:
            opposing += heads_for(scene, step.behind, scene.draft[place - 1].block)
            caused += _wait_caused(scene, step.behind, ready if place == last else scene.draft[place + 1].time)
    return _Totals(stops, opposing, wrong_side, caused), wait


@inline
def _plan_totals(scene: Scene, index: int, end: int) -> _Totals:
    stops, opposing, wrong_side, caused = 0, 0, 0, 0.0
    for visit in range(scene.journeys[index].at - 1, end - 1, -1):
        here = scene.visits[visit]
        stops += here.halt_until != NONE
        wrong_side += scene.railway.nodes[here.node].wrong_side
        if here.behind != NONE and scene.visits[here.behind].train != index:
            opposing += heads_for(scene, here.behind, scene.visits[visit + 1].block)
            caused += _wait_caused(scene, here.behind, leave_time(scene.visits, visit))
    return _Totals(stops, opposing, wrong_side, caused)


@inline
def _wait_caused(scene: Scene, visit: int, leaves: int) -> float:
    """The part of the planned wait before this visit that is due to a train which leaves then, by its weight."""
    follower, before = scene.journeys[scene.visits[visit].train], scene.visits[visit + 1]
    next_step = (scene.railway.episode[0].step + 1) * TICK
    ready = max(time_through(before.enter, follower.pace, before.halt_until), next_step)
    return max(min(leaves + TICK, scene.visits[visit].enter) - ready, 0) * _weight(follower)


@inline
def _delays_behind(scene: Scene, journey: Record, last: int) -> tuple[int, float]:
    """The longest that the draft holds up a train, and the sum of all such delays by their weight."""
    longest, harm, train, counted = 0, 0.0, NONE, 0
    for place in range(1, last + 1):
        step = scene.draft[place]
        if step.behind == NONE:
            continue
        follower = scene.visits[step.behind]
        delay = delay_behind(step, follower, journey.pace)
        if delay > 0 and follower.train != train:
            train, counted = follower.train, 0
        if delay > counted:
            harm += (delay - counted) * _weight(scene.journeys[train])
            longest, counted = max(longest, delay), delay
    return longest, harm


@inline
def _weight(journey: Record) -> float:
    return TRACK_TIME + journey.urgency + journey.holding_up
