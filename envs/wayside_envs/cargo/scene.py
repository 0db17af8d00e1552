"""The state of one episode, as the compiled code keeps it. Costs are weighted and for one tonne, unless noted."""

from typing import NamedTuple

import numpy as np

LEGS = 6
"""The most legs that a shipment holds bookings for. It books the rest of a longer route on the way."""
ITINERARIES = 4
ACTIONS = ("keep", *(f"itinerary {number}" for number in range(1, ITINERARIES + 1)), "later")
KEEP, LATER = 0, len(ACTIONS) - 1
ROUND = 32
"""The most shipments of a scene that choose at once."""
UNLIMITED = 0
"""The index of the space that stands for no limit."""
ORDERED, UNDER_WAY, DELIVERED, LOST = range(4)


def _record(**fields: str) -> np.dtype:
    """Each argument is a type and the names of the fields that have it. `x_i4` is an `i4` for each leg.

    Indices are unsigned where they can be, since compiled code then does not check for negative ones.
    """
    kinds = {kind: (kind[2:], (LEGS,)) if kind.startswith("x_") else kind for kind in fields}
    return np.dtype([(name, kinds[kind]) for kind, names in fields.items() for name in names.split()], align=True)


RULES = _record(
    # Times are in steps. `unit` and `pace` are the cost and the steps of a typical journey.
    f8="time_weight cost_weight carbon_weight time_share cost_share carbon_share"
    " late undelivered diverted overflow surge blame unit pace tonnes",
    i4="steps shift radius",
    b1="all_limited records",
)
CONTROL = _record(
    # Totals are for all tonnes. `ideal_*` sum what the delivered shipments would take alone, with no timetable.
    f8="time cost carbon lateness non_delivery overflow ideal ideal_time ideal_cost ideal_carbon"
    " released delivered on_time mean_size reward_unit pressure",
    i4="step pending asked unfinished next_threat logged wished bookings broken expired missed",
    b1="over",
)
YARD = _record(
    # `gates` is the space of its first shift's handling. Its stock is never above `peak`.
    # A warning means that trouble upstream may spread to it.
    f8="storage transfer_cost transfer risk peak",
    u4="gates",
    i4="transfer_steps disrupted_until warned_until overloaded_at",
)
RUN = _record(f8="cost carbon weighted", u4="origin destination link", i4="duration")
"""A service."""
LINK = _record(u4="origin destination service", i4="mode row closed_until")
"""Services that routes treat as one. `row` indexes `next_space`. It is NONE if `service` runs on demand unlimited."""
SPACE = _record(f8="planned capacity load claimed bids squared_bids", f4="price", i4="step service priced_by")
"""A departure, or a terminal's handling in one shift. Announced orders claim tonnes of it, each with a bid."""
ROUTE = _record(f4="cost least_steps steps", x_u2="links", u1="count", b1="diverts")
"""`cost` leaves time out. `steps` adds the waits that are to be expected to `least_steps`."""
TRIP = _record(
    # `cost` runs from here to delivery, but its time from release. `price` is what claims on the same spaces lose.
    f8="cost price",
    x_u4="spaces gates",
    x_i2="steps",
    x_u2="services",
    i4="arrival denied shipment",
    u1="count route",
    b1="delivers limited",
)
CARGO = _record(
    # `overflow` to `blame` are for all its tonnes. It is at `terminal` from `since` until `until`.
    # `*_before` are as of its last row.
    f8="size priority cost carbon overflow total forecast blame bid gate_bid priced"
    " cost_before carbon_before overflow_before",
    u4="target terminal",
    i4="destination alternative release deadline since until due following announcing last_row overdue_before",
    u1="state wait seat",
    b1="dispatched bumped",
)
TRAIL = _record(i4="shipment service departure arrival wait space gate")
TICK = _record(f8="pressure miss", i4="due announced deadlines unmet")
"""A step: the heads of its lists of shipments, the deadlines that fall on it, and those of them not yet met.

`miss` is the blame for missing one of those.
"""


class Scene(NamedTuple):
    rules: np.ndarray
    control: np.ndarray
    shipments: np.ndarray
    """The scenario's."""
    threats: np.ndarray
    """The scenario's disruptions."""
    happened: np.ndarray
    cargo: np.ndarray
    trips: np.ndarray
    """Each shipment's booking, or its claim before it is released. Then the offers of each seat, and scratch."""
    pending: np.ndarray
    """The shipments that have yet to choose in this step, the most important last."""
    ticks: np.ndarray
    yards: np.ndarray
    stock: np.ndarray
    """By terminal and step, with what is booked ahead. Kept only where storage has a limit."""
    spaces: np.ndarray
    links: np.ndarray
    runs: np.ndarray
    next_space: np.ndarray
    """By a link's row and step: its first departure from then on. Each link ends with one at `steps`."""
    hops: np.ndarray
    routes: np.ndarray
    """By target and terminal. A count of 0 ends them."""
    ideals: np.ndarray
    """By origin and destination: the least weighted total, steps, cost and carbon."""
    trail: np.ndarray
    """The legs travelled so far."""
    wishes: np.ndarray
    """What shipments would have taken but for a full space, each time followed by what they took."""
