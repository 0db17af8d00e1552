"""Keeping a plan's times as early as its routes and queues allow. Only what a change reaches is timed again."""

import numpy as np

from wayside_envs.compiled import Record, inline, kernel
from wayside_envs.dispatch.plan import FOREVER, NONE, TICK_BITS, UNPLANNED, Plan
from wayside_envs.dispatch.versions import touch
from wayside_envs.heap import pop, push

IDLE, QUEUED, NEW = 0, 1, 2
"""A new operation's time only marks its place in the order, so all that follows it is timed again."""
NUMBER_BITS, TICKS_IN_KEY = 21, 9


@inline
def after(time: int, seconds: int) -> int:
    return ((time >> TICK_BITS) + seconds) << TICK_BITS if seconds else time + 1


@inline
def end_time(operations: np.ndarray, operation: Record) -> int:
    """An exit never ends. Where a route has been cut short, its last operation ends as soon as it could."""
    if operation.next != NONE:
        return operations[operation.next].time
    if operation.first_successor == operation.end_successor:
        return FOREVER
    return max(after(operation.time, operation.duration), operation.soonest_end << TICK_BITS)


@inline
def released(plan: Plan, visit: int) -> int:
    """When another train may follow this visit. The train's visits just ahead of it may have longer release times."""
    visits, time = plan.visits, UNPLANNED
    train = visits[visit].train
    while train != NONE and visits[visit].train == train:
        end = end_time(plan.operations, plan.operations[visits[visit].operation])
        time, visit = max(time, after(end, visits[visit].release)), visits[visit].ahead
    return time


@inline
def follower(visits: np.ndarray, visit: int) -> int:
    """The next visit that is not of the same train. It may be the queue's end."""
    behind = visits[visit].behind
    while visits[behind].train == visits[visit].train:
        behind = visits[behind].behind
    return behind


@inline
def first_second(plan: Plan, operation: Record) -> int:
    """Before which its bound, a disturbance or the clock keeps it from starting."""
    held = min(plan.trains[operation.train].held_until, operation.latest)
    return max(operation.earliest, held, (plan.ledger[0].clock + 1) >> TICK_BITS)


@inline
def ready_time(plan: Plan, operation: Record) -> int:
    """When it could start if no other train were in its way."""
    before = plan.operations[operation.before]
    return max(after(before.time, before.duration), first_second(plan, operation) << TICK_BITS)


@inline
def clear_time(plan: Plan, operation: Record) -> tuple[int, int]:
    """When the other trains have released all of its resources, and the visit that is the last to do so, or NONE."""
    time, blocking = UNPLANNED, NONE
    for visit in range(operation.first_visit, operation.end_visit):
        ahead = plan.visits[visit].ahead
        if plan.visits[ahead].train != operation.train:
            free = released(plan, ahead)
            if free > time:
                time, blocking = free, ahead
    return time, blocking


@inline
def wait_before(plan: Plan, operation: Record) -> tuple[int, int]:
    """The seconds for which another train holds up its start, and that train's visit."""
    ready = ready_time(plan, operation) >> TICK_BITS
    if operation.time >> TICK_BITS <= ready:
        return 0, NONE
    clear, blocking = clear_time(plan, operation)
    return max((clear >> TICK_BITS) - ready, 0), blocking


@inline
def queue(plan: Plan, number: int) -> None:
    """The present times are an order in which each operation comes after all that it waits for."""
    operation, ledger = plan.operations[number], plan.ledger[0]
    if operation.queued == IDLE:
        time = max(operation.time, 0)
        second, tick = min(time >> TICK_BITS, 1 << 32), min(time & ((1 << TICK_BITS) - 1), (1 << TICKS_IN_KEY) - 1)
        key = (((second << TICKS_IN_KEY) + tick) << NUMBER_BITS) + number
        operation.queued, ledger.queued = QUEUED, push(plan.heap, ledger.queued, key)


@kernel
def update_times(plan: Plan) -> None:
    """Of the queued operations, and of all that their changes reach."""
    operations, ledger = plan.operations, plan.ledger[0]
    while ledger.queued:
        key, ledger.queued = pop(plan.heap, ledger.queued)
        number = key & ((1 << NUMBER_BITS) - 1)
        operation = operations[number]
        time = max(ready_time(plan, operation), clear_time(plan, operation)[0])
        is_new, operation.queued = operation.queued == NEW, IDLE
        ledger.work += 2
        if time != operation.time or is_new:
            touch(plan, number)
            later, operation.time = max(time, operation.time), time
            _queue_followers(plan, operations[operation.before], later)
            if operation.next == NONE:
                _queue_followers(plan, operation, FOREVER)
            else:
                queue(plan, operation.next)


@inline
def _queue_followers(plan: Plan, operation: Record, end: int) -> None:
    """Those that have to wait for the operation, if it ends then."""
    for visit in range(operation.first_visit, operation.end_visit):
        number = plan.visits[follower(plan.visits, visit)].operation
        if number != NONE and plan.operations[number].time <= after(end, plan.visits[visit].release):
            queue(plan, number)


@kernel
def close_up(plan: Plan) -> None:
    """Let trains move up into the gaps that have been left in queues since the plan was saved."""
    visit = plan.ledger[0].last_visit
    while visit != NONE:
        number = plan.visits[visit].operation
        if number != NONE and plan.operations[number].time > plan.ledger[0].clock:
            queue(plan, number)
        visit = plan.visits[visit].touched
    update_times(plan)
