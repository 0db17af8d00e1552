"""What a start costs, and how much later it could be for nothing."""

import numpy as np

from wayside_envs.compiled import Record, inline, kernel
from wayside_envs.dispatch.plan import NONE, TICK_BITS, Plan
from wayside_envs.dispatch.problem import UNBOUNDED

OVERRUN_PRICE = 1e4
"""Of a second beyond an upper bound, in the ledger's units. It steers the search; no such plan counts as feasible."""
STEP_SPAN = 120
"""Where a price for each second is needed, a step in the cost is spread over this many."""


@inline
def cost_at(plan: Plan, operation: Record, second: int) -> float:
    cost = OVERRUN_PRICE * plan.ledger[0].unit * (second - operation.latest) if second > operation.latest else 0.0
    for number in range(operation.first_term, operation.end_term):
        term = plan.terms[number]
        if second >= term.threshold:
            cost += float(term.coeff) * (second - term.threshold) + term.increment
    return cost


@inline
def cost_after(operation: Record, second: int) -> float:
    """An estimate for the later operations, if this one starts then and nothing more is in the train's way."""
    return operation.least_cost + operation.due_price * max(second - operation.due, 0)


@inline
def regret(plan: Plan, train: Record) -> float:
    """How much less the train would cost on an empty railway."""
    return train.cost - plan.operations[train.origin].least_cost


@inline
def _tighter(slack: int, price: float, other_slack: int, other_price: float) -> tuple[int, float]:
    if other_slack < slack:
        return other_slack, other_price
    return slack, price + other_price * (other_slack == slack)


@inline
def _own_slack(plan: Plan, operation: Record, second: int) -> tuple[int, float]:
    """The seconds by which it can start later before its own cost rises, and the price of each one beyond."""
    slack, price = UNBOUNDED, 0.0
    if operation.latest < UNBOUNDED:
        slack, price = max(operation.latest - second, 0), OVERRUN_PRICE * plan.ledger[0].unit
    for number in range(operation.first_term, operation.end_term):
        term = plan.terms[number]
        if term.increment and second < term.threshold:
            slack, price = _tighter(slack, price, term.threshold - 1 - second, term.coeff + term.increment / STEP_SPAN)
        elif term.coeff:
            slack, price = _tighter(slack, price, max(term.threshold - second, 0), float(term.coeff))
    return slack, price


@kernel
def update_slack(plan: Plan, index: int) -> None:
    """A train's later waits absorb a delay. What it would pass on to other trains is left out."""
    operations, train = plan.operations, plan.trains[index]
    number = train.exit
    if operations[number].before == NONE:
        number = train.at
        while operations[number].next != NONE:
            number = operations[number].next
    second = operations[number].time >> TICK_BITS
    slack, price = max(operations[number].due - second, 0), operations[number].due_price
    while number > train.at:
        operation = operations[number]
        own_slack, own_price = _own_slack(plan, operation, second)
        operation.slack, operation.slack_price = slack, price = _tighter(slack, price, own_slack, own_price)
        number = operation.before
        earlier = operations[number].time >> TICK_BITS
        slack, second = slack + max(second - earlier - operations[number].duration, 0), earlier
        plan.ledger[0].work += 1
    train.is_stale = False


@inline
def survey(plan: Plan) -> None:
    """Work out what holds for each operation on an empty railway."""
    operations = plan.operations
    for operation in operations:
        operation.soonest = 0 if operation.time == -1 else UNBOUNDED
    for operation in operations:
        operation.soonest = max(operation.soonest, operation.earliest)
        for place in range(operation.first_successor, operation.end_successor):
            successor = operations[plan.successors[place]]
            successor.soonest = min(successor.soonest, operation.soonest + operation.duration)
            successor.head = _head(plan.visits, operation, successor)
    for number in range(len(operations) - 1, -1, -1):
        _survey_ahead(plan, operations[number])


@inline
def _survey_ahead(plan: Plan, operation: Record) -> None:
    operation.due = UNBOUNDED
    for place in range(operation.first_successor, operation.end_successor):
        successor, is_first = plan.operations[plan.successors[place]], place == operation.first_successor
        slack, price = _own_slack(plan, successor, successor.soonest)
        due, price = _tighter(successor.due, successor.due_price, successor.soonest + slack, price)
        cost = successor.least_cost + cost_at(plan, successor, successor.soonest)
        if is_first or due - operation.duration > operation.due:
            operation.due, operation.due_price = due - operation.duration, price
        if is_first or cost < operation.least_cost:
            operation.least_cost = cost
        if is_first or successor.to_go + operation.duration < operation.to_go:
            operation.to_go = successor.to_go + operation.duration
        if is_first or successor.soonest < operation.soonest_end:
            operation.soonest_end = successor.soonest


@inline
def _head(visits: np.ndarray, before: Record, operation: Record) -> int:
    for visit in range(operation.first_visit, operation.end_visit):
        is_new = True
        for held in range(before.first_visit, before.end_visit):
            is_new &= visits[held].resource != visits[visit].resource
        if is_new:
            return visits[visit].resource
    return before.head if operation.first_visit < operation.end_visit else NONE
