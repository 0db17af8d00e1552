"""A road network: each lane's queue in the colour of its light, the intersections and the crossings, in any engine."""

from functools import cached_property
from typing import Any

import numpy as np

from wayside_envs.drawing import (
    AMBER,
    BLUE,
    GREEN,
    PALE,
    PURPLE,
    RED,
    SLATE,
    TEAL,
    Chart,
    Fact,
    Frame,
    Landmark,
    Layer,
    Size,
    State,
    Stroke,
    Viewer,
    first_state,
)
from wayside_envs.signals.control import GIVE_WAY, Control
from wayside_envs.signals.scenario import MAX_PHASES, NONE, Network
from wayside_envs.signals.sensing import RANGE
from wayside_envs.signals.simulator import SignalBatch

SPACING = 7.0
"""Metres of road that are drawn for each queued vehicle."""
STUCK, LONG_WAIT, FULL_QUEUE, FULL_KERB = 20, 90, 8, 3
"""Seconds of standing that count as trouble at green and at all; the vehicles a lane or people that fill a disc."""
MOST_NAMED = 30
COMPASS = "west", "north", "east", "south"

LANE_STATES = {
    "green": State("Green", GREEN, "bar"),
    "red": State("Red", RED, "bar", "Its light is red in the present phase."),
    "stuck": State(
        "Stuck at green", AMBER, "bar", "Its first vehicle has green, but must give way or has no room beyond.", True
    ),
    "obstructed green": State("Obstructed", PURPLE, "bar", "An obstruction slows it. Its light is green.", True),
    "obstructed red": State("Obstructed", PURPLE, "bar", "An obstruction slows it. Its light is red.", True),
}
QUEUE = {"queue": Fact("Vehicles queued"), "room": Fact("", decimals=1)}
LANE_FACTS = QUEUE | {"stands": Fact("The first has stood since", "time")}
SHOWS = "It has shown {phase} since {since}."
SIGNAL_STATES = {
    "usual": State("Intersection", SLATE, "disc", SHOWS),
    "long wait": State("Long wait", AMBER, "disc", f"A vehicle has stood for over {LONG_WAIT} s. {SHOWS}", True),
    "emergency": State("Emergency", BLUE, "disc", f"An emergency vehicle needs {{rescue}}. {SHOWS}", True),
}
CROSSING_STATES = {
    "green": State("Pedestrians cross", GREEN, "disc"),
    "waiting": State("Pedestrians wait", TEAL, "disc", "They have red."),
    "empty": State("No pedestrians", PALE, "hidden"),
}
CROSSING_FACTS = {"queue": Fact("Pedestrians waiting"), "room": Fact(""), "since": Fact("The first since", "time")}
PHASES = [*(f"phase {phase}" for phase in range(MAX_PHASES)), "red all round"]
SIGNAL_FACTS = QUEUE | {
    "phases": Fact("Phases"),
    "compliance": Fact("Compliance", unit="%"),
    "phase": Fact("", "word", words=PHASES),
    "rescue": Fact("", "word", words=PHASES),
    "since": Fact("", "time"),
}


class SignalViewer(Viewer):
    """The ways are the approaches, intersections, crossings, lanes and movements. Queues are what sensors report."""

    simulator: SignalBatch

    def time(self) -> float:
        return self._start + int(self.simulator.control(0).clock["now"][0])

    def chart(self) -> Chart:
        network, control = self.simulator.scenarios[0].network, self.simulator.control(0)
        centres = np.column_stack([network.intersections["x"], -network.intersections["y"]]).astype(float).round(1)
        ends = network.movements[["source", "target"]].tolist()
        movements = [[self._lanes[source][-1], self._lanes[target][0]] for source, target in ends]
        kerbs = (network.crossings.astype(float) * (1, -1)).round(1)
        first = len(self._approaches) + len(centres) + len(kerbs)
        names = [f"Intersection {name}" for name in network.names]
        lane_names = []
        for lane, way in zip(control.approaches["lane"].tolist(), self._approaches, strict=True):
            across, down = way[-1] - way[0]
            side = COMPASS[round(np.arctan2(down, across) / (np.pi / 2)) % 4]
            number = lane - network.first_lane[network.lanes["road"][lane]] + 1
            lane_names.append(f"{names[network.lane_signal[lane]]}, {side} lane {number}")
        layers = [
            Layer(lane_names, list(LANE_STATES.values()), Size(3, 3), LANE_FACTS, ("queue", "room")),
            Layer(names, list(SIGNAL_STATES.values()), Size(11, 7), SIGNAL_FACTS, ("queue", "room")),
        ]
        if len(kerbs):
            owners = network.links["intersection"][network.links["is_walk"]]
            own = [f"{names[at]}, crossing {place - owners.searchsorted(at) + 1}" for place, at in enumerate(owners)]
            layers.append(Layer(own, list(CROSSING_STATES.values()), Size(5, 5), CROSSING_FACTS, ("queue", "room")))
        return Chart(
            ways=[*self._approaches, *centres[:, None], *kerbs[:, None], *self._lanes, *movements],
            strokes=[
                Stroke(first + network.first_lane[:-1], PALE, Size(0, 1.5)),
                Stroke(range(first, first + len(self._lanes) + len(movements)), PALE, Size(3.2, 0)),
            ],
            layers=layers,
            clock="second",
            landmarks=[
                Landmark(name if len(name) <= 16 else f"{name[:15]}...", x, y, up=22, right=16)
                for name, (x, y) in zip(network.names, centres.tolist(), strict=True)
                if 1 < len(centres) <= MOST_NAMED
            ],
        )

    def frame(self) -> Frame:
        control, now = self.simulator.control(0), self.time()
        queue, signals = control.approaches["queue"], control.signals
        is_green, waited = _first_in_line(control)
        conditions = {
            "obstructed green": control.approaches["obstructed"] & is_green,
            "obstructed red": control.approaches["obstructed"],
            "red": ~is_green,
            "stuck": (waited >= STUCK) & (self._green_for(control) >= STUCK),
            "green": True,
        }
        lanes = {
            "state": first_state(LANE_STATES, conditions),
            "way": np.arange(len(queue)),
            "room": self._reaches / SPACING,
            "queue": queue,
            "stands": np.where(waited > LONG_WAIT, now - waited, NONE),
        }
        queued = np.bincount(self._owners, queue, len(signals))
        waits_long = np.bincount(self._owners, waited > LONG_WAIT, len(signals)) > 0
        conditions = {"emergency": signals["rescue"] != NONE, "long wait": waits_long, "usual": True}
        intersections = {
            "state": first_state(SIGNAL_STATES, conditions),
            "way": len(queue) + np.arange(len(signals)),
            "room": FULL_QUEUE * (signals["end_approach"] - signals["first_approach"]),
            "queue": queued,
            "phases": signals["phases"],
            "compliance": 100 * signals["compliance"],
            "phase": signals["phase"],
            "rescue": signals["rescue"],
            "since": self._start + np.maximum(signals["green_since"], 0),
        }
        if not len(self.simulator.scenarios[0].network.crossings):
            return [lanes, intersections]
        return [lanes, intersections, self._crossings(control, len(queue) + len(signals))]

    def _crossings(self, control: Control, first_way: int) -> dict[str, Any]:
        links = control.links[control.links["is_walk"]]
        is_green, waiting = links["light"] >= GIVE_WAY, links["waiting"]
        return {
            "state": first_state(CROSSING_STATES, {"green": is_green, "waiting": waiting > 0, "empty": True}),
            "way": first_way + np.arange(len(links)),
            "room": FULL_KERB,
            "queue": waiting,
            "since": np.where(~is_green & (waiting > 0), self._start + np.maximum(links["called_at"], 0), NONE),
        }

    def _green_for(self, control: Control) -> np.ndarray:
        return (control.clock["now"][0] - control.signals["green_since"])[self._owners]

    @cached_property
    def _start(self) -> int:
        return round(self.simulator.scenarios[0].start_hour * 3600)

    @cached_property
    def _owners(self) -> np.ndarray:
        return self.simulator.scenarios[0].network.lane_signal[self.simulator.control(0).approaches["lane"]]

    @cached_property
    def _lanes(self) -> list[np.ndarray]:
        network = self.simulator.scenarios[0].network
        points = (network.points.astype(float) * (1, -1)).round(1)
        return [points[first:end] for first, end in network.lanes[["first_point", "end_point"]].tolist()]

    @cached_property
    def _approaches(self) -> list[np.ndarray]:
        """A lane at a signal can be very short, so each is drawn with the lanes that lead straight to it."""
        network, lines = self.simulator.scenarios[0].network, []
        feeders = _straightest_feeders(network, self._lanes)
        for lane in self.simulator.control(0).approaches["lane"].tolist():
            chain = [lane]
            while (before := feeders.get(chain[-1], lane)) not in chain and network.lanes["length"][
                chain
            ].sum() < RANGE:
                chain.append(before)
            lines.append(np.concatenate([self._lanes[each] for each in chain[::-1]]))
        return lines

    @cached_property
    def _reaches(self) -> np.ndarray:
        return np.array([max(np.hypot(*np.diff(line, axis=0).T).sum(), SPACING) for line in self._approaches])


def _first_in_line(control: Control) -> tuple[np.ndarray, np.ndarray]:
    """By approach: whether its first vehicle has green, or with no queue any movement, and how long that has stood."""
    gates, approaches = control.gates, control.approaches
    goes = (gates["green"] >> control.signals["phase"][gates["intersection"]] & 1 == 1) & (
        gates["intersection"] != NONE
    )
    is_green: Any = np.bincount(gates["approach"][goes], minlength=len(approaches)) > 0
    has_queue, waited = approaches["queue"] > 0, np.zeros(len(approaches))
    first = control.seen[approaches["first"][has_queue]]
    is_green[has_queue], waited[has_queue] = goes[first["movement"]], first["waited"]
    return is_green, waited


def _straightest_feeders(network: Network, lanes: list[np.ndarray]) -> dict[int, int]:
    """By lane: the one that leads to it with no signal and the least turn, if that is not a turn back."""
    pieces = np.array([[line[1] - line[0], line[-1] - line[-2]] for line in lanes])
    start, end = np.arctan2(pieces[..., 1], pieces[..., 0]).T
    free = network.movements[network.movements["intersection"] == NONE]
    straightness = np.cos(start[free["target"]] - end[free["source"]])
    order = [index for index in straightness.argsort().tolist() if straightness[index] > -0.5]
    return dict(free[order][["target", "source"]].tolist())
