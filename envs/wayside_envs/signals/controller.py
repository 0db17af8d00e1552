"""The signal controller. A policy asks for a phase, and this changes each link's light as its timings allow.

Safety rests on three checks of the lights as they are, and on no schedule: a green ends only from `ends_at`, it
starts only if `_may_open`, and it has priority only if `_may_lead`. `bounds` sees to it that nobody waits too long.
"""

import numpy as np

from wayside_envs.compiled import Record, entry, inline, kernel
from wayside_envs.signals.control import AMBER, GIVE_WAY, GO, NEVER, NO_PROGRAM, OVERRIDE, RED, Control, has
from wayside_envs.signals.scenario import STEP, YELLOW


@entry
def take_choices(control: Control, choices: np.ndarray, program: int) -> None:
    """A choice is a scene, an intersection and an action. A program can take over only at the start."""
    clock = control.clock[0]
    if program != NO_PROGRAM and clock.now == 0:
        clock.program, clock.is_stepped, clock.interval = program, True, STEP
    for place in range(len(choices)):
        signal, action = control.signals[choices[place, 1]], choices[place, 2]
        request(control, signal, signal.rescue if action == OVERRIDE else action)


@kernel
def request(control: Control, signal: Record, phase: int) -> None:
    signal.previous, signal.phase = signal.phase, phase
    if phase == signal.previous:
        signal.is_pressed = False
    elif control.clock[0].is_stepped:
        signal.green_since = control.clock[0].now + YELLOW
    else:
        signal.is_changing, signal.is_settled = True, False
        _time_change(control, signal)


@inline
def is_lit(link: Record) -> bool:
    return link.light >= GIVE_WAY


@inline
def _is_wanted(link: Record, phase: int) -> bool:
    """A crossing gets its green on demand."""
    return has(link.green, phase) and (link.callers > 0 or not link.is_walk)


@inline
def _green_end(link: Record, now: int) -> int:
    return max(link.ends_at, now) if is_lit(link) else link.ends_at


@kernel
def find_openings(control: Control, signal: Record) -> None:
    """When each red link could be green, were it asked for now. Its foes are in none of its phases."""
    now = control.clock[0].now
    for index in range(signal.first_link, signal.end_link):
        link = control.links[index]
        link.opens_at = now
        if not is_lit(link):
            link.opens_at = max(now, link.ends_at + link.yellow + 1)
            for place in range(link.first_rival, link.end_rival):
                if control.rivals[place].is_foe:
                    foe = control.links[control.rivals[place].other]
                    link.opens_at = max(link.opens_at, _green_end(foe, now) + foe.clearance)


@inline
def _time_change(control: Control, signal: Record) -> None:
    """Vehicles keep their green until the whole new phase could follow, for instance while a crossing clears."""
    now, links = control.clock[0].now, control.links
    find_openings(control, signal)
    signal.green_since = now
    for index in range(signal.first_link, signal.end_link):
        if _is_wanted(links[index], signal.phase):
            signal.green_since = max(signal.green_since, links[index].opens_at)
    for index in range(signal.first_link, signal.end_link):
        link = links[index]
        if is_lit(link) and not link.is_walk and not has(link.green, signal.phase):
            link.ends_at = max(link.ends_at, signal.green_since - link.clearance)


@inline
def switch(control: Control, signal: Record) -> bool:
    """Set the lights for the coming second. False if none can have changed."""
    clock = control.clock[0]
    if clock.is_stepped:
        second = clock.now % STEP
        if second == 0 or second == YELLOW:
            show_step(control, signal, signal.previous if second < YELLOW else signal.phase, signal.phase)
        return second == 0 or second == YELLOW
    if signal.is_settled:
        return False
    _run_change(control, signal)
    return True


@kernel
def show_step(control: Control, signal: Record, before: int, after: int) -> None:
    """Without the controller: yellow where a green ends, and otherwise as before the change."""
    for index in range(signal.first_link, signal.end_link):
        link = control.links[index]
        link.is_unlit = has(link.unlit, before)
        if not has(link.green, before):
            link.light = RED
        elif not has(link.green, after):
            link.light = AMBER
        else:
            link.light = GO if has(link.protected, before) else GIVE_WAY


@kernel
def _run_change(control: Control, signal: Record) -> None:
    now, links, phase = control.clock[0].now, control.links, signal.phase
    for index in range(signal.first_link, signal.end_link):
        link = links[index]
        if is_lit(link) and now >= link.ends_at and not _is_wanted(link, phase):
            link.light, link.ends_at = AMBER, now
        if link.light == AMBER and now >= link.ends_at + link.yellow:
            link.light = RED
    is_done = True
    for index in range(signal.first_link, signal.end_link):
        link = links[index]
        if _is_wanted(link, phase):
            if link.light == RED and (signal.is_changing or not signal.is_pressed) and _may_open(control, link, now):
                link.light, link.ends_at, link.called_at = GIVE_WAY, now + link.min_green, NEVER
                if signal.is_changing:
                    signal.ready_at = max(signal.ready_at, link.ends_at)
            is_done &= is_lit(link)
        elif not has(link.green, phase):
            is_done &= link.light == RED
    signal.is_changing &= not is_done
    signal.is_settled = is_done
    for index in range(signal.first_link, signal.end_link):
        signal.is_settled &= _set_priority(control, signal, links[index])


@inline
def _may_open(control: Control, link: Record, now: int) -> bool:
    """Its foes have cleared the junction, and no other link across its way is about to lose its green."""
    if now < link.opens_at or now <= link.ends_at + link.yellow:
        return False
    for place in range(link.first_rival, link.end_rival):
        other = control.links[control.rivals[place].other]
        if control.rivals[place].is_foe and (other.light != RED or now < other.ends_at + other.clearance):
            return False
        if other.light != RED and not has(other.green, control.signals[link.intersection].phase):
            return False
    return True


@inline
def _may_lead(control: Control, link: Record, phase: int) -> bool:
    """All that cross its way and are not of this phase have cleared the junction."""
    for place in range(link.first_rival, link.end_rival):
        other = control.links[control.rivals[place].other]
        is_clear = other.light == RED and control.clock[0].now >= other.ends_at + other.clearance
        if not (is_clear or has(other.green, phase)):
            return False
    return True


@inline
def _set_priority(control: Control, signal: Record, link: Record) -> bool:
    """Returns whether the link will stay as it is."""
    phase = signal.phase
    link.is_unlit = link.light == RED and has(link.unlit, phase) and (link.is_unlit or not signal.is_changing)
    if not is_lit(link):
        return link.light == RED
    if link.is_walk:
        link.light = GO
        return False
    if not has(link.green, phase):
        return False
    if has(link.protected, phase):
        if link.light == GIVE_WAY and _may_lead(control, link, phase):
            link.light = GO
        return link.light == GO
    if link.light == GO and (not signal.is_changing or _meets_green(control, link)):
        link.light = GIVE_WAY
    return True


@inline
def _meets_green(control: Control, link: Record) -> bool:
    for place in range(link.first_rival, link.end_rival):  # noqa: SIM110, since Numba has no `any`
        if is_lit(control.links[control.rivals[place].other]):
            return True
    return False


@kernel
def note_lights(control: Control, shown: np.ndarray) -> None:
    """By link, an index into `lights.LETTERS`."""
    for index, link in enumerate(control.links):
        shown[index] = link.light
        if link.is_unlit:
            signal = control.signals[link.intersection]
            phase = signal.phase if has(link.unlit, signal.phase) else signal.previous
            shown[index] = GO + 1 + has(link.dark, phase) + has(link.protected, phase)


@entry
def run_lights(control: Control, shown: np.ndarray) -> None:
    """Go through an interval, for an engine of another's. `shown` is by second and link."""
    clock = control.clock[0]
    for second in range(clock.interval):
        for signal in control.signals:
            switch(control, signal)
        note_lights(control, shown[second])
        clock.now += 1
