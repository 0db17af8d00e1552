"""A signal's phases and fixed-time plan, from the program that SUMO runs at the start. Runs in a SUMO process."""

from itertools import accumulate
from typing import NamedTuple

import libsumo

from wayside_envs.errors import InputError
from wayside_envs.signals.scenario import MAX_PHASES

RAILWAY_PROGRAMS = {1, 2}
"""SUMO's types for rail signals and level crossings."""


class Plan(NamedTuple):
    states: tuple[str, ...]
    """By phase."""
    stages: list[tuple[int, int, int]]
    """A phase, its green time, and the time from its end to the next green."""
    offset: int


def read_plan(signal: str, links: list[int]) -> Plan | None:
    """None where there is nothing to choose for these links. States that differ only for others are one phase."""
    lights = libsumo.trafficlight
    program = next(
        logic for logic in lights.getAllProgramLogics(signal) if logic.programID == lights.getProgram(signal)
    )
    shown = [(phase.state, phase.duration) for phase in program.phases]
    looks = ["".join(state[link] for link in links) for state, _ in shown]
    greens = [at for at, look in enumerate(looks) if set(look) & set("Gg") and not set(look) & set("yYu")]
    phases = list(dict.fromkeys(looks[at] for at in greens))
    if len(phases) < 2 or program.type in RAILWAY_PROGRAMS:
        return None
    if len(phases) > MAX_PHASES:
        raise InputError(f"the signal '{signal}' has {len(phases)} green phases, and the limit is {MAX_PHASES}")
    longest = {looks[at]: shown[at][0] for at in sorted(greens, key=lambda at: shown[at][1])}

    starts = [round(time) for time in accumulate((duration for _, duration in shown), initial=0)]
    following = [starts[at] for at in greens[1:]] + [starts[-1] + starts[greens[0]]]
    stages = [
        (phases.index(looks[at]), max(starts[at + 1] - starts[at], 1), then - starts[at + 1])
        for at, then in zip(greens, following, strict=True)
    ]
    cycle_start = lights.getNextSwitch(signal) - libsumo.simulation.getTime() - starts[lights.getPhase(signal) + 1]
    return Plan(tuple(longest[look] for look in phases), stages, round(cycle_start) + starts[greens[0]])
