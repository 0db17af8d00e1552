"""Watching the lights that SUMO shows, through libsumo or TraCI."""

from typing import Any

from wayside_envs.signals.sumo.programs import road_signals

PASSABLE = "GgsoO"


class Watch:
    """Keeps each change of a light, and times the lanes on which a vehicle stands at red."""

    def __init__(self, sumo: Any) -> None:
        self._sumo = sumo
        self.changes: list[tuple[float, str, str]] = []
        self.longest_red = 0.0
        self._states = dict.fromkeys(road_signals(sumo), "")
        self._links: dict[str, dict[str, list[int]]] = {signal: {} for signal in self._states}
        for signal, lanes in self._links.items():
            for index, ways in enumerate(sumo.trafficlight.getControlledLinks(signal)):
                for lane, _, _ in ways:
                    lanes.setdefault(lane, []).append(index)
        self._reds: dict[str, dict[str, float | None]] = {signal: {} for signal in self._states}
        """By signal and lane at red: since when a vehicle stands on it."""

    def look(self, time: float) -> None:
        """After the step that began at this time."""
        for signal, reds in self._reds.items():
            if (state := self._sumo.trafficlight.getRedYellowGreenState(signal)) != self._states[signal]:
                self._states[signal] = state
                self.changes.append((time, signal, state))
                for lane, links in self._links[signal].items():
                    if any(state[link] in PASSABLE for link in links):
                        reds.pop(lane, None)
                    else:
                        reds.setdefault(lane, None)
            for lane, since in reds.items():
                if since is not None:
                    self.longest_red = max(self.longest_red, time - since)
                elif self._sumo.lane.getLastStepHaltingNumber(lane):
                    reds[lane] = time

    def occupied(self) -> list[tuple[str, int]]:
        """The links of those lanes."""
        return [
            (signal, link)
            for signal, reds in self._reds.items()
            for lane, since in reds.items()
            if since is not None
            for link in self._links[signal][lane]
        ]
