"""The arrays that agents under Flatland's own actions add to a railway."""

from typing import NamedTuple

import numpy as np

from wayside_envs.rail.state import Railway

ACTIONS = ("do_nothing", "move_left", "move_forward", "move_right", "stop_moving")

JOURNEY = np.dtype(
    [
        ("node", np.int32),  # where it was when the next four were last set
        ("stop", np.int32),  # the one that it makes for, counted from its origin
        ("goal", np.int32),  # that stop's best platform, or NONE if the target is out of reach
        ("calling", np.int32),  # the stop at whose platform it is, or NONE
        ("beyond", np.int32),  # the next node on its cheapest route
        ("arrival", np.int32),  # at the target, if nothing more held it up
        ("waited", np.int32),  # steps for which it could have entered or left its cell
        ("waits_for", np.int32),  # the train in its next cell, or NONE
        ("holding_up", np.int32),  # how many trains wait for it directly
        ("ask_at", np.int32),  # it is offered no choice before this step
        ("last_row", np.int32),
        ("next_entrant", np.int32),
        ("haven", np.int32),  # at the end of the section to which it is committed
        ("obstructed", np.int32),  # steps for which it has stood exposed since its last row
        ("is_exposed", np.bool_),  # it is on the map, and in no haven
        ("is_counted", np.bool_),  # its present route is in `traffic`
        ("halted", np.bool_),  # it has stood still in its cell
        ("asked", np.bool_),  # it has had a row
        ("ended", np.bool_),  # it has had its last row
        ("deadlocked", np.bool_),
        ("boxed_in", np.bool_),  # these two are used by `find_deadlocks`
        ("in_ring", np.bool_),
        ("foreseen", np.float64),  # its penalty, as of its last row
    ],
    align=True,
)
CONTROL = np.dtype(
    [
        ("routes_at", np.int32),  # the step in which the routes in `traffic` were last counted afresh
        ("marked", np.int32),  # how many entries of `marked` are in use
        ("is_unasked", np.bool_),  # the episode was loaded running, and its trains are to choose before the first step
    ],
    align=True,
)
TRAFFIC = np.dtype(
    [
        ("reverse", np.int32),  # the node that a train comes to if it crosses the same border the other way
        ("routes", np.int32),  # trains on the map whose cheapest route leads here
        ("committed", np.int16),  # those of them for which it is in their present section
        ("bids", np.int16),  # trains that may commit themselves to it in this step
    ]
)
WAYPOINT = np.dtype(
    [
        ("resource", np.int32),
        ("node", np.int32),
        ("room", np.int32),  # cells without a switch or crossing, up to and with this one
        ("forks", np.int32),  # switches at which the train could turn off before this cell
    ]
)


class Scene(NamedTuple):
    railway: Railway
    journeys: np.ndarray
    running_times: np.ndarray
    """By stop: from the origin, on an empty railway."""
    costs_to: np.ndarray
    onward: np.ndarray
    """By platform: the routing cost from it to the train's target."""
    is_junction: np.ndarray
    """By resource: whether it has a switch or a flat crossing."""
    route: np.ndarray
    """The way that is being looked along. Place 0 is the train's own cell."""
    place_on_route: np.ndarray
    """By resource, or NONE."""
    first_entrant: np.ndarray
    """By resource: the head of a list of the choosing trains whose next cell it is."""
    pending: np.ndarray
    """Scratch space for a list of trains."""
    traffic: np.ndarray
    """By node."""
    marked: np.ndarray
    """The nodes that have a commitment or a bid."""
    control: np.ndarray
    """One element."""
    log: np.ndarray
    """The actions by step and train. It has no rows unless they are recorded."""
