"""The state of one episode, as the compiled code keeps it. Costs are weighted and for one tonne, unless noted."""

from typing import NamedTuple

import numpy as np

LEGS = 6
"""The most legs that a shipment holds bookings for. It books the rest of a longer route on the way."""
ITINERARIES = 4
ACTIONS = ("keep", *(f"itinerary {number}" for number in range(1, ITINERARIES + 1)), "later")
KEEP, LATER = 0, len(ACTIONS) - 1
CONNECTIONS, LABELS = 4, 2048
"""The most routes that a search of the timetables gives, and the most ways to a terminal that it notes."""
OPTIONS, USES = 8, 8
"""The most itineraries that an announced order brings to the market, and the most spaces of each that count there."""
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
    i4="steps shift radius now notice",
    b1="all_limited records searches has_market",
)
CONTROL = _record(
    # Totals are for all tonnes. `ideal_*` sum what the delivered shipments would take alone, with no timetable.
    # `trust` is the share of their tonnes with which the market counts the expected orders.
    f8="time cost carbon lateness non_delivery overflow ideal ideal_time ideal_cost ideal_carbon"
    " released delivered on_time mean_size reward_unit pressure trust",
    i4="step pending asked unfinished next_threat logged wished bookings broken expired missed"
    " open_orders fresh_orders last_release",
    b1="over",
)
YARD = _record(
    # `gates` is the space of its first shift's handling. Its stock is never above `peak`.
    # Its links are those from `first_link` to before `end_link`.
    # A warning means that trouble upstream may spread to it.
    f8="storage transfer_cost transfer risk peak",
    u4="gates first_link end_link",
    i4="transfer_steps disrupted_until warned_until overloaded_at",
)
RUN = _record(f8="cost carbon weighted", u4="origin destination link", i4="duration mode dwell")
"""A service."""
LINK = _record(u4="origin destination service", i4="mode row closed_until cutoff")
"""Services that routes treat as one. `row` indexes `next_space`. It is NONE if `service` runs on demand unlimited."""
SPACE = _record(
    f8="planned capacity load claimed bids squared_bids", f4="price", u4="stretch head", i4="step service priced_by"
)
"""A departure, or a terminal's handling in one shift. Announced orders claim tonnes of it, each with a bid.

A space stands for its `stretch` and all that its `head` stands for. Unless it is of a through service, these are
itself and UNLIMITED.
"""
QUOTE = _record(f8="discount demand", f4="keenness doubt keenest_share marginal_share", i4="keenest marginal round")
"""A space in the market. `discount` is exp(-price / temperature), and `demand` is in tonnes at that price.

`keenest` is the order that gains most from it, and `marginal` the one that is most in doubt. They are as of `round`.
"""
OPTION = np.dtype([("appeal", "f8"), ("weight", "f8"), ("saving", "f4"), ("count", "u4"), ("spaces", "u4", (USES,))])
"""An itinerary of an announced order. `saving` is against its fallback, and `appeal` is exp(saving / temperature).

`weight` is that times the discounts of its spaces.
"""
ORDER = _record(f8="size", u4="shipment row options", b1="is_expected")
"""An announced order in the market, or the one that it leads to expect. `row` indexes the scene's options."""
LABEL = _record(f8="cost hope", i4="ready parent sibling legs", u4="terminal link space")
"""A way to a terminal. `cost` leaves time out, and `hope` is the least that a whole itinerary with it can cost."""
ROUTE = _record(f4="cost least_steps steps", x_u2="links", u4="scarcest", u1="count", b1="diverts")
"""`cost` leaves time out. `steps` adds the waits that are to be expected to `least_steps`.

Only a connection has a `scarcest` link.
"""
TRIP = _record(
    # `cost` runs from here to delivery, but its time from release. `price` is what claims on the same spaces lose.
    f8="cost price",
    x_u4="spaces gates",
    x_i2="steps arrivals",
    x_u2="services",
    i4="arrival denied shipment",
    u1="count route",
    b1="delivers limited",
)
CARGO = _record(
    # `overflow` to `blame` are for all its tonnes. It is at `terminal` from `since` until `until`.
    # It is `ready` to leave from that step on. `*_before` are as of its last row.
    f8="size priority cost carbon overflow total forecast blame bid gate_bid priced"
    " cost_before carbon_before overflow_before",
    u4="target terminal",
    i4="destination alternative release deadline since ready until due following announcing last_row overdue_before",
    u1="state wait seat",
    b1="dispatched bumped fixed",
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
    delays: np.ndarray
    """As `Scenario.delays`, but only of the disruptions that have started."""
    bookings: np.ndarray
    """The scenario's."""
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
    connections: np.ndarray
    """The routes that the last search of the timetables found. A count of 0 ends them."""
    labels: np.ndarray
    queue: np.ndarray
    settled: np.ndarray
    """Scratch for that search: its labels, a heap of them, and the head of each terminal's list of those it keeps."""
    orders: np.ndarray
    """Those that are announced and not yet released, in no order."""
    options: np.ndarray
    """By shipment, and then again for the orders that are expected."""
    quotes: np.ndarray
    """By space."""
    quoted: np.ndarray
    """Scratch: the spaces that the market's orders want."""
    ideals: np.ndarray
    """By origin and destination: the least weighted total, steps, cost and carbon."""
    trail: np.ndarray
    """The legs travelled so far."""
    wishes: np.ndarray
    """What shipments would have taken but for a full space, each time followed by what they took."""
