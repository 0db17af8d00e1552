"""One step of Flatland 4.3.0: speeds, conflicts and the train state machine."""

import numpy as np

from wayside_envs.compiled import Record, entry, inline
from wayside_envs.rail.malfunctions import draw_malfunctions
from wayside_envs.rail.network import FORWARD, LEFT, NOWHERE, RIGHT, STOP
from wayside_envs.rail.reward import close_visit, note_halt, settle_arrival, settle_unfinished
from wayside_envs.rail.state import (
    BROKEN,
    BROKEN_OFF_MAP,
    COLLISION,
    DONE,
    MOVING,
    NOBODY,
    READY,
    STOPPED,
    WAITING,
    Railway,
    activate,
    close_track,
    has_platform,
    is_closed,
)


@entry
def play(railway: Railway, actions: np.ndarray) -> None:
    """Apply Flatland's own actions, a row a step and a column a train, until they or the episode end."""
    if actions.shape[1] != len(railway.trains) or (actions.size and (actions.min() < 0 or actions.max() > STOP)):
        raise ValueError("the actions need a column for each train and values from 0 to 4")
    episode = railway.episode[0]
    for row in range(len(actions)):
        if episode.over:
            break
        for place in range(episode.active):
            index = railway.active[place]
            railway.trains[index].action = actions[row, index]
        step(railway)


@inline
def step(railway: Railway) -> None:
    """Advance by one step. Each active train's `action` is set."""
    episode, trains = railway.episode[0], railway.trains
    episode.step += 1
    while episode.woken < len(trains) and trains[railway.by_departure[episode.woken]].departure <= episode.step:
        activate(episode, trains, railway.active, railway.by_departure[episode.woken])
        episode.woken += 1
    draw_malfunctions(railway)

    has_closures = episode.step < episode.all_open
    for place in range(episode.active):
        _propose_move(railway, railway.active[place], has_closures)
    for place in range(episode.active):
        _check_move(railway, railway.active[place])
    still_active = 0
    for place in range(episode.active):
        index = railway.active[place]
        train = trains[index]
        _carry_out(railway, index)
        train.is_active = train.state != DONE and train.state != WAITING
        if train.is_active:
            railway.active[still_active] = index
            still_active += 1
    episode.active = still_active
    close_track(episode, railway.closures, railway.reopens)

    if episode.arrived == len(trains) or episode.step >= episode.max_steps:
        episode.over = True
        settle_unfinished(railway)


@inline
def _is_move(action: int) -> bool:
    return LEFT <= action <= RIGHT


@inline
def _propose_move(railway: Railway, index: int, has_closures: bool) -> None:
    """Set the train's next speed and wanted node as if it were alone, and claim that node."""
    train, nodes = railway.trains[index], railway.nodes
    train.wanted = NOWHERE
    if train.node == NOWHERE and not _tries_to_enter(train, railway.episode[0].step):
        return
    node, now = train.start if train.node == NOWHERE else train.node, railway.episode[0].step
    here = nodes[node]
    beyond = here.after[train.action]
    train.refused = beyond == NOWHERE
    if has_closures and not train.refused and (is_closed(railway, node, now) or is_closed(railway, beyond, now)):
        train.refused = train.action != STOP or train.node == NOWHERE
    if train.refused:
        return
    if train.node == NOWHERE:
        train.wanted = train.start
    else:
        train.next_speed = _next_speed(train, here, nodes[beyond])
        rolls = train.down == 0 and (train.state == MOVING or _is_move(train.action))
        if rolls and train.distance + train.next_speed >= train.speed_unit:
            train.wanted = beyond
    if train.wanted != NOWHERE and railway.claimant[nodes[train.wanted].resource] == NOBODY:
        railway.claimant[nodes[train.wanted].resource] = index  # the lowest index wins


@inline
def _tries_to_enter(train: Record, now: int) -> bool:
    if train.state == READY:
        return _is_move(train.action)  # also when it has just broken down: it then only keeps others out
    repaired = train.state == BROKEN_OFF_MAP and train.down == 0 and train.departure <= now
    return repaired and (_is_move(train.action) or train.action == STOP)


@inline
def _next_speed(train: Record, here: Record, beyond: Record) -> int:
    if train.action == STOP:
        return 0
    pulls_away = train.state != MOVING and _is_move(train.action)
    runs_straight = train.action == FORWARD and here.heading % 2 == beyond.heading % 2
    return train.top_speed if pulls_away or runs_straight else train.speed


@inline
def _check_move(railway: Railway, index: int) -> None:
    """Refuse a move that lost its claim, meets a train head on or runs into one that stays; then all behind it."""
    trains, nodes = railway.trains, railway.nodes
    train = trains[index]
    if train.wanted == NOWHERE or train.refused:
        return
    resource = nodes[train.wanted].resource
    if railway.claimant[resource] == index:
        if railway.holder[resource] == NOBODY:
            return
        ahead = trains[railway.holder[resource]]
        if ahead.wanted != NOWHERE and railway.holder[nodes[ahead.wanted].resource] != index:
            return
    while not train.refused:
        train.refused = True
        if train.node != NOWHERE and railway.claimant[nodes[train.node].resource] != NOBODY:
            train = trains[railway.claimant[nodes[train.node].resource]]


@inline
def _carry_out(railway: Railway, index: int) -> None:
    train, episode = railway.trains[index], railway.episode[0]
    if train.wanted != NOWHERE:
        railway.claimant[railway.nodes[train.wanted].resource] = NOBODY
    before = train.state
    train.state = _next_state(train, episode.step)
    if before == MOVING and train.state == STOPPED and train.refused:
        train.penalties[COLLISION] -= episode.weights[COLLISION] * train.speed / train.speed_unit
    if train.state == MOVING and train.node != NOWHERE:
        train.speed = train.next_speed
        train.distance += train.speed - (0 if train.wanted == NOWHERE else train.speed_unit)
    if train.wanted != NOWHERE and (train.state == MOVING or (before == BROKEN_OFF_MAP and train.state == STOPPED)):
        _move(railway, index)
    if train.state == MOVING and railway.is_platform[train.node]:
        _arrive_if_at_target(railway, train)
    elif train.state == STOPPED or train.state == BROKEN:
        train.speed = 0
        if train.state == STOPPED and railway.is_platform[train.node]:
            note_halt(train, railway.stops, railway.platforms)
    train.down = max(train.down - 1, 0)


@inline
def _next_state(train: Record, now: int) -> int:
    goes = _is_move(train.action) and not train.refused
    if train.node != NOWHERE:
        if train.down > 0:
            return BROKEN
        if train.state == MOVING:
            return STOPPED if train.action == STOP or train.refused else MOVING
        return MOVING if goes else STOPPED
    if train.down > 0:
        return BROKEN_OFF_MAP
    if train.departure > now:
        return WAITING
    if train.wanted == NOWHERE or train.refused:
        return READY
    return MOVING if goes else STOPPED


@inline
def _move(railway: Railway, index: int) -> None:
    train, episode = railway.trains[index], railway.episode[0]
    if train.node != NOWHERE:
        if railway.is_platform[train.node]:
            close_visit(train, railway.stops, railway.platforms, episode, True)
        left = railway.nodes[train.node].resource
        if railway.holder[left] == index:  # the train behind may have moved in already
            railway.holder[left] = NOBODY
    else:
        train.departed = episode.step
    train.node, train.entered = train.wanted, episode.step
    railway.holder[railway.nodes[train.node].resource] = index


@inline
def _arrive_if_at_target(railway: Railway, train: Record) -> None:
    if has_platform(railway.stops, railway.platforms, train.target, train.target, train.node):
        if train.wanted == NOWHERE:  # it entered the map standing on its target, and has only now got going
            close_visit(train, railway.stops, railway.platforms, railway.episode[0], True)
        railway.holder[railway.nodes[train.node].resource] = NOBODY
        train.state, train.node, train.entered = DONE, NOWHERE, railway.episode[0].step
        railway.episode[0].arrived += 1
        settle_arrival(train, railway.stops, railway.platforms, railway.episode[0])
