"""The tasks' own interface: readable observations, orders with a green time, and grading."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from wayside_envs.contract import Rows
from wayside_envs.errors import InputError
from wayside_envs.registry import suggest
from wayside_envs.signals.built_in import PASS_MARKS, built_in
from wayside_envs.signals.control import ALL_STOP, HALTED, OVERRIDE, TERMS, Control
from wayside_envs.signals.scenario import CAR, KINDS, MIXED_TRAFFIC, NONE, ROAD_TYPES, STEP, Scenario
from wayside_envs.signals.sensing import RANGE
from wayside_envs.signals.simulator import Options, QueueSimulator, SignalBatch

GRADING_SEED = 7
SHORTEST_GREEN, LONGEST_GREEN = 10, 120
SPACE = MIXED_TRAFFIC["length"].astype(float) + MIXED_TRAFFIC["gap"]
"""By kind: the metres of a lane that a standing vehicle takes."""


class IntersectionAction(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    intersection_id: int = Field(ge=0)
    phase: str
    """One of the intersection's `phases`: in the tasks NS_GREEN, EW_GREEN or ALL_STOP."""
    green_duration: int = Field(default=SHORTEST_GREEN, ge=SHORTEST_GREEN, le=LONGEST_GREEN)
    """Seconds for which the phase is held, yellow included. Until then, orders without the override are ignored."""
    priority_override: bool = False
    """End the hold at once. If an emergency vehicle is in sight, it gets the green in place of `phase`."""

    @classmethod
    def of(cls, simulator: SignalBatch, intersection: int, action: int) -> "IntersectionAction":
        """The order that does what one of the simulator's own actions does."""
        phase = simulator.control(0).signals["rescue"][intersection] if action == OVERRIDE else action
        name = phase_names(simulator.scenarios[0], intersection)[int(phase)]
        # Under the controller a policy chooses more often than the shortest hold allows.
        ends_hold = action == OVERRIDE or not simulator.control(0).clock["is_stepped"][0]
        return cls(intersection_id=intersection, phase=name, priority_override=bool(ends_hold))


class Action(BaseModel):
    """An intersection that is left out carries on."""

    model_config = ConfigDict(extra="forbid")

    actions: list[IntersectionAction]


class LaneObservation(BaseModel):
    direction: Literal["N", "E", "S", "W"]
    """Where its traffic comes from."""
    green_in: list[str]
    density: float
    queue_length: int
    avg_wait_time: float
    vehicle_mix: dict[str, float]
    obstruction: bool
    emergency: bool


class IntersectionObservation(BaseModel):
    intersection_id: int
    lanes: list[LaneObservation]
    phases: list[str]
    current_phase: str
    phase_duration_remaining: int
    compliance_rate: float
    time_of_day: float
    road_type: str


class Observation(BaseModel):
    intersections: list[IntersectionObservation]
    step_count: int
    episode_reward: float
    task_id: str
    reward: float
    reward_breakdown: dict[str, float]
    """The four terms of the last step's reward before their weights, as means over the intersections."""
    done: bool


class Grade(BaseModel):
    task_id: str
    score: float
    threshold: float
    passed: bool
    metrics: dict[str, float]


class Orders:
    """Turns orders into the actions of a simulator that has one scene and has been reset."""

    def __init__(self, simulator: SignalBatch) -> None:
        self._simulator = simulator
        self._phases = simulator.control(0).signals["phase"].astype(np.int64)
        names = (phase_names(simulator.scenarios[0], index) for index in range(len(self._phases)))
        self._known = [{name: phase for phase, name in own.items()} for own in names]
        self._held_until = np.zeros(len(self._phases), np.int64)
        self._overriding = np.zeros(len(self._phases), np.bool_)

    def give(self, *orders: IntersectionAction) -> None:
        """Raises InputError, and takes none of them, if one names an unknown intersection or phase."""
        phases, now = [self._phase_of(order) for order in orders], _now(self._simulator.control(0))
        if len({order.intersection_id for order in orders}) < len(orders):
            raise InputError("actions: an intersection_id is given twice")
        for order, phase in zip(orders, phases, strict=True):
            if order.priority_override or now >= self._held_until[order.intersection_id]:
                self._phases[order.intersection_id] = phase
                self._held_until[order.intersection_id] = now + order.green_duration
                self._overriding[order.intersection_id] = order.priority_override

    def actions(self, rows: Rows) -> np.ndarray:
        """For the next `step`. A change waits until it is allowed, and the controller may insist on another."""
        signals, agents = self._simulator.control(0).signals[rows.agent], rows.agent
        rescues, every = self._overriding[agents] & rows.mask[:, OVERRIDE], np.arange(len(agents))
        self._phases[agents[rescues]], self._overriding[agents] = signals["rescue"][rescues], False
        carried_on = np.where(rows.mask[every, signals["phase"]], signals["phase"], rows.mask.argmax(axis=1))
        allowed = np.where(rows.mask[every, self._phases[agents]], self._phases[agents], carried_on)
        return np.where(rescues, OVERRIDE, allowed)

    def remaining(self) -> np.ndarray:
        """By intersection: the seconds for which its phase is still held."""
        return np.maximum(self._held_until - _now(self._simulator.control(0)), 0)

    def _phase_of(self, order: IntersectionAction) -> int:
        if order.intersection_id >= len(self._phases):
            raise InputError(f"intersection_id {order.intersection_id}: the highest is {len(self._phases) - 1}")
        known = self._known[order.intersection_id]
        if order.phase not in known:
            place = f"intersection {order.intersection_id}"
            raise InputError(f"{place}: unknown phase {order.phase!r}; known: {', '.join(known)}")
        return known[order.phase]


def phase_names(scenario: Scenario, intersection: int) -> dict[int, str]:
    count = scenario.network.intersections["phases"][intersection]
    names = ["NS_GREEN", "EW_GREEN"] if scenario.graded else [f"PHASE_{phase}" for phase in range(count)]
    return {**dict(enumerate(names)), ALL_STOP: "ALL_STOP"}


class Observer:
    """Gives an episode's observations as plain data. What never changes is worked out once."""

    def __init__(self, simulator: SignalBatch, orders: Orders) -> None:
        self._simulator, self._orders, self._scenario = simulator, orders, simulator.scenarios[0]
        control, network = simulator.control(0), self._scenario.network
        self._names = [phase_names(self._scenario, index) for index in range(len(control.signals))]
        self._road_types = [ROAD_TYPES[kind] for kind in network.intersections["road_type"]]
        lanes, owners = network.lanes[control.approaches["lane"]], network.lane_signal[control.approaches["lane"]]
        self._sensed_lengths = np.minimum(lanes["length"], RANGE)
        self._directions = [
            ("N" if north > 0 else "S") if abs(north) > abs(east) else ("E" if east > 0 else "W")
            for east, north in (network.points[lanes["end_point"] - 2] - network.points[lanes["end_point"] - 1])
        ]
        greens, gates = np.zeros(len(lanes), np.int32), control.gates[control.gates["approach"] != NONE]
        np.bitwise_or.at(greens, gates["approach"], gates["green"])
        self._green_in = [
            [name for phase, name in self._names[owner].items() if green >> phase & 1]
            for owner, green in zip(owners.tolist(), greens.tolist(), strict=True)
        ]

    def __call__(self) -> dict[str, Any]:
        """The fields of an `Observation`."""
        scenario, control = self._scenario, self._simulator.control(0)
        signals, lanes, now = control.signals, self._lanes(control), _now(control)
        columns = [signals[name].tolist() for name in ("first_approach", "end_approach", "phase", "compliance")]
        rows = zip(self._names, self._road_types, self._orders.remaining().tolist(), *columns, strict=True)
        terms = mean_terms(signals["terms"])
        return {
            "intersections": [
                {
                    "intersection_id": index,
                    "lanes": lanes[first:end],
                    "phases": [*names.values()],
                    "current_phase": names[phase],
                    "phase_duration_remaining": remaining,
                    "compliance_rate": compliance,
                    "time_of_day": (scenario.start_hour + now / 3600) % 24,
                    "road_type": road_type,
                }
                for index, (names, road_type, remaining, first, end, phase, compliance) in enumerate(rows)
            ],
            "step_count": now // STEP,
            "episode_reward": mean_terms(signals["term_sums"])["reward"],
            "task_id": scenario.name.removeprefix("signals/"),
            "reward": terms.pop("reward"),
            "reward_breakdown": terms,
            "done": now >= scenario.steps * STEP,
        }

    def _lanes(self, control: Control) -> list[dict[str, Any]]:
        approaches, count = control.approaches, len(control.approaches)
        sizes = approaches["end"] - approaches["first"]
        lane = np.arange(count).repeat(sizes)
        seen = control.seen.take(np.arange(len(lane)) + (approaches["end"] - sizes.cumsum())[lane])
        halted, near = seen["speed"] < HALTED, seen["distance"] < self._sensed_lengths[lane]
        kinds = np.bincount(lane * len(KINDS) + seen["kind"], minlength=count * len(KINDS)).reshape(count, len(KINDS))
        kinds[:, CAR] += sizes == 0
        columns = (
            np.minimum(np.bincount(lane, SPACE.take(seen["kind"]) * near, count) / self._sensed_lengths, 1),
            approaches["queue"],
            np.bincount(lane, seen["waited"] * halted, count) / np.maximum(np.bincount(lane, halted, count), 1),
            kinds / np.maximum(sizes, 1)[:, None],
            approaches["obstructed"],
            np.bincount(lane, seen["emergency"], count) > 0,
        )
        rows = zip(self._directions, self._green_in, *(column.tolist() for column in columns), strict=True)
        return [
            {
                "direction": direction,
                "green_in": [*green_in],
                "density": density,
                "queue_length": queue,
                "avg_wait_time": wait,
                "vehicle_mix": dict(zip(KINDS, mix, strict=True)),
                "obstruction": obstruction,
                "emergency": emergency,
            }
            for direction, green_in, density, queue, wait, mix, obstruction, emergency in rows
        ]


def observe(simulator: SignalBatch, orders: Orders) -> Observation:
    return Observation.model_validate(Observer(simulator, orders)())


def mean_terms(terms: np.ndarray) -> dict[str, float]:
    """Over the intersections. NumPy's own mean takes several times as long for so few."""
    return {name: total / len(terms) for name, total in zip(TERMS, np.add.reduce(terms).tolist(), strict=True)}


def _now(control: Control) -> int:
    return int(control.clock["now"][0])


def grade_task(policy: Callable[[Observation], Action], task_id: str, seed: int = GRADING_SEED) -> Grade:
    """Play one episode. The score is the mean reward, and the same as `wayside evaluate` gives for this seed."""
    if task_id not in PASS_MARKS:
        raise InputError(f"unknown task {task_id!r}{suggest(task_id, [*PASS_MARKS])}")
    scenarios = iter([built_in(task_id).draw(seed)])
    simulator = QueueSimulator(1, lambda _: next(scenarios, None), Options())
    rows = simulator.reset()
    orders = Orders(simulator)
    while not rows.episodes:
        orders.give(*policy(observe(simulator, orders)).actions)
        rows = simulator.step(orders.actions(rows))
    metrics, mark = rows.episodes[0].metrics, PASS_MARKS[task_id]
    return Grade(
        task_id=task_id, score=metrics["score"], threshold=mark, passed=metrics["score"] >= mark, metrics=metrics
    )


def grade_all_tasks(policy: Callable[[Observation], Action], seed: int = GRADING_SEED) -> dict[str, Grade]:
    return {task_id: grade_task(policy, task_id, seed) for task_id in PASS_MARKS}
