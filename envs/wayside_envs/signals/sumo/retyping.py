"""A network's fixed-time programs under one of SUMO's own adaptive logics. Runs in a SUMO process."""

from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement

from wayside_envs.signals.scenario import LONGEST_GREEN, SHORTEST_GREEN, SHORTEST_WALK
from wayside_envs.signals.sumo.plans import crossings_of
from wayside_envs.signals.sumo.programs import GREEN, STATIC, road_signals, running_logic

FIXED_UP_TO = SHORTEST_GREEN + 0.5
"""A green no longer than this is part of a change."""


def write_retyped(sumo: Any, logic_type: str, path: str) -> None:
    """Each main green for vehicles may then last from its minimum to the longest, or as long as planned."""
    root = Element("additional")
    for signal in road_signals(sumo):
        logic, walks = running_logic(sumo, signal), set(crossings_of(sumo, signal))
        if logic.type != STATIC or len(logic.phases) < 2:
            continue
        program = SubElement(root, "tlLogic", id=signal, type=logic_type, programID="wayside", offset="0")
        for phase in logic.phases:
            element = SubElement(program, "phase", duration=str(phase.duration), state=phase.state)
            lit = {link for link, letter in enumerate(phase.state) if letter in GREEN}
            if phase.duration > FIXED_UP_TO and "y" not in phase.state and not lit <= walks:
                element.set("minDur", str(min(SHORTEST_WALK if lit & walks else SHORTEST_GREEN, phase.duration)))
                element.set("maxDur", str(max(LONGEST_GREEN, phase.duration)))
    ElementTree(root).write(path, encoding="utf-8")
