"""A shipment's best routes at the hour at which it sets out, for networks whose departures are few and far between.

An A* search over terminals takes each link's first departure with room. It keeps every way to a terminal that no other
beats in both cost and time. Beyond the shipment's sight it goes by the timetable alone.
"""

import numpy as np

from wayside_envs.cargo.booking import arrival_of, ends_at, next_departure, time_cost
from wayside_envs.cargo.scenario import NONE
from wayside_envs.cargo.scene import LEGS, UNLIMITED, Scene
from wayside_envs.compiled import Record, inline, kernel


@kernel
def find_connections(scene: Scene, cargo: Record, start: int, size: float) -> None:
    """Fill `scene.connections`. Each does without the link of the scarcest departure of every one before it."""
    for number in range(len(scene.connections)):
        scene.connections[number].count = 0
    for number in range(len(scene.connections)):
        last = _search(scene, cargo, start, size, number)
        if last == NONE or not _note(scene, cargo, last, scene.connections[number]):
            return


@kernel
def _search(scene: Scene, cargo: Record, start: int, size: float, found: int) -> int:
    """The last label of the best itinerary, or NONE."""
    labels, best, limit, count, queued = scene.labels, NONE, np.inf, 1, 1
    for terminal in range(len(scene.settled)):
        scene.settled[terminal] = NONE
    first, scene.queue[0] = labels[0], 0
    first.cost, first.hope, first.ready, first.terminal, first.parent, first.legs = 0, 0, start, cargo.terminal, NONE, 0
    while queued and labels[scene.queue[0]].hope < limit:
        number, queued = _pop(scene, queued), queued - 1
        label = labels[number]
        if _is_beaten(scene, label):
            continue
        label.sibling, scene.settled[label.terminal] = scene.settled[label.terminal], number
        for link in range(scene.yards[label.terminal].first_link, scene.yards[label.terminal].end_link):
            if count == len(labels) or _is_avoided(scene, link, found):
                continue
            onward = labels[count]
            if not _ride(scene, cargo, label, link, size, onward) or onward.hope >= limit:
                continue
            onward.parent, onward.legs = number, label.legs + 1
            if ends_at(cargo, onward.terminal):
                best, limit, count = count, onward.hope, count + 1
            elif not _is_beaten(scene, onward):
                _push(scene, queued, count)
                queued, count = queued + 1, count + 1
    return best


@inline
def _ride(scene: Scene, cargo: Record, label: Record, number: int, size: float, onward: Record) -> bool:
    """Fill `onward` with the way on by this link, if it has a departure."""
    rules, link, space = scene.rules[0], scene.links[number], UNLIMITED
    step = label.ready + link.cutoff if label.legs else max(label.ready, cargo.ready + link.cutoff)
    is_seen = max(scene.hops[cargo.terminal, link.origin], scene.hops[cargo.terminal, link.destination]) <= rules.radius
    if is_seen:
        step, space, _ = next_departure(scene, link, step, size)
    elif link.row != NONE and step < rules.steps:
        space = scene.next_space[link.row, step]
        while scene.spaces[space].planned < size:
            space += 1
        step = scene.spaces[space].step
    if step >= rules.steps:
        return False
    service = link.service if space == UNLIMITED else scene.spaces[space].service
    run, yard = scene.runs[service], scene.yards[link.destination]
    arrival = arrival_of(scene, service, step) if is_seen else step + run.duration
    onward.terminal, onward.link, onward.space = link.destination, number, space if is_seen else UNLIMITED
    onward.cost, onward.ready = label.cost + run.weighted, arrival
    if not ends_at(cargo, link.destination):
        onward.cost, onward.ready = onward.cost + yard.transfer, arrival + yard.transfer_steps
    onward.hope = onward.cost + _least_rest(scene, cargo, onward, cargo.destination)
    if cargo.alternative != NONE:
        diverted = onward.cost + _least_rest(scene, cargo, onward, cargo.alternative) + rules.diverted * cargo.priority
        onward.hope = diverted if link.destination == cargo.alternative else min(onward.hope, diverted)
    return onward.ready <= rules.steps


@inline
def _least_rest(scene: Scene, cargo: Record, label: Record, end: int) -> float:
    rules, total, steps = scene.rules[0], scene.ideals[label.terminal, end, 0], scene.ideals[label.terminal, end, 1]
    if steps == np.inf:
        return np.inf
    return total - rules.time_weight * steps + time_cost(rules, cargo, label.ready + steps)


@inline
def _is_beaten(scene: Scene, label: Record) -> bool:
    other = scene.settled[label.terminal]
    while other != NONE and not (scene.labels[other].ready <= label.ready and scene.labels[other].cost <= label.cost):
        other = scene.labels[other].sibling
    return other != NONE


@inline
def _is_avoided(scene: Scene, link: int, found: int) -> bool:
    is_avoided = False
    for number in range(found):
        is_avoided |= scene.connections[number].scarcest == link
    return is_avoided


@inline
def _note(scene: Scene, cargo: Record, last: int, route: Record) -> bool:
    """Gives whether it has a departure with a limit. Its cost and steps are no more than its itineraries'."""
    label, most_demand = scene.labels[last], -1.0
    route.count, route.diverts = min(label.legs, LEGS), label.terminal != cargo.destination
    route.cost, route.least_steps = label.cost, scene.ideals[cargo.terminal, label.terminal, 1]
    while label.legs:
        if label.legs <= LEGS:
            route.links[label.legs - 1] = label.link
        number = label.space
        while number != UNLIMITED:
            space, number = scene.spaces[scene.spaces[number].stretch], scene.spaces[number].head
            demand = (space.load + space.claimed + cargo.size) / space.capacity
            if demand > most_demand:
                most_demand, route.scarcest = demand, label.link
        label = scene.labels[label.parent]
    return most_demand >= 0


@inline
def _push(scene: Scene, place: int, number: int) -> None:
    queue, hope = scene.queue, scene.labels[number].hope
    while place and scene.labels[queue[(place - 1) // 2]].hope > hope:
        queue[place], place = queue[(place - 1) // 2], (place - 1) // 2
    queue[place] = number


@inline
def _pop(scene: Scene, queued: int) -> int:
    queue, labels = scene.queue, scene.labels
    top, last, place, child = queue[0], queue[queued - 1], 0, 1
    while child < queued - 1:
        child += child + 2 < queued and labels[queue[child + 1]].hope < labels[queue[child]].hope
        if labels[queue[child]].hope >= labels[last].hope:
            break
        queue[place], place, child = queue[child], child, 2 * child + 1
    queue[place] = last
    return top
