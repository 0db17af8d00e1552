"""One call for every scene: set the lights, run the traffic, and read the sensors."""

from typing import Any

import numpy as np

from wayside_envs.batch import Table
from wayside_envs.compiled import Record, entry, inline, kernel
from wayside_envs.signals.control import AMBER, GIVE_WAY, GO, NO_PROGRAM, RED, Control, has, uniform
from wayside_envs.signals.controller import is_lit, note_lights, switch, take_choices
from wayside_envs.signals.dynamics import admit, call_up, charge, drive
from wayside_envs.signals.programs import run_plan
from wayside_envs.signals.routing import movement_to
from wayside_envs.signals.rows import write_rows
from wayside_envs.signals.scenario import NONE, STEP
from wayside_envs.signals.state import Scene, Script, Traffic

OBSTRUCTED_SPEED = 2.5
"""Past an obstruction at the stop line, which about halves the lane's capacity."""
RED_RUNNING = 0.25
"""The chance in a step, at no compliance at all, that the first vehicle at a red light goes."""
CAUTIOUS_SPEED = 5.0
"""Across a junction, in a step in which someone runs its red light."""
CROSSING_TIME = 5
"""For so long after pedestrians step off the kerb, those who would turn across them wait."""


@entry
def advance(scenes: Any, running: np.ndarray, choices: np.ndarray, table: Table, program: int) -> tuple[int, int]:
    """As `SceneBatch.advance` asks. A scene that has just started has no choices, and only gives its first rows."""
    rows: Any = np.int64(0)  # a literal 0 would compile `write_rows` twice
    taken, agent_steps = 0, 0
    for number in range(len(scenes)):
        if running[number]:
            scene, first, first_row = scenes[number], taken, rows
            clock = scene.control.clock[0]
            while taken < len(choices) and choices[taken, 0] == number:
                taken += 1
            if clock.has_begun:
                take_choices(scene.control, choices[first:taken], program)
            while rows == first_row:
                if clock.has_begun:
                    run_interval(scene)
                    agent_steps += len(scene.progress)
                rows = write_rows(scene.control, table, rows, number)
            running[number] = clock.now < clock.end
    return rows, agent_steps


@kernel
def run_interval(scene: Scene) -> None:
    traffic, control, script, clock = scene.traffic, scene.control, scene.script, scene.control.clock[0]
    for _ in range(clock.interval):
        for index, signal in enumerate(control.signals):
            if switch(control, signal) if clock.program == NO_PROGRAM else run_plan(scene, index):
                _set_lights(traffic, control, signal)
        if len(scene.shown):
            note_lights(control, scene.shown[clock.now])
        if clock.now % STEP == 0:
            call_up(traffic, script, clock.now)
            if len(script.compliance) or len(script.obstructions):
                _disturb(traffic, control, script)
        if len(script.walkers):
            _walk(traffic, control, script)
        admit(traffic, script, clock.now)
        drive(traffic, control, script)
        clock.now += 1
        call_up(traffic, script, clock.now)
    _sense(traffic, control)
    if clock.now >= clock.end:
        for approach in control.approaches:
            _end_red(traffic, traffic.tracks[approach.lane], clock.now)


@kernel
def _set_lights(traffic: Traffic, control: Control, signal: Record) -> None:
    for place in range(signal.first_approach, signal.end_approach):
        lane, is_served = traffic.tracks[control.approaches[place].lane], False
        for index in range(lane.first, lane.end):
            movement = traffic.tracks[index]
            if movement.intersection != NONE:
                movement.light = _light_of(control, signal, control.gates[index - traffic.first_lane[-1]].link)
                is_served |= movement.light >= GIVE_WAY
                # At red, those who wait inside the junction have to clear it.
                if movement.light != AMBER:
                    movement.yields = movement.light == GIVE_WAY
        if is_served:
            _end_red(traffic, lane, control.clock[0].now)
        elif lane.red_since == NONE:
            lane.red_since = control.clock[0].now


@inline
def _light_of(control: Control, signal: Record, index: int) -> int:
    if index == NONE:
        return GIVE_WAY
    link = control.links[index]
    if link.is_unlit:
        return GO if has(link.protected, signal.phase) else GIVE_WAY
    return link.light


@inline
def _end_red(traffic: Traffic, lane: Record, now: int) -> None:
    if lane.red_since != NONE and lane.head != NONE:
        stood = min(now - lane.red_since, int(traffic.drivers[lane.head].waited))
        traffic.counters[0].longest_red = max(traffic.counters[0].longest_red, stood)
    lane.red_since = NONE


@kernel
def _walk(traffic: Traffic, control: Control, script: Script) -> None:
    """Pedestrians come to the kerb, wait for their green, and hold up the vehicles that turn across them."""
    counters, links, now = traffic.counters[0], control.links, control.clock[0].now
    while counters.walked < len(script.walkers) and script.walkers[counters.walked].time <= now:
        links[script.walkers[counters.walked].link].waiting += 1
        links[script.walkers[counters.walked].link].arrived += 1
        counters.walked += 1
    for link in links:
        if link.waiting and is_lit(link):
            link.waiting = 0
            for place in range(link.first_rival, link.end_rival):
                links[control.rivals[place].other].crossed_until = now + CROSSING_TIME
        counters.walk_wait += link.waiting
    for index, gate in enumerate(control.gates):
        if gate.link != NONE and now < links[gate.link].crossed_until:
            traffic.tracks[index + traffic.first_lane[-1]].blocked_at = counters.second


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


@kernel
def _sense(traffic: Traffic, control: Control) -> None:
    counters, count = traffic.counters[0], 0
    for place in range(counters.driving + counters.waiting):
        is_driving = place < counters.driving
        driver = traffic.drivers[traffic.driving[place] if is_driving else traffic.waiting[place - counters.driving]]
        charge(control.signals, driver)
        if driver.dwell_until:
            continue
        if not driver.is_located:
            _locate(traffic, driver)
        sighting, distance = control.sightings[count], max(0, driver.stop_line - driver.position)
        sighting.movement, sighting.distance, sighting.then = driver.gate, distance, driver.then
        sighting.then_distance = sighting.distance + driver.onward
        sighting.speed, sighting.waited = driver.speed, driver.waited
        sighting.kind, sighting.emergency = driver.kind, driver.emergency
        sighting.is_transit, sighting.width = driver.is_transit, driver.width
        sighting.was, driver.sighted_at = driver.sighted_at, sighting.distance
        count += driver.gate != NONE
    control.clock[0].sighted = count


@inline
def _locate(traffic: Traffic, driver: Record) -> None:
    """Find its next two signals. Those hold until it passes to another track or chooses more of its path."""
    tracks, leg = traffic.tracks, traffic.legs[(driver.at + 1) // 2]
    driver.is_located, driver.gate, driver.then, driver.stop_line, driver.onward = True, NONE, NONE, 0, 0
    if leg.signal != NONE:
        way, onward = _way_out(traffic, leg.signal), traffic.legs[leg.signal + 1]
        driver.gate, driver.owner = way - traffic.first_lane[-1], tracks[way].intersection
        driver.stop_line = leg.to_signal + tracks[driver.track].length * (driver.at % 2)
        if onward.signal != NONE:
            driver.then = _way_out(traffic, onward.signal) - traffic.first_lane[-1]
            driver.onward = tracks[way].length + onward.to_signal


@inline
def _way_out(traffic: Traffic, leg: int) -> int:
    """The movement at the end of a leg, as far as the vehicle has chosen it."""
    lane, way = traffic.path[2 * leg], traffic.path[2 * leg + 1]
    if way != NONE:
        return way
    if lane != NONE:
        return movement_to(traffic.tracks, lane, traffic.legs[leg + 1].road, NONE)
    return traffic.legs[leg].movement
