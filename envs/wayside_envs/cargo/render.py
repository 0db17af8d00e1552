"""A freight network: its terminals with their stock, and each shipment on its way or with the reason why it waits."""

from dataclasses import replace
from typing import Any

import numpy as np

from wayside_envs.cargo import scenario as rules
from wayside_envs.cargo.files.orders import TabledScenario
from wayside_envs.cargo.files.units import TONNES
from wayside_envs.cargo.scenario import KINDS, MODES, NONE, SPARE, Scenario
from wayside_envs.cargo.scene import DELIVERED, LOST, ORDERED, UNDER_WAY, Scene
from wayside_envs.cargo.simulator import CargoSimulator
from wayside_envs.contract import Rows
from wayside_envs.drawing import (
    AMBER,
    BLUE,
    GREY,
    PURPLE,
    RED,
    SLATE,
    TEAL,
    Chart,
    Fact,
    Frame,
    Goal,
    Landmark,
    Layer,
    Size,
    State,
    Stroke,
    Viewer,
    first_state,
)

EXTENT = 1000
"""The longer side of the map, whatever the scenario's unit."""
LOOKS = {
    "truck": ("#7a5c3a", "#e6dfd5", 0.0),
    "rail": (BLUE, "#a9c6ec", 0.07),
    "ship": (TEAL, "#a5dde2", -0.1),
    "air": ("#d6409f", "#f6d3e9", 0.18),
}
"""The colour of a mode's shipments and of its lines, and how far those bend so that they lie apart."""
BOOKING = "It is booked to leave for {next} on {departs}."
CAUSES = {
    rules.FULL: "Departures are full.",
    rules.HANDLING: "The terminal is at its handling limit.",
    rules.STORAGE: "Storage ahead is full.",
    rules.DISRUPTED: "A disruption holds it up.",
    rules.HELD: "It chose to wait.",
    rules.MISSED_CUTOFF: "It was too late for a cut-off.",
    rules.FIXED: "Its booking is fixed.",
}
TERMINAL_STATES = {
    "open": State("Terminal", SLATE, "disc"),
    "overloaded": State("Overloaded", AMBER, "disc", "It holds more than it can store.", trouble=True),
    "delayed": State("Disrupted", RED, "disc", "By {kind}: arrivals are {delay} late until {end}.", trouble=True),
    "disrupted": State("Disrupted", RED, "disc", "By {kind}: capacity is down {severity} until {end}.", trouble=True),
}
TERMINAL_FACTS = {
    "count": Fact("Shipments"),
    "stock": Fact("Stock", unit="t"),
    "storage": Fact("Storage", unit="t"),
    "kind": Fact("", "word", words=KINDS),
    "severity": Fact("", unit="%"),
    "delay": Fact("", unit="h"),
    "end": Fact("", "time", decimals=2),
}


def _shipment_states(gap: float) -> dict[str, State]:
    """Each state on the way has a twin for after the deadline."""
    riding = "It reaches {next} on {arrives}."
    states = {mode: State(f"By {mode}", LOOKS[mode][0], "crate", riding) for mode in MODES}
    standing = {
        "choosing": State("At a terminal", GREY, "crate", "It is choosing its way on."),
        "transfer": State("At a terminal", GREY, "crate", "It is being transferred, until {ready}."),
        "booked": State("At a terminal", GREY, "crate", BOOKING),
    }
    for wait, cause in CAUSES.items():
        is_calm = wait in (rules.HELD, rules.MISSED_CUTOFF, rules.FIXED)
        name, colour = ("Stranded", RED) if wait == rules.DISRUPTED else ("No room", AMBER)
        name, colour = ("At a terminal", GREY) if is_calm else (name, colour)
        for key, rest in (("booked", BOOKING), ("unbooked", "It has no booking, and tries again on {ready}.")):
            standing[f"{key} {wait}"] = State(name, colour, "crate", f"{cause} {rest}", trouble=not is_calm)
    states |= {key: replace(state, gap=gap) for key, state in standing.items()}
    overdue = {
        f"overdue {key}": replace(state, name="Overdue", colour=PURPLE, trouble=True) for key, state in states.items()
    }
    ends = {
        "lost": State("Overdue", PURPLE, "crate", "It was never delivered.", trouble=True, gap=gap),
        "ordered": State("Not released", GREY, "hidden", "It is released on {ready}."),
        "delivered": State("Delivered", GREY, "hidden", "On {ready}, in time."),
        "late": State("Delivered late", GREY, "hidden", "On {ready}."),
    }
    return states | overdue | ends


class CargoViewer(Viewer):
    """The ways are the terminals, then the scene's links."""

    simulator: CargoSimulator

    def reset(self) -> Rows:
        return self.simulator.step(np.zeros(0, np.int64), most_steps=1)

    def step(self, actions: np.ndarray) -> Rows:
        return self.simulator.step(actions, most_steps=int(self.is_settled()))

    def is_settled(self) -> bool:
        return not self.simulator.scenes[0].control["asked"][0]

    def time(self) -> float:
        return float(self.simulator.scenes[0].control["step"][0] * self.simulator.scenarios[0].network.step_hours)

    def chart(self) -> Chart:
        scenario, links = self.simulator.scenarios[0], self.simulator.scenes[0].links
        network, count = scenario.network, scenario.agent_count
        places = _places(network.terminals)
        ends = links[["origin", "destination", "mode"]].tolist()
        stretches = [[stretch for stretch, _ in network.stretches(service)] for service in links["service"].tolist()]
        # The two directions of a link share one line, and a through service runs along those of its stretches.
        lines = {
            (*sorted((one, other)), mode): len(places) + link
            for link, (one, other, mode) in enumerate(ends)
            if len(stretches[link]) == 1
        }
        strokes = [
            Stroke([way for key, way in lines.items() if key[2] == mode], LOOKS[name][1], Size(0, 1.5 if mode else 1))
            for mode, name in enumerate(MODES)
        ]
        disc, crate = (18, 10) if count <= 50 else (16, 6) if count <= 2000 else (9, 4)
        targets = places[scenario.shipments["destination"]].tolist()
        deadlines = (scenario.shipments["deadline"] * network.step_hours).tolist()
        shipments = Layer(
            names=[f"Shipment {name}" for name in scenario.shipment_names or range(count)],
            states=list(_shipment_states(disc / crate / 2 + 0.8).values()),
            size=Size(crate / 2, crate),
            facts=_shipment_facts(scenario),
            goals=[[Goal(x, y, due)] for (x, y), due in zip(targets, deadlines, strict=True)],
        )
        states = list(TERMINAL_STATES.values())
        facts = TERMINAL_FACTS | {
            key: replace(TERMINAL_FACTS[key], unit=_load_unit(scenario)) for key in ("stock", "storage")
        }
        terminals = Layer(network.names, states, Size(disc / 2, disc), facts, ("stock", "storage"))
        return Chart(
            ways=[*places[:, None], *(_course(places, network.services[own]) for own in stretches)],
            strokes=strokes,
            layers=[shipments, terminals],
            clock="hour",
            landmarks=[
                Landmark(name, x, y, up=disc / 2) for name, (x, y) in zip(network.names, places.tolist(), strict=True)
            ],
        )

    def frame(self) -> Frame:
        scene, scenario = self.simulator.scenes[0], self.simulator.scenarios[0]
        shipments = _shipments(scene, scenario.network.step_hours)
        is_in_stock = (scene.cargo["state"] == UNDER_WAY) & (shipments["at"] != NONE)
        return [shipments, _terminals(scene, scenario, shipments["at"][is_in_stock], scene.cargo["size"][is_in_stock])]


_KEYS = _shipment_states(0)


def _shipments(scene: Scene, hours: float) -> dict[str, Any]:
    cargo, trips, now = scene.cargo, scene.trips[: len(scene.cargo)], scene.control["step"][0]
    is_booked = (cargo["state"] == UNDER_WAY) & (trips["count"] > 0)
    # The scene's indices are unsigned or narrow, and cannot hold NONE.
    service, departs = np.where(is_booked, trips["services"][:, 0].astype(int), 0), trips["steps"][:, 0].astype(int)
    run = {name: scene.runs[name][service].astype(int) for name in ("link", "destination")}
    arrives, is_due = trips["arrivals"][:, 0].astype(int), cargo["due"] <= now
    rides, has_come = is_booked & ~is_due & (departs <= now) & (now < arrives), is_booked & (arrives <= now)
    mode, at = scene.links["mode"][run["link"]], np.where(has_come, run["destination"], cargo["terminal"])
    on_the_way = {
        "choosing": is_due,
        **{name: rides & (mode == index) for index, name in enumerate(MODES)},
        "transfer": has_come,
        **{f"booked {wait}": is_booked & (cargo["wait"] == wait) for wait in CAUSES},
        **{f"unbooked {wait}": cargo["wait"] == wait for wait in CAUSES},
        "booked": True,
    }
    conditions = {
        "ordered": cargo["state"] == ORDERED,
        "lost": cargo["state"] == LOST,
        "late": (cargo["state"] == DELIVERED) & (cargo["due"] > cargo["deadline"]),
        "delivered": cargo["state"] == DELIVERED,
        **{f"overdue {key}": holds & (now > cargo["deadline"]) for key, holds in on_the_way.items()},
        **on_the_way,
    }
    return {
        "state": first_state(_KEYS, conditions),
        "way": np.where(rides, len(scene.yards) + run["link"], at),
        "along": np.where(rides, (now - departs) / np.maximum(arrives - departs, 1), 0),
        "at": np.where(rides, NONE, at),
        "origin": scene.shipments["origin"],
        "destination": cargo["destination"],
        "deadline": cargo["deadline"] * hours,
        "size": cargo["size"],
        "priority": cargo["priority"],
        "cost": cargo["size"] * cargo["cost"],
        "carbon": cargo["size"] * cargo["carbon"],
        "service": np.where(is_booked, service, NONE),
        "next": np.where(is_booked, run["destination"], NONE),
        "departs": np.where(is_booked & (departs > now), departs * hours, NONE),
        "arrives": np.where(rides, arrives * hours, NONE),
        "ready": np.where(is_booked & ~has_come, NONE, cargo["due"] * hours),
    }


def _load_unit(scenario: Scenario) -> str:
    load = scenario.unit.load if isinstance(scenario, TabledScenario) else TONNES
    return "t" if load == TONNES else str(load)


def _shipment_facts(scenario: Scenario) -> dict[str, Fact]:
    terminals = scenario.network.names
    return {
        "at": Fact("At", "word", words=terminals),
        "origin": Fact("From", "word", words=terminals),
        "destination": Fact("To", "word", words=terminals),
        "deadline": Fact("Deadline", "time", decimals=2),
        "size": Fact("Size", unit=_load_unit(scenario), decimals=1),
        "priority": Fact("Priority", decimals=1),
        "cost": Fact("Cost so far"),
        "carbon": Fact("Carbon so far", unit="kg"),
        "service": Fact("Service", "word", words=scenario.network.service_names),
        "next": Fact("", "word", words=terminals),
        **dict.fromkeys(("departs", "arrives", "ready"), Fact("", "time", decimals=2)),
    }


def _terminals(scene: Scene, scenario: Scenario, places: np.ndarray, sizes: np.ndarray) -> dict[str, Any]:
    now, storage = scene.control["step"][0], scene.yards["storage"]
    stock, worst = np.bincount(places, sizes, len(storage)), np.full((len(storage), 4), NONE, float)
    for threat in np.sort(scene.threats[scene.happened & (scene.threats["end"] > now)], order="severity"):
        worst[threat["terminal"]] = (
            threat["kind"],
            100 * threat["severity"],
            threat["delay"] * scenario.network.step_hours,
            threat["end"] * scenario.network.step_hours,
        )
    kind, severity, delay, end = worst.T
    conditions = {
        "delayed": (delay > 0) & (severity == 0),
        "disrupted": kind != NONE,
        "overloaded": stock > storage + SPARE,
        "open": True,
    }
    return {
        "state": first_state(TERMINAL_STATES, conditions),
        "way": np.arange(len(storage)),
        "count": np.bincount(places, minlength=len(storage)),
        "stock": stock,
        "storage": storage,
        "kind": kind,
        "severity": severity,
        "delay": delay,
        "end": end,
    }


def _places(terminals: np.ndarray) -> np.ndarray:
    """Terminals that were given no positions stand in a ring."""
    places = np.column_stack([terminals["x"], -terminals["y"]])
    if not np.ptp(places, axis=0).any():
        angles = np.linspace(0, 2 * np.pi, len(places), endpoint=False)
        places = np.column_stack([-np.cos(angles), -np.sin(angles)])
    return ((places - places.min(axis=0)) * EXTENT / np.ptp(places, axis=0).max()).round(2)


def _course(places: np.ndarray, stretches: np.ndarray) -> np.ndarray:
    first, *rest = (_curve(places, *ends) for ends in stretches[["origin", "destination", "mode"]].tolist())
    return np.concatenate([first, *(curve[1:] for curve in rest)])


def _curve(places: np.ndarray, origin: int, destination: int, mode: int) -> np.ndarray:
    bend = LOOKS[MODES[mode]][2] * np.sign(destination - origin)
    share, (across, down) = np.linspace(0, 1, 9 if bend else 2)[:, None], places[destination] - places[origin]
    return (places[origin] + share * (across, down) + 4 * bend * share * (1 - share) * (-down, across)).round(2)
