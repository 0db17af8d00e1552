"""The tasks' own interface: readable observations, orders with a green time, and grading."""

from collections.abc import Callable
from typing import Literal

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
        return cls(intersection_id=intersection, phase=name, priority_override=bool(action == OVERRIDE))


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
        self._simulator, self._scenario = simulator, simulator.scenarios[0]
        self._phases = simulator.control(0).signals["phase"].astype(np.int64)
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
        """For the next `step`. A change waits for the minimum green."""
        signals = self._simulator.control(0).signals
        rescues = self._overriding & rows.mask[:, OVERRIDE]
        self._phases[rescues], self._overriding[:] = signals["rescue"][rescues], False
        allowed = np.where(rows.mask[rows.agent, self._phases], self._phases, signals["phase"])
        return np.where(rescues, OVERRIDE, allowed)

    def remaining(self) -> np.ndarray:
        """By intersection: the seconds for which its phase is still held."""
        return np.maximum(self._held_until - _now(self._simulator.control(0)), 0)

    def _phase_of(self, order: IntersectionAction) -> int:
        if order.intersection_id >= len(self._phases):
            raise InputError(f"intersection_id {order.intersection_id}: the highest is {len(self._phases) - 1}")
        known = {name: phase for phase, name in phase_names(self._scenario, order.intersection_id).items()}
        if order.phase not in known:
            place = f"intersection {order.intersection_id}"
            raise InputError(f"{place}: unknown phase {order.phase!r}; known: {', '.join(known)}")
        return known[order.phase]


def phase_names(scenario: Scenario, intersection: int) -> dict[int, str]:
    count = scenario.network.intersections["phases"][intersection]
    names = ["NS_GREEN", "EW_GREEN"] if scenario.graded else [f"PHASE_{phase}" for phase in range(count)]
    return {**dict(enumerate(names)), ALL_STOP: "ALL_STOP"}


def observe(simulator: SignalBatch, orders: Orders) -> Observation:
    scenario, control = simulator.scenarios[0], simulator.control(0)
    now, intersections = _now(control), []
    greens, signalised = np.zeros(len(control.approaches), np.int32), control.gates["approach"] != NONE
    np.bitwise_or.at(greens, control.gates["approach"][signalised], control.gates["green"][signalised])
    for index, (signal, remaining) in enumerate(zip(control.signals, orders.remaining().tolist(), strict=True)):
        names, approaches = phase_names(scenario, index), range(signal["first_approach"], signal["end_approach"])
        intersections.append(
            IntersectionObservation(
                intersection_id=index,
                lanes=[_observe_lane(scenario, control, at, int(greens[at]), names) for at in approaches],
                phases=[*names.values()],
                current_phase=names[int(signal["phase"])],
                phase_duration_remaining=remaining,
                compliance_rate=float(signal["compliance"]),
                time_of_day=(scenario.start_hour + now / 3600) % 24,
                road_type=ROAD_TYPES[scenario.network.intersections["road_type"][index]],
            )
        )
    terms = dict(zip(TERMS, control.signals["terms"].mean(axis=0).tolist(), strict=True))
    return Observation(
        intersections=intersections,
        step_count=now // STEP,
        episode_reward=float(control.signals["term_sums"][:, -1].mean()),
        task_id=scenario.name.removeprefix("signals/"),
        reward=terms.pop("reward"),
        reward_breakdown=terms,
        done=now >= scenario.steps * STEP,
    )


def _observe_lane(
    scenario: Scenario, control: Control, index: int, green: int, names: dict[int, str]
) -> LaneObservation:
    approach = control.approaches[index]
    lane, seen = scenario.network.lanes[approach["lane"]], control.seen[approach["first"] : approach["end"]]
    east, north = scenario.network.points[lane["end_point"] - 2] - scenario.network.points[lane["end_point"] - 1]
    stretch, waits = min(float(lane["length"]), RANGE), seen["waited"][seen["speed"] < HALTED]
    within = MIXED_TRAFFIC[seen["kind"][seen["distance"] < stretch]]
    taken = within["length"].sum() + within["gap"].sum()
    kinds = np.bincount(seen["kind"] if len(seen) else [CAR], minlength=len(KINDS))
    return LaneObservation(
        direction=("N" if north > 0 else "S") if abs(north) > abs(east) else ("E" if east > 0 else "W"),
        green_in=[name for phase, name in names.items() if green >> phase & 1],
        density=min(1.0, float(taken) / stretch),
        queue_length=int(approach["queue"]),
        avg_wait_time=float(waits.mean()) if len(waits) else 0.0,
        vehicle_mix=dict(zip(KINDS, (kinds / kinds.sum()).tolist(), strict=True)),
        obstruction=bool(approach["obstructed"]),
        emergency=bool(seen["emergency"].any()),
    )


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
