"""A problem as a track diagram, with each train and the reason why it waits."""

from functools import cached_property

import numpy as np

from wayside_envs.contract import Rows
from wayside_envs.dispatch.diagram import GAP, Diagram, lay_out
from wayside_envs.dispatch.plan import NONE, TICK_BITS, Plan
from wayside_envs.dispatch.simulator import DispatchSimulator
from wayside_envs.drawing import (
    AMBER,
    BLUE,
    GREY,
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

STATES = {
    "running": State("Running", BLUE, "wagon"),
    "late": State("Running late", PURPLE, "wagon", "By the present plan its delays will cost {cost}."),
    "booked": State("Dwelling", TEAL, "wagon", "It may not go on before {leaves}."),
    "waiting": State("Waiting", AMBER, "wagon", "{other} is to use {next} first.", trouble=True),
    "delayed": State("Delayed", RED, "wagon", "A disturbance holds it until {leaves}.", trouble=True),
    "kept out": State("Not let in", SLATE, "crate", "Ready, but {other} is to use {next} first.", trouble=True),
    "delayed outside": State("Delayed", RED, "crate", "A disturbance holds it until {leaves}.", trouble=True),
    "early": State("Not yet due", GREY, "hidden", "It may not set out before {leaves}."),
    "arrived": State("Arrived", GREY, "hidden"),
}
TRACK, LINK, TRAIN = Size(0.16, 2), Size(0.08, 1), Size(0.5, 6)
CORRIDOR = 3.2
"""Wide enough to take in the other tracks of a station, in lanes."""
MOST_NAMES = 60
"""On the map. A train's panel names every resource."""
SIGNAL = 0.8
"""How far along its way a train stands when it waits."""
FRAMES, SHORTEST_FRAME = 1500, 10
"""An episode has about so many, of at least so many seconds."""


class DispatchViewer(Viewer):
    """Way `2 * resource` runs to the right through a resource, and the one after it to the left."""

    simulator: DispatchSimulator

    def reset(self) -> Rows:
        return self.simulator.step(np.zeros(0, np.int64), until=0)

    def step(self, actions: np.ndarray) -> Rows:
        start, stride = self._period
        return self.simulator.step(actions, until=max(start, (int(self.time()) // stride + 1) * stride))

    def time(self) -> float:
        return (int(self._plan.ledger[0]["clock"]) + 1) >> TICK_BITS

    def is_settled(self) -> bool:
        start, stride = self._period
        return self.time() >= start and self.time() % stride == 0

    def chart(self) -> Chart:
        problem, diagram = self.simulator.scenarios[0], self._diagram
        drawn = np.flatnonzero(~np.isnan(diagram.left))
        corners = np.column_stack([diagram.left, diagram.lane, diagram.right, diagram.lane])
        bars = np.nan_to_num(corners).reshape(-1, 2, 2)
        # A way reaches into the gaps, so that a train's journey has none.
        reaching = bars + np.array([[-GAP / 2, 0], [GAP / 2, 0]])
        ways = [*np.stack([reaching, reaching[:, ::-1]], axis=1).reshape(-1, 2, 2), *bars[drawn]]
        ways += [np.array([bars[left, 1], bars[right, 0]]) for left, right in diagram.links.tolist()]
        first_link = 2 * len(bars) + len(drawn)
        strokes = [
            Stroke([*range(first_link, len(ways))], PALE, LINK),
            Stroke([*range(2 * len(bars), first_link)], GREY, TRACK),
        ]
        in_order = drawn[diagram.left[drawn].argsort(kind="stable")]
        landmarks = [
            Landmark(problem.resources[resource], bars[resource, :, 0].mean(), bars[resource, 0, 1], up=0.1)
            for resource in in_order[:: 1 + len(drawn) // MOST_NAMES].tolist()
        ]
        facts = {
            "resource": Fact("On", "word", words=problem.resources),
            "next": Fact("Next", "word", words=problem.resources),
            "arrives": Fact("Planned exit", "time"),
            "cost": Fact("Planned cost"),
            "leaves": Fact("", "time"),
            "other": Fact("", "peer"),
        }
        names = [f"Train {index}" for index in range(problem.agent_count)]
        trains = Layer(names, list(STATES.values()), TRAIN, facts)
        return Chart(ways or [[(0, 0)]], strokes, [trains], "second", landmarks, CORRIDOR)

    def frame(self) -> Frame:
        plan, now = self._plan, self.time()
        trains, here = plan.trains, plan.operations[plan.trains["at"]]
        is_over, is_on = here["next"] == NONE, here["head"] != NONE
        onward = plan.operations[np.where(is_over, trains["at"], here["next"])]
        started = here["time"] >> TICK_BITS
        through = started + here["duration"]
        leaves = np.maximum(onward["earliest"], trains["held_until"])
        other, stands = np.full(len(trains), NONE), (now > np.maximum(through, leaves)) & ~is_over
        other[stands] = [_blocker(plan, *own) for own in onward[stands][["train", "first_visit", "end_visit"]].tolist()]
        is_held, is_kept = (trains["held_until"] >= max(now, 1)) & ~is_over, other != NONE
        conditions = {
            "arrived": is_over & ~is_on,
            "delayed": is_on & is_held,
            "delayed outside": is_held,
            "waiting": is_on & is_kept,
            "kept out": is_kept,
            "early": ~is_on,
            "booked": (now > through) & ~is_over,
            "late": trains["cost"] > 0,
            "running": True,
        }
        places = [self._place(number, now) for number in np.where(is_on | is_over, trains["at"], here["next"]).tolist()]
        return [
            {
                "state": first_state(STATES, conditions),
                "way": [way for way, _ in places],
                "along": [along for _, along in places],
                "resource": here["head"],
                "next": np.where(is_over, NONE, onward["head"]),
                "arrives": plan.operations["time"][trains["exit"]] >> TICK_BITS,
                "cost": trains["cost"],
                "leaves": leaves,
                "other": other,
            }
        ]

    def _place(self, number: int, now: float) -> tuple[int, float]:
        """The way of a train in this operation, and how far along it is. It may spend several on one resource."""
        heads, times, durations, befores, nexts = self._routes
        if (head := heads[number]) == NONE:
            return NONE, 0.0
        done, whole, before, onward = (
            min(max(now - (times[number] >> TICK_BITS), 0), durations[number]),
            durations[number],
            befores[number],
            nexts[number],
        )
        while heads[before] == head:
            done, whole, before = done + durations[before], whole + durations[before], befores[before]
        while onward != NONE and heads[onward] == head:
            whole, onward = whole + durations[onward], nexts[onward]
        left = self._diagram.left
        coming, going = (left[head if end == NONE or heads[end] == NONE else heads[end]] for end in (before, onward))
        return 2 * head + (going < coming), SIGNAL * (done / whole if whole else 1)

    @property
    def _plan(self) -> Plan:
        return self.simulator.scenes[0].plan

    @cached_property
    def _routes(self) -> list[np.ndarray]:
        return [self._plan.operations[name] for name in ("head", "time", "duration", "before", "next")]

    @cached_property
    def _diagram(self) -> Diagram:
        return lay_out(self._plan, len(self.simulator.scenarios[0].resources))

    @cached_property
    def _period(self) -> tuple[int, int]:
        """The second of the first frame, and those from one to the next."""
        start = int(self.simulator.scenarios[0].departures.min())
        end = int(self._plan.operations["soonest"][self._plan.trains["exit"]].max())
        stride = SHORTEST_FRAME * (1 + (end - start) // (FRAMES * SHORTEST_FRAME))
        return start // stride * stride, stride


def _blocker(plan: Plan, train: int, first_visit: int, end_visit: int) -> int:
    """Of the other trains just ahead of these visits, the one that leaves last."""
    ahead = plan.visits[plan.visits["ahead"][first_visit:end_visit]]
    ahead = ahead[(ahead["train"] != NONE) & (ahead["train"] != train)]
    ends = plan.operations["time"][plan.operations["next"][ahead["operation"]]] >> TICK_BITS
    return int(ahead["train"][np.argmax(ends + ahead["release"])]) if len(ahead) else NONE
