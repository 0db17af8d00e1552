"""A signal's phases, links and plans, from its programs and its junction."""

import re
from collections import defaultdict
from itertools import accumulate, permutations
from typing import Any, NamedTuple

import numpy as np

from wayside_envs.errors import InputError
from wayside_envs.signals.scenario import MAX_PHASES
from wayside_envs.signals.sumo.programs import GREEN, Program
from wayside_envs.signals.sumo.timings import read_timing, strictest

UNLIT, DARK, PROTECTED = "soO", "oO", "GO"
"""`s` is a turn on red after a stop, and `o` and `O` are lights that are off."""
CHANGING = "yYu"


class Plan(NamedTuple):
    """The rows of a `Network`'s tables for one signal, without its number. Links count from its own first."""

    states: tuple[str, ...]
    """By phase."""
    stages: list[tuple]
    links: list[tuple]
    rivals: list[tuple[int, int, bool]]
    crossings: list[np.ndarray]


def crossings_of(sumo: Any, signal: str) -> dict[int, list[str]]:
    """By link for pedestrians: the lanes of its crossings."""
    found = {
        index: [lane for way in ways for lane in way[:2] if re.fullmatch(r":.*_c\d+_\d+", lane)]
        for index, ways in enumerate(sumo.trafficlight.getControlledLinks(signal))
        if all(way[0].startswith(":") for way in ways)
    }
    return {index: lanes for index, lanes in found.items() if lanes}


def read_plan(sumo: Any, signal: str, programs: list[Program]) -> Plan | None:
    """None where there is nothing to choose. States that differ only for pedestrians are one phase."""
    crossings, ways = crossings_of(sumo, signal), sumo.trafficlight.getControlledLinks(signal)
    driven = [index for index, own in enumerate(ways) if own and index not in crossings]
    phases = _phases(programs, driven, [*crossings])
    if len(phases) < 2:
        return None
    if len(phases) > MAX_PHASES:
        raise InputError(f"the signal '{signal}' has {len(phases)} green phases, and the limit is {MAX_PHASES}")
    states, links = tuple(phases.values()), []
    meeting = _meeting(sumo, ways, crossings)
    for index in range(len(states[0])):
        length = max(map(sumo.lane.getLength, crossings.get(index, ())), default=0)
        timings = [read_timing(program.intervals, index, meeting[index], length) for program in programs]
        bits = [
            sum((state[index] in kind) << at for at, state in enumerate(states))
            for kind in (GREEN, PROTECTED, UNLIT, DARK)
        ]
        links.append((*bits, *strictest(timings, index in crossings), 0, index in crossings))
    stages = [stage for program in programs for stage in _stages(program, [*phases], driven, [*crossings])]
    middles = [np.mean(sumo.lane.getShape(lanes[0]), axis=0) for lanes in crossings.values()]
    return Plan(states, stages, links, _rivals(programs, meeting, driven, [*crossings]), middles)


def _look(state: str, links: list[int]) -> str:
    return "".join(state[link] for link in links)


def _is_stage(state: str, driven: list[int], walks: list[int]) -> bool:
    look = set(_look(state, driven))
    return look.isdisjoint(CHANGING) and not (look | set(_look(state, walks))).isdisjoint(GREEN + DARK)


def _phases(programs: list[Program], driven: list[int], walks: list[int]) -> dict[str, str]:
    """By what vehicles see: the whole state, with each crossing green that ever is then. Their own phase is last."""
    shown = [state for one in programs for state in (*(part.state for part in one.intervals), *one.other_states)]
    states = [state for state in shown if _is_stage(state, driven, walks)]
    for state in shown:
        # A link that is green only while others change would never be served.
        if any(state[link] in GREEN and all(one[link] not in GREEN for one in states) for link in driven + walks):
            states.append(re.sub(f"[{CHANGING}]", "r", state))
    phases: dict[str, str] = {}
    for state in sorted(states, key=lambda state: set(_look(state, driven)).isdisjoint(GREEN + DARK)):
        known = phases.get(look := _look(state, driven), state)
        phases[look] = "".join(old if old in GREEN else new for old, new in zip(known, state, strict=True))
    return phases


def _stages(program: Program, looks: list[str], driven: list[int], walks: list[int]) -> list[tuple]:
    intervals = program.intervals
    greens = [at for at, interval in enumerate(intervals) if _is_stage(interval.state, driven, walks)]
    if not greens:
        return []
    starts = [round(time) for time in accumulate((interval.seconds for interval in intervals), initial=0)]
    following = [starts[at] for at in greens[1:]] + [starts[-1] + starts[greens[0]]]
    stages, offset = [], round(program.cycle_start) + starts[greens[0]]
    for at, then in zip(greens, following, strict=True):
        (state, _, shortest, longest), green = intervals[at], max(starts[at + 1] - starts[at], 1)
        limits = (max(round(shortest), 1), round(longest)) if shortest < longest else (green, green)
        walk = 0 if set(_look(state, walks)).isdisjoint(GREEN) else green
        phase = looks.index(_look(state, driven))
        stages.append((phase, green, then - starts[at + 1], walk, *limits, program.since, offset))
    return stages


def _meeting(sumo: Any, ways: Any, crossings: dict[int, list[str]]) -> dict[int, set[int]]:
    """By link: those whose ways cross or merge with its own. Without ways inside the junction, any might."""
    users, meeting = defaultdict(set), defaultdict(set)
    for index, own in enumerate(ways):
        for lane in crossings.get(index) or [via for _, _, via in own if via]:
            users[lane].add(index)
    pairs = {
        (a, b)
        for lane in users
        for foe in sumo.lane.getInternalFoes(lane)
        for a in users[lane]
        for b in users.get(foe, ())
    }
    for a, b in pairs if users else permutations(range(len(ways)), 2):
        if a != b:
            meeting[a].add(b)
            meeting[b].add(a)
    return meeting


def _rivals(
    programs: list[Program], meeting: dict[int, set[int]], driven: list[int], walks: list[int]
) -> list[tuple[int, int, bool]]:
    """Links for vehicles that the programs keep apart are rivals even where they do not meet, as on a single track."""
    states = {state for one in programs for state in (*(part.state for part in one.intervals), *one.other_states)}
    greens = [{link for link, letter in enumerate(state) if letter in GREEN} for state in states]
    rivals = []
    for a, b in permutations(sorted(driven + walks), 2):
        is_apart = not any(a in green and b in green for green in greens)
        if b in meeting[a] or (is_apart and a not in walks and b not in walks):
            rivals.append((a, b, is_apart and b in meeting[a]))
    return rivals
