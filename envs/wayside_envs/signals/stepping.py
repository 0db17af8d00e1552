"""One step of every scene: set the lights, run the traffic, and read the sensors."""

from typing import Any

import numpy as np

from wayside_envs.batch import Table
from wayside_envs.compiled import Record, entry, inline, kernel
from wayside_envs.signals.control import AMBER, GIVE_WAY, RED, Control, light, planned, take_choices, uniform
from wayside_envs.signals.dynamics import admit, call_up, charge, drive
from wayside_envs.signals.routing import movement_to
from wayside_envs.signals.rows import write_rows
from wayside_envs.signals.scenario import NONE, STEP, YELLOW
from wayside_envs.signals.state import Scene, Script, Traffic

OBSTRUCTED_SPEED = 2.5
"""Past an obstruction at the stop line, which about halves the lane's capacity."""
RED_RUNNING = 0.25
"""The chance in a step, at no compliance at all, that the first vehicle at a red light goes."""
CAUTIOUS_SPEED = 5.0
"""Across a junction, in a step in which someone runs its red light."""


@entry
def advance(
    scenes: Any, running: np.ndarray, choices: np.ndarray, table: Table, follows_plans: bool, upstream_share: float
) -> tuple[int, int]:
    """As `SceneBatch.advance` asks. A scene that has just started has no choices, and only gives its first rows."""
    rows: Any = np.int64(0)  # a literal 0 would compile `write_rows` twice
    taken = 0
    for number in range(len(scenes)):
        if running[number]:
            scene = scenes[number]
            if taken < len(choices) and choices[taken, 0] == number:
                take_choices(scene.control, choices[taken : taken + len(scene.showing)])
                taken += len(scene.showing)
                run_step(scene, follows_plans)
            rows = write_rows(scene.control, table, rows, number, upstream_share)
            running[number] = scene.control.clock[0].now < scene.control.clock[0].end
    return rows, taken


@kernel
def run_step(scene: Scene, follows_plans: bool) -> None:
    traffic, control, script, clock = scene.traffic, scene.control, scene.script, scene.control.clock[0]
    for second in range(STEP):
        for index in range(len(control.signals)):
            signal = control.signals[index]
            before, after = signal.previous if second < YELLOW else signal.phase, signal.phase
            if follows_plans:
                before, after = planned(script.stages, script.plans[index], clock.now)
            if before != scene.showing[index, 0] or after != scene.showing[index, 1]:
                scene.showing[index, 0], scene.showing[index, 1] = before, after
                _set_lights(traffic, control, signal, before, after)
        if second == 0:
            call_up(traffic, script, clock.now)
            if len(script.compliance) or len(script.obstructions):
                _disturb(traffic, control, script)
        admit(traffic, script, clock.now)
        drive(traffic, control)
        clock.now += 1
        call_up(traffic, script, clock.now)
    _sense(traffic, control)


@inline
def _set_lights(traffic: Traffic, control: Control, signal: Record, before: int, after: int) -> None:
    for place in range(signal.first_approach, signal.end_approach):
        lane = traffic.tracks[control.approaches[place].lane]
        for index in range(lane.first, lane.end):
            movement = traffic.tracks[index]
            if movement.intersection != NONE:
                movement.light = light(control.gates[index - traffic.first_lane[-1]], before, after)
                # At red, those who wait inside the junction have to clear it.
                if movement.light != AMBER:
                    movement.yields = movement.light == GIVE_WAY


@inline
def _disturb(traffic: Traffic, control: Control, script: Script) -> None:
    """Obstructions and red-light runners slow the way across a junction for the step."""
    tracks, now = traffic.tracks, control.clock[0].now
    for obstruction in script.obstructions:
        if obstruction.start <= now:
            tracks[obstruction.lane].obstructed_until = max(tracks[obstruction.lane].obstructed_until, obstruction.end)
    for index in range(len(control.signals)):
        signal, limit = control.signals[index], np.inf
        if len(script.compliance):
            signal.compliance = script.compliance[now // STEP, index]
        for place in range(signal.first_approach, signal.end_approach):
            if _runs_red(traffic, tracks[control.approaches[place].lane], signal.compliance):
                limit = CAUTIOUS_SPEED
        for place in range(signal.first_approach, signal.end_approach):
            approach = control.approaches[place]
            approach.obstructed = now < tracks[approach.lane].obstructed_until
            for way in range(tracks[approach.lane].first, tracks[approach.lane].end):
                tracks[way].limit = min(tracks[way].speed, OBSTRUCTED_SPEED if approach.obstructed else limit)


@inline
def _runs_red(traffic: Traffic, lane: Record, compliance: float) -> bool:
    if lane.head == NONE:
        return False
    driver = traffic.drivers[lane.head]
    way = traffic.path[driver.at + 1]
    is_held = driver.speed == 0 and way != NONE and traffic.tracks[way].light == RED
    driver.runs_red = is_held and uniform(traffic.counters[0]) < RED_RUNNING * (1 - compliance)
    return driver.runs_red


@inline
def _sense(traffic: Traffic, control: Control) -> None:
    counters, tracks, legs, count = traffic.counters[0], traffic.tracks, traffic.legs, 0
    for place in range(counters.driving + counters.waiting):
        is_driving = place < counters.driving
        driver = traffic.drivers[traffic.driving[place] if is_driving else traffic.waiting[place - counters.driving]]
        charge(control.signals, driver)
        leg = legs[(driver.at + 1) // 2]
        if leg.signal == NONE:
            continue
        sighting, way, onward = control.sightings[count], _way_out(traffic, leg.signal), legs[leg.signal + 1]
        sighting.movement, sighting.then = way - traffic.first_lane[-1], NONE
        sighting.distance = max(0, leg.to_signal - driver.position + (tracks[driver.track].length * (driver.at % 2)))
        if onward.signal != NONE:
            sighting.then = _way_out(traffic, onward.signal) - traffic.first_lane[-1]
            sighting.then_distance = sighting.distance + tracks[way].length + onward.to_signal
        sighting.speed, sighting.waited = driver.speed, driver.waited
        sighting.kind, sighting.emergency = driver.kind, driver.emergency
        driver.owner = tracks[way].intersection
        count += 1
    control.clock[0].sighted = count


@inline
def _way_out(traffic: Traffic, leg: int) -> int:
    """The movement at the end of a leg, as far as the vehicle has chosen it."""
    lane, way = traffic.path[2 * leg], traffic.path[2 * leg + 1]
    if way != NONE:
        return way
    if lane != NONE:
        return movement_to(traffic.tracks, lane, traffic.legs[leg + 1].road, NONE)
    return traffic.legs[leg].movement
