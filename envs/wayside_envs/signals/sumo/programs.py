"""A signal's programs as SUMO runs them, each as a cycle of intervals. NEMA's two rings become one such cycle."""

from itertools import product
from typing import Any, NamedTuple

import sumolib

from wayside_envs.errors import InputError

STATIC, RAILWAY, NEMA = 0, (1, 2), 4
"""SUMO's types of program. The second are rail signals and level crossings."""
GREEN = "Gg"


class Interval(NamedTuple):
    state: str
    seconds: float
    shortest: float
    longest: float


class Program(NamedTuple):
    intervals: list[Interval]
    since: int = 0
    """When it comes into force, in seconds of the episode."""
    cycle_start: float = 0
    other_states: tuple[str, ...] = ()
    """That it may show as well."""


def running_logic(sumo: Any, signal: str) -> Any:
    name = sumo.trafficlight.getProgram(signal)
    return next(logic for logic in sumo.trafficlight.getAllProgramLogics(signal) if logic.programID == name)


def road_signals(sumo: Any) -> list[str]:
    return sorted(name for name in sumo.trafficlight.getIDList() if running_logic(sumo, name).type not in RAILWAY)


def elements(sumo: Any, tag: str, *options: str) -> list[Any]:
    """Of the files that these options of the running simulation name."""
    files = [name.strip() for option in options for name in sumo.simulation.getOption(option).split(",") if name]
    return [element for name in files for element in sumolib.xml.parse(name, tag)]


def read_program(sumo: Any, signal: str, begin: float) -> Program:
    """The one that runs now."""
    logic, since = running_logic(sumo, signal), round(sumo.simulation.getTime() - begin)
    if logic.type == NEMA:
        found = elements(sumo, "tlLogic", "net-file", "additional-files")
        written = next(one for one in found if (one.id, one.programID) == (signal, logic.programID))
        return _rings(written)._replace(since=since, cycle_start=since)
    intervals = []
    for phase in logic.phases:
        is_fixed = logic.type == STATIC or phase.minDur >= phase.maxDur
        shortest, longest = (phase.duration, phase.duration) if is_fixed else (phase.minDur, phase.maxDur)
        intervals.append(Interval(phase.state, min(max(phase.duration, shortest), longest), shortest, longest))
    done = sum(interval.seconds for interval in intervals[: sumo.trafficlight.getPhase(signal) + 1])
    return Program(intervals, since, sumo.trafficlight.getNextSwitch(signal) - begin - done)


def _rings(logic: Any) -> Program:
    """Between two barriers, any phase of the first ring may be green with any of the second."""
    phases, settings = {phase.attr_name: phase for phase in logic.phase}, {p.key: p.value for p in logic.param or ()}
    settings.setdefault("barrier2Phases", settings.get("coordinatePhases", ""))
    rings, *barriers = (
        [[name.strip() for name in settings.get(key, "").split(",")] for key in keys]
        for keys in (("ring1", "ring2"), ("barrier2Phases",), ("barrierPhases",))
    )
    first, second = (barrier[0] for barrier in barriers)
    try:
        sides = [
            [
                [phases[name] for name in _between(ring, start, end)]
                for ring, start, end in zip(rings, *ends, strict=True)
            ]
            for ends in ((second, first), (first, second))
        ]
    except (KeyError, ValueError):
        raise InputError(f"the signal '{logic.id}' has NEMA rings and barriers that do not fit its phases") from None
    steps = [(a[min(at, len(a) - 1)], b[min(at, len(b) - 1)]) for a, b in sides for at in range(max(len(a), len(b)))]
    intervals = []
    for pair, following in zip(steps, steps[1:] + steps[:1], strict=True):
        shortest, longest, yellow, red = (
            max(float(phase.getAttributeSecure(name, default)) for phase in pair)
            for name, default in (("minDur", 5), ("maxDur", 50), ("yellow", 3), ("red", 0))
        )
        state, staying = _together(pair), [phase.state for phase in pair if any(phase is one for one in following)]
        ending = [old in GREEN and all(kept[at] not in GREEN for kept in staying) for at, old in enumerate(state)]
        intervals.append(Interval(state, longest, shortest, longest))
        for letter, seconds in (("y", yellow), ("r", red)):
            change = "".join(letter if ends else old for old, ends in zip(state, ending, strict=True))
            intervals += [Interval(change, seconds, seconds, seconds)] * (seconds > 0 and change != state)
    return Program(intervals, other_states=tuple(_together(pair) for a, b in sides for pair in product(a, b)))


def _between(ring: list[str], after: str, last: str) -> list[str]:
    """A ring's phases from one barrier to the next. A 0 stands for none."""
    onward = (ring * 2)[ring.index(after) + 1 :]
    return [name for name in onward[: onward.index(last) + 1] if name != "0"]


def _together(pair: tuple[Any, Any]) -> str:
    return "".join(max(letters, key="rsgG".find) for letters in zip(pair[0].state, pair[1].state, strict=True))
