"""Breakdowns and departure delays, drawn exactly as Flatland draws them.

Each hazard reads, round and round, a block of uniform numbers that it takes from the episode's generator when it first
draws. Durations come from that generator too. We keep the generator's state at the block's start in place of the block.
"""

import numpy as np

from wayside_envs.compiled import Record, inline, kernel
from wayside_envs.rail.network import NOWHERE
from wayside_envs.rail.state import DONE, NOBODY, STOPPED, Railway, activate, has_platform
from wayside_envs.twister import copy_state, next_integer, next_is_below

BLOCK = 1_000_000
WORDS_PER_DRAW = 2


@inline
def draw_malfunctions(railway: Railway) -> None:
    for number in range(len(railway.hazards)):
        hazard = railway.hazards[number]
        if hazard.train != NOBODY:
            if railway.episode[0].step == hazard.earliest and railway.trains[hazard.train].down == 0:
                railway.trains[hazard.train].down = hazard.min_duration
                activate(railway.episode[0], railway.trains, railway.active, hazard.train)
        elif railway.episode[0].step >= hazard.earliest:
            if hazard.at_stops:
                _delay_departures(railway, number)
            elif hazard.is_conditional:
                _break_some_trains(railway, number)
            else:
                _break_trains(railway, number)


@inline
def _break_trains(railway: Railway, number: int) -> None:
    """Every train draws, even one that is done or already broken."""
    hazard, count = railway.hazards[number], len(railway.trains)
    index = _count_misses(hazard, railway.twisters, number, count)
    while index < count:
        _strike(railway.trains[index], hazard, railway.twisters[0], railway.episode[0].step)
        activate(railway.episode[0], railway.trains, railway.active, index)
        index += 1 + _count_misses(hazard, railway.twisters, number, count - index - 1)


@inline
def _break_some_trains(railway: Railway, number: int) -> None:
    hazard = railway.hazards[number]
    for index in range(len(railway.trains)):
        is_at_risk = hazard.left > 0 and (railway.trains[index].node != NOWHERE or not hazard.on_map)
        if is_at_risk and _count_misses(hazard, railway.twisters, number, 1) == 0:
            hazard.left -= _strike(railway.trains[index], hazard, railway.twisters[0], railway.episode[0].step)
            activate(railway.episode[0], railway.trains, railway.active, index)


@inline
def _delay_departures(railway: Railway, number: int) -> None:
    hazard = railway.hazards[number]
    for place in range(railway.episode[0].active):
        train = railway.trains[railway.active[place]]
        if (
            train.state == STOPPED
            and has_platform(railway.stops, railway.platforms, train.origin, train.target, train.node)
            and _count_misses(hazard, railway.twisters, number, 1) == 0
        ):
            _strike(train, hazard, railway.twisters[0], railway.episode[0].step)


@kernel
def _strike(train: Record, hazard: Record, twister: Record, now: int) -> bool:
    """Returns whether the train was in order. One that is done counts too, and no step has counted its time down."""
    if train.state == DONE:
        train.down, train.struck = max(train.down - (now - train.struck), 0), now
    duration = next_integer(twister, hazard.min_duration, hazard.max_duration) + 1
    if train.down > 0:
        return False
    train.down = duration
    return True


@kernel
def _count_misses(hazard: Record, twisters: np.ndarray, number: int, draws: int) -> int:
    """Draw until the first hit, at most this often, and say how many draws missed."""
    block_start, cursor = twisters[1 + 2 * number], twisters[2 + 2 * number]
    if not hazard.started:
        _open_block(hazard, twisters[0], block_start, cursor)
    if hazard.chance <= 0:
        return draws
    for misses in range(draws):
        if hazard.index == BLOCK:
            copy_state(block_start, cursor)
            hazard.index = 0
        hazard.index += 1
        if next_is_below(cursor, hazard.chance):
            return misses
    return draws


@kernel
def _open_block(hazard: Record, twister: Record, block_start: Record, cursor: Record) -> None:
    if not hazard.has_block:
        copy_state(twister, block_start)
        twister.position += WORDS_PER_DRAW * BLOCK
    copy_state(block_start, cursor)
    cursor.position += WORDS_PER_DRAW * hazard.index
    hazard.started = True
