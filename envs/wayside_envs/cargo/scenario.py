"""A cargo scenario as arrays, and the rules that it is played by. `records.build_scenario` makes one from records.

**Time** runs in whole steps of `step_hours`. A shipment is ready at its origin from the step `release` on. A leg that
departs at step d is due at d + `duration`, which must be at most `Network.steps`. The shipment has to be ready by
d - `cutoff`. It is never split, and is delivered when a leg first ends at its destination or its alternative. At any
other terminal it pays `transfer_cost` a tonne, whatever the modes, and is ready again `transfer_steps` after arriving.

**Calls.** A stretch is a service from one call to the next. Where a vehicle goes on, a through service stands for
staying aboard: it is its `head`, and then the stretch `last`, which leaves `last_after` steps after the head does.
Either is one leg.

**Capacity.** The tonnes on a stretch's departure, those of through services included, are at most
`Network.capacity[service, step]`. A disruption that happens leaves the share 1 - severity of that to the stretches of
its modes from or to its terminal, at the steps start + `dwell` <= t < end: a vehicle that had come in before it leaves
as planned. The worst of several applies. A service without a limit runs unless the severity is 1. Freight that loses
its place while aboard is put off at the call before.

**Delay.** A leg of a disruption's modes that is due at its terminal at start <= t < end arrives `delay` steps late, but
by `Network.steps`. The longest of several applies. Only a disruption that is certain to happen has a delay.

**Fixed bookings.** A shipment's first legs may be given. No cut-off, handling limit or disruption keeps it from them,
and others have the room that they leave. Every other leg departs at `Scenario.now` or later.

**Handling.** The tonnes that depart from a terminal within a shift (step // `shift`) are at most its `handling`.

**Storage.** A shipment is in a terminal's stock from its release or arrival up to, but not including, the step of its
departure. No booking is taken that would overfill a terminal of transfer. Freight that is released, stranded or held
has nowhere else to be, so stock can still exceed `storage`: the terminal is then overloaded, and the excess is charged.

**The objective**, less being better, is the sum of six parts. A shipment ends when it is delivered, or else at `steps`.

    weights.time   x time       size x hours from release to end
    weights.cost   x cost       size x (the cost of each leg + each transfer)
    weights.carbon x carbon     size x the carbon of each leg
    lateness                    size x priority x penalties.late x hours from deadline to end, if above 0
    non_delivery                size x priority x (penalties.undelivered, or penalties.diverted at the alternative)
    overflow                    penalties.overflow x tonne-hours of stock above storage
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

NONE = -1
MODES = "truck", "rail", "ship", "air"
TRUCK, RAIL, SHIP, AIR = range(len(MODES))
ALL_MODES = (1 << len(MODES)) - 1
KINDS = "weather", "supplier failure", "demand burst", "cascade"
WEATHER, FAILURE, BURST, CASCADE = range(len(KINDS))
WAITS = (
    *("timetable", "departures full", "handling limit", "storage full ahead", "disruption", "own choice"),
    *("cut-off", "fixed booking"),
)
TIMETABLE, FULL, HANDLING, STORAGE, DISRUPTED, HELD, MISSED_CUTOFF, FIXED = range(len(WAITS))
SPARE = 1e-6
"""Tonnes by which a sum of sizes may pass a limit, for rounding."""

TERMINAL = np.dtype(
    [
        ("x", "f8"),  # east, for drawing only
        ("y", "f8"),  # north
        ("storage", "f8"),  # tonnes, or infinite
        ("handling", "f8"),  # tonnes a shift, or infinite
        ("transfer_cost", "f8"),
        ("risk", "f8"),  # 0 to 1: how prone to disruption it is known to be
        ("transfer_steps", "i4"),
    ],
    align=True,
)
SERVICE = np.dtype(
    [
        ("origin", "i4"),
        ("destination", "i4"),
        ("mode", "i4"),
        ("duration", "i4"),  # steps, at least 1
        ("cost", "f8"),  # a tonne
        ("carbon", "f8"),  # kg a tonne
        ("cutoff", "i4"),  # steps
        ("dwell", "i4"),  # the most steps for which its vehicle lies at its origin, having come from an earlier call
        ("head", "i4"),  # NONE for a stretch
        ("last", "i4"),  # a stretch's is itself
        ("last_after", "i4"),
    ],
    align=True,
)
SHIPMENT = np.dtype(
    [
        ("origin", "i4"),
        ("destination", "i4"),
        ("alternative", "i4"),  # another terminal that takes delivery, or NONE
        ("announced", "i4"),  # from this step on, others can see the order
        ("release", "i4"),
        ("deadline", "i4"),  # the last step of arrival that is on time
        ("size", "f8"),  # tonnes
        ("priority", "f8"),  # multiplies its penalties; 1 is usual
    ],
    align=True,
)
DISRUPTION = np.dtype(
    [
        ("terminal", "i4"),
        ("kind", "i4"),
        ("modes", "i4"),  # a bit for each mode that it hits
        ("start", "i4"),
        ("end", "i4"),
        ("cause", "i4"),  # it happens only if this terminal was disrupted or overloaded at start - 1; or NONE
        ("threshold", "f8"),  # it happens only if the pressure at start - 1 was at least this
        ("severity", "f8"),
        ("delay", "i4"),  # steps
    ],
    align=True,
)
LEG = np.dtype(
    [
        ("shipment", "i4"),
        ("service", "i4"),
        ("departure", "i4"),
        ("arrival", "i4"),
        ("wait", "i4"),  # index into WAITS: why it did not leave as soon as it was ready
    ]
)


class Weights(NamedTuple):
    time: float
    cost: float
    carbon: float


USUAL_WEIGHTS = Weights(0.5, 0.3, 0.2)


class Penalties(NamedTuple):
    late: float
    undelivered: float
    diverted: float
    overflow: float


class Grading(NamedTuple):
    """What the seven-part grade forgives."""

    bottlenecks: int
    """Steps of overload, summed over terminals."""
    gap: float
    """The mean difference in the share of storage used between the fullest terminal and the emptiest."""


@dataclass(frozen=True, eq=False)
class Network:
    names: tuple[str, ...]
    terminals: np.ndarray
    service_names: tuple[str, ...]
    services: np.ndarray
    capacity: np.ndarray
    """Tonnes, by service and step: 0 where nothing departs, and infinite without a limit.

    A through service has the least of its stretches'.
    """
    step_hours: float
    shift: int
    """The steps over which handling is counted, and for which a shipment waits when it chooses to."""
    cache: dict[Any, Any] = field(default_factory=dict, repr=False)
    """Tables that the simulator derives from the network."""

    @property
    def steps(self) -> int:
        return self.capacity.shape[1]

    @property
    def transfer_limits(self) -> np.ndarray:
        """The largest shipment that can change services at each terminal."""
        return np.where(self.terminals["transfer_steps"] > 0, self.terminals["storage"], np.inf)

    def stretches(self, service: int) -> list[tuple[int, int]]:
        """Those of a service in their order, each with the steps after the service's departure at which it leaves."""
        found = []
        while service != NONE:
            service, *last = self.services[["head", "last", "last_after"]][service].item()
            found.append((last[0], last[1]))
        return found[::-1]

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"cache": {}}


@dataclass(frozen=True, eq=False)
class Scenario:
    name: str
    network: Network
    shipments: np.ndarray
    disruptions: np.ndarray
    """Drawn ahead, in order of their start. Nobody knows of one before it starts."""
    weights: Weights
    """The option `weights` replaces these."""
    penalties: Penalties
    radius: int | None = None
    """How many services away, in either direction, a shipment sees and books. None is no limit."""
    surge: float = 0.0
    """A shipment's size grows by surge x pressure when it is released."""
    grading: Grading | None = None
    shipment_names: tuple[str, ...] | None = None
    """None if shipments go by their number."""
    bookings: np.ndarray = field(default_factory=lambda: np.zeros(0, LEG))
    """The fixed legs, by shipment and then in order."""
    now: int = 0
    notice: int = 0
    """The steps by which an order is usually announced before its release."""

    @property
    def agent_count(self) -> int:
        return len(self.shipments)

    def certain_disruptions(self) -> np.ndarray:
        """Those that happen whatever the shipments do."""
        until, certain = np.zeros(len(self.network.terminals), np.int64), np.zeros(len(self.disruptions), np.bool_)
        for start in np.unique(self.disruptions["start"]):
            caused = (self.disruptions["cause"] == NONE) | (until[self.disruptions["cause"]] >= max(start, 1))
            starting = (self.disruptions["start"] == start) & (self.disruptions["threshold"] <= 0) & caused
            np.maximum.at(until, self.disruptions["terminal"][starting], self.disruptions["end"][starting])
            certain |= starting
        return self.disruptions[certain]

    def room(self) -> np.ndarray:
        """The capacity of each stretch by step, under the certain disruptions."""
        services, share = self.network.services, np.ones(self.network.capacity.shape)
        for one in self.certain_disruptions():
            calls = (services["origin"] == one["terminal"]) | (services["destination"] == one["terminal"])
            hit = calls & (one["modes"] >> services["mode"] & 1 == 1) & (services["head"] == NONE)
            for dwell in np.unique(services["dwell"][hit]):
                cut = hit & (services["dwell"] == dwell), slice(one["start"] + dwell, one["end"])
                share[cut] = np.minimum(share[cut], 1 - one["severity"])
        return np.where(share > 0, self.network.capacity, 0) * share

    def delays(self) -> np.ndarray:
        """Steps, by terminal, mode and the step at which a leg is due. Empty if there are none."""
        delaying, steps = self.disruptions[self.disruptions["delay"] > 0], self.network.steps
        delays = np.zeros((len(self.network.terminals) * bool(len(delaying)), len(MODES), steps + 1), np.int16)
        for one in delaying:
            due = np.arange(one["start"], min(one["end"], steps))
            for mode in (mode for mode in range(len(MODES)) if one["modes"] >> mode & 1):
                own = delays[one["terminal"], mode]
                own[due] = np.maximum(own[due], np.minimum(one["delay"], steps - due))
        return delays


class Plan(NamedTuple):
    """What happened in an episode."""

    legs: np.ndarray
    """Of the type LEG, by shipment and then in order."""
    sizes: np.ndarray
    """Of the shipments as released. They differ from the scenario's only with `surge`."""
    disruptions: np.ndarray
    """Those that happened."""
    pressure: np.ndarray
    """At each step."""
