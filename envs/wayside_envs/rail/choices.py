"""When a train has a choice, what it may choose, and carrying that out."""

import numpy as np

from wayside_envs.compiled import Record, inline, kernel
from wayside_envs.rail.distances import CELL_COST
from wayside_envs.rail.drafting import POLITE, PUSHING, adopt_draft, draft_route
from wayside_envs.rail.interlocking import at_exit, first_in_line, must_halt
from wayside_envs.rail.network import NOWHERE
from wayside_envs.rail.observation import describe_draft
from wayside_envs.rail.routing import MISSED_STOP, best_goal, entry_cost
from wayside_envs.rail.scene import DIVERT, DIVERT_AND_PUSH, GO, KEEP, NONE, PAST, PUSH, SKIP_STOP, Scene
from wayside_envs.rail.state import BROKEN_OFF_MAP, READY

LONGEST_DETOUR = 100 * CELL_COST
LEAST_SHORT_CUT = 10 * CELL_COST
"""A route that leaves out the next stop is offered only if it saves this much."""
PATIENCE, MOST_PATIENCE = 3, 16
"""Steps until a waiting train is asked again. They grow as it goes on waiting."""


@inline
def is_due(scene: Scene, index: int) -> bool:
    """Whether a train could enter, has just come to a platform, or is about to meet a switch or a red signal."""
    train, journey, now = scene.railway.trains[index], scene.journeys[index], scene.railway.episode[0].step
    if train.down > 0 or now < journey.ask_at:
        return False
    if journey.at == NONE:
        return train.state == READY or (train.state == BROKEN_OFF_MAP and now + 1 >= train.departure)
    here = scene.visits[journey.at]
    if must_halt(here, journey):
        return True
    if not at_exit(train) or now + 1 < here.halt_until:
        return False
    return scene.railway.nodes[here.node].exits[1] != NOWHERE or first_in_line(scene, journey).train != index


@kernel
def offer(scene: Scene, index: int, mask: np.ndarray, observation: np.ndarray) -> bool:
    """Allow and describe each safe action of a train that is due. Returns whether it has a choice."""
    train, journey, now = scene.railway.trains[index], scene.journeys[index], scene.railway.episode[0].step
    for action in range(len(mask)):
        mask[action] = action == KEEP
    for feature in range(len(observation)):
        observation[feature] = 0
    if journey.at != NONE and must_halt(scene.visits[journey.at], journey):
        mask[SKIP_STOP] = True
        return True
    waited = now - train.departure if journey.at == NONE else journey.waited
    journey.ask_at = now + min(PATIENCE + max(waited, 0) // 8, MOST_PATIENCE)

    has_choice = False
    for action in (PUSH, DIVERT_AND_PUSH, SKIP_STOP):
        last = _draft(scene, index, action)
        if last == NONE:
            continue
        has_choice = mask[action] = True
        holds_up = describe_draft(scene, index, last, action, observation)
        if action == SKIP_STOP:
            continue
        polite = action - 1
        if holds_up:
            last = _draft(scene, index, polite)
        else:
            mask[action] = False  # pushing would come to the same
        if last != NONE:
            mask[polite] = True
            describe_draft(scene, index, last, polite, observation)
    return has_choice


@kernel
def choose(scene: Scene, index: int, action: int) -> None:
    """Trains that choose in the same step are served in turn. One whose choice is no longer safe keeps its plan."""
    journey = scene.journeys[index]
    if journey.at != NONE and must_halt(scene.visits[journey.at], journey):
        _cancel_halt(scene, scene.railway.trains[index], journey)
        return
    last = _draft(scene, index, action)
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
    journey = scene.journeys[index]
    tolerance = POLITE if action in (GO, DIVERT) else PUSHING
    if journey.at == NONE:
        return draft_route(scene, index, NOWHERE, 1, tolerance) if action in (GO, PUSH) else NONE
    stop, planned = scene.visits[journey.at].stop, scene.visits[journey.at - 1].node
    if action in (GO, PUSH):
        if first_in_line(scene, journey).train == index or first_in_line(scene, journey).enter == PAST:
            return NONE
        last = draft_route(scene, index, planned, stop, tolerance)
        return last if last != NONE and scene.draft[1].ahead == NONE else NONE

    train, exits = scene.railway.trains[index], scene.railway.nodes[scene.visits[journey.at].node].exits
    if exits[1] == NOWHERE:
        return NONE
    other, cost = exits[0] + exits[1] - planned, _cost_by(scene, train, planned, stop)
    if action != SKIP_STOP:
        is_near = _cost_by(scene, train, other, stop) <= cost + LONGEST_DETOUR
        return draft_route(scene, index, other, stop, tolerance) if is_near else NONE
    if train.origin + stop == train.target:
        return NONE
    short_cut = _cost_by(scene, train, other, stop + 1)
    saves = short_cut < _cost_by(scene, train, planned, stop + 1) and short_cut + LEAST_SHORT_CUT <= cost % MISSED_STOP
    return draft_route(scene, index, other, stop + 1, tolerance) if saves else NONE


@inline
def _cost_by(scene: Scene, train: Record, node: int, stop: int) -> int:
    railway = scene.railway
    rest = best_goal(railway.stops, railway.platforms, scene.costs_to, scene.onward, train, stop, node)[2]
    return entry_cost(railway.nodes[node]) + rest
