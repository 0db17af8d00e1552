"""Taking over trains that are already on the map: which stop each makes for, and a safe order for their routes."""

import numpy as np

from wayside_envs.compiled import entry
from wayside_envs.errors import InputError
from wayside_envs.rail.adopting import adopt_draft
from wayside_envs.rail.distances import UNREACHABLE
from wayside_envs.rail.drafting import FORCING, POLITE, draft_route, goal_from
from wayside_envs.rail.interlocking import enqueue, update_times
from wayside_envs.rail.network import NOWHERE
from wayside_envs.rail.routing import exit_towards
from wayside_envs.rail.scenario import Scenario
from wayside_envs.rail.scene import NONE, PAST, Scene
from wayside_envs.rail.state import STOPPED, has_platform

SOME_DAY = 1 << 34
"""When a train that has no route yet is planned to leave its cell."""
ATTEMPTS = 50


def next_stops(scenario: Scenario) -> np.ndarray:
    """By train, counted from its origin: the end of the leg from which it is the least detour.

    A saved state does not say which stops have been served.
    """
    stops, distances = np.ones(scenario.agent_count, np.int32), scenario.network.distances
    for index, standing in enumerate(scenario.standings):
        calls = [list(stop.platforms) for stop in scenario.train(index).stops]
        if standing.node == NOWHERE or len(calls) == 2:
            continue
        here, *rows = (distances.rows(np.array(nodes, int)) for nodes in [[standing.node], *calls[1:]])
        detours = []
        for starts, goals in zip(calls[:-1], rows, strict=True):
            behind, ahead, direct = (
                int(distances.cells[np.ix_(to, np.array(nodes, int))].min(initial=UNREACHABLE))
                for to, nodes in ((here, starts), (goals, [standing.node]), (goals, starts))
            )
            detours.append(behind + ahead - direct % UNREACHABLE)
        stops[index] = 1 + np.argmin(detours)
    return stops


def take_over(scene: Scene, scenario: Scenario) -> None:
    """Give each train on the map a route. One for which the others have left no way goes first in the next attempt."""
    order, stops = np.flatnonzero(scene.railway.trains["node"] != NOWHERE).tolist(), next_stops(scenario)
    blocks = scene.railway.nodes["block"][scene.railway.trains["node"][order]].tolist()
    stuck = [index for index, block in zip(order, blocks, strict=True) if blocks.count(block) > 1]
    changed = scene.control, scene.journeys, scene.calls, scene.first_visit
    fresh, rng = [array.copy() for array in changed], np.random.default_rng(0)
    for attempt in range(0 if stuck else ATTEMPTS):
        if not (stuck := _route_all(scene, order, stops)):
            return
        for array, copy in zip(changed, fresh, strict=True):
            array[:] = copy
        others = [index for index in order if index not in stuck]
        order = stuck + (rng.permutation(others).tolist() if attempt % 5 == 4 else others)
    raise InputError(
        f"{scenario.name}: at step {scenario.step}, the interlocking finds no safe way to its target for train "
        f"{stuck[0]}, which may be deadlocked; control: flatland plays on from any state"
    )


def _route_all(scene: Scene, order: list[int], stops: np.ndarray) -> list[int]:
    """Trains with a clear way go before those that must count on others to move. Returns those that find no route."""
    _hold_cells(scene, stops)
    left = order
    while left:
        blocked = [index for index in left if not _route(scene, index, False)]
        if len(blocked) == len(left):
            if (first := next((index for index in left if _route(scene, index, True)), None)) is None:
                return left
            blocked.remove(first)
        left = blocked
    _time_routes(scene)
    return []


@entry
def _hold_cells(scene: Scene, stops: np.ndarray) -> None:
    railway, control = scene.railway, scene.control[0]
    for index in range(len(railway.trains)):
        train, journey = railway.trains[index], scene.journeys[index]
        if train.node == NOWHERE:
            continue
        control.spare_berths -= 1
        journey.berth = scene.berths[control.spare_berths]
        journey.at, journey.halted = journey.berth + 1, train.state == STOPPED
        visit, number = scene.visits[journey.at], train.origin + stops[index]
        visit.enter, visit.node, visit.block = PAST, train.node, railway.nodes[train.node].block
        visit.train, visit.stop, visit.halt_until, visit.released = index, stops[index], NONE, False
        if number < train.target and has_platform(railway.stops, railway.platforms, number, number, train.node):
            visit.halt_until = max(min(railway.stops[number].earliest_departure, railway.episode[0].max_steps), 0)
            visit.stop += 1
        scene.visits[journey.berth].enter = SOME_DAY
        enqueue(scene.visits, scene.first_visit, journey.at, NONE)


@entry
def _route(scene: Scene, index: int, may_wait: bool) -> bool:
    """By the cheaper exit if it can, and holding nobody up if it can."""
    railway, train = scene.railway, scene.railway.trains[index]
    stop, exits = scene.visits[scene.journeys[index].at].stop, railway.nodes[train.node].exits
    goal = goal_from(scene, train, stop, train.node)[1]
    if goal == NONE:
        return False
    cheaper = exit_towards(railway.nodes, scene.costs_to, railway.platforms[goal].row, train.node)
    for way in range(2):
        first_exit = exits[0] + exits[1] - cheaper if way else cheaper
        for tolerance in (POLITE, FORCING):
            last = NONE if first_exit == NOWHERE else draft_route(scene, index, first_exit, stop, tolerance, 0)
            if last != NONE and (may_wait or scene.draft[last].time < SOME_DAY):
                adopt_draft(scene, index, last)
                return True
    return False


@entry
def _time_routes(scene: Scene) -> None:
    update_times(scene)
