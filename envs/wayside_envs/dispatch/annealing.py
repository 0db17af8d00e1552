"""Large neighbourhood search: replan a few trains that are in each other's way, and keep the result by its cost."""

from typing import NamedTuple

import numpy as np

from wayside_envs.compiled import Record, entry, inline
from wayside_envs.dispatch.costs import regret
from wayside_envs.dispatch.moves import Move, is_in_group, make_move
from wayside_envs.dispatch.plan import NONE, TICK_BITS, Plan
from wayside_envs.dispatch.problem import UNBOUNDED
from wayside_envs.dispatch.search import Search, ask_plainly
from wayside_envs.dispatch.timing import follower, wait_before
from wayside_envs.dispatch.versions import change_by, roll_back, save, tally
from wayside_envs.twister import next_word

WORK_OF_AN_ATTEMPT = 100
LARGEST_GROUP, MOST_MENDS = 4, 3
NOISY, OVERRULING, SHUFFLED, CLEARING, CLOSING_UP = 0.2, 0.3, 0.3, 0.6, 0.7
"""The shares of attempts that are so."""
DRAWS = 6
"""How often a train is drawn, at most, to find one that loses something to others."""
LONGEST_WAIT = 1200
"""Seconds. A longer wait is no more likely to be drawn."""


class Spell(NamedTuple):
    """A part of a search, at one temperature."""

    work: int
    temperature: float
    """A plan that costs this much more is kept with a chance of 1 in e."""
    since: int = 0
    """The second before which nothing is replanned."""
    horizon: int = UNBOUNDED
    """The second after which waits are neither drawn nor counted."""


@entry
def anneal(plan: Plan, best: Plan, search: Search, trains: np.ndarray, spell: Spell, dice: np.ndarray) -> float:
    """Each attempt starts from one of `trains`. Returns the change in cost, up to the horizon.

    A plan that beats `best` is copied there before it is given up.
    """
    ledger, die = plan.ledger[0], dice[0]
    end, copied, change = ledger.work + spell.work, ledger.work, 0.0
    while ledger.work < end:
        ledger.work += WORK_OF_AN_ATTEMPT
        move, since = _draw_move(plan, search, trains, spell.horizon, die)
        if not make_move(plan, search, move, max(since, spell.since)):
            roll_back(plan)
            continue
        rise = tally(plan)
        if spell.horizon < UNBOUNDED:
            rise = change_by(plan, spell.horizon)
        is_kept = rise <= -spell.temperature * np.log(1 - _uniform(die))
        if ledger.added_overrun > 0 or not (is_kept or ledger.added_overrun < 0):
            roll_back(plan)
            continue
        if rise > 0 and ledger.cost < best.ledger[0].cost and ledger.work > copied + 4 * len(plan.operations):
            _copy(plan, best)
            roll_back(best)
            copied = ledger.work = ledger.work + 2 * len(plan.operations)
        save(plan)
        change += rise
    return change


@inline
def _draw_move(plan: Plan, search: Search, trains: np.ndarray, horizon: int, die: Record) -> tuple[Move, int]:
    """Also returns the second from which it replans: between a few minutes and some hours before the wait."""
    group, query = search.group, search.query[0]
    for _ in range(DRAWS):
        group[0] = trains[_below(die, len(trains))]
        if regret(plan, plan.trains[group[0]]) > 0:
            break
    second, size = _gather(plan, search, 1 + _below(die, LARGEST_GROUP), horizon, die)
    ask_plainly(search)
    query.salt, query.trust, query.trespass = next_word(die) + 1, _uniform(die), 100 * _uniform(die)
    query.push_price, query.longest_push = _spread(die, 0.125, 2.0), int(_spread(die, 600.0, 3600.0))
    if _uniform(die) < NOISY:
        query.noise = _spread(die, 1.0, 256.0)
    if size > 1 and _uniform(die) < OVERRULING:
        query.overruled, query.overruled_until = group[1], second
    if _uniform(die) < SHUFFLED:
        for place in range(1, size):
            other = _below(die, place + 1)
            group[place], group[other] = group[other], group[place]
    clears = size if _uniform(die) < CLEARING else 1
    move = Move(size, clears, _uniform(die) < CLOSING_UP, _below(die, MOST_MENDS + 1))
    return move, second - int(_spread(die, 256.0, 32_768.0))


@inline
def _gather(plan: Plan, search: Search, size: int, horizon: int, die: Record) -> tuple[int, int]:
    """Add trains to `group[0]` that meet the group near one of its waits. Returns when that is, and the new size."""
    group, count = search.group, 1
    number, blocker = _draw_wait(plan, plan.trains[group[0]], horizon, die)
    second = plan.operations[number].time >> TICK_BITS
    if size > 1 and blocker != NONE:
        group[1], count = blocker, 2
    for _ in range(3 * (size - count)):
        if count < size:
            other = _neighbour(plan, plan.trains[group[_below(die, count)]], second, die)
            if other != NONE and not is_in_group(search, count, other):
                group[count], count = other, count + 1
    return second, count


@inline
def _draw_wait(plan: Plan, train: Record, horizon: int, die: Record) -> tuple[int, int]:
    """An operation of the route, by the length of the wait before it, and the train that it waits for, if any."""
    chosen, blocker, total, number = train.at, NONE, 0, plan.operations[train.at].next
    while number != NONE and plan.operations[plan.operations[number].before].time >> TICK_BITS < horizon:
        wait, visit = wait_before(plan, plan.operations[number])
        share = 1 + min(wait, LONGEST_WAIT)
        total += share
        if _uniform(die) * total < share:
            chosen, blocker = number, plan.visits[visit].train if wait else NONE
        number = plan.operations[number].next
        plan.ledger[0].work += 1
    return chosen, blocker


@inline
def _neighbour(plan: Plan, train: Record, second: int, die: Record) -> int:
    """The train that is next to this one in a queue, at about that time, or NONE."""
    operations, number = plan.operations, train.at
    second += _below(die, 3600) - 1200
    while operations[number].next != NONE and operations[number].time >> TICK_BITS < second:
        number = operations[number].next
    if number == train.exit:
        number = operations[number].before
    operation = operations[number]
    if operation.first_visit == operation.end_visit:
        return NONE
    visit = operation.first_visit + _below(die, operation.end_visit - operation.first_visit)
    other = plan.visits[follower(plan.visits, visit) if next_word(die) & 1 else plan.visits[visit].ahead].train
    return other if other != NONE and plan.trains[other].at != plan.trains[other].exit else NONE


@inline
def _uniform(die: Record) -> float:
    return next_word(die) / 2.0**32


@inline
def _spread(die: Record, low: float, high: float) -> float:
    """With equal chances for equal ratios."""
    return low * (high / low) ** _uniform(die)


@inline
def _below(die: Record, count: int) -> int:
    return next_word(die) * count >> 32


@inline
def _copy(plan: Plan, copy: Plan) -> None:
    for number in range(len(plan.operations)):
        copy.operations[number] = plan.operations[number]
    for number in range(len(plan.visits)):
        copy.visits[number] = plan.visits[number]
    for number in range(len(plan.trains)):
        copy.trains[number] = plan.trains[number]
    copy.ledger[0] = plan.ledger[0]
