"""How fast a vehicle goes in the next second: Krauss's rule of a safe speed, with lights and gap acceptance."""

import math

import numpy as np

from wayside_envs.compiled import Record, inline, kernel
from wayside_envs.signals.control import AMBER, GIVE_WAY, HALTED, RED, uniform
from wayside_envs.signals.routing import extend_path
from wayside_envs.signals.scenario import NONE
from wayside_envs.signals.state import Traffic

BRAKING = 4.5
DAWDLING = 0.5
"""A driver falls short of the safe speed by a random part, up to this share, of a second's acceleration."""
STOP_MARGIN = 1.0
OVERHANG = 8.0
"""How much further a driver looks than it needs to stop, for the rear of a vehicle that is on a later track."""
VISIBILITY = 4.5
"""One who gives way is ready to stop until this near."""
CRITICAL_GAP = 4.0
"""It goes if no foe reaches the middle of the junction within this time."""
CREEPING = 1.0
"""A foe that is slower than this is itself held up, and is no reason to wait."""
CROWDED = 12.0
"""A lane with this much length for each vehicle has room for one more."""
OUT_OF_SIGHT = 1e6


@inline
def braking_distance(speed: float) -> float:
    return max(0.0, speed * (speed - BRAKING) * (0.5 / BRAKING))


@inline
def safe_speed(room: float, headway: float) -> float:
    """The speed that can be kept for the headway and still lets the vehicle stop within the room."""
    room, lag = max(room, 0.0), BRAKING * (headway - 0.5)
    return min(room, math.sqrt(lag * lag + 2 * BRAKING * room) - lag)


@inline
def following_speed(driver: Record, leader: Record, distance: float) -> float:
    """`distance` is from front to front."""
    room = distance - leader.length - driver.gap + braking_distance(leader.speed)
    return max(0.0, min(distance, safe_speed(room, driver.headway)))


@inline
def leader_from(drivers: np.ndarray, driver: Record, number: int) -> int:
    """From this vehicle onwards, the first that leaves the driver no room to ride abreast or to filter past."""
    room = 1 - driver.width
    while room > 0 and number != NONE and drivers[number].width <= room:
        room, number = room - drivers[number].width, drivers[number].ahead
    return number


@inline
def follow(traffic: Traffic, number: int) -> bool:
    """Set the speed that its own track allows, and return whether it has to `look_further`.

    Like `dawdle`, it has no branch that depends on the traffic, since a processor would often guess those wrong.
    """
    driver = traffic.drivers[number]
    track, ahead = traffic.tracks[driver.track], leader_from(traffic.drivers, driver, driver.ahead)
    leader = traffic.drivers[number if ahead == NONE else ahead]
    speed = min(
        min(driver.speed + driver.acceleration, driver.free_speed, track.limit * driver.pace),
        following_speed(driver, leader, leader.position - driver.position + OUT_OF_SIGHT * (ahead == NONE)),
    )
    is_held = (ahead != NONE) & ((speed < HALTED) | (min(driver.waited, leader.waited) > 1))
    driver.next_speed, driver.is_held = speed, is_held
    return (not is_held) & (_is_to_yield(driver, track) | (track.length - driver.position < _reach(driver, speed)))


@inline
def look_further(traffic: Traffic, driver: Record) -> None:
    track, speed = traffic.tracks[driver.track], driver.next_speed
    if _is_to_yield(driver, track):
        speed = min(speed, _yielding_speed(traffic, track, track.wait_at - driver.position))
    distance, reach = track.length - driver.position, _reach(driver, speed)
    driver.next_speed = _look_ahead(traffic, driver, speed, distance, reach) if distance < reach else speed


@inline
def dawdle(counters: Record, driver: Record) -> None:
    """One that is held draws no chance."""
    speed, chance = driver.next_speed, counters.chance
    dawdled = speed - DAWDLING * min(speed, driver.acceleration) * uniform(counters)
    counters.chance = chance if driver.is_held else counters.chance
    driver.next_speed = max(dawdled, min(speed, driver.speed - BRAKING)) * ((speed >= HALTED) & (not driver.is_held))


@inline
def _is_to_yield(driver: Record, track: Record) -> bool:
    return track.yields & (driver.position < track.wait_at)


@inline
def _reach(driver: Record, speed: float) -> float:
    return speed * driver.headway + braking_distance(speed) + OVERHANG


@inline
def _look_ahead(traffic: Traffic, driver: Record, speed: float, distance: float, reach: float) -> float:
    """Lower the speed for all that is within reach on the later tracks of the path."""
    tracks, drivers, path, at = traffic.tracks, traffic.drivers, traffic.path, driver.at
    side = tracks[driver.track].exit
    if driver.ahead == NONE and driver.width == 1 and side != NONE and tracks[side].tail != NONE:
        # A vehicle that has turned off still blocks the lane with its rear.
        leader = drivers[tracks[side].tail]
        if leader.position < leader.length:
            speed = min(speed, following_speed(driver, leader, distance + leader.position))
    while distance < reach and at < driver.last:
        at += 1
        if path[at] == NONE:
            extend_path(tracks, traffic.first_lane, traffic.legs, path, at)
            driver.is_located = False
        track = tracks[path[at]]
        last = leader_from(drivers, driver, track.tail)
        if last != NONE:
            speed = min(speed, following_speed(driver, drivers[last], distance + drivers[last].position))
        can_stop = track.light == AMBER and braking_distance(driver.speed) <= distance
        if (track.light == RED or can_stop) and not driver.runs_red:
            return min(speed, safe_speed(distance - STOP_MARGIN, 1.0))
        if track.keeps_clear and braking_distance(driver.speed) <= distance:
            lane = tracks[path[at + 1]]
            is_full = lane.load * CROWDED > lane.length and not _has_room(tracks, drivers, track, lane, driver)
            if is_full or track.blocked_at == traffic.counters[0].second:
                return min(speed, safe_speed(distance - STOP_MARGIN, 1.0))
        if track.yields:
            speed = min(speed, _yielding_speed(traffic, track, distance + track.wait_at))
        limit = track.limit * driver.pace
        if limit < speed:
            speed = min(speed, max(limit, safe_speed(distance + braking_distance(limit), 1.0)))
        distance += track.length
    return speed


@kernel
def _has_room(tracks: np.ndarray, drivers: np.ndarray, movement: Record, lane: Record, driver: Record) -> bool:
    """Whether the lane would hold the vehicle, behind all that have to stop on it or on their way to it."""
    needed = driver.length + driver.gap
    for first in (movement.tail, lane.tail):
        number = first
        while number != NONE:
            other = drivers[number]
            if other.speed < HALTED:
                return first == lane.tail and other.position - other.length >= needed
            needed, number = needed + other.length + other.gap, other.ahead
    if driver.pushy or lane.first == lane.end:
        return True
    onward = tracks[lane.first]
    if onward.yields and onward.tail != NONE:
        last = drivers[onward.tail]
        return last.position > onward.wait_at or lane.length + onward.wait_at - last.length >= needed
    return onward.light != RED or lane.length >= needed or lane.length < driver.length + driver.gap


@inline
def _yielding_speed(traffic: Traffic, movement: Record, distance: float) -> float:
    may_go = distance <= VISIBILITY and movement.blocked_at != traffic.counters[0].second
    if may_go and not _foe_comes(traffic.tracks, traffic.foes, traffic.drivers, traffic.legs, movement):
        return np.inf
    return safe_speed(distance - STOP_MARGIN, 1.0)


@kernel
def _foe_comes(tracks: np.ndarray, foes: np.ndarray, drivers: np.ndarray, legs: np.ndarray, movement: Record) -> bool:
    for place in range(movement.first, movement.end):
        foe = tracks[foes[place]]
        if foe.tail != NONE:
            last = drivers[foe.tail]
            if last.speed > CREEPING and last.position - last.length < foe.length / 2:
                return True
        lane = tracks[foe.source]
        number = lane.head if foe.light >= GIVE_WAY else NONE
        while number != NONE:
            other = drivers[number]
            distance = lane.length - other.position + foe.length / 2
            if other.speed <= CREEPING or distance > CRITICAL_GAP * min(other.speed + BRAKING, other.free_speed):
                break
            if other.at < other.last and legs[other.at // 2 + 1].road == foe.road:
                return True
            number = other.behind
    return False
