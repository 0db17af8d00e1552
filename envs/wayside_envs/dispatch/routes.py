"""Cutting a train's route short, and adding to it."""

from wayside_envs.compiled import Record, inline, kernel
from wayside_envs.dispatch.plan import NONE, TICK_BITS, UNPLANNED, Plan, widen
from wayside_envs.dispatch.timing import NEW, follower, queue
from wayside_envs.dispatch.versions import touch, touch_visit


@inline
def is_pinned(operation: Record, train: Record, number: int) -> bool:
    """Whether this is an entry at a fixed time: the place where the train stands when the problem begins."""
    return number == train.origin + 1 and operation.latest == operation.earliest


@inline
def last_ahead(plan: Plan, visit: Record, time: int) -> int:
    """The last visit in this one's queue that starts by then, or the queue's end if none does."""
    operations, visits, ledger = plan.operations, plan.visits, plan.ledger[0]
    ahead = visit.near if visits[visit.near].ahead != NONE else visit.resource
    while visits[ahead].train != NONE and operations[visits[ahead].operation].time > time:
        ahead, ledger.work = visits[ahead].ahead, ledger.work + 1
    while True:
        behind = visits[visits[ahead].behind]
        if behind.train == NONE or operations[behind.operation].time > time:
            visit.near = ahead
            return ahead
        ahead, ledger.work = visits[ahead].behind, ledger.work + 1


@kernel
def extend(plan: Plan, before: int, number: int, order: int) -> None:
    """Add an operation to a route, behind all visits that start by the tick `order`. It is queued to be timed."""
    operation, visits = plan.operations[number], plan.visits
    touch(plan, before)
    touch(plan, number)
    plan.operations[before].next, operation.before, operation.time = number, before, order
    for visit in range(operation.first_visit, operation.end_visit):
        ahead = last_ahead(plan, visits[visit], order)
        behind = visits[ahead].behind
        _join(plan, ahead, visit)
        _join(plan, visit, behind)
        if visits[ahead].train == operation.train:  # that one will be gone when this one is next looked for
            visits[visit].near = visits[ahead].near
    operation.time = order + 1
    queue(plan, number)
    operation.time, operation.queued = order, NEW
    plan.ledger[0].work += 2


@kernel
def cut_short(plan: Plan, index: int, since: int) -> int:
    """Take away what has not started by this second. Returns the operation with which the route now ends."""
    operations, visits, train = plan.operations, plan.visits, plan.trains[index]
    last = train.at
    while operations[last].next != NONE:
        number = widen(operations[last].next)
        if operations[number].time >> TICK_BITS >= since and not is_pinned(operations[number], train, number):
            break
        last = number
    number = operations[last].next
    touch(plan, last)
    operations[last].next = NONE
    while number != NONE:
        touch(plan, number)
        operation = operations[number]
        for visit in range(operation.first_visit, operation.end_visit):
            _join(plan, visits[visit].ahead, visits[visit].behind)
            touch_visit(plan, visit)
            visits[visit].ahead = visits[visit].behind = NONE
        number, operation.time, operation.next, operation.before = operation.next, UNPLANNED, NONE, NONE
        plan.ledger[0].work += 1
    for visit in range(operations[last].first_visit, operations[last].end_visit):
        touch_visit(plan, follower(visits, visit))
    return last


@inline
def _join(plan: Plan, ahead: int, behind: int) -> None:
    touch_visit(plan, ahead)
    touch_visit(plan, behind)
    plan.visits[ahead].behind, plan.visits[behind].ahead = behind, ahead
