"""What a train sees of its wait, of the trains round it, and of what each action would do to the forecast."""

import numpy as np

from wayside_envs.compiled import Record, inline, kernel
from wayside_envs.dispatch.actions import ACTIONS
from wayside_envs.dispatch.costs import regret, update_slack
from wayside_envs.dispatch.plan import NONE, TICK_BITS, UNPLANNED, Plan, widen
from wayside_envs.dispatch.scene import Scene, now
from wayside_envs.dispatch.timing import follower
from wayside_envs.dispatch.versions import change_by

OF_TRAIN = "on_track", "slack", "price", "regret", "to_go"
OF_CONFLICT = "wait", "starts_in", "lead", "rival_is_in", "opposing", "best_total", "best_soon"
SUMMARY = "ended", "under_way", "regret_under_way", "regret_to_come", "delayed"
FEATURES = (*OF_CONFLICT, *OF_TRAIN, *(f"rival.{name}" for name in OF_TRAIN), *SUMMARY)
HORIZONS = 900, 3600, 10_800
"""Seconds after the wait begins, for the features `soon`, `hour` and `hours`."""
OF_ACTION = (
    *("total", "soon", "hour", "hours", "own", "rival", "others", "arrivals"),
    *("losers", "winners", "goes_first", "yields", "above_best", "above_best_soon"),
)
OF_ENTITY = (*OF_TRAIN, "is_rival", "meets_rival", "is_behind", "opposing", "meets_in", "headway")
ENTITIES = 8
TOTAL, SOON, OWN, ARRIVALS, LOSERS, GOES_FIRST, YIELDS, ABOVE_BEST = map(
    OF_ACTION.index, ("total", "soon", "own", "arrivals", "losers", "goes_first", "yields", "above_best")
)
LEAD, BEST = OF_CONFLICT.index("lead"), OF_CONFLICT.index("best_total")
COMMON, ACTION_SIZE, ACTION_COUNT = len(FEATURES), len(OF_ACTION), len(ACTIONS)

BRIEF, LONG = 60.0, 600.0
"""Seconds, or the ledger's units of cost, up to which `compress` is about linear."""
LARGEST = 1e6
NEARBY = 3600
"""Seconds. The entities are the trains next to the two in the queues that they reach within this time."""


@inline
def compress(value: float, scale: float) -> float:
    return np.arcsinh(min(max(value, -LARGEST), LARGEST) / scale) / 2


def expand(compressed: np.ndarray, scale: float) -> np.ndarray:
    return scale * np.sinh(2 * compressed)


@kernel
def describe_action(plan: Plan, conflict: Record, total: float, out: np.ndarray) -> None:
    """Of the plan being tried, after a tally. Its costs stay plain numbers until `describe_conflict`."""
    operations, unit = plan.operations, plan.ledger[0].unit
    out[TOTAL] = total / unit
    for number, horizon in enumerate(HORIZONS):
        out[SOON + number] = change_by(plan, conflict.ready + horizon) / unit
    for place in range(plan.ledger[0].changed):
        index = plan.changed[place]
        train = plan.trains[index]
        out[OWN + (0 if index == conflict.train else 1 if index == conflict.rival else 2)] += train.change / unit
        out[ARRIVALS] += (operations[train.exit].time >> TICK_BITS) - (operations[train.exit].saved_time >> TICK_BITS)
        out[LOSERS] += train.change > 0
        out[LOSERS + 1] += train.change < 0
    own, rivals = operations[conflict.operation].time, operations[conflict.blocking].time
    out[GOES_FIRST] = own != UNPLANNED and own < rivals


@kernel
def describe_conflict(scene: Scene, mask: np.ndarray, out: np.ndarray) -> None:
    """Once each action in the mask has been described."""
    plan, conflict = scene.plan, scene.conflict[0]
    blocking = plan.operations[conflict.blocking]
    out[0], out[1] = compress(conflict.wait, BRIEF), compress(conflict.ready - now(plan), LONG)
    out[LEAD] = compress((blocking.time >> TICK_BITS) - conflict.ready, BRIEF)
    out[3], out[4] = (
        blocking.time <= plan.ledger[0].clock,
        _is_opposing(plan, plan.operations[conflict.operation], blocking),
    )
    _describe_train(plan, conflict.train, conflict.operation, out[len(OF_CONFLICT) :])
    _describe_train(plan, conflict.rival, conflict.blocking, out[len(OF_CONFLICT) + len(OF_TRAIN) :])
    for kind in range(2):
        best = 0.0
        for action in range(ACTION_COUNT):
            best = min(best, out[COMMON + action * ACTION_SIZE + kind])
        out[BEST + kind] = compress(best, BRIEF)
        for action in range(ACTION_COUNT):
            own = out[COMMON + action * ACTION_SIZE :]
            own[ABOVE_BEST + kind] = compress(own[kind] - best, BRIEF / 6) * mask[action]
    for action in range(ACTION_COUNT):
        own = out[COMMON + action * ACTION_SIZE :]
        for feature in range(GOES_FIRST):
            own[feature] = compress(own[feature], BRIEF if feature < LOSERS else 1.0)


@inline
def summarize_scene(scene: Scene, out: np.ndarray) -> None:
    plan, control = scene.plan, scene.control[0]
    under_way, present, coming = 0, 0.0, 0.0
    for train in plan.trains:
        operation = plan.operations[train.at]
        if train.at != train.exit and operation.first_visit < operation.end_visit:
            under_way, present = under_way + 1, present + regret(plan, train)
        elif train.at != train.exit and plan.operations[operation.next].soonest < now(plan) + NEARBY:
            coming += regret(plan, train)
    out[0], out[1] = control.ended / len(plan.trains), compress(under_way, 4.0)
    out[2], out[3] = compress(present / plan.ledger[0].unit, LONG), compress(coming / plan.ledger[0].unit, LONG)
    out[4] = compress(control.delayed / (control.ended + under_way + 1), BRIEF)


@kernel
def describe_neighbours(
    plan: Plan, conflict: Record, entities: np.ndarray, present: np.ndarray, listed: np.ndarray
) -> None:
    """In the order in which the two trains meet them. `listed` is scratch space."""
    operations, visits, count = plan.operations, plan.visits, 0
    own, rivals = plan.trains[conflict.train].at, plan.trains[conflict.rival].at
    while count < ENTITIES and (own != NONE or rivals != NONE):
        is_rivals = own == NONE or (rivals != NONE and operations[rivals].time < operations[own].time)
        operation = operations[rivals if is_rivals else own]
        second = operation.time >> TICK_BITS
        for side in range(2 * operation.first_visit, 2 * operation.end_visit):
            is_behind = side & 1
            visit = visits[follower(visits, side >> 1) if is_behind else visits[side >> 1].ahead]
            if (
                visit.train == NONE
                or visit.train == conflict.train
                or visit.train == operation.train
                or count == ENTITIES
            ):
                continue
            other, train = operations[visit.operation], plan.trains[visit.train]
            headway = abs((other.time >> TICK_BITS) - second)
            listed[count], place = visit.train, 0
            while listed[place] != visit.train:
                place += 1
            if place == count and headway < NEARBY // 2 and train.at != train.exit:
                out = entities[count]
                _describe_train(plan, widen(visit.train), widen(visit.operation), out)
                out[5], out[6], out[7] = visit.train == conflict.rival, is_rivals, is_behind
                out[8], out[9] = _is_opposing(plan, operation, other), compress(second - conflict.ready, LONG)
                out[10], present[count] = compress(headway, BRIEF), True
                count += 1
        onward = operation.next if second < conflict.ready + NEARBY else NONE
        own, rivals = (own, onward) if is_rivals else (onward, rivals)


@kernel
def _describe_train(plan: Plan, index: int, number: int, out: np.ndarray) -> None:
    """As of this operation, or of the next to start if this one has."""
    train, unit = plan.trains[index], plan.ledger[0].unit
    if train.is_stale:
        update_slack(plan, index)
    here = plan.operations[train.at]
    operation = plan.operations[number if number > train.at else max(here.next, train.at)]
    is_over = train.at == train.exit
    out[0], out[3] = here.first_visit < here.end_visit, compress(regret(plan, train) / unit, BRIEF)
    out[1] = 0.0 if is_over else compress(min(operation.slack, NEARBY), BRIEF)
    out[2] = 0.0 if is_over else compress(operation.slack_price / unit, 0.5)
    out[4] = compress(operation.to_go, LONG)


@kernel
def _is_opposing(plan: Plan, operation: Record, other: Record) -> bool:
    """Whether the other train goes on to where this one comes from, or comes from where this one goes."""
    operations = plan.operations
    for turn in range(2):
        coming, going = (operation, other) if turn else (other, operation)
        head = coming.head
        while coming.head == head and coming.before != NONE:
            coming = operations[coming.before]
        head = going.head
        while going.next != NONE and operations[going.next].head == head:
            going = operations[going.next]
        for place in range(going.first_successor, going.end_successor):
            if coming.head != NONE and operations[plan.successors[place]].head == coming.head:
                return True
    return False
