"""The network's own plans in our simulator: to the second, or with greens that follow the traffic as SUMO's do."""

import numpy as np

from wayside_envs.compiled import Record, entry, inline, kernel
from wayside_envs.signals.control import AMBER, DELAY_BASED, NEVER, OWN, RED, Control, has
from wayside_envs.signals.controller import show_step
from wayside_envs.signals.scenario import LONGEST_GREEN, NONE, SHORTEST_GREEN, SHORTEST_WALK, STEP
from wayside_envs.signals.state import Scene, Traffic

GAP = 3.0
"""An actuated green goes on while a vehicle is due at the stop line within this many seconds."""
DELAY_RANGE, DELAYED = 100.0, 0.9
"""A delay-based one goes on while a vehicle within this range is below this share of its free speed."""


@inline
def stage_at(stages: np.ndarray, plan: Record, now: int) -> tuple[int, int, int]:
    """A plan's stage, the seconds since that began, and the stage after it."""
    index, time = plan.first_stage, (now - plan.offset) % plan.cycle
    left = plan.cycle - time
    while time >= stages[index].green + stages[index].yellow:
        time -= stages[index].green + stages[index].yellow
        index += 1
    is_last = stages[index].green + stages[index].yellow - time == left
    return index, time, plan.first_stage if is_last else index + 1


@entry
def planned_actions(
    clock: np.ndarray, signals: np.ndarray, plans: np.ndarray, stages: np.ndarray, agents: np.ndarray, mask: np.ndarray
) -> np.ndarray:
    """The phases in which the plans end the next step at their nominal times, where those are allowed."""
    actions = np.empty(len(agents), np.int64)
    for row, agent in enumerate(agents):
        index, time, following = stage_at(stages, plans[signals[agent].plan], clock[0].now + STEP - 1)
        phase = stages[index if time < stages[index].green else following].phase
        actions[row] = phase if mask[row, phase] else mask[row].argmax()
    return actions


@kernel
def run_plan(scene: Scene, number: int) -> bool:
    """As `controller.switch`, for a signal that runs by its plan."""
    control, stages, progress = scene.control, scene.script.stages, scene.progress[number]
    signal, now = control.signals[number], control.clock[0].now
    plan = control.plans[signal.plan]
    if progress.stage != NONE:
        progress.ahead += _gain(scene, signal, stages[progress.stage], progress.time + 1, now - progress.since)
    index, time, following = stage_at(stages, plan, now + progress.ahead)
    if index != progress.stage or time < progress.time:
        progress.since, progress.moment = now - time, NEVER
    progress.stage, progress.time, stage = index, time, stages[index]
    moment = time if time >= stage.green else -1 - (time < stage.walk)
    if moment == progress.moment:
        return False
    progress.moment = moment
    signal.phase = stage.phase if time < stage.green else stages[following].phase
    show_step(control, signal, stage.phase, signal.phase)
    for place in range(signal.first_link, signal.end_link):
        link = control.links[place]
        if time >= stage.walk if link.is_walk else link.light == AMBER and time >= stage.green + link.yellow:
            link.light = RED
    return True


@inline
def _gain(scene: Scene, signal: Record, stage: Record, time: int, age: int) -> int:
    """The seconds by which a green is cut short, or -1 to draw it out."""
    shortest, longest, green = stage.shortest, stage.longest, stage.walk if stage.walk else stage.green
    if scene.control.clock[0].program != OWN and shortest == longest and green > SHORTEST_GREEN:
        shortest, longest = SHORTEST_WALK if stage.walk else SHORTEST_GREEN, max(LONGEST_GREEN, green)
    if shortest >= longest or time > green:
        return 0
    if age < shortest or (age < longest and _is_in_use(scene.traffic, scene.control, signal, stage.phase)):
        return -1 if time == green else 0
    return green - time


@inline
def _is_in_use(traffic: Traffic, control: Control, signal: Record, phase: int) -> bool:
    for place in range(signal.first_approach, signal.end_approach):
        approach, is_served = control.approaches[place], False
        for index in range(approach.first_gate, approach.end_gate):
            is_served |= has(control.gates[index].protected, phase)
        lane = traffic.tracks[approach.lane]
        number = lane.head if is_served else NONE
        while number != NONE and lane.length - traffic.drivers[number].position < DELAY_RANGE:
            driver = traffic.drivers[number]
            if driver.speed > 0 and lane.length - driver.position < GAP * lane.speed:
                return True
            if control.clock[0].program == DELAY_BASED and driver.speed < DELAYED * driver.free_speed:
                return True
            number = driver.behind
    return False
