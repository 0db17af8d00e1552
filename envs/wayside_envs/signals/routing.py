"""Which lanes a vehicle takes along its route. It picks a road's lane as it comes near, and keeps to it."""

import numpy as np

from wayside_envs.compiled import Record, inline, kernel
from wayside_envs.signals.scenario import NONE
from wayside_envs.signals.state import Traffic

CHANGING_ROOM = 40.0
"""The length of road in which a vehicle can get to any lane."""
CHANGING_COST = 1.5
"""It changes lanes by choice only for a queue that is shorter by this many vehicles."""
NO_ROOM_COST = 1000.0


@kernel
def plan_route(traffic: Traffic, routes: np.ndarray, vehicle: Record, number: int, access: int) -> None:
    """Fill in a vehicle's legs, from the last to the first."""
    tracks, first_lane, legs = traffic.tracks, traffic.first_lane, traffic.legs
    final = legs[vehicle.end_leg - 1]
    final.road, final.lanes, final.signal, final.to_signal = routes[vehicle.end_leg - 1], 0, NONE, 0
    for lane in range(first_lane[final.road], first_lane[final.road + 1]):
        final.lanes |= (tracks[lane].barred & access == 0) << (lane - first_lane[final.road])
    final.lanes = final.lanes if final.lanes else -1
    for index in range(vehicle.end_leg - 2, vehicle.first_leg - 1, -1):
        leg, onward = legs[index], legs[index + 1]
        leg.road = routes[index]
        _find_lanes(traffic, leg, onward, number, access)
        if not leg.lanes:
            _find_lanes(traffic, leg, onward, number, 0)
        movement = tracks[leg.movement]
        leg.to_signal = tracks[movement.source].length
        if movement.intersection == NONE:
            leg.signal = onward.signal
            leg.to_signal += movement.length + onward.to_signal
        else:
            leg.signal = index


@inline
def _find_lanes(traffic: Traffic, leg: Record, onward: Record, number: int, access: int) -> None:
    """The lanes that lead on, and of those the ones that spare a change of lane where there is no room for it."""
    tracks, first_lane = traffic.tracks, traffic.first_lane
    first, next_first = first_lane[leg.road], first_lane[onward.road]
    has_room = tracks[next_first].length >= CHANGING_ROOM
    leading, suiting = 0, 0
    for index in range(tracks[first].first, tracks[first_lane[leg.road + 1] - 1].end):
        movement = tracks[index]
        if movement.road == onward.road and not movement.barred & access:
            leading |= 1 << (movement.source - first)
            if has_room or onward.lanes >> (movement.target - next_first) & 1:
                # Vehicles take turns in their guesses, so that those spread over the lanes.
                if not suiting or (number + movement.source) & 1:
                    leg.movement = index
                suiting |= 1 << (movement.source - first)
            elif not suiting:
                leg.movement = index
    leg.lanes = suiting if suiting else leading


@inline
def movement_to(tracks: np.ndarray, lane: int, road: int, target: int) -> int:
    """The lane's movement to that road, by preference the one to the target lane."""
    found = NONE
    for index in range(tracks[lane].first, tracks[lane].end):
        if tracks[index].road == road and (found == NONE or tracks[index].target == target):
            found = index
    return found


@inline
def best_lane(tracks: np.ndarray, first_lane: np.ndarray, leg: Record, source: int) -> int:
    """The emptiest lane that suits a leg, for a vehicle that comes from the source lane, or from NONE."""
    first, best, least = first_lane[leg.road], NONE, np.inf
    for lane in range(first, first_lane[leg.road + 1]):
        if leg.lanes >> (lane - first) & 1:
            cost = float(tracks[lane].load)
            if source != NONE and tracks[movement_to(tracks, source, leg.road, lane)].target != lane:
                cost += CHANGING_COST if tracks[lane].length >= CHANGING_ROOM else NO_ROOM_COST
            if cost < least:
                best, least = lane, cost
    return best


@kernel
def extend_path(tracks: np.ndarray, first_lane: np.ndarray, legs: np.ndarray, path: np.ndarray, at: int) -> None:
    """Choose the movement at this place in the path, and the lane after it."""
    leg = legs[at // 2 + 1]
    lane = best_lane(tracks, first_lane, leg, path[at - 1])
    path[at], path[at + 1] = movement_to(tracks, path[at - 1], leg.road, lane), lane
    tracks[lane].load += 1
