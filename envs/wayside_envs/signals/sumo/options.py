"""SUMO's command line: the config's options that shape the traffic, under RESCO's protocol. Runs in a SUMO process."""

from xml.etree import ElementTree

import libsumo

from wayside_envs.errors import InputError

TRIPS = "trips.xml"

PROTOCOL = {
    "time-to-teleport": "-1",
    "time-to-teleport.highways": "0",
    "time-to-teleport.disconnected": "-1",
    "time-to-teleport.bidi": "-1",
    "max-depart-delay": "-1",
    "tls.all-off": "false",
    "tripinfo-output": TRIPS,
    "tripinfo-output.write-unfinished": "true",
    "tripinfo-output.write-undeparted": "true",
    "xml-validation": "never",
    "xml-validation.net": "never",
    "xml-validation.routes": "never",
    "no-step-log": "true",
    "aggregate-warnings": "5",
    "language": "C",
}
"""No vehicle leaves a jam or the queue at an entry except by driving, and every one counts."""

TRAFFIC_SECTIONS = {"input", "time", "processing", "routing", "driver_state_device", "glosa_device", "bluelight_device"}
"""Of SUMO's options. The others are about output, reports, servers, windows, chance and other models."""


def command_line(options: dict[str, str], files: dict[str, list[str]], seed: int) -> list[str]:
    names = _option_names()
    if unknown := [name for name in options if name not in names]:
        raise InputError(f"<{unknown[0]}>: SUMO has no such option")
    chosen = {main: value for name, value in options.items() if (main := names[name])}
    chosen |= (
        {option: ",".join(copies) for option, copies in files.items()} | PROTOCOL | {"seed": str(int(seed) % 2**31)}
    )
    return ["sumo", *(f"--{name}={value}" for name, value in chosen.items())]


def _option_names() -> dict[str, str | None]:
    """By each of its names, an option's main one, or None if it does not shape the traffic. From SUMO's own list."""
    libsumo.start(["sumo", "--save-template", "options.xml"])
    return {
        name: option.tag if section.tag in TRAFFIC_SECTIONS and option.get("type") != "FILE" else None
        for section in ElementTree.parse("options.xml").getroot()
        for option in section
        for name in (option.tag, *option.get("synonymes", "").split())
    }
