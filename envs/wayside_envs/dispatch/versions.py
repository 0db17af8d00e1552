"""Comparing the plan that is being tried with the saved one, and keeping either. All in time with what has changed."""

from wayside_envs.compiled import Record, inline, kernel
from wayside_envs.dispatch.costs import cost_after, cost_at
from wayside_envs.dispatch.plan import NONE, TICK_BITS, UNPLANNED, Plan

MIXER = 0x2545F4914F6CDD1D


@inline
def touch(plan: Plan, number: int) -> None:
    """Comes with each change to an operation's time or route."""
    operation, ledger = plan.operations[number], plan.ledger[0]
    plan.trains[operation.train].is_stale = True
    if not operation.is_touched:
        operation.is_touched, operation.touched, ledger.last_operation = True, ledger.last_operation, number


@inline
def touch_visit(plan: Plan, number: int) -> None:
    visit, ledger = plan.visits[number], plan.ledger[0]
    if not visit.is_touched:
        visit.is_touched, visit.touched, ledger.last_visit = True, ledger.last_visit, number


@inline
def mix(one: int, other: int) -> int:
    """A hash of two numbers, which is never negative."""
    mixed = (one * MIXER + other) * MIXER
    return ((mixed ^ (mixed >> 29)) * MIXER >> 16) & ((1 << 47) - 1)


@kernel
def tally(plan: Plan) -> float:
    """How much more the plan costs than the saved one. Lists the trains that differ, each with its share of that."""
    ledger, total = plan.ledger[0], 0.0
    ledger.tallies, ledger.changed, ledger.added_overrun, ledger.signature = ledger.tallies + 1, 0, 0, 0
    number = ledger.last_operation
    while number != NONE:
        operation = plan.operations[number]
        if operation.time != operation.saved_time:
            train = plan.trains[operation.train]
            if train.tallied != ledger.tallies:
                train.tallied, train.change = ledger.tallies, 0.0
                plan.changed[ledger.changed] = operation.train
                ledger.changed += 1
            new, old = operation.time >> TICK_BITS, operation.saved_time >> TICK_BITS
            change = _cost(plan, operation, operation.time) - _cost(plan, operation, operation.saved_time)
            train.change, total = train.change + change, total + change
            ledger.added_overrun += max(new - operation.latest, 0) - max(old - operation.latest, 0)
            ledger.signature ^= mix(number, new) ^ mix(number, old)
        number = operation.touched
        ledger.work += 1
    return total


@inline
def _cost(plan: Plan, operation: Record, time: int) -> float:
    return 0.0 if time == UNPLANNED else cost_at(plan, operation, time >> TICK_BITS)


@kernel
def change_by(plan: Plan, horizon: int) -> float:
    """After a tally: how much more the plan would cost if nothing held up any train after this second."""
    change = 0.0
    for place in range(plan.ledger[0].changed):
        for sign in (1, -1):
            operation, second = plan.operations[plan.trains[plan.changed[place]].at], 0
            while operation.first_successor < operation.end_successor and second <= horizon:
                operation = plan.operations[operation.next if sign > 0 else operation.saved_next]
                second = (operation.time if sign > 0 else operation.saved_time) >> TICK_BITS
                change += sign * cost_at(plan, operation, second)
                plan.ledger[0].work += 1
            change += sign * cost_after(operation, second)
    return change


@kernel
def save(plan: Plan) -> None:
    ledger = plan.ledger[0]
    ledger.cost += tally(plan)
    ledger.overrun += ledger.added_overrun
    for place in range(ledger.changed):
        train = plan.trains[plan.changed[place]]
        train.cost += train.change
    while ledger.last_operation != NONE:
        operation = plan.operations[ledger.last_operation]
        operation.saved_time, operation.saved_next, operation.saved_before = (
            operation.time,
            operation.next,
            operation.before,
        )
        operation.is_touched, ledger.last_operation = False, operation.touched
    while ledger.last_visit != NONE:
        visit = plan.visits[ledger.last_visit]
        visit.saved_ahead, visit.saved_behind = visit.ahead, visit.behind
        visit.is_touched, ledger.last_visit = False, visit.touched


@kernel
def roll_back(plan: Plan) -> None:
    ledger = plan.ledger[0]
    while ledger.last_operation != NONE:
        operation = plan.operations[ledger.last_operation]
        operation.time, operation.next, operation.before = (
            operation.saved_time,
            operation.saved_next,
            operation.saved_before,
        )
        operation.is_touched, ledger.last_operation = False, operation.touched
        plan.trains[operation.train].is_stale = True
    while ledger.last_visit != NONE:
        visit = plan.visits[ledger.last_visit]
        visit.ahead, visit.behind = visit.saved_ahead, visit.saved_behind
        visit.is_touched, ledger.last_visit = False, visit.touched
