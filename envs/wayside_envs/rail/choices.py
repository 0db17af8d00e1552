"""When a train has a choice, what it may choose, and carrying that out."""

import numpy as np

from wayside_envs.compiled import Record, inline, kernel
from wayside_envs.rail.adopting import adopt_draft
from wayside_envs.rail.distances import CELL_COST
from wayside_envs.rail.drafting import FORCING, POLITE, PUSHING, draft_route, goal_from
from wayside_envs.rail.effects import weigh_draft
from wayside_envs.rail.interlocking import at_exit, first_in_line, must_halt, time_through
from wayside_envs.rail.network import NOWHERE
from wayside_envs.rail.observation import describe_draft
from wayside_envs.rail.routing import MISSED_STOP, entry_cost
from wayside_envs.rail.scene import DIVERT, DIVERT_AND_PUSH, GO, KEEP, NONE, PAST, PUSH, SKIP_STOP, TICK, Scene
from wayside_envs.rail.state import BROKEN_OFF_MAP, NOBODY, READY, is_closed

LONGEST_DETOUR = 100 * CELL_COST
LEAST_SHORT_CUT = 10 * CELL_COST
"""A route that leaves out the next stop is offered only if it saves this much."""
FORESIGHT, LEAST_WAIT = 40, 4 * TICK
"""A train may try to be rid of a wait that is within so many cells and at least so long."""
PATIENCE, MOST_PATIENCE = 3, 16
"""Steps until a waiting train is asked again. They grow as it goes on waiting."""


@inline
def may_depart(train: Record, now: int) -> bool:
    return train.state == READY or (train.state == BROKEN_OFF_MAP and now + 1 >= train.departure)


@inline
def is_due(scene: Scene, index: int) -> bool:
    """Whether a train could enter, has just come to a platform, or is about to meet a switch or a red signal."""
    train, journey, now = scene.railway.trains[index], scene.journeys[index], scene.railway.episode[0].step
    if train.down > 0 or now < journey.ask_at:
        return False
    if journey.at == NONE:
        is_free = may_depart(train, now) and scene.railway.holder[scene.railway.nodes[train.start].resource] == NOBODY
        return is_free and not is_closed(scene.railway, train.start, now + 1)
    here = scene.visits[journey.at]
    if must_halt(here, journey):
        return True
    if not at_exit(train) or now + 1 < here.halt_until:
        return False
    return scene.railway.nodes[here.node].exits[1] != NOWHERE or first_in_line(scene, journey).train != index


@inline
def offer(scene: Scene, index: int, mask: np.ndarray, observation: np.ndarray) -> bool:
    """Allow and describe each safe action of a train that is due. Returns whether it has a choice."""
    train, journey, now = scene.railway.trains[index], scene.journeys[index], scene.railway.episode[0].step
    for action in range(len(mask)):
        mask[action] = action == KEEP
    for feature in range(len(observation)):
        observation[feature] = 0
    may_skip = not scene.railway.episode[0].full_service
    if journey.at != NONE and must_halt(scene.visits[journey.at], journey):
        mask[SKIP_STOP] = may_skip
        return may_skip
    waited = now - train.departure if journey.at == NONE else journey.waited
    journey.ask_at = now + min(PATIENCE + max(waited, 0) // 8, MOST_PATIENCE)

    has_choice, journey.found_pushing = False, 0
    at_switch = journey.at != NONE and scene.railway.nodes[train.node].exits[1] != NOWHERE
    for action in (PUSH, DIVERT_AND_PUSH, SKIP_STOP):
        if action == PUSH or (at_switch and (may_skip or action != SKIP_STOP)):
            has_choice |= _offer_with_twin(scene, index, action, mask, observation)
    if journey.at == NONE and not may_skip:
        mask[KEEP] = scene.calls[train.target].arrival < _last_arrival(scene, train)
    return has_choice


@inline
def _last_arrival(scene: Scene, train: Record) -> int:
    """Under full service, a train may stay off the map only as long as it could still arrive before this step."""
    return min(scene.railway.stops[train.target].latest_arrival, scene.railway.episode[0].max_steps - MOST_PATIENCE)


@inline
def _offer_with_twin(scene: Scene, index: int, action: int, mask: np.ndarray, observation: np.ndarray) -> bool:
    """A pushing action that holds nobody up is offered as its polite twin. One that does is offered beside it."""
    last = _draft(scene, index, action)
    if last == NONE:
        return False
    effects, polite = weigh_draft(scene, index, last), action - 1
    if action == SKIP_STOP or effects.longest_hold > POLITE:
        mask[action] = True
        describe_draft(effects, action, observation)
        last = NONE if action == SKIP_STOP else _draft(scene, index, polite)
        if last == NONE:
            return True
        effects = weigh_draft(scene, index, last)
    else:
        scene.journeys[index].found_pushing |= 1 << polite
    mask[polite] = True
    describe_draft(effects, polite, observation)
    return True


@kernel
def choose(scene: Scene, index: int, action: int) -> None:
    """Trains that choose in the same step are served in turn. One whose choice is no longer safe keeps its plan."""
    journey = scene.journeys[index]
    if journey.at != NONE and must_halt(scene.visits[journey.at], journey):
        _cancel_halt(scene, scene.railway.trains[index], journey)
        return
    last = _draft(scene, index, action + (journey.found_pushing >> action & 1))
    if last != NONE:
        adopt_draft(scene, index, last)


@inline
def _cancel_halt(scene: Scene, train: Record, journey: Record) -> None:
    scene.visits[journey.at].halt_until = NONE
    scene.control[0].stale = True
    for number in range(train.origin + 1, train.target):
        if scene.calls[number].visit == journey.at and scene.calls[number].arrival == train.entered:
            scene.calls[number].visit = NONE


@kernel
def _draft(scene: Scene, index: int, action: int) -> int:
    """Draft an action, and return the draft's last place, or NONE if the action is not open to the train."""
    is_open, first_exit, stop, contested = _course(scene, index, action)
    if not is_open:
        return NONE
    tolerance = POLITE if action in (GO, DIVERT) else PUSHING
    while True:
        last = draft_route(scene, index, first_exit, stop, tolerance, contested)
        if last != NONE and (contested == 0 or _goes_sooner(scene, index, contested, last)):
            return last
        if action != PUSH or tolerance == FORCING:
            return NONE
        tolerance = FORCING


@inline
def _course(scene: Scene, index: int, action: int) -> tuple[bool, int, int, int]:
    """Whether an action is worth drafting; its first exit and next stop; and the place at which it is to go sooner."""
    train, journey = scene.railway.trains[index], scene.journeys[index]
    if journey.at == NONE:
        return True, NOWHERE, 1, 0
    stop, planned = scene.visits[journey.at].stop, scene.visits[journey.at - 1].node
    if action in (GO, PUSH):
        contested = _first_wait(scene, index)
        return contested > 0, planned, stop, contested
    exits = scene.railway.nodes[train.node].exits
    if action == SKIP_STOP and train.origin + stop == train.target:
        return False, NOWHERE, stop, 0
    other, cost = exits[0] + exits[1] - planned, _cost_by(scene, train, planned, stop)
    if action != SKIP_STOP:
        return _cost_by(scene, train, other, stop) <= cost + LONGEST_DETOUR, other, stop, 0
    short_cut = _cost_by(scene, train, other, stop + 1)
    saves = short_cut < _cost_by(scene, train, planned, stop + 1) and short_cut + LEAST_SHORT_CUT <= cost % MISSED_STOP
    return saves, other, stop + 1, 0


@inline
def _first_wait(scene: Scene, index: int) -> int:
    """How many cells ahead the train is to wait for another that is not there yet, or 0 if not in sight."""
    visits, journey = scene.visits, scene.journeys[index]
    if first_in_line(scene, journey).train != index:
        return 0 if first_in_line(scene, journey).enter == PAST else 1
    for visit in range(journey.at - 2, max(journey.at - FORESIGHT, journey.berth), -1):
        before = visits[visit + 1]
        if visits[visit].enter > time_through(before.enter, journey.pace, before.halt_until) + LEAST_WAIT:
            return journey.at - visit
    return 0


@inline
def _goes_sooner(scene: Scene, index: int, contested: int, last: int) -> bool:
    step, planned = scene.draft[contested], scene.visits[scene.journeys[index].at - contested]
    return step.ahead == NONE if contested == 1 else contested <= last and step.time + LEAST_WAIT < planned.enter


@inline
def _cost_by(scene: Scene, train: Record, node: int, stop: int) -> int:
    return entry_cost(scene.railway.nodes[node]) + goal_from(scene, train, stop, node)[2]
