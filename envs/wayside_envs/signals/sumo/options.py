"""SUMO's command line: the config's options that shape the traffic, under RESCO's protocol. Runs in a SUMO process."""

from xml.etree import ElementTree

import libsumo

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
    names = _traffic_options()
    chosen = {names[name]: value for name, value in options.items() if name in names}
    chosen |= {option: ",".join(copies) for option, copies in files.items()} | PROTOCOL | {"seed": str(seed % 2**31)}
    return ["sumo", *(f"--{name}={value}" for name, value in chosen.items())]


def _traffic_options() -> dict[str, str]:
    """By each of its names, an option's main one, from SUMO's own list."""
    libsumo.start(["sumo", "--save-template", "options.xml"])
    return {
        name: option.tag
        for section in ElementTree.parse("options.xml").getroot()
        for option in section
        if section.tag in TRAFFIC_SECTIONS and option.get("type") != "FILE"
        for name in (option.tag, *option.get("synonymes", "").split())
    }
