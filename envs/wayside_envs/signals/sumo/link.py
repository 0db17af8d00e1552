"""The controller's side of the wire to SUMO: lights go out, and readings come in."""

import numpy as np

from wayside_envs.signals.control import Control
from wayside_envs.signals.controller import run_lights
from wayside_envs.signals.lights import Change, changes_of
from wayside_envs.signals.scenario import NONE, Network
from wayside_envs.signals.sumo.messages import Reading


class Lights:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._last: np.ndarray | None = None

    def run(self, control: Control) -> list[Change]:
        """Take the controller through its next interval. Times are in seconds of the episode."""
        now, interval = control.clock[["now", "interval"]][0].tolist()
        shown, before = np.empty((interval, len(control.links)), np.int8), self._last
        run_lights(control, shown)
        self._last = shown[-1]
        return changes_of(self._network, shown, before, now)


def take_reading(control: Control, reading: Reading) -> Control:
    """The sightings are new arrays, since random flows may bring more vehicles than the scenario lists."""
    control.clock["sighted"], links = len(reading.sightings), control.links
    control.gates["passed"], *losses = reading.by_movement
    for name, seconds in zip(("lost", "lost_after"), losses, strict=True):
        control.signals[name] = np.bincount(control.gates["intersection"] - NONE, seconds)[1:]
    links["occupied"][reading.occupied] = True
    for name, own in (("waiting", reading.waiting), ("arrived", reading.arrived)):
        links[name] = np.bincount(np.array(own, np.int64), minlength=len(links))
    sightings = np.require(reading.sightings, requirements="W")
    is_short = len(control.seen) < len(sightings) and not control.clock["has_detectors"][0]
    return control._replace(sightings=sightings, seen=np.tile(sightings, 2) if is_short else control.seen)
