"""The arrays that the interlocking and the agents add to a railway."""

from typing import NamedTuple

import numpy as np

from wayside_envs.rail.state import Railway

NONE = -1

TICK = 64
"""Planned times count 64ths of a step, so that a train can be put between two that follow each other closely."""
PAST = -(1 << 40)
"""The planned time of a visit that has begun."""

ACTIONS = ("keep", "go", "push", "divert", "divert_and_push", "skip_stop")
KEEP, GO, PUSH, DIVERT, DIVERT_AND_PUSH, SKIP_STOP = range(6)

CONTROL = np.dtype(
    [
        ("spare_berths", np.int32),
        ("planned_at", np.int32),  # the step in which planned times were last brought up to date
        ("stale", np.bool_),
        ("is_steered", np.bool_),  # the planner has made the coming choices itself
    ],
    align=True,
)
JOURNEY = np.dtype(
    [
        ("at", np.int32),  # its current visit, or NONE; the next is `at - 1`
        ("berth", np.int32),  # the start of its share of `visits`; the last visit is `berth + 1`
        ("pace", np.int32),  # ticks for one cell
        ("ask_at", np.int32),  # it is offered no choice before this step
        ("waited", np.int32),  # steps at a red signal since it last moved
        ("waits_for", np.int32),  # the train that keeps it at a red signal now, or NONE
        ("holding_up", np.float32),  # the urgency of all trains that wait for it, directly or behind others
        ("last_row", np.int32),  # the step of its last row
        ("cursor", np.int32),  # how far `update_times` has come
        ("halted", np.bool_),  # it has stood still during its current visit
        ("found_pushing", np.int8),  # a bit for each polite action on offer whose draft was made as its pushing twin
        ("asked", np.bool_),  # it has had a row
        ("urgency", np.float32),  # what one more step of delay would cost it
        ("blame", np.float32),  # what waiting for it has cost others since its last row
        ("excused", np.float32),  # what its own malfunctions have cost it since then
        ("foreseen", np.float64),  # its penalty if nothing more held it up
        ("potential", np.float64),  # the same with the price of its time, at its last row
        ("time_price", np.float64),  # that price alone
    ],
    align=True,
)
VISIT = np.dtype(
    [
        ("enter", np.int64),  # the planned time; it leaves when the train's next visit begins
        ("node", np.int32),
        ("block", np.int32),
        ("behind", np.int32),  # the next visit to the same block, by any train
        ("halt_until", np.int32),  # the earliest departure if a stop is served here, else NONE
        ("train", np.int16),
        ("stop", np.int16),  # the stop that the train makes for from here, counted from its origin
        ("released", np.bool_),  # used by `update_times`
    ],
    align=True,
)
CALL = np.dtype(
    [
        ("visit", np.int32),  # where the route serves this stop, or NONE
        ("running_time", np.int32),  # from the origin, on an empty railway
        ("arrival", np.int32),  # the earliest that is still possible, or the one that happened
    ]
)
DRAFT = np.dtype(
    [
        ("earliest", np.int64),  # the soonest that the order of visits allows, if trains took no time
        ("time", np.int64),  # the soonest at the train's own speed
        ("node", np.int32),
        ("block", np.int32),
        ("halt_until", np.int32),
        ("goal", np.int32),  # the platform that the train makes for from here
        ("ahead", np.int32),  # the other trains' visits that this one would go between
        ("behind", np.int32),
        ("rejoins", np.int32),  # the visit of the present route that this one would be, or NONE
        ("stop", np.int16),
        ("sidestep", np.bool_),  # it is not on the cheapest way on from the place before
    ],
    align=True,
)


class Scene(NamedTuple):
    railway: Railway
    control: np.ndarray
    """One element."""
    journeys: np.ndarray
    calls: np.ndarray
    """One for each of the railway's stops."""
    costs_to: np.ndarray
    onward: np.ndarray
    """By platform: the routing cost from it to the train's target."""
    visits: np.ndarray
    """Each route lies backwards in a berth, so that its start can change while its end stays in place."""
    berths: np.ndarray
    """A stack of those not in use."""
    first_visit: np.ndarray
    """By block: the head of its queue."""
    draft: np.ndarray
    """The route being tried. It is as long as a berth."""
    pending: np.ndarray
    """Scratch space for a list of trains."""
    summary: np.ndarray
    log: np.ndarray
    """Flatland's actions by step and train. It has no rows unless they are recorded."""
