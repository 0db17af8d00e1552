"""One step of the published rules.

Deadlines are left out because they cannot bind: each hop starts the clock anew, and the longest journey is shorter than
the shortest deadline or priority window. The twin in the tests keeps them.
"""

import numpy as np

from wayside_envs.compiled import Record, inline, kernel
from wayside_envs.logiflow.pythonic import next_below, next_fraction, rounded
from wayside_envs.logiflow.scene import LONGEST_TRAVEL, Scene
from wayside_envs.logiflow.tasks import (
    ARCS,
    BLOCKING,
    CAPACITIES,
    CASCADE,
    FIRST_DC,
    FLASH_SALE,
    NODES,
    NORMAL,
    NORTH,
    RETAIL,
    SUCCESSORS,
    TIERS,
    WAREHOUSE,
    WEATHER,
    volume_limit,
)

TIER, CAPACITY, ARC_ENDS = np.array(TIERS), np.array(CAPACITIES), np.array(ARCS)
LINKED = np.array([[dest in successors for dest in range(NODES)] for successors in SUCCESSORS])
FIRST_ARC = np.searchsorted(ARC_ENDS[:, 0], np.arange(NODES + 1))
"""A node's arcs end where the next node's begin."""

most_volume = inline(volume_limit)


@kernel
def step(scene: Scene) -> None:
    """Carry out the move that the state holds."""
    state, order = scene.state[0], scene.orders[scene.state[0].step]
    state.step += 1
    _draw_disruption(scene, order)
    state.loads[order.supplier] += state.order_volume
    state.priority_orders += order.priority > 0
    state.backlog += order.priority > 0
    sent, alignment = _send(scene, order)
    arrived, hits, misses = _unload(scene)
    overloaded = _drain_and_cascade(scene)
    _age_disruptions(scene)
    recovery = _take_stock(state, overloaded)

    service = rounded(state.hits / state.priority_orders, 1000) if state.priority_orders else 0.0
    if not order.priority:
        priority = max(0.45, service)
    else:
        priority = hits / (hits + misses) if hits + misses else 0.6 * alignment + 0.4 * service
    disrupted = max(severity_at(scene, state.source), severity_at(scene, state.dest)) > 0
    reward = (
        0.14 * state.valid
        + 0.18 * min(1.0, (arrived + 0.15 * sent) / state.order_volume)
        + 0.16 * (state.deliveries > 0)
        + 0.15 * max(0.0, 1 - state.gap / 0.85)
        + 0.13 * recovery
        + 0.12 * priority
        + 0.09 * (1.0 if state.parcel_count else 0.6)
        - 0.16 * min(1.0, overloaded / 4)
        - 0.34 * (not state.valid)
        - 0.10 * min(1.0, max(0, state.streak - 2) / 4)
        - 0.10 * (state.streak >= 3 and arrived == 0)
        - 0.08 * rounded((state.risks[state.source] + state.risks[state.dest]) / 2 + 0.25 * disrupted, 1000)
        - 0.06 * state.pressure
    )
    state.reward = rounded(max(0.0, min(1.0, reward)), 1000)
    state.rewards += state.reward
    state.order_volume = rounded(scene.orders[state.step].volume * (1 + 0.35 * state.pressure), 100)


@kernel
def severity_at(scene: Scene, node: int) -> float:
    """Of the node's worst disruption, or 0."""
    worst = 0.0
    for index in range(scene.state[0].disruption_count):
        if scene.disruptions[index].node == node:
            worst = max(worst, scene.disruptions[index].severity)
    return worst


@kernel
def travel_time(scene: Scene, source: int, dest: int) -> int:
    steps = 3 + (TIER[source] == WAREHOUSE) + int(2 * scene.state[0].pressure)
    for index in range(scene.state[0].disruption_count):
        if scene.disruptions[index].node in (source, dest):
            steps += 1 + int(2 * scene.disruptions[index].severity)
    return min(steps, LONGEST_TRAVEL)


@kernel
def drain_at(scene: Scene, node: int, ahead: int) -> float:
    """What the node loses this many steps from now, if no disruption is added."""
    drain = scene.state[0].drains[node]
    for index in range(scene.state[0].disruption_count):
        disruption = scene.disruptions[index]
        if disruption.node == node and disruption.remaining_steps > ahead:
            drain *= max(0.2, 1 - disruption.severity)
    return drain * 0.94 if scene.state[0].pressure > 0.7 else drain


@inline
def _draw_disruption(scene: Scene, order: Record) -> None:
    state, twister, node = scene.state[0], scene.twister[0], order.supplier
    if order.kind == WEATHER:
        node = FIRST_DC + next_below(twister, 3)
    elif order.kind == FLASH_SALE:
        node = NORTH + next_below(twister, 2)
    rate = rounded(state.disruption_rate * (1 + 1.4 * state.pressure), 1000)
    if next_fraction(twister) < rate + 0.08 * state.risks[node] + 0.12 * state.pressure + 0.18 * (order.kind != NORMAL):
        _disrupt(scene, node, order.kind)


@kernel
def _disrupt(scene: Scene, node: int, kind: int) -> None:
    state, twister = scene.state[0], scene.twister[0]
    for index in range(state.disruption_count):
        if scene.disruptions[index].node == node and scene.disruptions[index].kind == kind:
            return
    new, least, most = (
        scene.disruptions[state.disruption_count],
        0.25 + 0.15 * state.pressure,
        0.65 + 0.2 * state.pressure,
    )
    new.node, new.kind, new.remaining_steps = node, kind, 3 + next_below(twister, 6)
    new.severity = rounded(least + (most - least) * next_fraction(twister), 100)
    state.disruption_count += 1


@inline
def _send(scene: Scene, order: Record) -> tuple[float, float]:
    """Returns the volume sent, and how well the move suits a priority order."""
    state = scene.state[0]
    source, dest = state.source, state.dest
    fits = state.volume <= min(most_volume(state.order_volume), state.loads[source] + 1e-6)
    state.valid = LINKED[source, dest] and fits and severity_at(scene, source) < BLOCKING
    if not state.valid:
        state.invalid_moves += 1
        return 0.0, 0.0
    sent, parcel, arc = rounded(state.volume, 100), scene.parcels[state.parcel_count], source * NODES + dest
    state.loads[source] = max(0.0, state.loads[source] - sent)
    parcel.source, parcel.dest, parcel.volume = source, dest, sent
    parcel.remaining_steps = travel_time(scene, source, dest)
    parcel.priority, parcel.retailer = order.priority, order.retailer
    state.parcel_count += 1
    state.streak, state.last_arc = state.streak + 1 if arc == state.last_arc else 1, arc
    alignment = (0.82, 0.86, 0.92)[TIER[source]] + 0.2 * (dest == order.retailer)
    alignment += 0.08 * ((state.loads[dest] + sent) / CAPACITY[dest] <= 0.85)
    return sent, min(1.0, alignment + 0.08 * (order.priority == 2 and TIER[dest] == RETAIL))


@inline
def _unload(scene: Scene) -> tuple[float, int, int]:
    """Returns the volume that reaches retail, and the priority parcels at the right and at the wrong retailer."""
    state, kept, arrived, hits, misses = scene.state[0], 0, 0.0, 0, 0
    for index in range(state.parcel_count):
        parcel = scene.parcels[index]
        parcel.remaining_steps -= 1
        if parcel.remaining_steps:
            scene.parcels[kept] = parcel
            kept += 1
            continue
        state.loads[parcel.dest] += parcel.volume
        if TIER[parcel.dest] == RETAIL:
            arrived += parcel.volume
            state.delivered += parcel.volume
            state.deliveries += 1
            if parcel.priority:
                hits += parcel.dest == parcel.retailer
                misses += parcel.dest != parcel.retailer
    state.parcel_count, state.backlog = kept, max(0, state.backlog - hits - misses)
    state.hits += hits
    return arrived, hits, misses


@inline
def _drain_and_cascade(scene: Scene) -> int:
    """Returns the number of overloaded nodes."""
    state, twister, overloaded = scene.state[0], scene.twister[0], 0
    for node in range(NODES):
        state.loads[node] = max(0.0, state.loads[node] - drain_at(scene, node, 0))
    for node in range(NODES):
        if state.loads[node] > CAPACITY[node]:
            overloaded += 1
            if TIER[node] != RETAIL and next_fraction(twister) < state.cascade_rate * (1 + 0.8 * state.pressure):
                arc = FIRST_ARC[node] + next_below(twister, FIRST_ARC[node + 1] - FIRST_ARC[node])
                _disrupt(scene, ARC_ENDS[arc, 1], CASCADE)
    return overloaded


@inline
def _age_disruptions(scene: Scene) -> None:
    kept = 0
    for index in range(scene.state[0].disruption_count):
        scene.disruptions[index].remaining_steps -= 1
        if scene.disruptions[index].remaining_steps:
            scene.disruptions[kept] = scene.disruptions[index]
            kept += 1
    scene.state[0].disruption_count = kept


@inline
def _take_stock(state: Record, overloaded: int) -> float:
    """Updates the pressure, the gap and the sums. Returns the recovery."""
    behind = max(0.0, state.step / state.steps - state.delivered / state.target_delivered)
    pressure = 0.33 * (overloaded / NODES) + 0.27 * state.target_sla * (state.deliveries == 0) + 0.22 * behind
    state.pressure = rounded(pressure + 0.18 * min(1.0, state.disruption_count / 6), 1000)
    emptiest, fullest = np.inf, 0.0
    for node in range(NODES):
        share = state.loads[node] / CAPACITY[node]
        emptiest, fullest = min(emptiest, share), max(fullest, share)
    state.gap = rounded(fullest, 1000) - rounded(emptiest, 1000)
    recovery = max(0.0, 1 - (overloaded + state.disruption_count) / 8)
    state.bottlenecks += overloaded
    state.gaps += state.gap
    state.recoveries += recovery
    return recovery
