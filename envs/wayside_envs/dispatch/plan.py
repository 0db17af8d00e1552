"""A plan: a route for each train, a queue of visits for each resource, and the earliest times that these allow.

Times count ticks. An event that follows another within one second comes a tick later, so the times rise strictly along
each route and each queue. That proves that no trains wait for each other in a circle, and sorting by time gives the
order of simultaneous events. A delay changes the times and never the queues, so the proof survives it.
"""

from typing import Any, NamedTuple

import numpy as np

from wayside_envs.dispatch.problem import OPERATION as FILED_OPERATION
from wayside_envs.dispatch.problem import UNBOUNDED, Problem

NONE = -1
TICK_BITS = 20
"""A second has more ticks than a problem has operations."""
UNPLANNED, FOREVER = -(1 << 60), 1 << 60
widen: Any = np.int64
"""For a narrow field that is passed to a kernel, which would be compiled again for each type."""

OPERATION = np.dtype(
    [
        ("time", np.int64),  # when it starts, or UNPLANNED if the train's route leaves it out
        ("next", np.int32),  # along the route
        ("before", np.int32),
        ("train", np.int32),
        ("duration", np.int32),
        ("first_visit", np.int32),
        ("end_visit", np.int32),
        ("earliest", np.int32),
        ("queued", np.int8),  # to be timed again
        ("is_touched", np.bool_),  # it may differ from the saved plan
        ("touched", np.int32),  # the operation that was touched before it
        ("saved_next", np.int32),
        ("saved_time", np.int64),
        ("saved_before", np.int32),
        ("last_state", np.int32),  # of the running search
        ("first_successor", np.int32),
        ("end_successor", np.int32),
        ("first_term", np.int32),
        ("end_term", np.int32),
        ("latest", np.int64),
        ("slack", np.int64),  # seconds by which it can start later in this plan at no cost to its train
        ("slack_price", np.float64),  # of each second beyond
        ("soonest", np.int64),  # from here on as on an empty railway: the second at which it could start
        ("soonest_end", np.int64),
        ("to_go", np.int64),  # the least sum of durations from its start to the exit
        ("least_cost", np.float64),  # of the operations after it
        ("due", np.int64),  # the last second at which it can start for that cost
        ("due_price", np.float64),  # of each second beyond
        ("head", np.int32),  # the resource that the train took last
    ],
    align=True,
)
VISIT = np.dtype(
    [
        ("ahead", np.int32),  # in the resource's queue, which is a ring; NONE while its operation is not planned
        ("behind", np.int32),
        ("operation", np.int32),
        ("train", np.int32),
        ("release", np.int32),
        ("resource", np.int32),
        ("near", np.int32),  # where to begin looking for its place in the queue
        ("saved_ahead", np.int32),
        ("saved_behind", np.int32),
        ("touched", np.int32),
        ("is_touched", np.bool_),
    ],
    align=True,
)
TRAIN = np.dtype(
    [
        ("origin", np.int64),  # an operation of our own before its entry, which starts before time does
        ("exit", np.int64),
        ("at", np.int64),  # the last operation that has started
        ("held_until", np.int64),  # the second before which a disturbance lets nothing start
        ("cost", np.float64),  # in the saved plan
        ("change", np.float64),  # from that to the present plan, if it is among those that `tally` listed
        ("tallied", np.int64),
        ("is_stale", np.bool_),  # its slack is out of date
    ],
    align=True,
)
LEDGER = np.dtype(
    [
        ("clock", np.int64),  # all up to this tick has happened
        ("cost", np.float64),  # of the saved plan
        ("overrun", np.int64),  # the seconds by which its operations start after their upper bounds
        ("unit", np.float64),  # what a second of delay typically costs
        ("last_operation", np.int64),  # touched
        ("last_visit", np.int64),
        ("queued", np.int64),
        ("tallies", np.int64),
        ("changed", np.int64),  # these three as the last tally found them: the number of trains
        ("added_overrun", np.int64),
        ("signature", np.int64),  # 0 if no time has changed, and otherwise a hash of the changes
        ("work", np.int64),  # in steps that each take about as long
    ],
    align=True,
)


class Plan(NamedTuple):
    """It holds two versions: the saved one, and the one being tried, which is then saved or rolled back."""

    operations: np.ndarray
    visits: np.ndarray
    """Visit r, of no train, is both ends of the queue for resource r. Then come the uses of all operations."""
    successors: np.ndarray
    terms: np.ndarray
    trains: np.ndarray
    ledger: np.ndarray
    """One element."""
    heap: np.ndarray
    """Of the operations to be timed again."""
    changed: np.ndarray
    """The trains that the last tally listed."""

    @classmethod
    def empty(cls, problem: Problem) -> "Plan":
        """With no routes yet."""
        origin = np.array([(0, UNBOUNDED, 0, 1, 0, 0)], FILED_OPERATION)
        filed = _joined([part for train in problem.trains for part in (origin, train.operations)])
        sizes = np.array([len(train.operations) + 1 for train in problem.trains])
        trains, operations = np.zeros(len(sizes), TRAIN), np.zeros(len(filed), OPERATION)
        trains["origin"] = trains["at"] = origins = sizes.cumsum() - sizes
        trains["exit"] = origins + sizes - 1
        operations["train"] = np.arange(len(sizes)).repeat(sizes)
        for name in ("earliest", "latest", "duration"):
            operations[name] = filed[name]
        for name in ("next", "before", "saved_next", "saved_before", "last_state", "head"):
            operations[name] = NONE
        operations["time"] = UNPLANNED
        operations["time"][origins] = -1
        operations["saved_time"] = operations["time"]
        for part, counts, start in (
            ("visit", "uses", len(problem.resources)),
            ("successor", "successors", 0),
            ("term", "terms", 0),
        ):
            operations[f"end_{part}"] = start + filed[counts].cumsum()
            operations[f"first_{part}"] = operations[f"end_{part}"] - filed[counts]
        own_successors = np.concatenate([part for train in problem.trains for part in ([0], train.successors)])
        successors = own_successors + (origins + 1).repeat(sizes).repeat(filed["successors"])
        terms = _joined([train.terms for train in problem.trains])
        ledger = np.zeros(1, LEDGER)
        ledger["clock"], ledger["last_operation"], ledger["last_visit"] = -1, NONE, NONE
        coefficients = terms["coeff"][terms["coeff"] > 0]
        ledger["unit"] = np.median(coefficients) if len(coefficients) else 1
        visits = _visits(problem, operations)
        return cls(
            operations,
            visits,
            successors,
            terms,
            trains,
            ledger,
            *(np.zeros(len(part), np.int64) for part in (operations, trains)),
        )

    def copy(self) -> "Plan":
        return Plan._make(map(_copied, self))

    def become(self, other: "Plan") -> None:
        for own, others in zip(self, other, strict=True):
            own.view(np.uint8)[:] = others.view(np.uint8)


def _visits(problem: Problem, operations: np.ndarray) -> np.ndarray:
    uses, count = _joined([train.uses for train in problem.trains]), len(problem.resources)
    visits = np.zeros(count + len(uses), VISIT)
    ends, real = visits[:count], visits[count:]
    ends["resource"], ends["operation"], ends["train"] = np.arange(count), NONE, NONE
    real["operation"] = np.arange(len(operations)).repeat(operations["end_visit"] - operations["first_visit"])
    real["train"] = operations["train"][real["operation"]]
    real["resource"], real["release"] = uses["resource"], uses["release"]
    visits["near"] = visits["resource"]
    for link in ("ahead", "behind", "saved_ahead", "saved_behind"):
        ends[link], real[link] = ends["resource"], NONE
    return visits


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    """As bytes, since NumPy compares the fields of each part and copies them one by one."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)


def _copied(array: np.ndarray) -> np.ndarray:
    return _joined([array])
