"""Running many scenes, each until some of its shipments have a choice to make.

In a step, disruptions start, orders are announced, shipments arrive and choose, and then departures leave. Choices
are carried out by importance. A shipment whose itinerary has been taken meanwhile chooses again in the same step.
"""

from typing import Any

import numpy as np

from wayside_envs.batch import Table
from wayside_envs.cargo.accounts import complete_leg, finish, reason_to_wait, spent
from wayside_envs.cargo.blame import note_wishes, share_out_blame
from wayside_envs.cargo.booking import claim, ends_at, enqueue, fits, hold_fixed_bookings, reserve, schedule, settle_in
from wayside_envs.cargo.crisis import close_step, start_disruptions
from wayside_envs.cargo.market import clear_market, enter_market, offer_bargain
from wayside_envs.cargo.observation import describe, summarize
from wayside_envs.cargo.offers import announce, first_offer, make_offers
from wayside_envs.cargo.reward import settle_reward
from wayside_envs.cargo.rivals import describe_rivals
from wayside_envs.cargo.scenario import DISRUPTED, FULL, HELD, NONE
from wayside_envs.cargo.scene import KEEP, LATER, ORDERED, ROUND, UNDER_WAY, Scene
from wayside_envs.compiled import Record, entry, inline, kernel
from wayside_envs.contract import CHOOSING, ENDED

LEAST_REWARD_UNIT = 0.01
"""Rewards are in units of the mean ideal total of the scene's shipments, plus so many tonnes' typical journey."""


@entry
def advance(scenes: Any, running: np.ndarray, choices: np.ndarray, table: Table, most_steps: int) -> tuple[int, int]:
    """As `SceneBatch.advance` asks."""
    rows, shipment_steps, taken = 0, 0, 0
    for number in range(len(scenes)):
        if not running[number]:
            continue
        scene, first_row = scenes[number], rows
        control = scene.control[0]
        started, asked = max(control.step, 0), control.asked
        if control.step < 0:
            _open(scene)
        _carry_out(scene, choices, taken)
        rows, taken = _run_to_next_choice(scene, table, rows, control.step + most_steps), taken + asked
        for row in range(first_row, rows):
            table.scene[row] = number
        shipment_steps += (control.step - started) * len(scene.cargo)
        running[number] = not control.over
    return rows, shipment_steps


@kernel
def _open(scene: Scene) -> None:
    control = scene.control[0]
    control.unfinished, control.reward_unit = len(scene.cargo), scene.rules[0].unit * LEAST_REWARD_UNIT
    for step in range(len(scene.ticks)):
        scene.ticks[step].due = scene.ticks[step].announced = NONE
    for index in range(len(scene.cargo) - 1, -1, -1):
        cargo, order = scene.cargo[index], scene.shipments[index]
        cargo.size, cargo.priority, cargo.deadline = order.size, order.priority, order.deadline
        cargo.terminal, cargo.destination, cargo.alternative = order.origin, order.destination, order.alternative
        cargo.release = cargo.since = cargo.ready = cargo.until = cargo.last_row = order.release
        control.mean_size += order.size / len(scene.cargo)
        control.reward_unit += order.size * scene.ideals[order.origin, order.destination, 0] / len(scene.cargo)
        scene.trips[index].count = 0
        scene.ticks[order.deadline].deadlines += 1
        scene.ticks[order.deadline].unmet += 1
        schedule(scene, index, order.release)
        cargo.announcing, scene.ticks[order.announced].announced = scene.ticks[order.announced].announced, index
    hold_fixed_bookings(scene)


@kernel
def _carry_out(scene: Scene, choices: np.ndarray, first: int) -> None:
    """Those who have to choose again go back to the end of `pending`, in their order."""
    control, again = scene.control[0], 0
    for seat in range(control.asked):
        index, action = choices[first + seat, 1], choices[first + seat, 2]
        cargo = scene.cargo[index]
        if action != KEEP:
            is_done = book(scene, index, scene.trips[first_offer(scene, seat) + action], action == LATER)
        else:
            is_done, cargo.wait = True, cargo.wait if scene.trips[index].count else HELD
        if is_done:
            cargo.bumped = False
            settle_in(scene, index)
        else:
            choices[first + again, 1] = index
            again += 1
    for place in range(again - 1, -1, -1):
        scene.pending[control.pending] = choices[first + place, 1]
        control.pending += 1
    control.asked = 0


@inline
def book(scene: Scene, index: int, trip: Record, is_put_off: bool) -> bool:
    """Swap the shipment's booking for this one, if it still fits."""
    cargo, held = scene.cargo[index], scene.trips[index]
    reserve(scene, held, -cargo.size)
    does_fit = fits(scene, trip, cargo.size)
    if does_fit:
        if len(scene.wishes):
            note_wishes(scene, index, trip)
        if scene.rules[0].records and cargo.wait != DISRUPTED:
            cargo.wait = reason_to_wait(scene, cargo, trip, is_put_off) or cargo.wait
        scene.trips[index], cargo.priced, cargo.dispatched = trip, trip.price, False
        scene.control[0].bookings += 1
    reserve(scene, held, cargo.size)
    return does_fit


@kernel
def _run_to_next_choice(scene: Scene, table: Table, rows: int, last_step: int) -> int:
    control, rules = scene.control[0], scene.rules[0]
    while control.unfinished:
        while control.pending and control.asked < ROUND:
            control.pending -= 1
            rows = _ask(scene, scene.pending[control.pending], table, rows)
        if control.asked or control.step >= last_step:
            return rows
        if control.step >= 0:
            close_step(scene)
        control.step += 1
        start_disruptions(scene)
        index = scene.ticks[control.step].announced
        while index != NONE:
            if not scene.cargo[index].fixed:
                announce(scene, index)
                enter_market(scene, index)
            index = scene.cargo[index].announcing
        index, scene.ticks[control.step].due = scene.ticks[control.step].due, NONE
        while index != NONE:
            following = scene.cargo[index].following
            if _turn_up(scene, index) and not rules.blame:
                rows = _write_last_row(scene, index, table, rows)
            index = following
        if control.pending and control.step >= rules.now:
            clear_market(scene)
    control.over = True
    if rules.blame:
        share_out_blame(scene)
        for index in range(len(scene.cargo)):
            rows = _write_last_row(scene, index, table, rows)
    return rows


@inline
def _turn_up(scene: Scene, index: int) -> bool:
    """A shipment is due: it is released, has arrived, has waited, or has lost its booking. Gives whether it ended."""
    cargo, trip, control, rules = scene.cargo[index], scene.trips[index], scene.control[0], scene.rules[0]
    if cargo.state != ORDERED and trip.count and trip.steps[0] < control.step:
        complete_leg(scene, index)
    if ends_at(cargo, cargo.terminal) or control.step == rules.steps:
        finish(scene, index)
        return True
    enqueue(scene, index, control.pending)
    control.pending += 1
    return False


@inline
def _ask(scene: Scene, index: int, table: Table, row: int) -> int:
    cargo, held, control = scene.cargo[index], scene.trips[index], scene.control[0]
    first, has_choice = first_offer(scene, control.asked), False
    if cargo.state == ORDERED:
        if not cargo.fixed:
            claim(scene, cargo, held, -cargo.size)
            held.count = 0
        cargo.state = UNDER_WAY
        cargo.size *= 1 + scene.rules[0].surge * control.pressure
        control.released += cargo.size
    if not (cargo.dispatched or cargo.fixed or control.step < scene.rules[0].now):
        reserve(scene, held, -cargo.size)
        has_choice = make_offers(scene, index, first, table.mask[row])
        if has_choice:
            if scene.rules[0].has_market:
                offer_bargain(scene, index, first, table.mask[row])
            cheapest = describe(scene, index, first, table.mask[row], table.observation[row])
            describe_rivals(scene, index, first, table.mask[row], table.entities[row], table.entity_mask[row])
            _write_row(scene, index, table, row, CHOOSING, spent(scene.rules[0], cargo) + cargo.size * cheapest)
            cargo.seat, control.asked = control.asked, control.asked + 1
        reserve(scene, held, cargo.size)
    if not has_choice:
        if control.step < scene.rules[0].now and held.count == 0:
            cargo.wait = HELD
        elif held.count == 0:
            cargo.wait = DISRUPTED if scene.yards[cargo.terminal].disrupted_until > control.step else FULL
        settle_in(scene, index)
    return row + has_choice


@kernel
def _write_last_row(scene: Scene, index: int, table: Table, row: int) -> int:
    for feature in range(table.observation.shape[1]):
        table.observation[row, feature] = 0
    for action in range(table.mask.shape[1]):
        table.mask[row, action] = action == KEEP
    for entity in range(table.entity_mask.shape[1]):
        table.entity_mask[row, entity] = False
    cargo = scene.cargo[index]
    _write_row(scene, index, table, row, ENDED, cargo.total + scene.rules[0].blame * cargo.blame)
    return row + 1


@inline
def _write_row(scene: Scene, index: int, table: Table, row: int, status: int, forecast: float) -> None:
    cargo = scene.cargo[index]
    table.agent[row], table.status[row] = index, status
    table.reward[row] = settle_reward(scene, cargo, forecast, table.reward_parts[row])
    table.elapsed[row], cargo.last_row = cargo.due - cargo.last_row, cargo.due
    summarize(scene, table.summary[row])
