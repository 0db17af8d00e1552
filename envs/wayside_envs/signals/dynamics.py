"""One second of traffic: vehicles enter, move along their tracks, pass from one to the next, and leave."""

import numpy as np

from wayside_envs.compiled import Record, inline, kernel
from wayside_envs.signals.control import EMERGENCY_WEIGHT, HALTED, NEVER, RED, TRANSIT_WEIGHT, Control, uniform
from wayside_envs.signals.driving import dawdle, follow, following_speed, leader_from, look_further, safe_speed
from wayside_envs.signals.routing import best_lane, extend_path, plan_route
from wayside_envs.signals.scenario import NONE
from wayside_envs.signals.state import Script, Traffic

SQUEEZING_PAST = 120.0
"""After this long, others find a way round a vehicle that blocks a junction. In SUMO they never do."""
AT_STOP = 1.0
"""A vehicle is at its stop within this many metres."""


@kernel
def admit(traffic: Traffic, script: Script, now: int) -> None:
    """Vehicles whose time has come enter in order, wherever the start of their road has room."""
    counters, tracks, kept = traffic.counters[0], traffic.tracks, 0
    for place in range(counters.waiting):
        number = traffic.waiting[place]
        driver, vehicle = traffic.drivers[number], script.vehicles[number]
        gateway = tracks[traffic.first_lane[script.routes[vehicle.first_leg]]]
        if gateway.full_at == now or not _enter(traffic, number, vehicle.entry_speed):
            gateway.full_at, traffic.waiting[kept] = now, number
            driver.lost += 1
            driver.waited += 1
            kept += 1
    counters.waiting = kept
    counters.entering += kept


@kernel
def call_up(traffic: Traffic, script: Script, now: int) -> None:
    """Put the vehicles that are due by now in line to enter."""
    counters = traffic.counters[0]
    while counters.due < len(script.vehicles) and script.vehicles[counters.due].departure <= now:
        vehicle, driver = script.vehicles[counters.due], traffic.drivers[counters.due]
        model = script.types[vehicle.type]
        plan_route(traffic, script.routes, vehicle, counters.due, model.access)
        for at in range(2 * vehicle.first_leg, 2 * vehicle.end_leg):
            traffic.path[at] = NONE
        driver.width, driver.is_transit, driver.sighted_at = model.width, model.is_transit, np.inf
        driver.weight = EMERGENCY_WEIGHT if vehicle.emergency else TRANSIT_WEIGHT if model.is_transit else 1.0
        _head_for_stop(script, vehicle, driver, vehicle.first_stop)
        driver.length, driver.gap, driver.headway, driver.kind = model.length, model.gap, model.headway, model.kind
        driver.acceleration, driver.top_speed, driver.pace = model.acceleration, model.top_speed, vehicle.pace
        driver.position, driver.speed, driver.waited, driver.track, driver.crossed = 0, 0, 0, NONE, NONE
        driver.at, driver.last = 2 * vehicle.first_leg, 2 * vehicle.end_leg - 2
        driver.lost, driver.charged, driver.is_located = now - vehicle.departure, 0, False
        driver.emergency, driver.runs_red, driver.owner, driver.came_from = vehicle.emergency, False, NONE, NONE
        driver.pushy = counters.pushy > 0 and uniform(counters) < counters.pushy
        signal = traffic.legs[vehicle.first_leg].signal
        if signal != NONE:
            driver.owner = traffic.tracks[traffic.legs[signal].movement].intersection
        traffic.waiting[counters.waiting] = counters.due
        counters.entering += driver.lost
        counters.waiting += 1
        counters.due += 1


@inline
def _enter(traffic: Traffic, number: int, entry_speed: float) -> bool:
    counters, driver = traffic.counters[0], traffic.drivers[number]
    index = best_lane(traffic.tracks, traffic.first_lane, traffic.legs[driver.at // 2], NONE)
    lane = traffic.tracks[index]
    speed = entry_speed * min(lane.speed * driver.pace, driver.top_speed)
    last = leader_from(traffic.drivers, driver, lane.tail)
    if last != NONE:
        leader = traffic.drivers[last]
        if leader.position < leader.length + driver.gap:
            return False
        speed = min(speed, following_speed(driver, leader, leader.position))
    driver.speed, driver.waited = speed, 0
    traffic.path[driver.at], traffic.driving[counters.driving] = index, number
    _join(traffic.tracks, traffic.drivers, index, number)
    lane.load += 1
    counters.driving += 1
    return True


@kernel
def drive(traffic: Traffic, control: Control, script: Script) -> None:
    """All choose a speed from the same picture of the road, and then all move."""
    counters, drivers, driving, picked = traffic.counters[0], traffic.drivers, traffic.driving, traffic.picked
    count = 0
    for place in range(counters.driving):
        picked[count] = place
        count += follow(traffic, driving[place])
    for index in range(count):
        look_further(traffic, drivers[driving[picked[index]]])
    counters.second += 1
    count = _move(traffic, script)
    if counters.has_sublanes:
        _let_filter(traffic)
    for index in range(count - 1, -1, -1):
        place = picked[index]
        if not _pass_on(traffic, control, driving[place]):
            charge(control.signals, drivers[driving[place]])
            counters.arrived += 1
            counters.driving -= 1
            driving[place] = driving[counters.driving]


@inline
def _move(traffic: Traffic, script: Script) -> int:
    """Picks those that pass the end of their track, and returns their number."""
    counters, count, standing, slowing = traffic.counters[0], 0, 0, 0.0
    for place in range(counters.driving):
        driver = traffic.drivers[traffic.driving[place]]
        dawdle(counters, driver)
        if driver.at >= driver.stop_at:
            _serve_stop(script, script.vehicles[traffic.driving[place]], driver, counters.second - 1)
        driver.speed = speed = driver.next_speed
        if driver.dwell_until:
            continue
        loss = 1 - speed / driver.free_speed
        driver.position += speed
        driver.lost += loss
        driver.waited = (driver.waited + 1) * (speed < HALTED)
        standing, slowing = standing + (speed == 0), slowing + loss * (speed != 0)
        is_clear = (driver.crossed == NONE) | ((driver.track != driver.crossed) & (driver.position >= driver.length))
        if speed + is_clear == 0 and driver.waited < SQUEEZING_PAST:  # one test, which seldom holds
            _block_junction(traffic, driver)
        traffic.picked[count] = place
        count += driver.position > traffic.tracks[driver.track].length
    counters.standing += standing
    counters.slowing += slowing
    return count


@inline
def _head_for_stop(script: Script, vehicle: Record, driver: Record, stop: int) -> None:
    driver.stop, driver.dwell_until = stop, 0
    driver.stop_at = 2 * (vehicle.first_leg + script.stops[stop].leg) if stop < vehicle.end_stop else NEVER


@kernel
def _serve_stop(script: Script, vehicle: Record, driver: Record, now: int) -> None:
    """It halts in its lane. The time that it dwells there is no delay."""
    stop = script.stops[driver.stop]
    if driver.at > driver.stop_at or 0 < driver.dwell_until <= now:
        _head_for_stop(script, vehicle, driver, driver.stop + 1)
    elif stop.position - driver.position > AT_STOP:
        driver.next_speed = min(driver.next_speed, safe_speed(stop.position - driver.position, 1.0))
    else:
        if not driver.dwell_until:
            driver.dwell_until = int(max(now + max(stop.duration, 1), vehicle.departure + stop.until))
        driver.next_speed, driver.waited = 0, 0


@kernel
def _let_filter(traffic: Traffic) -> None:
    """Put each vehicle before those that it has passed."""
    drivers = traffic.drivers
    for place in range(traffic.counters[0].driving):
        number = traffic.driving[place]
        while number != NONE and drivers[number].ahead != NONE:
            driver = drivers[number]
            if driver.position <= drivers[driver.ahead].position:
                break
            _leave(traffic.tracks[driver.track], drivers, driver)
            passed = driver.ahead
            _insert(traffic.tracks[driver.track], drivers, number, drivers[passed].ahead, passed)


@inline
def _block_junction(traffic: Traffic, driver: Record) -> None:
    """A vehicle that stands in a junction, if only with its rear, holds up those who would cross its way."""
    movement = traffic.tracks[driver.crossed]
    is_inside = driver.track == driver.crossed
    rear = driver.length - driver.position + is_inside * movement.length  # before the end of the movement
    if driver.position > movement.wait_at if is_inside else rear > 0:
        for place in range(movement.first_crossing, movement.end_crossing):
            if rear > traffic.conflicts[place].clearance:
                traffic.tracks[traffic.conflicts[place].other].blocked_at = traffic.counters[0].second


@inline
def _pass_on(traffic: Traffic, control: Control, number: int) -> bool:
    """Move a vehicle to the track that its front is now on. False if it has left the network."""
    tracks, path, driver = traffic.tracks, traffic.path, traffic.drivers[number]
    track = tracks[driver.track]
    _leave(track, traffic.drivers, driver)
    while driver.position > track.length:
        if driver.at % 2 == 0:
            track.load -= 1
        if driver.at == driver.last:
            driver.track = NONE
            return False
        driver.position -= track.length
        driver.at += 1
        if path[driver.at] == NONE:
            extend_path(tracks, traffic.first_lane, traffic.legs, path, driver.at)
        track.exit = path[driver.at]
        track = tracks[path[driver.at]]
        if driver.at % 2:
            driver.crossed = NONE if track.intersection == NONE else path[driver.at]
        if track.intersection != NONE:
            control.gates[path[driver.at] - traffic.first_lane[-1]].passed += 1
            traffic.counters[0].red_runs += track.light == RED
            driver.came_from, driver.runs_red, driver.sighted_at = track.intersection, False, np.inf
    _join(tracks, traffic.drivers, path[driver.at], number)
    return True


@inline
def _leave(track: Record, drivers: np.ndarray, driver: Record) -> None:
    if driver.ahead == NONE:
        track.head = driver.behind
    else:
        drivers[driver.ahead].behind = driver.behind
    if driver.behind == NONE:
        track.tail = driver.ahead
    else:
        drivers[driver.behind].ahead = driver.ahead


@inline
def _join(tracks: np.ndarray, drivers: np.ndarray, index: int, number: int) -> None:
    """Several may come onto a track in one second, in any order."""
    track, driver = tracks[index], drivers[number]
    ahead, behind = track.tail, np.int32(NONE)
    while ahead != NONE and drivers[ahead].position < driver.position:
        ahead, behind = drivers[ahead].ahead, ahead
    driver.track, driver.is_located = index, False
    driver.free_speed = min(track.speed * driver.pace, driver.top_speed)
    _insert(track, drivers, number, ahead, behind)


@inline
def _insert(track: Record, drivers: np.ndarray, number: int, ahead: int, behind: int | np.int32) -> None:
    drivers[number].ahead, drivers[number].behind = ahead, behind
    if ahead == NONE:
        track.head = number
    else:
        drivers[ahead].behind = number
    if behind == NONE:
        track.tail = number
    else:
        drivers[behind].ahead = number


@inline
def charge(signals: np.ndarray, driver: Record) -> None:
    """Book what a vehicle has lost since the last time."""
    loss = (driver.lost - driver.charged) * driver.weight
    driver.charged = driver.lost
    if driver.owner != NONE:
        signals[driver.owner].lost += loss
    if driver.came_from != NONE and driver.came_from != driver.owner:
        signals[driver.came_from].lost_after += loss
